package tensor

import (
	"math"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/graph/ir"
)

// apply broadcasts operands, and maps them to a type.
func apply(o ir.Operation, t ir.Type, operands ...Array) Array {
	x, shape := operands[0], operands[0].shape()
	for _, y := range operands[1:] {
		shape = x.broadcast(shape, y.shape())
	}
	for i, y := range operands {
		operands[i] = y.expand(shape)
	}
	o.Primitive = ir.Map
	return x.emit(o, t, shape, operands...)
}

func (x Array) cast(t ir.Type) Array {
	if x.typ() == t {
		return x
	}
	return apply(ir.Operation{Fn: ir.FnCast}, t, x)
}

func (x Array) wide() Array { return x.cast(x.typ().Wide()) }

// widely runs a function of floats in float32.
func (x Array) widely(name string, fn func(Array) Array) (result Array) {
	defer x.begin(name).end(&result)
	if x.typ().Wide() != ir.Float32 {
		fail("it takes floats, and is given %v", x)
	}
	return fn(x.wide()).cast(x.typ())
}

func (x Array) unary(name string, fn ir.Fn) (result Array) {
	defer x.begin(name).end(&result)
	if (fn == ir.FnFloor || fn == ir.FnRound) && x.typ().Wide() != ir.Float32 {
		return x
	}
	return apply(ir.Operation{Fn: fn}, x.typ().Wide(), x.wide()).cast(x.typ())
}

func (x Array) binary(name string, fn ir.Fn, y Operand) (result Array) {
	defer x.begin(name).end(&result)
	t := x.typ()
	other := x.operand(t, y)
	if (fn == ir.FnDiv || fn == ir.FnRem) && t.Wide() != ir.Float32 {
		other = other.assert(other.NotEqual(0), "an integer is divided by zero")
	} else if _, isArray := y.(Array); !isArray && (fn == ir.FnMax || fn == ir.FnMin) && t != ir.Bool {
		other = other.clamped(t)
	}
	return apply(ir.Operation{Fn: fn}, t.Wide(), x.wide(), other).cast(t)
}

// assert fails each run in which holds is false anywhere. The text has x's element there in place of %d.
func (x Array) assert(holds Array, text string) Array {
	return apply(ir.Operation{Fn: ir.FnAssert, Text: text}, x.typ(), x, holds)
}

// Cast converts x's elements. A float goes towards zero to an integer, or to the nearest int32 or
// int64 if there is none, and a NaN to 0. Integers wrap around, and what is not zero is true.
func (x Array) Cast(t troupe.Type) (result Array) {
	defer x.begin("Cast").end(&result)
	return x.cast(ir.Type(t))
}

// Bitcast takes x's bits for another type of the same size.
func (x Array) Bitcast(t troupe.Type) (result Array) {
	defer x.begin("Bitcast").end(&result)
	return apply(ir.Operation{Fn: ir.FnBitcast}, ir.Type(t), x)
}

// Add returns x + y.
func (x Array) Add(y Operand) Array { return x.binary("Add", ir.FnAdd, y) }

// Sub returns x − y.
func (x Array) Sub(y Operand) Array { return x.binary("Sub", ir.FnSub, y) }

// Mul returns x × y.
func (x Array) Mul(y Operand) Array { return x.binary("Mul", ir.FnMul, y) }

// Div returns x ÷ y. Integers are rounded towards zero, as in Go, and a divisor of 0 fails the run.
func (x Array) Div(y Operand) Array { return x.binary("Div", ir.FnDiv, y) }

// Rem returns the remainder of x ÷ y, with the sign of x.
func (x Array) Rem(y Operand) Array { return x.binary("Rem", ir.FnRem, y) }

// Mod returns the remainder of x ÷ y, with the sign of y.
func (x Array) Mod(y Operand) (result Array) {
	defer x.begin("Mod").end(&result)
	divisor := x.operand(x.typ(), y)
	r := x.wide().Rem(divisor)
	if r.typ() == ir.Float32 {
		r = r.Equal(0).Where(divisor.Less(0).Where(r.Abs().Neg(), r.Abs()), r)
	}
	return r.NotEqual(0).And(r.Less(0).Xor(divisor.Less(0))).Where(r.Add(divisor), r).cast(x.typ())
}

