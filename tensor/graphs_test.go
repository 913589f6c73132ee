package tensor_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/driver/opencl"
	"github.com/troupe/troupe/tensor"
	"github.com/troupe/troupe/tests/kerneltest"
)

func TestOperationsSeeWhatWasWrittenBeforeThem(t *testing.T) {
	double := func(_ context.Context, args []troupe.Tensor) error {
		for i := range troupe.Data[float32](args[0]) {
			troupe.Data[float32](args[0])[i] *= 2
		}
		return nil
	}
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) {
		p := newProgram(true)
		x := p.input(count(2, 2))
		y := x.Add(1)
		before := y.Neg()
		p.Host("double", double, y.Value().InOut())
		product := p.Temp("product", troupe.Float32, x.Shape()...)
		p.GEMM("gemm", product, y.Value(), before.Abs().Value(), troupe.GEMMOptions{})
		row := tensor.Of(p.View("row", product, troupe.Const(1), troupe.Const(2)))
		p.output(before.Add(y), x.Add(1), row.Sub(36)).
			gives(t, r.Session, 0, 0, matrix[float32](2, 1, 2, 3, 4), matrix[float32](2, 1, 2, 3, 4), matrix[float32](1, -6, 8))
	})
}

func TestAnIndexOutOfRangeFailsItsRunAlone(t *testing.T) {
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) {
		p := newProgram(true)
		m, err := r.Session.Build(t.Context(), p.output(p.constant(count(3)).Take(0, p.input(vector[int64](0, 0)))).Graph)
		require.NoError(t, err)
		for _, index := range []int64{3, -4, 1 << 32} {
			_, err = m.Run(t.Context(), troupe.Tensors{"x0": vector(0, index)})
			require.ErrorIs(t, err, troupe.ErrInvalid)
			require.ErrorContains(t, err, fmt.Sprint(`"Take": invalid: the index `, index, " is out of range for an axis of 3"))
			out, err := m.Run(t.Context(), troupe.Tensors{"x0": vector[int64](-1, 1)})
			require.NoError(t, err)
			require.Equal(t, []float32{2, 1}, troupe.Data[float32](out["y0"]))
		}
	})
}

func TestOnlyTheBranchThatIsTakenRuns(t *testing.T) {
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) {
		p := newProgram(true)
		x, choice := p.input(count(6)), p.input(troupe.NewTensor([]bool{true}))
		y := tensor.If(p.Graph, choice.Exprs()[0],
			func() []array { return list(x.Reshape(2, 3).Sum(0)) },
			func() []array { return list(x.Take(0, x.Greater(2).NonZero().Squeeze(0))) })
		m, err := r.Session.Build(t.Context(), p.output(y...).Graph)
		require.NoError(t, err)
		for _, c := range []struct {
			n      int
			choice bool
			want   []float32
		}{{6, true, list[float32](3, 5, 7)}, {5, false, list[float32](3, 4)}, {2, false, []float32{}}} {
			out, err := m.Run(t.Context(), troupe.Tensors{"x0": count(c.n), "x1": troupe.NewTensor(list(c.choice))})
			require.NoError(t, err)
			assert.Equal(t, c.want, troupe.Data[float32](out["y0"]))
		}
		_, err = m.Run(t.Context(), troupe.Tensors{"x0": count(5), "x1": troupe.NewTensor(list(true))})
		assert.ErrorContains(t, err, "cannot become [2 3]")
	})
}

func TestNodesOfABranchThatIsNotTakenDoNotRun(t *testing.T) {
	p := newProgram(true)
	x := p.input(count(3))
	y := x.Neg()
	sizes := tensor.If(p.Graph, x.Dim(0).Sub(troupe.Const(3)), func() []array {
		p.Host("spoil", func(context.Context, []troupe.Tensor) error { return errors.New("it ran") }, y.Value().InOut())
		return list(tensor.Full(p.Graph, troupe.Int32, 12).Div(x.Dim(0).Sub(troupe.Const(3))))
	}, func() []array { return list(tensor.Full(p.Graph, troupe.Int32, 2)) })
	p.output(y.Slice(0, 0, sizes[0].Exprs()[0], 1)).gives(t, onCPU(t), 0, 0, vector[float32](0, -1))
}

func TestASizeThatExpressionsCannotHoldIsRefused(t *testing.T) {
	p := newProgram(false)
	n := p.input(vector[int64](1<<32 + 3)).Cast(troupe.Int32).Exprs()[0]
	_, err := p.output(tensor.Vector(p.Graph, troupe.Float32, n)).run(t, onCPU(t))
	assert.ErrorContains(t, err, "too large an integer")
}

