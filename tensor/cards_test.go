package tensor_test

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/internal/compile/lower"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/testing/compare"
	"github.com/troupe/troupe/internal/testing/need"
	"github.com/troupe/troupe/internal/testing/ptxsim"
	"github.com/troupe/troupe/tensor"
	"github.com/troupe/troupe/tests/kerneltest"
)

// card is a kind of NVIDIA card. A newer one can run the kernels of an older one.
type card struct {
	arch, sharedKiB int
	precisions      []troupe.Precision
}

var (
	allPrecisions = list(troupe.PrecisionF32, troupe.PrecisionF16, troupe.PrecisionBF16, troupe.PrecisionTF32)
	cards         = []card{{90, 227, allPrecisions}, {86, 99, allPrecisions}, {75, 64, allPrecisions[:2]}, {61, 48, allPrecisions[:1]}}
	// rounding is the error of a rounded operand, relative to its size.
	rounding = map[troupe.Precision]float64{troupe.PrecisionF32: 1e-6, troupe.PrecisionF16: 0x1p-11, troupe.PrecisionBF16: 0x1p-8, troupe.PrecisionTF32: 0x1p-10}
)

// describe gives it so few multiprocessors that each has many tiles.
func (c card) describe(info driver.Info) driver.Info {
	info.Language, info.Limits.CUDAArch, info.Limits.LocalMemory, info.Limits.ComputeUnits = driver.CUDA, c.arch, c.sharedKiB<<10, 2
	return info
}

type posing struct {
	driver.Driver
	card
}

type posingPlatform struct {
	driver.Platform
	card
}

func (d posing) Open(cfg driver.Config) (driver.Platform, error) {
	p, err := d.Driver.Open(cfg)
	return posingPlatform{p, d.card}, err
}

func (p posingPlatform) Devices() []driver.Info { return list(p.describe(p.Platform.Devices()[0])) }

func open(t *testing.T, d driver.Driver, opts ...troupe.Option) (*troupe.Session, driver.Info) {
	rt, err := troupe.Open(t.Context(), append(opts, troupe.WithDrivers(d), troupe.WithDevices(d.Name()+":0"))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rt.Close(context.Background())) })
	s, err := rt.NewSession(t.Context(), troupe.SessionOptions{Slots: 1})
	require.NoError(t, err)
	return s, rt.Devices()[0].Info()
}

func (c card) simulated() ptxsim.Card {
	return ptxsim.Card{Arch: c.arch, SharedBytes: c.sharedKiB << 10, Units: 2}
}

// onEachCard simulates each kind of card, and has the one that is present pose as each that it can, with guard bytes.
func onEachCard(t *testing.T, test func(*testing.T, *troupe.Session, *driver.Info, troupe.Precision)) {
	on := func(t *testing.T, c card, d driver.Driver) {
		s, info := open(t, d)
		for _, p := range c.precisions {
			t.Run(p.String(), func(t *testing.T) { test(t, s, &info, p) })
		}
	}
	t.Run("sim", func(t *testing.T) {
		for _, c := range cards {
			t.Run(fmt.Sprint("sm_", c.arch), func(t *testing.T) { on(t, c, c.simulated()) })
		}
	})
	t.Run("cuda", func(t *testing.T) {
		drivertest.Require(t, cuda.Driver())
		_, present := open(t, cuda.Driver())
		for _, c := range cards {
			t.Run(fmt.Sprint("sm_", c.arch), func(t *testing.T) {
				if has := present.Limits; has.CUDAArch < c.arch || c.arch == 90 && has.CUDAArch != 90 || has.LocalMemory < c.sharedKiB<<10 {
					t.Skip("this card cannot run its kernels")
				}
				on(t, c, kerneltest.Guard(posing{cuda.Driver(), c}))
			})
		}
	})
}

// quarters returns multiples of ¼ from −1 to 1, which no precision rounds, and whose sums of products are exact.
func quarters(seed uint64, shape ...int) troupe.Tensor {
	r := rand.New(rand.NewPCG(seed, 1))
	return tabulate(func(int) float32 { return float32(r.IntN(9)-4) / 4 }, shape...)
}

// batched returns an input of which only some leading sizes are symbols.
func (p *program) batched(t troupe.Tensor, symbols int) array {
	shape := troupe.Dims(t.Shape()...)
	for d, size := range t.Shape()[:symbols] {
		shape[d] = troupe.Symbol(name("n", size))
	}
	return p.declare(t, shape)
}

