package tensor_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/tensor"
	"github.com/troupe/troupe/tests/kerneltest"
)

func count(shape ...int) troupe.Tensor {
	return tabulate(func(i int) float32 { return float32(i) }, shape...)
}

func matrix[T troupe.Element](rows int, values ...T) troupe.Tensor {
	return troupe.NewTensor(values, rows, len(values)/rows)
}

func TestZeroTimesInfinityIsNaN(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	p := newProgram(true)
	x := p.input(vector(inf, nan, 0, -2))
	p.output(x.Mul(0), x.Div(0), tensor.Full(p.Graph, troupe.Float32, 0).Div(x), x.Sub(x))
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) {
		p.gives(t, r.Session, 0, 0, vector(nan, nan, 0, 0), vector(inf, nan, nan, -inf), vector(0, nan, nan, 0), vector(nan, nan, 0, 0))
	})
}

// ONNX's own tests cover most operations. These are the rest, and the corners that those leave out.
func TestOperations(t *testing.T) {
	s, nan, inf := onCPU(t), float32(math.NaN()), float32(math.Inf(1))
	second := func(_, indexes array) array { return indexes }
	for name, c := range map[string]struct {
		in   troupe.Tensor
		fn   func(array) array
		want troupe.Tensor
	}{
		"Resize":            {count(1, 2), func(x array) array { return x.Resize(2, 4) }, matrix[float32](2, 0, .25, .75, 1, 0, .25, .75, 1)},
		"Resize of bytes":   {vector[uint8](0, 255), func(x array) array { return x.Resize(4) }, vector[uint8](0, 64, 191, 255)},
		"Einsum's diagonal": {count(3, 3), func(x array) array { return tensor.Einsum("ii", x) }, troupe.NewTensor([]float32{12})},
		"Einsum of three":   {count(2, 2), func(x array) array { return tensor.Einsum("ij,jk,kl->li", x, x, x) }, matrix[float32](2, 6, 22, 11, 39)},
		"TopK of a NaN":     {vector(1, nan, -inf, 1, inf), func(x array) array { return second(x.TopK(4)) }, vector[int64](1, 4, 0, 3)},
		"TopK of zeros":     {vector(float32(math.Copysign(0, -1)), 0), func(x array) array { return second(x.TopK(2)) }, vector[int64](0, 1)},
		"TopK of many":      {count(100_000), func(x array) array { return second(x.Rem(30_000).TopK(4)) }, vector[int64](29_999, 59_999, 89_999, 29_998)},
		"ArgMax of a NaN":   {vector(1, nan, 2, nan), func(x array) array { return x.ArgMax(0) }, troupe.NewTensor([]int64{1})},
		"the last Put wins": {vector[int32](1, 1, 0), func(x array) array { return x.Put(x.CumSum(0).Add(10), tensor.Replace, x) }, vector[int32](12, 12, 0)},
		"bytes wrap":        {vector[uint8](200, 3), func(x array) array { return x.Add(100).Sub(x.Mul(2)) }, vector[uint8](156, 97)},
		"a huge literal":    {vector[int64](1), func(x array) array { return x.Add(1<<62 + 1) }, vector[int64](1<<62 + 2)},
		"Reflect far":       {count(3), func(x array) array { return x.Pad(0, 5, 0, tensor.Reflect) }, vector[float32](1, 0, 1, 2, 1, 0, 1, 2)},
		"the last element":  {count(5), func(x array) array { return x.Slice(0, -1, 99, 1) }, vector[float32](4)},
		"NonZero":           {matrix[int32](2, 0, 5, 7, 0), array.NonZero, matrix[int64](2, 0, 1, 1, 0)},
		"halves sum widely": {count(4096), func(x array) array {
			return x.Cast(troupe.Float16).Less(1e9).Cast(troupe.Float16).Sum().Cast(troupe.Float32)
		}, troupe.NewTensor([]float32{4096})},
		"the mean of many bytes": {tabulate(func(int) uint8 { return 200 }, 2160, 3840, 3), func(x array) array { return x.Mean() }, troupe.NewTensor([]uint8{200})},
		"bytes sum widely":       {vector[uint8](0, 100, 200, 255), func(x array) array { return x.Sum() }, troupe.NewTensor([]int32{555})},
		"bytes run on widely":    {vector[int8](-100, 100, 3), func(x array) array { return x.CumProd(0) }, vector[int32](-100, -10_000, -30_000)},
		"bools are counted":      {count(5), func(x array) array { return x.Greater(1).Sum() }, troupe.NewTensor([]int32{3})},
		"pooled bools": {troupe.NewTensor([]bool{false, false, false, true}, 1, 1, 4), func(x array) array {
			return x.MaxPool(tensor.Window{Size: list(3), Same: tensor.SameAfter}).Reshape(-1)
		}, vector(false, false, true, true)},
		"a half equals its literal": {vector(troupe.ToF16(0.1)), func(x array) array { return x.Equal(0.1) }, vector(true)},
		"a bound past a byte":       {vector[uint8](7), func(x array) array { return x.Maximum(300) }, vector[uint8](255)},
		"a size over itself": {count(0), func(x array) array {
			n := tensor.Full(x.Graph(), troupe.Float32, x.Dim(0))
			return n.Div(n).Minimum(0)
		}, troupe.NewTensor([]float32{nan})},
		"a square of a difference": {vector[int64](1e9+1, 1e9), func(x array) array {
			d := x.Exprs()[0].Sub(x.Exprs()[1])
			return tensor.Vector(x.Graph(), troupe.Int32, d.Mul(d))
		}, vector[int32](1)},
		"a size from a view": {vector[int32](9, 2), func(x array) array {
			return tensor.Arange(x.Graph(), troupe.Int32, tensor.Of(x.Graph().View("", x.Value(), troupe.Const(1), troupe.Const(2))).Exprs()[0])
		}, vector[int32](0, 1)},
		"a shape that is measured later": {vector[float32](0, 1, 1, 0), func(x array) array {
			return x.CumSum(0).Reshape(x.NonZero().Dim(1), -1)
		}, matrix[float32](2, 0, 1, 2, 2)},
		"a size from data": {vector[int32](2, 1), func(x array) array {
			return tensor.Arange(x.Graph(), troupe.Int32, x.CumSum(0).Slice(0, 1, 2, 1).Exprs()[0])
		}, vector[int32](0, 1, 2)},
		"causal attention with shared heads": {count(1, 2, 1), func(v array) array {
			return v.Mul(0).Expand(2, 2, 1).Attention(v, v.Add(1), tensor.AttentionOptions{Causal: true}).Reshape(-1)
		}, vector[float32](1, 1.5, 1, 1.5)},
		"attention to nothing": {count(2, 1), func(x array) array {
			return x.Attention(x, x.Add(1), tensor.AttentionOptions{Mask: x.Greater(0)}).Reshape(-1)
		}, vector[float32](0, 1.7310586)},
	} {
		for _, symbolic := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				p := newProgram(symbolic && !slices.Contains(list("a size from data", "a size from a view", "a square of a difference"), name))
				p.output(c.fn(p.input(c.in))).gives(t, s, 1e-6, 0, c.want)
			})
		}
	}
}

