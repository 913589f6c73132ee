package onnx_test

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe"
)

// window is a convolution or a pooling, with a naive twin.
type window struct {
	batch, groups, in, out                 int
	size, kernel, strides, dilations, pads []int
}

func drawWindow(t *rapid.T) (w window) {
	w.batch, w.groups = rapid.IntRange(1, 2).Draw(t, "batch"), rapid.IntRange(1, 3).Draw(t, "groups")
	w.in, w.out = rapid.SampledFrom([]int{1, 3, 50}).Draw(t, "in"), rapid.SampledFrom([]int{1, 2, 5, 33}).Draw(t, "out")
	rank := rapid.IntRange(1, 3).Draw(t, "rank")
	w.pads = make([]int, 2*rank)
	for d := range rank {
		kernel, dilation := rapid.SampledFrom([]int{3, 1, 2}).Draw(t, "kernel"), rapid.IntRange(1, 2).Draw(t, "dilation")
		w.kernel, w.dilations = append(w.kernel, kernel), append(w.dilations, dilation)
		w.strides = append(w.strides, rapid.IntRange(1, 3).Draw(t, "stride"))
		w.size = append(w.size, (kernel-1)*dilation+rapid.IntRange(1, 8/(rank*rank)+1).Draw(t, "room"))
		w.pads[d], w.pads[rank+d] = rapid.IntRange(0, kernel-1).Draw(t, "before"), rapid.IntRange(0, kernel-1).Draw(t, "after")
	}
	return w
}

func (w window) attrs() attrs {
	return attrs{"kernel_shape": w.kernel, "strides": w.strides, "dilations": w.dilations, "pads": w.pads}
}

// indexes yields every index of a shape, in order.
func indexes(shape []int) iter.Seq2[int, []int] {
	return func(yield func(int, []int) bool) {
		index := make([]int, len(shape))
		for at := range product(shape) {
			for d, rest := len(shape)-1, at; d >= 0; d-- {
				index[d], rest = rest%shape[d], rest/shape[d]
			}
			if !yield(at, index) {
				return
			}
		}
	}
}

// apply has reduce make each result of a channel from what its window holds, with
// each element's place in the filter.
func (w window) apply(x troupe.Tensor, reduce func(channel int, values []float32, taps []int) float32) troupe.Tensor {
	shape := []int{w.batch, w.groups * w.out}
	for d, size := range w.size {
		shape = append(shape, (size+w.pads[d]+w.pads[len(w.size)+d]-(w.kernel[d]-1)*w.dilations[d]-1)/w.strides[d]+1)
	}
	y, data := make([]float32, product(shape)), troupe.Data[float32](x)
	for at, o := range indexes(shape) {
		var values []float32
		var taps []int
		for tap, k := range indexes(append([]int{w.in}, w.kernel...)) {
			from, inside := (o[0]*w.groups+o[1]/w.out)*w.in+k[0], true
			for d, size := range w.size {
				i := o[2+d]*w.strides[d] + k[1+d]*w.dilations[d] - w.pads[d]
				from, inside = from*size+i, inside && i >= 0 && i < size
			}
			if inside {
				values, taps = append(values, data[from]), append(taps, tap)
			}
		}
		y[at] = reduce(o[1], values, taps)
	}
	return troupe.NewTensor(y, shape...)
}

func (w window) input() troupe.Tensor {
	return noise(1, append([]int{w.batch, w.groups * w.in}, w.size...)...)
}

func (w window) convolve(x, weights, bias troupe.Tensor) troupe.Tensor {
	return w.apply(x, func(channel int, values []float32, taps []int) float32 {
		filter, sum := troupe.Data[float32](weights)[channel*w.in*product(w.kernel):], troupe.Data[float32](bias)[channel]
		for i, v := range values {
			sum += v * filter[taps[i]]
		}
		return sum
	})
}

// checkWindows has add put random windows' nodes into models, under names that begin with id, and return each one's
// input and right outputs. Every other one has symbolic sizes.
// Ten share a model, since PoCL takes longer to begin a build than to compile a kernel.
func checkWindows(t *testing.T, atol float64, add func(m model, id string, w window) (x troupe.Tensor, want []troupe.Tensor)) {
	var windows []window
	rapid.Check(t, func(t *rapid.T) { windows = append(windows, drawWindow(t)) })
	type batch struct {
		windows      []window
		model        model
		inputs, want []troupe.Tensor
	}
	var batches []batch
	for some := range slices.Chunk(windows, 10) {
		b := batch{windows: some, model: newModel(22)}
		for i, w := range some {
			id := fmt.Sprint("window", i)
			x, want := add(b.model, id, w)
			b.model.like(id, x, i%2 == 1)
			b.inputs, b.want = append(b.inputs, x), append(b.want, want...)
		}
		batches = append(batches, b)
	}
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		for _, b := range batches {
			t.Logf("%+v", b.windows)
			build(t, s, b.model.load(t)).gives(t, b.inputs, b.want, atol)
		}
	})
}

