package tensor

import (
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/graph/ir"
)

// Filter says how [Array.Sample] weighs the elements around a position. The zero Filter is linear.
type Filter struct {
	// Cubic, unless zero, makes it cubic, with this coefficient: −0.75 in PyTorch and OpenCV, −0.5 in Pillow.
	Cubic float64
	// Width, where it is above 1, widens it so many times, which smooths a picture that shrinks by as much.
	Width troupe.Expr
	// Inside gives no weight to what lies outside the array. Otherwise the edge is repeated there.
	Inside bool
}

// Sample interpolates along an axis, at a vector of float32 positions. Integers go by way of float32, and
// are rounded and kept in range.
func (x Array) Sample(axis int, positions Array, f Filter) (result Array) {
	defer x.begin("Sample").end(&result)
	axis = x.axis(axis)
	if positions.typ() != ir.Float32 || positions.Rank() != 1 {
		fail("the positions should be a vector of float32, and are %v", positions)
	}
	n, width, reach := x.dim(axis), number(f.Width).Max(ir.One), ir.One
	x.require(n.Not().If(positions.dim(0).Not(), ir.One), "an empty axis cannot become %v long", positions.dim(0))
	if f.Cubic != 0 {
		reach = ir.Int(2)
	}
	reach = reach.Mul(width).Neg().Floor().Neg()
	at := positions.Unsqueeze(1)
	taps := at.Floor().Add(x.iota(reach.Add(reach)).Sub(reach.Sub(ir.One)).cast(ir.Float32))
	d := taps.Sub(at).Abs().Div(width)
	weights := d.Neg().Add(1).Relu()
	if a := f.Cubic; a != 0 {
		near, far := d.Mul(a+2).Sub(a+3).Mul(d).Mul(d).Add(1), d.Sub(5).Mul(d).Add(8).Mul(d).Sub(4).Mul(a)
		weights = d.LessEqual(1).Where(near, d.Less(2).Where(far, 0))
	}
	if f.Inside {
		weights = taps.GreaterEqual(0).And(taps.Less(n)).Where(weights, 0)
	}
	if f.Inside || width != ir.One {
		weights = weights.Div(weights.Sum(1).Unsqueeze(1))
	}
	around := x.cast(ir.Float32).take(axis, taps.cast(ir.Int32).Maximum(0).Minimum(n.Sub(ir.One)))
	return around.Mul(weights.place(around.shape(), axis, axis+1)).Sum(axis + 1).rounded(x.typ())
}

// rounded returns float32s as the nearest elements of a type.
func (x Array) rounded(t ir.Type) Array {
	if t.Wide() != ir.Float32 {
		x = x.Round()
	}
	return x.clamped(t).cast(t)
}

// clamped keeps wide numbers within what a narrow integer type, or bool, can hold.
func (x Array) clamped(t ir.Type) Array {
	if limits, narrow := narrowRanges[t]; narrow {
		return x.Maximum(limits[0]).Minimum(limits[1])
	}
	return x
}

// Resize gives x's last axes new sizes, by linear interpolation between the centres of its elements, as
// PyTorch's interpolate and OpenCV's resize do by default. [Array.Sample] has other filters.
func (x Array) Resize(to ...Size) (result Array) {
	defer x.begin("Resize").end(&result)
	wanted, y := sizes(to), x.cast(ir.Float32)
	for i, size := range slices.Backward(wanted) {
		axis := x.axis(i - len(wanted))
		if size != x.dim(axis) {
			y = y.Sample(axis, x.iota(size).cast(ir.Float32).Add(0.5).Mul(x.dim(axis).Quo(size.Max(ir.One))).Sub(0.5), Filter{})
		}
	}
	if slices.Equal(y.shape(), x.shape()) {
		return x
	}
	return y.rounded(x.typ())
}
