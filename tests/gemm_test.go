package tests

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/internal/testing/gemmtest"
)

func TestGEMMWithAConstant(t *testing.T) {
	everywhere(t, func(r *rig) {
		g, rows := new(troupe.Graph), troupe.Symbol("rows")
		weights := []float32{1, 2, 3, 4, 5, 6}
		w := g.Constant("w", troupe.NewTensor(weights, 2, 3))
		clear(weights)
		x, y := g.Input("x", troupe.Float32, rows, troupe.Const(3)), g.Temp("y", troupe.Float32, rows, troupe.Const(2))
		g.GEMM("product", y, x, w, troupe.GEMMOptions{TransposeB: true})
		g.GEMM("again", y, x, w, troupe.GEMMOptions{TransposeB: true, Alpha: new(float32(10)), Beta: 1})
		g.Output("y", y)
		m := r.model(g)
		for range 3 {
			out, err := m.Run(r.ctx, troupe.Tensors{"x": troupe.NewTensor([]float32{1, 0, 0, 1, 1, 1}, 2, 3)})
			r.ok(err)
			require.Equal(r.t, []int{2, 2}, out["y"].Shape())
			require.Equal(r.t, []float32{11, 44, 66, 165}, troupe.Data[float32](out["y"]))
		}
		require.Equal(r.t, 24, r.dev.MemoryStats().Requested, "between runs only the constant is on the device")
		r.ok(m.Close(r.ctx))
		require.Zero(r.t, r.dev.MemoryStats().Buffers)
	})
}

func TestGEMMCallsTheLibraryWhereThereIsOne(t *testing.T) {
	r := newRig(t, cpu.Driver(drivertest.Kernels()))
	c, err := r.product(1, 1, 2).Run(r.ctx, factors(1, 1, 2, []float32{1, 2}, []float32{3, 4}))
	r.ok(err)
	require.Equal(t, []float32{11}, troupe.Data[float32](c["c"]))
	require.Equal(t, 1, r.count(func(c drivertest.Call) bool { return c.Op == driver.OpCall }))
}

func TestAProductThatCannotBeCompiledIsRefused(t *testing.T) {
	r, g, side := cpuRig(t), new(troupe.Graph), troupe.Const(1<<16)
	a, c := g.Input("a", troupe.Float32, side, troupe.Const(1)), g.Temp("c", troupe.Float32, side, side)
	g.GEMM("outer", c, a, a, troupe.GEMMOptions{TransposeB: true})
	g.Output("c", c)
	_, err := r.session(troupe.SessionOptions{}).Build(r.ctx, g)
	require.ErrorIs(t, err, troupe.ErrInvalid)
	require.ErrorContains(t, err, "from 0 to 1073741824")
}

func (r *rig) product(m, n, k int) *troupe.Model {
	g := new(troupe.Graph)
	a, b := g.Input("a", troupe.Float32, troupe.Dims(m, k)...), g.Input("b", troupe.Float32, troupe.Dims(k, n)...)
	c := g.Temp("c", troupe.Float32, troupe.Dims(m, n)...)
	g.GEMM("product", c, a, b, troupe.GEMMOptions{})
	g.Output("c", c)
	return r.model(g)
}

func factors(m, n, k int, a, b []float32) troupe.Tensors {
	return troupe.Tensors{"a": troupe.NewTensor(a, m, k), "b": troupe.NewTensor(b, k, n)}
}

func (r *rig) multiply(m, n, k int, a, b []float32) []float32 {
	r.t.Helper()
	out, err := r.product(m, n, k).Run(r.ctx, factors(m, n, k, a, b))
	r.ok(err)
	return troupe.Data[float32](out["c"])
}

func TestZeroTimesInfinityIsNaNOnEveryBackEnd(t *testing.T) {
	everywhere(t, func(r *rig) {
		c := r.multiply(2, 2, 2, []float32{2, 0, 3, 4}, []float32{1, 5, float32(math.Inf(1)), 6})
		require.Equal(r.t, "[NaN 10 +Inf 39]", fmt.Sprint(c))
	})
}

func TestGEMMAgainstReference(t *testing.T) {
	everywhere(t, func(r *rig) {
		cases := gemmtest.Cases()
		// Sizes are symbols, so one graph serves all of them.
		for _, kind := range cases[:4] {
			g, m, n, k := new(troupe.Graph), troupe.Symbol("m"), troupe.Symbol("n"), troupe.Symbol("k")
			a := g.Input("a", troupe.Float32, stored(kind.TransposeA, m, k)...)
			b := g.Input("b", troupe.Float32, stored(kind.TransposeB, k, n)...)
			// The product goes to the second half of a value, over what is there.
			before := g.Input("before", troupe.Float32, m, n)
			both := g.Concat("both", 0, before, before)
			g.GEMM("product", g.View("c", both, m, m.Add(m)), a, b, troupe.GEMMOptions{
				TransposeA: kind.TransposeA != 0, TransposeB: kind.TransposeB != 0, Alpha: &kind.Alpha, Beta: kind.Beta,
			})
			g.Output("both", both)
			model := r.model(g)
			for i := 0; i < len(cases); i += 4 {
				kind.M, kind.N, kind.K = cases[i].M, cases[i].N, cases[i].K
				p := kind.Filled(uint64(i))
				out, err := model.Run(r.ctx, troupe.Tensors{
					"a":      troupe.NewTensor(p.A, stored(p.TransposeA, int(p.M), int(p.K))...),
					"b":      troupe.NewTensor(p.B, stored(p.TransposeB, int(p.K), int(p.N))...),
					"before": troupe.NewTensor(p.C, int(p.M), int(p.N)),
				})
				r.ok(err)
				got := troupe.Data[float32](out["both"])
				r.ok(p.Check(got[len(p.C):]))
				require.Equal(r.t, fmt.Sprint(p.C), fmt.Sprint(got[:len(p.C)]))
			}
		}
	})
}

func stored[T any](transposed int32, rows, columns T) []T {
	if transposed != 0 {
		return []T{columns, rows}
	}
	return []T{rows, columns}
}

// Software Vulkan sums it in pieces, which do not divide it.
func TestALongSumHasEachTermOnce(t *testing.T) {
	everywhere(t, func(r *rig) {
		const depth = 70_001
		a, b := slices.Repeat([]float32{1}, 2*depth), slices.Repeat([]float32{1, 2}, depth)
		a[depth-1], a[2*depth-1] = 5, 9
		require.Equal(r.t, []float32{depth + 4, 2 * (depth + 4), depth + 8, 2 * (depth + 8)}, r.multiply(2, 2, depth, a, b))
	})
}

// The first two have more tiles than a grid has groups along one dimension.
func TestTallWideAndDeepProducts(t *testing.T) {
	everywhere(t, func(r *rig) {
		const depth = 960_000
		if info := r.dev.Info(); info.Software && info.Language != driver.Go {
			// Running them would take a minute. Build plans this one, and would refuse a loop that is too long.
			r.product(40, 40, depth)
			return
		}
		long, one, ones := ramp[float32](65536*64+1), []float32{1}, slices.Repeat([]float32{1}, depth)
		require.True(r.t, slices.Equal(long, r.multiply(len(long), 1, 1, long, one)))
		require.True(r.t, slices.Equal(long, r.multiply(1, len(long), 1, one, long)))
		require.Equal(r.t, []float32{depth}, r.multiply(1, 1, depth, ones, ones))
	})
}
