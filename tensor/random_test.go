package tensor_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/compile/lower"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/testing/need"
	"github.com/troupe/troupe/tensor"
	"github.com/troupe/troupe/tests/kerneltest"
)

var graphs = flag.Int("graphs", 120, "how many random graphs the CPU runs; other back ends, which compile, run a tenth")

// generator makes a random graph. Its floats stay near 1 and meet no step, so that rounding stays small.
type generator struct {
	*program
	*rand.Rand
	pool []array
}

// sizeOf returns what a size comes to in the run.
func (g *generator) sizeOf(x array, axis int) int {
	env := ir.Env{Symbols: map[string]float64{}}
	for _, t := range g.order {
		for _, n := range t.Shape {
			env.Symbols[name("n", n)] = float64(n)
		}
	}
	return int(env.Eval(unwrap(x.Dim(axis))))
}

func (g *generator) shapeOf(x array) (shape []int) {
	for d := range x.Rank() {
		shape = append(shape, g.sizeOf(x, d))
	}
	return shape
}

func (g *generator) length() int { return list(1, 2, 3, 4, 5, 8, 13, 35)[g.IntN(8)] }

func (g *generator) leaf(shape ...int) array {
	if g.IntN(2) == 0 {
		return g.constant(noise(g.Uint64(), shape...))
	}
	return g.input(noise(g.Uint64(), shape...))
}

// partner returns an array that broadcasts to x, and often one that the graph has.
func (g *generator) partner(x array) array {
	shape := g.shapeOf(x)
	for _, y := range g.pool {
		if y != x && slices.Equal(g.shapeOf(y), shape) && g.IntN(2) == 0 {
			return y
		}
	}
	for d := range shape {
		if g.IntN(3) == 0 {
			shape[d] = 1
		}
	}
	return g.leaf(shape[g.IntN(len(shape)):]...)
}

func (g *generator) linear(x array, columns int) array {
	n := g.sizeOf(x, -1)
	weights := g.constant(noise(g.Uint64(), n, columns))
	if n%2 == 0 {
		weights = g.constant(noise(g.Uint64(), columns, n)).Permute(1, 0)
	}
	return x.MatMul(weights).Add(g.constant(noise(g.Uint64(), columns)))
}

func (g *generator) convolution(x array) array {
	if x.Rank() < 3 {
		return x.Unsqueeze(0, 1)
	}
	n, channels := x.Rank()-2, g.sizeOf(x, 1)
	each := func(v int) []int { return slices.Repeat([]int{v}, n) }
	w := tensor.Window{Size: each(1 + g.IntN(3)), Stride: each(1 + g.IntN(2)), Before: each(1), After: each(1), Groups: list(1, channels)[g.IntN(2)]}
	switch filters := 1 + g.IntN(6); g.IntN(5) {
	case 0:
		w.Size, w.Ceil = each(3), true
		return x.MaxPool(w)
	case 1:
		w.Size, w.Same = each(2), tensor.SameBefore
		return x.AveragePool(w, filters > 3)
	case 2:
		w.Before, w.After = nil, nil
		return x.ConvTranspose(g.leaf(append(list(channels, filters), w.Size...)...), w).Tanh()
	default:
		return x.Conv(g.leaf(append(list(filters*w.Groups, channels/w.Groups), w.Size...)...), w).Mul(0.2).Tanh()
	}
}

func (g *generator) step(x array) array {
	if x.Rank() == 0 {
		return x.Expand(g.length())
	}
	axis := g.IntN(x.Rank())
	n := g.sizeOf(x, axis)
	steps := []func() array{
		func() array { return x.Add(g.partner(x)).Mul(0.7) },
		func() array { return x.Mul(g.partner(x).Tanh()) },
		func() array { return x.Maximum(g.partner(x)) },
		func() array { return g.input(below(g.Uint64(), 2, g.shapeOf(x)...)).Equal(1).Where(x, g.partner(x)) },
		func() array { return list(array.Gelu, array.Sigmoid, array.Relu, array.Sin)[g.IntN(4)](x) },
		func() array { return x.Permute(g.Perm(x.Rank())...) },
		func() array { return x.Reshape(x.Shape()[:axis], -1) },
		func() array { return x.Reshape(x.Dim(axis), -1).Permute(1, 0) },
		func() array { return x.Unsqueeze(axis).Expand(x.Shape()[:axis], 2, x.Shape()[axis:]) },
		func() array { return x.Slice(axis, g.IntN(n), n+g.IntN(2), 1+g.IntN(2)) },
		func() array { return x.Slice(axis, -1, -n-1-g.IntN(2), -1-g.IntN(2)) },
		func() array {
			return x.Pad(axis, g.IntN(3), g.IntN(3), list[tensor.Operand](0, 0.5, tensor.Edge, tensor.Reflect, tensor.Wrap)[g.IntN(5)])
		},
		func() array { return x.Tanh().Concat(axis, x.Neg(), x.Flip(axis).Abs()) },
		func() array { return list(array.Mean, array.Max, array.Min)[g.IntN(3)](x, axis) },
		func() array { return x.Sub(x.Mean(axis).Unsqueeze(axis)) },
		func() array { return x.Softmax(axis) },
		func() array { return x.LayerNorm(axis, 0.1).Add(g.partner(x)) },
		func() array { return x.CumSum(axis).Div(x.Dim(axis)) },
		func() array { return x.Take(axis, g.input(below(g.Uint64(), 2*n, g.length())).Sub(n)) },
		func() array { return x.Take(axis, g.constant(below(g.Uint64(), n))) },
		func() array {
			return x.PutAlong(axis, g.input(below(g.Uint64(), n, g.shapeOf(x)...)), g.partner(x), tensor.Update(g.IntN(5))).Tanh()
		},
		func() array { values, _ := x.TopK(1 + g.IntN(g.sizeOf(x, -1))); return values },
		func() array { return x.MatMul(g.leaf(g.sizeOf(x, -1), g.length())).Mul(0.2).Tanh() },
		func() array { return g.linear(x, 4).Mul(g.linear(x, 4)).Concat(-1, g.linear(x, 3)).Mul(0.1).Tanh() },
		func() array {
			return x.Unsqueeze(0).Attention(x.Unsqueeze(0), x.Unsqueeze(0), tensor.AttentionOptions{Causal: true})
		},
		func() array { return g.convolution(x) },
		func() array { return g.convolution(x) },
		func() array { return x.Resize(g.length()) },
		func() array {
			return x.Add(tensor.Vector(g.Graph, troupe.Int64, x.Shape()).Sum().Cast(troupe.Float32).Sqrt().Reciprocal())
		},
		func() array {
			return tensor.If(g.Graph, x.Dim(axis).Less(troupe.Const(4)),
				func() []array { return list(x.Pad(axis, 1, 0, 0).Exp().Tanh()) }, func() []array { return list(x.Pad(axis, -3, 0, 0)) })[0]
		},
	}
	return steps[g.IntN(len(steps))]()
}