// Pow returns x to the power y.
func (x Array) Pow(y Operand) (result Array) {
	defer x.begin("Pow").end(&result)
	if _, isArray := y.(Array); !isArray {
		switch w := x.wide(); number(y) {
		case ir.One:
			return x
		case ir.Int(2):
			return w.Mul(w).cast(x.typ())
		case ir.Int(3):
			return w.Mul(w).Mul(w).cast(x.typ())
		}
	}
	return x.binary("", ir.FnPow, y)
}

// Maximum returns the larger of x and y, or a NaN if either is one.
func (x Array) Maximum(y Operand) Array { return x.binary("Maximum", ir.FnMax, y) }

// Minimum returns the smaller of x and y, or a NaN if either is one.
func (x Array) Minimum(y Operand) Array { return x.binary("Minimum", ir.FnMin, y) }

// And returns x & y, of integers or bools.
func (x Array) And(y Operand) Array { return x.binary("And", ir.FnAnd, y) }

// Or returns x | y, of integers or bools.
func (x Array) Or(y Operand) Array { return x.binary("Or", ir.FnOr, y) }

// Xor returns x ^ y, of integers or bools.
func (x Array) Xor(y Operand) Array { return x.binary("Xor", ir.FnXor, y) }

// Not negates bools, or the bits of integers.
func (x Array) Not() Array { return x.binary("Not", ir.FnXor, -1) }

// ShiftLeft returns x << y. A count that is negative shifts every bit out.
func (x Array) ShiftLeft(y Operand) Array { return x.binary("ShiftLeft", ir.FnShiftLeft, y) }

// ShiftRight returns x >> y. A count that is negative shifts every bit out.
func (x Array) ShiftRight(y Operand) Array { return x.binary("ShiftRight", ir.FnShiftRight, y) }

// The outcomes that a comparison accepts.
const (
	below = 1 << iota
	same
	above
)

func (x Array) compare(name string, y Operand, accepted int) (result Array) {
	defer x.begin(name).end(&result)
	a, b := x.wide(), x.operand(x.typ(), y)
	if _, isArray := y.(Array); !isArray && a.typ() == ir.Float32 {
		b = b.cast(x.typ()).wide() // so that a half equals the number that it was made from
	} else if a.typ() == ir.Bool {
		a, b = a.cast(ir.Int32), b.cast(ir.Int32)
	}
	if accepted&above != 0 {
		a, b = b, a
	}
	test := func(fn ir.Fn) Array { return apply(ir.Operation{Fn: fn}, ir.Bool, a, b) }
	switch accepted {
	case same:
		return test(ir.FnEqual)
	case below, above:
		return test(ir.FnLess)
	case below | above:
		return test(ir.FnEqual).Not()
	}
	return test(ir.FnLess).Or(test(ir.FnEqual))
}

// Less returns whether x < y.
func (x Array) Less(y Operand) Array { return x.compare("Less", y, below) }

// LessEqual returns whether x ≤ y.
func (x Array) LessEqual(y Operand) Array { return x.compare("LessEqual", y, below|same) }

// Greater returns whether x > y.
func (x Array) Greater(y Operand) Array { return x.compare("Greater", y, above) }

// GreaterEqual returns whether x ≥ y.
func (x Array) GreaterEqual(y Operand) Array { return x.compare("GreaterEqual", y, above|same) }

// Equal returns whether x = y.
func (x Array) Equal(y Operand) Array { return x.compare("Equal", y, same) }

// NotEqual returns whether x ≠ y.
func (x Array) NotEqual(y Operand) Array { return x.compare("NotEqual", y, below|above) }

// IsNaN returns whether floats are not a number.
func (x Array) IsNaN() (result Array) {
	defer x.begin("IsNaN").end(&result)
	return x.cast(ir.Float32).Bitcast(troupe.Int32).And(math.MaxInt32).Greater(math.Float32bits(float32(math.Inf(1))))
}