// products has each way in which an operand reaches a tile, and a result leaves it. Neg makes an operand one
// that the compiler lays out. All its results are exact.
func products() *program {
	p := newProgram(false)
	weights := func(shape ...int) array { return p.constant(quarters(uint64(size(shape)), shape...)) }
	tokens, picture := p.batched(quarters(1, 3, 47, 328), 2).Neg(), p.batched(quarters(2, 3, 24, 9, 11), 1).Neg()
	padded := tensor.Window{Before: list(1, 1), After: list(1, 1)}
	return p.output(
		tokens.MatMul(weights(328, 264)).Add(weights(264)).Relu(),
		p.batched(quarters(3, 261, 37), 1).MatMul(weights(37, 45)).Add(p.batched(quarters(4, 261, 45), 1)),
		p.batched(quarters(5, 2, 70, 131), 3).MatMul(p.batched(quarters(6, 2, 131, 67), 3)),
		tokens.Slice(2, 0, 72, 1).MatMul(tokens.Slice(2, 8, 80, 1).MoveAxis(1, 2)),
		picture.Conv(weights(40, 24, 3, 3), padded),
		picture.Conv(weights(48, 8, 1, 1), tensor.Window{Groups: 3, Stride: list(2, 1)}),
		// What this one stores is whole numbers below 64.
		p.batched(quarters(7, 2, 3, 30, 29), 1).Conv(weights(72, 3, 5, 5), tensor.Window{Before: list(2, 2), Stride: list(2, 2)}).Floor().
			Conv(weights(9, 72, 1, 1), tensor.Window{}),
		p.batched(quarters(8, 5, 0), 2).MatMul(p.batched(quarters(9, 0, 9), 2)),
	)
}

func (p *program) agrees(t *testing.T, s *troupe.Session, want []troupe.Tensor, tolerance float64) {
	t.Helper()
	got, err := p.run(t, s)
	require.NoError(t, err)
	for i := range want {
		assert.NoError(t, compare.Tensors(want[i], got[i], tolerance, tolerance), "output %d", i)
	}
}

var everyVariant = flag.Bool("variants", false, "simulate every variant of a product, on every card in every precision")

func TestEveryVariantOfAProduct(t *testing.T) {
	var want []troupe.Tensor
	defer func() { lower.Forced = "" }()
	onEachCard(t, func(t *testing.T, s *troupe.Session, info *driver.Info, precision troupe.Precision) {
		p := products()
		if want == nil {
			want = p.oracle(t)
		}
		p.SetPrecision(precision)
		for i, variant := range append(lower.Variants(info, ir.Precision(precision)), "") {
			// The simulator is slow, so it takes turns: each of Hopper's variants runs in one precision, and some of the others'.
			among := map[bool]int{true: 3, false: 6}[info.Limits.CUDAArch == 90]
			if info.Limits.CUDAArch == 90 && precision == troupe.PrecisionF32 || info.ID != "sim:0" || *everyVariant || i%among == int(precision)%among {
				lower.Forced = variant
				t.Run(variant, func(t *testing.T) { p.agrees(t, s, want, 0) })
			}
		}
	})
}

func attentions() *program {
	p := newProgram(false)
	heads := func(seed uint64, count, length, size int) array {
		return p.batched(quarters(seed, 2, length, count, size), 2).Neg().MoveAxis(1, 2)
	}
	padding := func(hidden float32, length int) array {
		// The second text has no token at all.
		return p.batched(tabulate(func(i int) float32 { return map[bool]float32{true: hidden}[i >= length-9] }, 2, length), 2).Unsqueeze(1, 2)
	}
	plain := func(q, k, v, mask array) array {
		return q.Mul(0.25).MatMul(k.MoveAxis(2, 3).Mul(0.5)).Add(mask).Softmax(3).MatMul(v)
	}
	q, k, v := heads(1, 3, 150, 32), heads(2, 3, 150, 32), heads(3, 3, 150, 32)
	return p.output(
		plain(q, k, v, padding(-math.MaxFloat32, 150)),
		plain(k, v, q, padding(float32(math.Inf(-1)), 150)),
		heads(4, 4, 67, 64).Attention(heads(5, 2, 131, 64), heads(6, 2, 131, 64), tensor.AttentionOptions{Causal: true}),
		heads(7, 2, 17, 128).Attention(heads(8, 1, 65, 128), heads(9, 1, 65, 80), tensor.AttentionOptions{Mask: padding(1, 65).Less(1)}),
		p.input(quarters(10, 3, 9, 13)).Attention(p.input(quarters(11, 3, 7, 13)), p.input(quarters(12, 3, 7, 5)), tensor.AttentionOptions{}),
		heads(13, 2, 5, 16).Attention(heads(14, 2, 0, 16), heads(15, 2, 0, 16), tensor.AttentionOptions{}),
		// These have fewer keys than a tile, and a number for each query or head.
		p.input(noise(1, 2, 9, 8)).Attention(p.input(noise(2, 2, 7, 8)), p.input(noise(3, 2, 7, 8)), tensor.AttentionOptions{Mask: p.input(noise(4, 2, 9, 1))}),
		p.input(quarters(1, 4, 16, 8)).MatMul(p.input(quarters(2, 4, 8, 16))).Mul(p.constant(quarters(4, 4, 1, 1))).Softmax(2).MatMul(p.input(quarters(3, 4, 16, 8))),
	)
}

