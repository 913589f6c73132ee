package translate

import (
	"math"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
	"github.com/troupe/troupe/tensor"
)

func (n *node) value() array {
	t := n.attribute("value", onnxpb.KindTensor).GetT()
	if t == nil {
		invalid("its value is no tensor")
	}
	return n.constant(n.name, t)
}

func constant(n *node) array {
	if len(n.attributes) != 1 {
		invalid("it should have one value")
	}
	var t troupe.Tensor
	switch a := n.attributes; {
	case a["value"] != nil:
		return n.value()
	case a["value_int"] != nil:
		t = troupe.NewTensor([]int64{int64(n.int("value_int", 0))})
	case a["value_float"] != nil:
		t = troupe.NewTensor([]float32{float32(n.float("value_float", 0))})
	case a["value_ints"] != nil:
		t = troupe.NewTensor(n.attribute("value_ints", onnxpb.KindInts).Ints, len(a["value_ints"].Ints))
	default:
		t = troupe.NewTensor(n.attribute("value_floats", onnxpb.KindFloats).Floats, len(a["value_floats"].Floats))
	}
	return n.share("", opaque.Open(t))
}

func constantOfShape(n *node) array {
	if n.attributes["value"] == nil {
		return n.full(troupe.Float32, 0, n.integers(0))
	}
	return n.value().Reshape().Expand(n.integers(0))
}

func shape(n *node) array {
	dims := n.in(0).Shape()
	bound := func(at int) int {
		if at < 0 {
			at += len(dims)
		}
		return min(max(at, 0), len(dims))
	}
	start, end := bound(n.int("start", 0)), bound(n.int("end", len(dims)))
	return tensor.Vector(n.g, troupe.Int64, dims[start:max(start, end)])
}

func size(n *node) array { return n.full(troupe.Int64, n.in(0).Value().Len()) }

// sequence is Range.
func sequence(n *node) array {
	distance, step := n.scalar(1).Sub(n.scalar(0)), n.scalar(2)
	n.require(step.Not().Not(), "its step is zero")
	steps := distance.Quo(step)
	if isFloat(n.in(0).Type()) {
		steps = float32Of(float32Of(distance).Quo(step))
	}
	return n.arange(n.in(0).Type(), steps.Neg().Floor().Neg().Max(nil)).Mul(n.single(2)).Add(n.single(0))
}

// diagonals returns, for a matrix of x's last two dimensions, each column's number less its row's.
func (n *node) diagonals(x array) array {
	return n.arange(troupe.Int32, x.Dim(-1)).Sub(n.arange(troupe.Int32, x.Dim(-2)).Unsqueeze(1)).Cast(troupe.Int64)
}

func eye(n *node) array {
	return n.diagonals(n.ranked(0, 2, 2)).Equal(n.int("k", 0)).Cast(n.element("dtype", n.in(0).Type()))
}

func trilu(n *node) array {
	x, k := n.in(0), tensor.Operand(0)
	if n.has(1) {
		k = n.single(1)
	}
	if n.int("upper", 1) != 0 {
		return n.diagonals(x).GreaterEqual(k).Where(x, 0)
	}
	return n.diagonals(x).LessEqual(k).Where(x, 0)
}

func oneHot(n *node) array {
	at, depth, values := n.in(0).Cast(troupe.Int64), n.scalar(1).Floor(), n.in(2).Reshape(2)
	axis := n.axis("axis", -1, at.Rank()+1)
	hot := at.Less(0).Where(at.Add(depth), at).Unsqueeze(axis).Equal(along(n.arange(troupe.Int64, depth), axis, at.Rank()+1))
	return hot.Where(values.Slice(0, 1, 2, 1), values.Slice(0, 0, 1, 1))
}

// taper is the windows of Hann, Hamming and Blackman, which are sums of cosines.
func taper(n *node) array {
	weights := map[string][]float64{"HannWindow": {0.5, -0.5}, "HammingWindow": {25.0 / 46, -21.0 / 46}, "BlackmanWindow": {0.42, -0.5, 0.08}}[n.pb.GetOp()]
	if n.pb.GetOp() == "HammingWindow" && n.opset >= 29 {
		weights = []float64{n.float("alpha", 0.54), -n.float("beta", 0.46)}
	}
	length := n.scalar(0)
	period := length.Sub(ir.Int(1 - min(n.int("periodic", 1), 1)))
	y := n.full(troupe.Float32, 0, length)
	for k, weight := range slices.Backward(weights) {
		y = y.Add(n.arange(troupe.Float32, length).Mul(2 * math.Pi * float64(k)).Div(period).Cos().Mul(weight))
	}
	return y.Cast(n.element("output_datatype", troupe.Float32))
}
