package tensor

import (
	"math"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// countable returns x in a type that can be summed.
func (x Array) countable() Array {
	if x.typ() == ir.Bool {
		return x.cast(ir.Int32)
	}
	return x.wide()
}

func (x Array) orAll(axes []int) []int {
	if len(axes) == 0 {
		return span(0, len(x.def().Shape))
	}
	return slices.Sorted(slices.Values(x.axes(axes)))
}

func (x Array) reduce(name string, fn ir.Fn, axes []int) (result Array) {
	defer x.begin(name).end(&result)
	axes = x.orAll(axes)
	kept := slices.DeleteFunc(span(0, x.Rank()), func(d int) bool { return slices.Contains(axes, d) })
	y := x.countable().Permute(slices.Concat(kept, axes)...)
	result = x.emit(ir.Operation{Primitive: ir.Reduce, Fn: fn}, y.typ(), y.shape()[:len(kept)], y)
	if fn == ir.FnMax || fn == ir.FnMin {
		result = result.clamped(x.typ()) // the largest of no elements is the least that the type can hold
	}
	return result.cast(x.total(fn))
}

// total returns the type of a combination of x's elements.
func (x Array) total(fn ir.Fn) ir.Type {
	if t := x.typ(); t == ir.Bool && fn == ir.FnAdd || (t == ir.Int8 || t == ir.Uint8) && (fn == ir.FnAdd || fn == ir.FnMul) {
		return ir.Int32
	}
	return x.typ()
}

// Sum adds up along axes, or all if none is given. The result lacks them; [Array.Unsqueeze] puts them back.
// Bools are counted, and bytes added, as int32.
func (x Array) Sum(axes ...int) Array { return x.reduce("Sum", ir.FnAdd, axes) }

// Prod is as [Array.Sum], but multiplies.
func (x Array) Prod(axes ...int) Array { return x.reduce("Prod", ir.FnMul, axes) }

// Max is as [Array.Sum], but takes the largest, or a NaN if there is one. Of bools, that is whether any is true.
func (x Array) Max(axes ...int) Array { return x.reduce("Max", ir.FnMax, axes) }

// Min is as [Array.Sum], but takes the smallest, or a NaN if there is one. Of bools, that is whether all are true.
func (x Array) Min(axes ...int) Array { return x.reduce("Min", ir.FnMin, axes) }

// Mean is as [Array.Sum], but divides by the count.
func (x Array) Mean(axes ...int) (result Array) {
	defer x.begin("Mean").end(&result)
	count := ir.One
	for _, d := range x.orAll(axes) {
		count = count.Mul(x.dim(d))
	}
	y := x.wide()
	if y.typ() == ir.Int32 {
		y = y.cast(ir.Int64)
	} else if y.typ() == ir.Bool {
		fail("bools have no mean: Cast them")
	}
	return y.Sum(axes...).Div(count).cast(x.typ())
}

func (x Array) arg(name string, fn ir.Fn, axis int) (result Array) {
	defer x.begin(name).end(&result)
	x.require(x.dim(axis).Not().Not(), "axis %d of %v is empty", axis, x)
	y := x.countable().MoveAxis(axis, -1)
	found := y.Equal(y.reduce("", fn, []int{-1}).Unsqueeze(-1))
	if y.typ() == ir.Float32 {
		found = found.Or(y.IsNaN())
	}
	return found.Where(x.iota(y.dim(-1)), math.MaxInt32).Min(-1).cast(ir.Int64)
}

// ArgMax returns, as int64, the first place along an axis of the largest element or of a NaN.
func (x Array) ArgMax(axis int) Array { return x.arg("ArgMax", ir.FnMax, axis) }

// ArgMin returns, as int64, the first place along an axis of the smallest element or of a NaN.
func (x Array) ArgMin(axis int) Array { return x.arg("ArgMin", ir.FnMin, axis) }

// lines returns x with three axes: those before one, that one, and those after.
func (x Array) lines(axis int) Array {
	shape := x.shape()
	return x.reshape(ir.Product(shape[:axis]), shape[axis], ir.Product(shape[axis+1:]))
}

func (x Array) scan(name string, fn ir.Fn, axis int) (result Array) {
	defer x.begin(name).end(&result)
	y := x.countable().lines(x.axis(axis))
	return x.emit(ir.Operation{Primitive: ir.Scan, Fn: fn}, y.typ(), y.shape(), y).reshape(x.shape()...).cast(x.total(fn))
}

// CumSum returns the running sum along an axis, in the type of [Array.Sum].
func (x Array) CumSum(axis int) Array { return x.scan("CumSum", ir.FnAdd, axis) }

// CumProd returns the running product along an axis, in the type of [Array.Prod].
func (x Array) CumProd(axis int) Array { return x.scan("CumProd", ir.FnMul, axis) }

// rowwise gives fn an axis as the last, where its reductions and what follows them make one kernel.
func (x Array) rowwise(name string, axis int, fn func(Array) Array) Array {
	return x.widely(name, func(x Array) Array { return fn(x.MoveAxis(axis, -1)).MoveAxis(-1, axis) })
}

// Softmax returns eˣ over its sum along an axis.
func (x Array) Softmax(axis int) Array {
	return x.rowwise("Softmax", axis, func(x Array) Array {
		e := x.Sub(x.Max(-1).Unsqueeze(-1)).Exp()
		return e.Div(e.Sum(-1).Unsqueeze(-1))
	})
}

// LogSoftmax returns the logarithm of [Array.Softmax], without its underflow.
func (x Array) LogSoftmax(axis int) Array {
	return x.rowwise("LogSoftmax", axis, func(x Array) Array {
		x = x.Sub(x.Max(-1).Unsqueeze(-1))
		return x.Sub(x.Exp().Sum(-1).Unsqueeze(-1).Log())
	})
}

// RMSNorm divides x by √(mean(x²) + epsilon), with the mean over the axes from one on.
func (x Array) RMSNorm(from int, epsilon float64) Array {
	return x.widely("RMSNorm", func(x Array) Array {
		axes := span(x.axis(from), x.Rank())
		return x.Mul(x.Mul(x).Mean(axes...).Add(epsilon).Sqrt().Reciprocal().Unsqueeze(axes...))
	})
}

// LayerNorm gives x a mean of 0 and a variance of nearly 1 over the axes from one on. A scale and a bias
// that follow it run in its kernel.
func (x Array) LayerNorm(from int, epsilon float64) Array {
	return x.widely("LayerNorm", func(x Array) Array {
		axes := span(x.axis(from), x.Rank())
		return x.Sub(x.Mean(axes...).Unsqueeze(axes...)).RMSNorm(from, epsilon)
	})
}