func randomGraph(seed int) *program {
	g := &generator{program: newProgram(seed%2 == 1), Rand: rand.New(rand.NewPCG(uint64(seed), 7))}
	shape := make([]int, 1+g.IntN(3))
	for d := range shape {
		shape[d] = g.length()
	}
	g.pool = list(g.input(noise(g.Uint64(), shape...)))
	for range 4 + g.IntN(8) {
		y := g.step(g.pool[max(len(g.pool)-1-g.IntN(4)/2, 0)])
		if y.Rank() <= 5 && size(g.shapeOf(y)) <= 3000 {
			g.pool = append(g.pool, y)
		}
	}
	return g.output(g.pool[len(g.pool)-1], g.pool[g.IntN(len(g.pool))])
}

// without returns the passes but one, or none, or all.
func without(i int) (name string, passes []ops.Pass) {
	switch i %= len(ops.Passes) + 2; i {
	case len(ops.Passes):
		return "no pass", nil
	case len(ops.Passes) + 1:
		return "every pass", ops.Passes
	}
	return "no " + ops.Passes[i].Name, slices.Delete(slices.Clone(ops.Passes), i, i+1)
}

func TestRandomGraphsEqualTheOracle(t *testing.T) {
	all := ops.Passes
	defer func() { ops.Passes = all }()
	check := func(t *testing.T, s *troupe.Session, count, variants int) {
		for seed := range count {
			p := randomGraph(seed)
			want := p.oracle(t)
			for v := range variants {
				// Each graph has every pass first, and then a choice that moves on with the seed.
				ops.Passes = all
				label, passes := without(len(all) + 1 + min(v, 1)*(v+seed%(len(all)+3-variants)))
				ops.Passes = passes
				t.Run(fmt.Sprint(seed, " with ", label), func(t *testing.T) { p.gives(t, s, 1e-4, 1e-4, want...) })
			}
		}
	}
	kerneltest.Sweep(t, func(t *testing.T, r kerneltest.Rig) {
		if r.Device.Info().Language == driver.Go {
			check(t, r.Session, *graphs, len(all)+2)
		} else {
			check(t, r.Session, *graphs/10, 2)
		}
	})
	t.Run("sim", func(t *testing.T) {
		s, _ := open(t, cards[0].simulated())
		check(t, s, *graphs/2, 2)
	})
}

// The vendors' own tools accept what is emitted for a real card.
func TestEmittedCodeAssembles(t *testing.T) {
	for info, command := range map[*driver.Info][]string{
		new(cards[0].describe(driver.Info{})):                              {"ptxas", "--gpu-name", "sm_90a", "--warning-as-error", "--output-file", os.DevNull},
		{Language: driver.SPIRV, Limits: driver.Limits{ComputeUnits: 132}}: {"spirv-val", "--target-env", "vulkan1.1"},
	} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			_, err := exec.LookPath(command[0])
			need.Present(t, command[0], err)
			var programs []*program
			for _, s := range sweeps() {
				programs = append(programs, s.program())
			}
			for seed := range *graphs / 4 {
				programs = append(programs, randomGraph(seed))
			}
			file, seen := filepath.Join(t.TempDir(), "kernel"), map[string]bool{}
			for _, p := range append(programs, everyFunction()) {
				g, err := lower.Graph(p.sealed(t), info, ops.Passes)
				require.NoError(t, err)
				for _, n := range g.Nodes {
					for _, impl := range n.Impls {
						if code := slices.Concat(impl.Source.CUDAModule, impl.Source.SPIRV); !seen[string(code)] {
							seen[string(code)] = true
							require.NoError(t, os.WriteFile(file, code, 0o600))
							out, err := exec.Command(command[0], append(command[1:], file)...).CombinedOutput()
							require.NoError(t, err, "%s: %s", n.Name, out)
						}
					}
				}
			}
			require.Greater(t, len(seen), 100)
		})
	}
}

func everyFunction() *program {
	p := newProgram(true)
	x, n := p.input(noise(1, 3)), p.input(vector[int64](1, 2, 3))
	p.output(x.Log().Atan().Cos().Round().Rem(x).Pow(x), n.Div(n).Pow(n).ShiftLeft(n).ShiftRight(n).Mul(n))
	for _, t := range types {
		p.output(x.Cast(t).Flip(0), n.Cast(t).Cast(troupe.Float32))
	}
	return p
}