func TestAValueMayBeWrittenOnBothSidesOfAMeasure(t *testing.T) {
	p := newProgram(false)
	pair := p.Temp("pair", troupe.Float32, troupe.Const(2))
	put := func(at int) {
		p.Host("put", func(_ context.Context, args []troupe.Tensor) error {
			troupe.Data[float32](args[0])[0] = float32(at)
			return nil
		}, p.View("", pair, troupe.Const(at), troupe.Const(at+1)).Out())
	}
	put(0)
	found := p.input(count(3)).NonZero()
	put(1)
	p.output(tensor.Of(pair), found).gives(t, onCPU(t), 0, 0, count(2), matrix[int64](1, 1, 2))
}

func TestALongChainOfViewsIsCutIntoKernels(t *testing.T) {
	p := newProgram(false)
	x := p.input(count(3, 5))
	for range 600 {
		x = x.Permute(1, 0).Reshape(3, 5)
	}
	want := p.output(x).oracle(t)
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) { p.gives(t, r.Session, 0, 0, want...) })
}

// A shader's push constants have room for 32.
func TestAKernelMayHaveManySizes(t *testing.T) {
	p := newProgram(true)
	var sizes []troupe.Expr
	for i := range 120 {
		sizes = append(sizes, p.input(count(i+2)).Dim(0))
	}
	p.output(tensor.Vector(p.Graph, troupe.Int32, sizes), tensor.Vector(p.Graph, troupe.Float32, sizes).Sub(2))
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) {
		p.gives(t, r.Session, 0, 0, tabulate(func(i int) int32 { return int32(i + 2) }, 120), count(120))
	})
}

func TestAChainIsOneKernelAndANewShapeCompilesNothing(t *testing.T) {
	d := drivertest.Wrap(cpu.Driver())
	s, _ := open(t, d)
	p := newProgram(true)
	x := p.input(count(2, 3))
	m, err := s.Build(t.Context(), p.output(x.Mul(2).Gelu().Add(x).LayerNorm(1, 1e-5).Permute(0, 1).Cast(troupe.Float16)).Graph)
	require.NoError(t, err)
	built := len(d.Calls())
	for _, n := range []int{1, 7, 3000} {
		_, err := m.Run(t.Context(), troupe.Tensors{"x0": count(n, n%100)})
		require.NoError(t, err)
	}
	calls := d.Calls()[built:]
	assert.True(t, slices.ContainsFunc(d.Calls()[:built], func(c drivertest.Call) bool { return c.Method == "Context.Compile" }))
	assert.False(t, slices.ContainsFunc(calls, func(c drivertest.Call) bool { return c.Method == "Context.Compile" }))
	assert.Len(t, slices.DeleteFunc(calls, func(c drivertest.Call) bool { return c.Op != driver.OpLaunch }), 2, "the last shape is empty")
}

func TestKernelsShareBuildsOnSoftwareOpenCL(t *testing.T) {
	const kernels = 20
	d := drivertest.Wrap(opencl.Driver())
	drivertest.Require(t, d)
	s, info := open(t, d, troupe.WithCacheDir(""))
	p := newProgram(false)
	// The last few repeat the first, which are in another build.
	for i := range kernels + 3 {
		p.output(p.input(count(5)).Mul(i%kernels + 2))
	}
	before, want := len(d.Calls()), kernels
	p.gives(t, s, 0, 0, p.oracle(t)...)
	if info.Software {
		want = 2
	}
	assert.Len(t, slices.DeleteFunc(d.Calls()[before:], func(c drivertest.Call) bool { return c.Method != "Context.Compile" }), want)
}

// Lavapipe would end the loop early, and silently.
func TestSoftwareVulkanRefusesALoopThatIsTooLong(t *testing.T) {
	p := newProgram(false)
	p.output(tensor.Arange(p.Graph, troupe.Int32, p.Params("n", 1)[0]).Max())
	kerneltest.Everywhere(t, func(t *testing.T, r kerneltest.Rig) {
		if info := r.Device.Info(); !info.Software || info.Language != driver.SPIRV {
			t.Skip("the device runs loops to their end")
		}
		p.in["n"] = troupe.NewTensor([]int32{50e6}, 1)
		p.gives(t, r.Session, 0, 0, troupe.NewTensor([]int32{50e6 - 1}))
		p.in["n"] = troupe.NewTensor([]int32{100e6}, 1)
		_, err := p.run(t, r.Session)
		require.ErrorIs(t, err, troupe.ErrUnsupported)
	})
}