// Where returns then where x is true, and otherwise otherwise. If neither is an Array the result is float32.
func (x Array) Where(then, otherwise Operand) (result Array) {
	defer x.begin("Where").end(&result)
	like, t := x, ir.Float32
	for _, y := range []Operand{otherwise, then} {
		if array, ok := y.(Array); ok {
			like, t = array, array.typ()
		}
	}
	choice := func(y Operand) Array {
		if array, ok := y.(Array); ok && array.typ() == t {
			return array
		}
		return like.element(t, y)
	}
	return apply(ir.Operation{Fn: ir.FnWhere}, t, x, choice(then), choice(otherwise))
}

// Neg returns −x.
func (x Array) Neg() Array { return x.unary("Neg", ir.FnNeg) }

// Abs returns |x|.
func (x Array) Abs() Array { return x.unary("Abs", ir.FnAbs) }

// Floor rounds x down.
func (x Array) Floor() Array { return x.unary("Floor", ir.FnFloor) }

// Ceil rounds x up.
func (x Array) Ceil() Array { return x.Neg().Floor().Neg() }

// Round rounds x to the nearest integer, and a tie to the even one.
func (x Array) Round() Array { return x.unary("Round", ir.FnRound) }

// Sqrt returns √x.
func (x Array) Sqrt() Array { return x.unary("Sqrt", ir.FnSqrt) }

// Exp returns eˣ.
func (x Array) Exp() Array { return x.unary("Exp", ir.FnExp) }

// Log returns the natural logarithm.
func (x Array) Log() Array { return x.unary("Log", ir.FnLog) }

// Sin returns the sine.
func (x Array) Sin() Array { return x.unary("Sin", ir.FnSin) }

// Cos returns the cosine.
func (x Array) Cos() Array { return x.unary("Cos", ir.FnCos) }

// Atan returns the arctangent.
func (x Array) Atan() Array { return x.unary("Atan", ir.FnAtan) }

// Tanh returns the hyperbolic tangent.
func (x Array) Tanh() Array { return x.unary("Tanh", ir.FnTanh) }

// Erf returns the error function.
func (x Array) Erf() Array { return x.unary("Erf", ir.FnErf) }

// Log1p returns log(1 + x), precisely also for a small x.
func (x Array) Log1p() Array {
	return x.widely("Log1p", func(x Array) Array {
		// The quotient makes up for the rounding of the sum.
		sum := x.Add(1)
		return sum.Equal(1).Or(x.Equal(math.Inf(1))).Where(x, sum.Log().Mul(x.Div(sum.Sub(1))))
	})
}

// Expm1 returns eˣ − 1, precisely also for a small x.
func (x Array) Expm1() Array {
	return x.widely("Expm1", func(x Array) Array {
		t := x.Mul(0.5).Tanh()
		return x.Abs().Less(0.5).Where(t.Mul(2).Div(t.Neg().Add(1)), x.Exp().Sub(1))
	})
}

// Reciprocal returns 1 ÷ x, of floats.
func (x Array) Reciprocal() Array {
	return x.widely("Reciprocal", func(x Array) Array { return x.operand(ir.Float32, 1).Div(x) })
}

// Relu returns the larger of x and 0.
func (x Array) Relu() Array { return x.binary("Relu", ir.FnMax, 0) }

// Sigmoid returns 1 ÷ (1 + e⁻ˣ).
func (x Array) Sigmoid() Array {
	return x.widely("Sigmoid", func(x Array) Array { return x.Neg().Exp().Add(1).Reciprocal() })
}

// Gelu returns x times the normal distribution's integral up to x. As PyTorch's, it is x(1 + erf(x/√2))/2, so
// its error is at most 6e-7 × |x|, which for a large negative x is much of the result.
func (x Array) Gelu() Array {
	return x.widely("Gelu", func(x Array) Array { return x.Mul(0.5).Mul(x.Mul(math.Sqrt2 / 2).Erf().Add(1)) })
}
