package vector

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
)

// runNest runs a kernel's tasks one after another. The buffers are in the order in which b was given them.
func runNest(b *kernel.Builder, set *instructionSet, cores int, buffers ...[]float32) func() {
	k := b.Finish()
	var bound [][]byte
	for _, number := range k.Kept {
		bound = append(bound, launch.Bytes(buffers[number]))
	}
	n := newNest(&k.Kernel, nil, set, cores)
	return func() {
		for task := range n.tasks() {
			n.run(task, bound)
		}
	}
}

func axesOf(b *kernel.Builder, roles []kernel.Role, sizes ...int) (coordinates []kernel.Value) {
	for i, size := range sizes {
		coordinates = append(coordinates, b.Coordinate(i))
		b.Axis(roles[i], coordinates[i], ir.Int(size))
	}
	return coordinates
}

// convolution is of a line of pixels with their channels last, padded to keep its length, with a bias and
// a ReLU. With one tap it is a product of matrices. Without filters it is depthwise.
type convolution struct {
	pixels, taps, channels, filters int
	packed                          bool
}

func (c convolution) sizes() (columns, inputs int) {
	if c.filters == 0 {
		return c.channels, 1
	}
	return c.filters, c.channels
}

func (c convolution) describe() *kernel.Builder {
	b := kernel.New(kernel.Features{Vectors: true}, 1)
	columns, inputs := c.sizes()
	at, always := axesOf(b, []kernel.Role{kernel.Rows, kernel.Columns, kernel.Depth, kernel.Depth}, c.pixels, columns, c.taps, inputs), b.Bool(true)
	pixel, channel, index := at[0].Add(at[2]).Plus(-c.taps/2), at[3], at[2].Times(inputs).Add(at[3]).Times(columns).Add(at[1])
	if c.filters == 0 {
		channel = at[1]
	} else if c.packed {
		index = b.Int(0)
	}
	x, _ := b.Load(kernel.Float, b.Buffer(4, false), pixel.Times(c.channels).Add(channel), pixel.Below(b.Int(int64(c.pixels)))).Factor()
	w, _ := b.Load(kernel.Float, b.Buffer(4, false), index, always).Factor()
	if c.filters == 0 {
		b.Slide(ir.FnAdd, x, w)
	} else {
		b.Multiply(x, w, c.packed)
	}
	sum := kernel.Float32(b.Total().Add(b.Load(kernel.Float, b.Buffer(4, false), at[1], always)))
	b.Store(b.Buffer(4, true), at[0].Times(columns).Add(at[1]), always, kernel.Apply(ir.FnMax, ir.Float32, sum, b.Zero(ir.Float32)).Lo)
	return b
}

// prepare returns what computes y from operands of numbers, and what computes the same plainly.
func (c convolution) prepare(set *instructionSet, cores int, numbers func(n int) []float32) (y []float32, run func(), plain func() []float32) {
	columns, inputs := c.sizes()
	depth := c.taps * inputs
	x, w, bias, y := numbers(c.pixels*c.channels), numbers(depth*columns), numbers(columns), make([]float32, c.pixels*columns)
	given := w
	if c.packed {
		given = aligned[float32](nil, depth*whole(columns))
		for i, v := range w {
			given[(i%columns/block*depth+i/columns)*block+i%columns%block] = v
		}
	}
	return y, runNest(c.describe(), set, cores, x, given, bias, y), func() (want []float32) {
		for i := range y {
			column, sum := i%columns, float32(0)
			for k := range depth {
				pixel, channel := i/columns+k/inputs-c.taps/2, k%inputs
				if c.filters == 0 {
					channel = column
				}
				if pixel >= 0 && pixel < c.pixels {
					sum += x[pixel*c.channels+channel] * w[k*columns+column]
				}
			}
			want = append(want, max(sum+bias[column], 0))
		}
		return want
	}
}