// layers has the kernels around the products of a network.
func layers() *program {
	p := newProgram(false)
	weights := func(shape ...int) array { return p.constant(noise(uint64(size(shape)), shape...)) }
	small := func(shape ...int) array {
		r := rand.New(rand.NewPCG(uint64(size(shape)), 2))
		return p.constant(tabulate(func(int) float32 { return (r.Float32() - 0.5) / 2 }, shape...))
	}
	window := tensor.Window{Size: list(3, 3), Before: list(1, 1), After: list(1, 1), Stride: list(2, 2)}
	a := p.batched(noise(1, 3, 3, 37, 41), 1).Conv(small(24, 3, 3, 3), tensor.Window{}).Relu().MaxPool(window)
	window.Groups = 24
	b := a.Conv(small(24, 1, 3, 3), window).Tanh()
	c := b.Conv(small(12, 24, 1, 1), tensor.Window{}).Concat(1, b).Conv(small(20, 36, 1, 1), tensor.Window{})
	window.Groups, window.Stride = 8, nil
	wide := p.batched(noise(3, 2, 8, 5, 28), 1).Conv(small(8, 8, 1, 1), tensor.Window{}).Conv(small(8, 1, 3, 3), window).Conv(small(8, 8, 1, 1), tensor.Window{})
	x := p.batched(noise(2, 2, 33, 72), 2).LayerNorm(2, 1e-5)
	y := x.MatMul(small(72, 40)).Gelu().MatMul(small(40, 72)).Add(x).LayerNorm(2, 1e-5).Mul(weights(72))
	return p.output(c, c.Mean(2, 3), b.Softmax(1), wide, y)
}

// oddities has what few networks do.
func oddities() *program {
	p, none := newProgram(false), tensor.Window{}
	weights := func(shape ...int) array { return p.constant(quarters(uint64(size(shape)), shape...)).Mul(0.5) }
	mixed := func(x array, channels int) array { return x.Conv(p.constant(quarters(1, 8, channels, 1, 1)), none) }
	shared := p.constant(quarters(2, 8, 1, 3, 3))
	w := mixed(p.input(quarters(3, 1, 4, 6, 6)), 4).Windows(tensor.Window{Size: list(2, 2), Stride: list(2, 2)}, 0)
	apart, top := w.Sub(w.Mean(4, 5).Unsqueeze(4, 5)), w.Max(4, 5)
	return p.output(
		// A product and a depthwise convolution share their weights.
		mixed(p.input(quarters(4, 1, 1, 9, 9)).Conv(shared, none).Conv(shared, tensor.Window{Groups: 8}), 8),
		// One reduction over a window uses another.
		mixed(apart.Mul(apart).Mean(4, 5), 8),
		mixed(w.Sub(top.Unsqueeze(4, 5)).Exp().Sum(4, 5).Log().Add(top), 8),
		mixed(mixed(p.input(quarters(5, 2, 4, 3, 1)), 4).Softmax(3), 8),
		// 41 times its reciprocal is below 1.
		p.input(tabulate(func(i int) float32 { return float32(41 * (i % 3)) }, 9, 16)).Div(41).Floor().MatMul(p.constant(quarters(6, 16, 16))),
		p.input(noise(1, 3, 0)).Softmax(1).MatMul(p.input(noise(2, 0, 5))),
		p.input(noise(1, 0, 5)).CumSum(0),
		p.input(noise(1, 0, 4, 29)).Conv(weights(4, 4, 3), none),
		p.input(noise(1, 8, 8)).MatMul(p.input(noise(1, 8, 0))),
	)
}

func TestOdditiesOnTheCPU(t *testing.T) {
	p := oddities()
	p.agrees(t, onCPU(t), p.oracle(t), 1e-5)
}

func TestAttentionOfWidenedHalvesIsExact(t *testing.T) {
	onEachCard(t, func(t *testing.T, s *troupe.Session, _ *driver.Info, precision troupe.Precision) {
		p := newProgram(false)
		wide := func(seed uint64) array {
			h := p.input(noise(seed, 2, 9, 16)).Cast(troupe.BFloat16)
			p.output(h)
			return tensor.Of(h.Value()).Cast(troupe.Float32)
		}
		p.output(wide(1).Attention(wide(2), wide(3), tensor.AttentionOptions{}))
		want := p.oracle(t)
		p.SetPrecision(precision)
		p.agrees(t, s, want, map[bool]float64{true: 1e-5, false: 0.02}[precision == troupe.PrecisionF32])
	})
}

