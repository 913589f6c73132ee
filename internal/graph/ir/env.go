package ir

import "math"

// Env holds the values of symbols, and remembers what it has worked out.
type Env struct {
	Symbols map[string]float64
	// known is an open-addressed table, at most half full. Planning a shape is mostly looking
	// here, and a map takes several times as long.
	known []fact
	facts int
}

type fact struct {
	expr  *Expr
	value float64
}

// Reset forgets the symbols and all that followed from them, but keeps the memory.
func (env *Env) Reset() {
	clear(env.Symbols)
	clear(env.known)
	env.facts = 0
}

// Eval returns e's value, which is NaN if a symbol has none.
func (env *Env) Eval(e *Expr) float64 {
	if e == nil {
		return 0
	}
	return env.eval(e)
}

func (env *Env) eval(e *Expr) (v float64) {
	switch {
	case e.Op == Const:
		return e.Value
	case e.Op == Symbol:
		if v, ok := env.Symbols[e.Name]; ok {
			return v
		}
		return math.NaN()
	case env.facts > 0:
		if f := env.find(e); f.expr != nil {
			return f.value
		}
	}
	switch x := env.Eval(e.Args[0]); {
	case e.Op != If:
		y := env.Eval(e.Args[1])
		// The normal form of (a−b)² has terms that a float64 may not hold, though it holds their sum.
		if v = compute(e.Op, x, y); e.terms != nil && max(math.Abs(x), math.Abs(y)) >= 1<<53 && !math.IsInf(v, 0) && !math.IsNaN(v) {
			v = e.terms.exactly(env)
		}
	case x != 0:
		v = env.Eval(e.Args[1])
	default:
		v = env.Eval(e.Args[2])
	}
	env.remember(fact{e, v})
	return v
}

// find returns e's place in the table, which is empty if e is not known. It goes by the
// serial, since a client could choose expressions with equal hashes.
func (env *Env) find(e *Expr) *fact {
	for i := e.serial * 0x9e3779b97f4a7c15 >> 32; ; i++ {
		if f := &env.known[i&uint64(len(env.known)-1)]; f.expr == e || f.expr == nil {
			return f
		}
	}
}

func (env *Env) remember(f fact) {
	if env.facts++; 2*env.facts > len(env.known) {
		old := env.known
		env.known = make([]fact, max(16, 4*len(old)))
		for _, f := range old {
			if f.expr != nil {
				*env.find(f.expr) = f
			}
		}
	}
	*env.find(f.expr) = f
}