func TestProductsEqualPlainSumsHoweverTheyAreShared(t *testing.T) {
	eachSet(t, sets, func(t *testing.T, set *instructionSet) {
		for _, c := range []convolution{
			{1, 1, 1, 1, false}, {7, 1, 0, 5, false}, {13, 1, 1100, 19, true}, {14, 1, 601, 33, false}, {mostRows + 7, 1, 9, 48, true},
			{20, 1, 8, mostColumns + 17, true}, {20, 3, 3, 24, true}, {8, 5, 201, 17, true}, {9, 201, 3, 16, false},
			{31, 3, 32, 0, false}, {13, 9, mostColumns + 8, 0, false}, {8, mostDepth + 1, 9, 0, false},
		} {
			r := rand.New(rand.NewPCG(1, 1))
			got, run, plain := c.prepare(set, 3, func(n int) []float32 { return small(r, n) })
			run()
			require.Equal(t, plain(), got, c)

			var rounded [][]float32
			for _, cores := range []int{1, 16} {
				r := rand.New(rand.NewPCG(1, 1))
				y, run, _ := c.prepare(set, cores, func(n int) []float32 { return random(n, r.Float32) })
				run()
				rounded = append(rounded, y)
			}
			require.Equal(t, rounded[0], rounded[1], c)
		}
	})
}

func softmax(rows, length int) *kernel.Builder {
	b := kernel.New(kernel.Features{Vectors: true}, 1)
	at := axesOf(b, []kernel.Role{kernel.Rows, kernel.Columns}, rows, length)
	index := at[0].Times(length).Add(at[1])
	x := b.Load(kernel.Float, b.Buffer(4, false), index, b.Bool(true))
	e := kernel.Apply(ir.FnExp, ir.Float32, kernel.Float32(x.Sub(b.FoldColumns(ir.FnMax, x)))).Lo
	b.Store(b.Buffer(4, true), index, b.Bool(true), e.Div(b.FoldColumns(ir.FnAdd, e)))
	return b
}

func TestFoldsTakeRowsOfAnyLength(t *testing.T) {
	eachSet(t, sets, func(t *testing.T, set *instructionSet) {
		for _, size := range [][2]int{{3, 1}, {110, 15}, {9, 3 * block}, {2, tileLanes + 1}, {2, longestRow + 5}} {
			x, got := small(rand.New(rand.NewPCG(1, 1)), size[0]*size[1]), make([]float32, size[0]*size[1])
			runNest(softmax(size[0], size[1]), set, 2, x, got)()
			worst := 0.0
			for row := range slices.Chunk(x, size[1]) {
				sum := 0.0
				for _, v := range row {
					sum += math.Exp(float64(v))
				}
				for i, v := range row {
					worst = max(worst, math.Abs(float64(got[i])*sum/math.Exp(float64(v))-1))
				}
				got = got[len(row):]
			}
			require.Less(t, worst, 1e-5, size)
		}
	})
}

func TestANestPanicsOutsideItsBuffers(t *testing.T) {
	floats := func(n int) []float32 { return make([]float32, n) }
	require.Panics(t, runNest(softmax(2, block), best, 1, floats(2*block-1), floats(2*block)))
	require.Panics(t, runNest(softmax(2, block), best, 1, floats(2*block), floats(2*block-1)))
	product := convolution{2, 1, 8, block, true}
	require.Panics(t, runNest(product.describe(), best, 1, floats(15), floats(8*block), floats(block), floats(2*block)))
	require.Panics(t, runNest(product.describe(), best, 1, floats(16), floats(8*block-1), floats(block), floats(2*block)))
}

// BenchmarkProduct times one core.
func BenchmarkProduct(b *testing.B) {
	for _, set := range sets {
		for _, c := range []convolution{
			{128, 1, 768, 768, true}, {1024, 1, 3072, 768, true}, {128, 1, 64, 128, false}, {3136, 9, 64, 64, true},
			{12544, 1, 16, 96, true}, {3136, 1, 144, 24, true}, {12544, 9, 32, 0, false}, {3136, 9, 144, 0, false},
		} {
			b.Run(fmt.Sprint(set.name, "/", c), func(b *testing.B) {
				r := rand.New(rand.NewPCG(1, 1))
				y, run, _ := c.prepare(&set, 1, func(n int) []float32 { return append(aligned[float32](nil, n)[:0], small(r, n)...) })
				for b.Loop() {
					run()
				}
				_, inputs := c.sizes()
				b.ReportMetric(2*float64(b.N)*float64(len(y))*float64(c.taps*inputs)/b.Elapsed().Seconds()/1e9, "GFLOP/s")
			})
		}
	}
}