func TestAttentionAndLayers(t *testing.T) {
	for label, made := range map[string]func() *program{"attention": attentions, "layers": layers, "oddities": oddities} {
		var want []troupe.Tensor
		onEachCard(t, func(t *testing.T, s *troupe.Session, _ *driver.Info, precision troupe.Precision) {
			p := made()
			if want == nil {
				want = p.oracle(t)
			}
			p.SetPrecision(precision)
			t.Run(label, func(t *testing.T) { p.agrees(t, s, want, 8*rounding[precision]) })
		})
	}
}

func TestOverflowFailsItsRun(t *testing.T) {
	onEachCard(t, func(t *testing.T, s *troupe.Session, _ *driver.Info, precision troupe.Precision) {
		for _, c := range []struct {
			what          string
			input, weight float32
		}{{"a value", 70_000, 1}, {"a value", 100, 100}, {"the weight", 1, 70_000}} {
			p := newProgram(false)
			w := p.constant(tabulate(func(int) float32 { return c.weight }, 16, 16))
			p.output(p.input(tabulate(func(int) float32 { return c.input }, 9, 16)).MatMul(w).MatMul(w))
			if p.SetPrecision(precision); precision != troupe.PrecisionF16 {
				p.gives(t, s, 8*rounding[precision], 0, p.oracle(t)...)
				continue
			}
			_, err := p.run(t, s)
			require.ErrorIs(t, err, troupe.ErrInvalid)
			require.ErrorContains(t, err, c.what)
			require.ErrorContains(t, err, "past 65504")
		}
	})
}

func (c card) lower(t *testing.T, p *program, precision troupe.Precision) *ir.Graph {
	p.SetPrecision(precision)
	g, err := lower.Graph(p.sealed(t), new(c.describe(driver.Info{})), ops.Passes)
	require.NoError(t, err)
	return g
}

// No tensor of attention grows with the product of the lengths.
func TestAttentionStoresNoScores(t *testing.T) {
	p := attentions()
	lowered, err := lower.Graph(p.sealed(t), &driver.Info{Language: driver.Go}, ops.Passes)
	require.NoError(t, err)
	graphs := []*ir.Graph{lowered}
	for _, precision := range allPrecisions {
		graphs = append(graphs, cards[0].lower(t, p, precision))
	}
	for _, g := range graphs {
		for _, v := range g.Values {
			lengths := 0
			for _, size := range v.Shape {
				if _, fixed := size.Fixed(); !fixed && size.String() != "n2" {
					lengths++
				}
			}
			require.LessOrEqual(t, lengths, 1, "%s is %v", v.Name, v.Shape)
		}
	}
}

// The assembler warns if it has to serialize the tensor cores or to ignore a count of registers.
func TestTunedKernelsAssemble(t *testing.T) {
	_, err := exec.LookPath("ptxas")
	need.Present(t, "ptxas", err)
	defer func() { lower.Forced = "" }()
	file, seen := filepath.Join(t.TempDir(), "kernel"), map[string]bool{}
	for _, c := range cards {
		for i, precision := range c.precisions {
			variants := lower.Variants(new(c.describe(driver.Info{})), ir.Precision(precision))
			lower.Forced = variants[len(variants)-2-i]
			p := newProgram(false)
			x := p.batched(noise(1, 2, 9, 32), 2).Neg()
			p.output(x.MatMul(p.constant(noise(2, 32, 40))).Gelu().Attention(x.Pad(2, 0, 8, 0), x, tensor.AttentionOptions{}))
			for _, n := range c.lower(t, p, precision).Nodes {
				for _, impl := range n.Impls {
					if code := impl.Source.CUDAModule; !seen[string(code)] {
						seen[string(code)] = true
						require.NoError(t, os.WriteFile(file, code, 0o600))
						// CUDA 13 assembles for nothing before sm_75. Instructions are still checked against the code's own target.
						out, err := exec.Command("ptxas", "--gpu-name", fmt.Sprint("sm_", max(c.arch, 75), map[int]string{90: "a"}[c.arch]), "--output-file", os.DevNull, file).CombinedOutput()
						require.NoError(t, err, "%s", out)
						require.NotContains(t, string(out), "C75", "%s in %v on %d", n.Name, precision, c.arch)
					}
				}
			}
		}
	}
}