func TestConvMatchesANaiveTwin(t *testing.T) {
	checkWindows(t, 1e-4, func(m model, id string, w window) (troupe.Tensor, []troupe.Tensor) {
		x, weights, bias := w.input(), noise(2, append([]int{w.groups * w.out, w.in}, w.kernel...)...), noise(3, w.groups*w.out)
		m.constant(id+"/w", weights).constant(id+"/b", bias).
			node("Conv", fmt.Sprintf("%s %[1]s/w %[1]s/b", id), id+"/y", w.attrs(), attrs{"group": w.groups}).output(id + "/y")
		return x, tensors(w.convolve(x, weights, bias))
	})
}

func TestPoolsMatchANaiveTwin(t *testing.T) {
	checkWindows(t, 1e-6, func(m model, id string, w window) (troupe.Tensor, []troupe.Tensor) {
		w.in, w.out = 1, 1
		x := w.input()
		mean := func(padded bool) troupe.Tensor {
			return w.apply(x, func(_ int, values []float32, _ []int) (sum float32) {
				for _, v := range values {
					sum += v
				}
				if padded {
					return sum / float32(product(w.kernel))
				}
				return sum / float32(len(values))
			})
		}
		largest := w.apply(x, func(_ int, values []float32, _ []int) float32 { return slices.Max(values) })
		m.node("MaxPool", id, id+"/largest", w.attrs()).output(id+"/largest").
			node("AveragePool", id, id+"/mean", w.attrs()).output(id+"/mean").
			node("AveragePool", id, id+"/padded", w.attrs(), attrs{"count_include_pad": 1}).output(id + "/padded")
		return x, tensors(largest, mean(false), mean(true))
	})
}

func TestAResidualBlockIsOneKernel(t *testing.T) {
	const channels = 48 // deep enough for a GPU to share out the taps
	w := window{1, 1, channels, channels, []int{4, 4}, []int{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1, 1, 1}}
	x, weights, bias := w.input(), noise(2, channels, channels, 3, 3), noise(3, channels)
	scale, shift, mean, variance := noise(4, channels), noise(5, channels), noise(6, channels), count(channels)
	sums := w.convolve(x, weights, bias)
	want := slices.Clone(troupe.Data[float32](sums))
	for i, v := range want {
		of := func(t troupe.Tensor) float32 { return troupe.Data[float32](t)[i/16] }
		want[i] = max((v-of(mean))*of(scale)/float32(math.Sqrt(float64(of(variance)+1)))+of(shift)+troupe.Data[float32](x)[i], 0)
	}
	block := func(outputs string) model {
		return newModel(15).input("x", "N", channels, "H", "W").constant("w", weights).constant("b", bias).
			constant("scale", scale).constant("shift", shift).constant("mean", mean).constant("variance", variance).
			node("Conv", "x w b", "sums", w.attrs()).node("Identity", "sums", "same").
			node("BatchNormalization", "same scale shift mean variance", "normal", attrs{"epsilon": 1.0}).
			node("Add", "x normal", "residual").node("Relu", "residual", "y").output(outputs)
	}
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		y := troupe.NewTensor(want, sums.Shape()...)
		build(t, s, block("y").load(t)).gives(t, tensors(x), tensors(y), 1e-4)
		// What has another reader must stay as it is.
		build(t, s, block("y sums").load(t)).gives(t, tensors(x), tensors(y, sums), 1e-4)

		m, err := s.Build(t.Context(), block("y").load(t).Graph)
		require.NoError(t, err)
		_, trace, err := m.Trace(t.Context(), troupe.Tensors{"x": x})
		require.NoError(t, err)
		var names []string
		for _, n := range trace.Nodes {
			names = append(names, n.Name)
		}
		assert.Equal(t, []string{"y"}, slices.Compact(names), "a GPU may add up shares of the sums in a second kernel")
	})
}

// The window has more elements than lavapipe gives turns to one thread's loops, and its largest is its last.
func TestAHugeWindow(t *testing.T) {
	net := newModel(19).input("x", 1, 1, "H", "W").node("MaxPool", "x", "y", attrs{"kernel_shape": []int{300, 300}}).output("y").load(t)
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		got, err := build(t, s, net)(count(1, 1, 300, 300))
		require.NoError(t, err)
		assert.Equal(t, []float32{300*300 - 1}, troupe.Data[float32](got[0]))
	})
}
