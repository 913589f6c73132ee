package translate

import (
	"math"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/tensor"
)

func reduction(reduce func(array, ...int) array) operator {
	return operator{1, 2, reducing, widely(func(n *node) array {
		x, given := n.in(0), n.list("axes", 1)
		if len(given) == 0 && !n.flag("noop_with_empty_axes") {
			given = exprs(span(0, x.Rank()))
		}
		a, kept, paired := n.axes(given, x.Rank()), shapeOf(x), []expr{ir.One}
		odd := []int{0}
		for d, size := range shapeOf(x) {
			kept[d] = a.has[d].If(ir.One, size)
			paired, odd = append(paired, kept[d], a.has[d].If(size, ir.One)), append(odd, 2*d+2)
		}
		if n.int("keepdims", 1) == 0 {
			kept = a.drop(kept)
		}
		if list, fixed := a.fixed(); fixed && list != nil {
			return reduce(x, list...).Cast(x.Type()).Reshape(kept)
		}
		// Each axis becomes a pair, of which one is reduced and one has size 1, whichever a run asks for.
		return reduce(x.Reshape(paired), odd...).Cast(x.Type()).Reshape(kept)
	})}
}

func sumSquare(x array, axes ...int) array { return x.Mul(x).Sum(axes...) }
func norm1(x array, axes ...int) array     { return x.Abs().Sum(axes...) }
func logSum(x array, axes ...int) array {
	return x.Cast(troupe.Float32).Sum(axes...).Log().Cast(x.Type())
}

func norm2(x array, axes ...int) array {
	return sumSquare(x.Cast(troupe.Float32), axes...).Sqrt().Cast(x.Type())
}

func logSumExp(x array, axes ...int) array {
	y := x.Cast(troupe.Float32)
	top := y.Max(axes...).Maximum(-math.MaxFloat32).Minimum(math.MaxFloat32)
	return y.Sub(top.Unsqueeze(axes...)).Exp().Sum(axes...).Log().Add(top).Cast(x.Type())
}

// norm is the one that the attribute p names.
func (n *node) norm(x array, axes []int) array {
	switch p := n.int("p", 2); p {
	case 1:
		return norm1(x, axes...)
	case 2:
		return norm2(x, axes...)
	default:
		return x.Abs().Pow(p).Sum(axes...).Pow(1 / float64(p))
	}
}

func place(find func(array, int) array) operator {
	return operator{1, 1, "axis keepdims select_last_index", func(n *node) (at array) {
		x := n.in(0)
		axis := n.axis("axis", 0, x.Rank())
		if n.flag("select_last_index") {
			at = find(x.Flip(axis), axis).Neg().Add(dim(x, axis).Sub(ir.One))
		} else {
			at = find(x, axis)
		}
		if n.int("keepdims", 1) != 0 {
			return at.Unsqueeze(axis)
		}
		return at
	}}
}

func running(scan func(array, int) array, identity int) operator {
	return operator{2, 2, "exclusive reverse", func(n *node) array {
		x := n.in(0)
		axis, sizes := n.axes([]expr{n.scalar(1)}, x.Rank()).list[0], ones(3)
		for d, size := range shapeOf(x) {
			for k, belongs := range []expr{ir.Int(d).Less(axis), axis.Equal(ir.Int(d)), axis.Less(ir.Int(d))} {
				sizes[k] = sizes[k].Mul(belongs.If(size, ir.One))
			}
		}
		turn := func(y array) array {
			if n.flag("reverse") {
				return y.Flip(1)
			}
			return y
		}
		y := turn(x.Reshape(sizes))
		if n.flag("exclusive") {
			y = y.Pad(1, 1, -1, identity)
		}
		return turn(scan(y, 1)).Cast(x.Type()).Reshape(x.Shape())
	}}
}

// rowwise has its old meaning before opset 13: all axes from one on make the row.
func rowwise(fn func(array, int) array) operator {
	return operator{1, 1, "axis", func(n *node) array {
		x := n.in(0)
		if n.opset >= 13 {
			return fn(x, n.axis("axis", -1, x.Rank()))
		}
		axis := n.axis("axis", 1, x.Rank())
		return fn(x.Reshape(shapeOf(x)[:axis], ir.Product(shapeOf(x)[axis:])), axis).Reshape(x.Shape())
	}}
}

func hardmax(x array, axis int) array {
	return x.ArgMax(axis).Unsqueeze(axis).Equal(along(tensor.Arange(x.Graph(), troupe.Int64, x.Dim(axis)), axis, x.Rank())).Cast(x.Type())
}

func likelihoodLoss(n *node) array {
	x, target := n.ranked(0, 2, anyRank), n.in(1).Cast(troupe.Int64)
	counts := n.full(troupe.Bool, true, target.Shape())
	if n.attributes["ignore_index"] != nil {
		counts = target.NotEqual(n.int("ignore_index", 0))
	}
	target, weights := counts.Where(target, 0), counts.Cast(troupe.Float32)
	if n.has(2) {
		weights = counts.Where(n.in(2).Take(0, target), 0)
	}
	losses := counts.Where(x.TakeAlong(1, target.Unsqueeze(1)).Squeeze(1).Neg().Mul(weights), 0)
	switch n.choices["reduction"] {
	case "none":
		return losses
	case "sum":
		return losses.Sum()
	}
	return losses.Sum().Div(weights.Sum())
}

func crossEntropyLoss(n *node) array {
	n.inputs[0] = n.in(0).LogSoftmax(1)
	return n.results(likelihoodLoss(n), n.in(0))
}
