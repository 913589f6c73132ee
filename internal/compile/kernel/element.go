package kernel

import (
	"math"

	"github.com/troupe/troupe/internal/graph/ir"
)

// Element is an element of a tensor. Lo is a Float for float32 and a Bool for bool. It is an Int for
// the rest: the bits of a half, or the value of an integer, of which Hi has the upper half for int64.
type Element struct {
	Type   ir.Type
	Lo, Hi Value
}

// Int32 returns v as an element.
func Int32(v Value) Element { return Element{Type: ir.Int32, Lo: v} }

// Float32 returns v as an element.
func Float32(v Value) Element { return Element{Type: ir.Float32, Lo: v} }

func boolean(v Value) Element { return Element{Type: ir.Bool, Lo: v} }

func holder(t ir.Type) Type {
	switch t {
	case ir.Float32:
		return Float
	case ir.Bool:
		return Bool
	}
	return Int
}

// words makes an element of a type, word by word.
func words(t ir.Type, word func(i int) Value) Element {
	e := Element{Type: t, Lo: word(0)}
	if t == ir.Int64 {
		e.Hi = word(1)
	}
	return e
}

func (e Element) word(i int) Value { return [2]Value{e.Lo, e.Hi}[i] }

// Zero returns the element whose bits are zero.
func (b *Builder) Zero(t ir.Type) Element {
	return words(t, func(int) Value { return b.pure(Const, holder(t), 0) })
}

// Number returns e as an element of a type that is its own wide one.
func (b *Builder) Number(t ir.Type, e *ir.Expr) Element {
	switch t {
	case ir.Float32:
		return Float32(b.Real(e))
	case ir.Bool:
		return boolean(b.Size(e.Not()).Equal(b.Int(0)))
	}
	if lo, hi := e.Bounds(); t == ir.Int32 && lo >= math.MinInt32 && hi <= math.MaxInt32 {
		return Int32(b.Size(e))
	}
	// The low word is signed, since that is what an argument holds.
	unit := ir.Number(1 << 32)
	turns := e.Add(ir.Number(1 << 31)).FloorDiv(unit)
	low := b.Size(e.Sub(turns.Mul(unit)))
	if t == ir.Int32 {
		return Int32(low)
	}
	return Element{t, low, b.Size(turns).Add(low.sar(31))}
}

// Identity returns what fn leaves any element of a type as it is with.
func (b *Builder) Identity(fn ir.Fn, t ir.Type) Element {
	switch fn {
	case ir.FnAdd:
		return b.Zero(t)
	case ir.FnMul:
		return b.Number(t, ir.One)
	case ir.FnMax:
		return Float32(b.Float(math.Inf(-1))).cast(t)
	}
	return Float32(b.Float(math.Inf(1))).cast(t)
}

// Where returns then where cond is true, and otherwise otherwise.
func Where(cond Value, then, otherwise Element) Element {
	return words(then.Type, func(i int) Value { return cond.Select(then.word(i), otherwise.word(i)) })
}

// Tensor adds an argument that holds elements of a type, and returns its number.
func (b *Builder) Tensor(t ir.Type, written bool) int { return b.Buffer(min(t.Size(), 4), written) }

// Read returns an element of a tensor, or zero where mask is false.
func (b *Builder) Read(t ir.Type, buffer int, index, mask Value) Element {
	switch t {
	case ir.Int64:
		return words(t, func(i int) Value { return b.Load(Int, buffer, index.Times(2).Plus(i), mask) })
	case ir.Bool:
		return boolean(b.Int(0).Less(b.Load(Int, buffer, index, mask)))
	case ir.Int8:
		return Int32(b.Load(Int, buffer, index, mask)).cast(t)
	}
	return Element{Type: t, Lo: b.Load(holder(t), buffer, index, mask)}
}