func TestAMistakeNamesTheOperationAndTheShapes(t *testing.T) {
	s, other := onCPU(t), newProgram(false).input(count(2, 3))
	for text, fn := range map[string]func(array) array{
		`"Add": invalid: the shapes [2 3] and [3 2] do not broadcast`:   func(x array) array { return x.Add(x.Permute(1, 0)).Exp().Sum(5) },
		`"MatMul": invalid: the shapes [2 3] and [2 3] do not multiply`: func(x array) array { return x.MatMul(x.Neg()) },
		`"Mul": invalid: the types of float32[2 3] and int32[2 3]`:      func(x array) array { return x.Mul(x.Cast(troupe.Int32)) },
		`"Softmax": invalid: float32[2 3] has no axis 2`:                func(x array) array { return x.Softmax(2) },
		`"Reshape": invalid: the shape [2 3] cannot become [4 1]`:       func(x array) array { return x.Reshape(4, -1) },
		`"Exp": invalid: it is not defined for [int32[2 3]]`:            func(x array) array { return x.Cast(troupe.Int32).Exp() },
		`"Sub": invalid: the number 0.5 is no int32`:                    func(x array) array { return x.Cast(troupe.Int32).Sub(0.5) },
		`"Pad": invalid: the number 256 is no uint8`:                    func(x array) array { return x.Cast(troupe.Uint8).Pad(0, 1, 0, 256) },
		`"Full": invalid: the number -129 is no int8`:                   func(x array) array { return tensor.Full(x.Graph(), troupe.Int8, -129) },
		`"Cast": invalid: tensor operations do not make float64`:        func(x array) array { return x.Cast(troupe.Float64) },
		`"Pad": invalid: it shifts the axis by more than`:               func(x array) array { return x.Pad(0, 1<<32, -1<<32, 0) },
		`"Div": invalid: it is given a string where it takes a number`:  func(x array) array { return x.Div("2") },
		`"Concat": invalid: it is given the zero Array`:                 func(x array) array { return x.Concat(0, array{}) },
		`"Maximum": invalid: it is given an array of another graph`:     func(x array) array { return x.Maximum(other) },
	} {
		p := newProgram(false)
		_, err := p.output(fn(p.input(count(2, 3)))).run(t, s)
		require.ErrorIs(t, err, troupe.ErrInvalid, text)
		assert.ErrorContains(t, err, text)
		assert.NotContains(t, err.Error(), "\n", "what follows from a mistake is no other")
	}

	p := newProgram(true)
	_, err := p.output(p.input(count(2)).Add(p.input(count(3)))).run(t, s)
	assert.ErrorContains(t, err, `"Add": invalid: the shapes [n2] and [n3] do not broadcast, with map[n2:2 n3:3]`)
}
