package ir

import (
	"fmt"
	"math"
	"strconv"
)

// Op is what an expression computes.
type Op uint8

// The operations. Less and Equal give 1 or 0, and If takes any other number for true.
// Their numbers cross the network, so only append.
const (
	Const Op = iota
	Symbol
	Add
	Sub
	Mul
	Quo
	Floor
	Min
	Max
	Less
	Equal
	If
	// Spread is the size to which two dimensions broadcast: the one that is not 1.
	Spread
	// Single rounds to float32.
	Single
	Sqrt
	// Ops counts the operations.
	Ops
)

// Domain is what a symbol can stand for.
type Domain uint8

// The domains.
const (
	Sizes Domain = iota
	Integers
	Reals
)

// Expr is a number that depends on a run's shapes. It is a float64, which holds
// every size exactly. A nil Expr is zero. Expressions never change, and are interned
// in a normal form: two that algebra shows to be equal are one pointer.
type Expr struct {
	Op    Op
	Value float64 // of a Const; a Symbol's Domain
	Name  string  // of a Symbol
	Args  [3]*Expr

	// serial tells it from every other. hash follows from its structure alone, so
	// that every process puts terms in the same order.
	serial, hash uint64
	lo, hi       float64
	whole        bool
	terms        polynomial // of a sum or product of integers
}

// Number returns a constant.
func Number(v float64) *Expr {
	if math.Float64bits(v) == 0 {
		return nil
	}
	return intern(Expr{Value: v})
}

// Int returns a constant.
func Int(n int) *Expr { return Number(float64(n)) }

// One is the constant 1.
var One = Number(1)

// Named returns a symbol.
func Named(name string, domain Domain) *Expr {
	return intern(Expr{Op: Symbol, Name: name, Value: float64(domain)})
}

// Constant returns e's value, if it needs no symbols.
func (e *Expr) Constant() (float64, bool) {
	if e == nil {
		return 0, true
	}
	return e.Value, e.Op == Const
}

// Fixed returns e's value, if it is a constant integer that a float64 holds exactly.
func (e *Expr) Fixed() (int, bool) {
	v, ok := e.Constant()
	return int(v), ok && v == math.Floor(v) && math.Abs(v) <= 1<<53
}

// Add returns e + y.
func (e *Expr) Add(y *Expr) *Expr { return Apply(Add, e, y, nil) }

// Sub returns e − y.
func (e *Expr) Sub(y *Expr) *Expr { return Apply(Sub, e, y, nil) }

// Mul returns e × y.
func (e *Expr) Mul(y *Expr) *Expr { return Apply(Mul, e, y, nil) }

// Neg returns −e.
func (e *Expr) Neg() *Expr { return Apply(Sub, nil, e, nil) }

// Quo returns e ÷ y, not rounded.
func (e *Expr) Quo(y *Expr) *Expr { return Apply(Quo, e, y, nil) }

// Floor returns e rounded down.
func (e *Expr) Floor() *Expr { return Apply(Floor, e, nil, nil) }

// FloorDiv returns e ÷ y, rounded down.
func (e *Expr) FloorDiv(y *Expr) *Expr { return e.Quo(y).Floor() }

// CeilDiv returns e ÷ y, rounded up, for integers with y > 0.
func (e *Expr) CeilDiv(y *Expr) *Expr { return e.Add(y).Sub(One).FloorDiv(y) }

// Min returns the smaller of e and y.
func (e *Expr) Min(y *Expr) *Expr { return Apply(Min, e, y, nil) }

// Max returns the larger of e and y.
func (e *Expr) Max(y *Expr) *Expr { return Apply(Max, e, y, nil) }

// Less returns whether e < y.
func (e *Expr) Less(y *Expr) *Expr { return Apply(Less, e, y, nil) }

// AtMost returns whether e ≤ y.
func (e *Expr) AtMost(y *Expr) *Expr { return y.Less(e).Not() }

// Equal returns whether e = y.
func (e *Expr) Equal(y *Expr) *Expr { return Apply(Equal, e, y, nil) }

// Not returns whether e is zero.
func (e *Expr) Not() *Expr { return e.Equal(nil) }

// If returns then where e is not zero, and otherwise otherwise.
func (e *Expr) If(then, otherwise *Expr) *Expr { return Apply(If, e, then, otherwise) }

func compute(op Op, x, y float64) float64 {
	switch op {
	case Add:
		return x + y
	case Sub:
		return x - y
	case Mul:
		return x * y
	case Quo:
		return x / y
	case Floor:
		return math.Floor(x)
	case Min:
		return min(x, y)
	case Max:
		return max(x, y)
	case Spread:
		if x == 1 || y == 0 {
			return y
		} else if y == 1 || x == 0 {
			return x
		}
		return max(x, y)
	case Single:
		return float64(float32(x))
	case Sqrt:
		return math.Sqrt(x)
	}
	if op == Less && x < y || op == Equal && x == y {
		return 1
	}
	return 0
}

// Product multiplies factors.
func Product(factors []*Expr) *Expr {
	product := One
	for _, f := range factors {
		product = product.Mul(f)
	}
	return product
}

// Symbols calls visit for each symbol in e, except in the parts that are in seen, to which it adds.
func (e *Expr) Symbols(seen map[*Expr]bool, visit func(*Expr)) {
	if _, ok := e.Constant(); ok || seen[e] {
		return
	}
	if seen[e] = true; e.Op == Symbol {
		visit(e)
	}
	for _, arg := range e.Args {
		arg.Symbols(seen, visit)
	}
}

func (e *Expr) String() string { return e.format(4) }

// format elides what lies deeper than depth: shared parts would print exponentially.
func (e *Expr) format(depth int) string {
	if v, ok := e.Constant(); ok {
		if size := math.Abs(v); size > 1e21 || size < 1e-6 {
			return strconv.FormatFloat(v, 'g', -1, 64)
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	}
	if e.Op == Symbol {
		return e.Name
	}
	if depth == 0 {
		return "…"
	}
	return fmt.Sprintf(forms[e.Op], e.Args[0].format(depth-1), e.Args[1].format(depth-1), e.Args[2].format(depth-1))
}

var forms = [...]string{
	Add: "(%[1]s+%[2]s)", Sub: "(%[1]s-%[2]s)", Mul: "%[1]s*%[2]s", Quo: "(%[1]s)/(%[2]s)", Floor: "floor(%[1]s)",
	Min: "min(%[1]s,%[2]s)", Max: "max(%[1]s,%[2]s)", Less: "(%[1]s<%[2]s)", Equal: "(%[1]s=%[2]s)", If: "(%[1]s?%[2]s:%[3]s)",
	Spread: "spread(%[1]s,%[2]s)", Single: "float32(%[1]s)", Sqrt: "sqrt(%[1]s)",
}