// Write stores an element of a tensor where mask is true.
func (b *Builder) Write(buffer int, index, mask Value, e Element) {
	switch e.Type {
	case ir.Int64:
		b.Store(buffer, index.Times(2), mask, e.Lo)
		b.Store(buffer, index.Times(2).Plus(1), mask, e.Hi)
	case ir.Bool:
		b.Store(buffer, index, mask, e.Lo.OneIf())
	default:
		b.Store(buffer, index, mask, e.Lo)
	}
}

// Accumulator is an element that a loop carries.
type Accumulator struct {
	t     ir.Type
	words [2]Variable
}

// Accumulator returns one that starts as first.
func (b *Builder) Accumulator(first Element) (a Accumulator) {
	a.t = first.Type
	words(a.t, func(i int) Value { a.words[i] = b.Var(first.word(i)); return Value{} })
	return a
}

// Get returns a's value now.
func (a Accumulator) Get() Element { return words(a.t, func(i int) Value { return a.words[i].Get() }) }

// Set changes a.
func (a Accumulator) Set(e Element) {
	words(a.t, func(i int) Value { a.words[i].Set(e.word(i)); return Value{} })
}

// Apply returns fn of elements, as an element of a type. FnAssert is its first operand.
func Apply(fn ir.Fn, t ir.Type, args ...Element) Element {
	x, y := args[0], args[len(args)-1]
	switch fn {
	case ir.FnCast:
		return x.cast(t)
	case ir.FnBitcast:
		if t.Size() == 1 {
			return x.cast(t)
		}
		return Element{t, x.Lo.as(holder(t)), x.Hi}
	case ir.FnWhere:
		return Where(x.Lo, args[1], y)
	case ir.FnReplace:
		return y
	case ir.FnAssert:
		return x
	case ir.FnAnd, ir.FnOr, ir.FnXor:
		return words(t, func(i int) Value { return x.word(i).binary(And+Op(fn-ir.FnAnd), y.word(i)) })
	case ir.FnLess:
		return boolean(x.Less(y))
	case ir.FnEqual:
		return boolean(x.equal(y))
	case ir.FnMax, ir.FnMin:
		return x.extreme(fn, y)
	}
	if v, ok := approximate(fn, x.Lo, y.Lo); ok {
		return Float32(v)
	} else if t == ir.Float32 {
		return Float32(floatFunction(fn, x.Lo, y.Lo))
	}
	return x.integerFunction(fn, y)
}

func (e Element) extreme(fn ir.Fn, y Element) Element {
	if b := e.Lo.b; e.Type == ir.Float32 && b.Arch >= 80 {
		return Float32(b.formula(Float, fn.String()+".NaN.f32 $r, $0, $1", e.Lo, y.Lo))
	}
	better := e.Less(y)
	if fn == ir.FnMin {
		better = y.Less(e)
	}
	if e.Type == ir.Float32 {
		better = better.Or(y.Lo.isNaN())
	}
	return Where(better, y, e)
}

func floatFunction(fn ir.Fn, x, y Value) Value {
	switch fn {
	case ir.FnNeg:
		return x.neg()
	case ir.FnAbs:
		return x.abs()
	case ir.FnFloor:
		return x.unary(Floor, Float)
	case ir.FnRound:
		return x.unary(Round, Float)
	case ir.FnSqrt:
		// A shader's root of a negative number is undefined.
		return x.Less(x.b.Float(0)).Select(x.b.Float(math.NaN()), x.unary(Sqrt, Float))
	case ir.FnExp:
		return x.exp()
	case ir.FnLog:
		return x.log()
	case ir.FnSin:
		return x.sine(0).timesSignOf(x)
	case ir.FnCos:
		return x.sine(1)
	case ir.FnAtan:
		return x.atan()
	case ir.FnTanh:
		return x.tanh()
	case ir.FnErf:
		return x.erf()
	case ir.FnAdd:
		return x.Add(y)
	case ir.FnSub:
		return x.Sub(y)
	case ir.FnMul:
		return x.Mul(y)
	case ir.FnDiv:
		return x.Div(y)
	case ir.FnRem:
		return x.fmod(y)
	}
	return x.pow(y)
}
