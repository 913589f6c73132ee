package vector

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/work/launch"
)

func random[T any](n int, lane func() T) []T {
	lanes := make([]T, n)
	for i := range lanes {
		lanes[i] = lane()
	}
	return lanes
}

// small returns numbers whose sums of products are exact, however they are rounded.
func small(r *rand.Rand, n int) []float32 {
	return random(n, func() float32 { return float32(r.IntN(9) - 4) })
}

func eachSet(t *testing.T, sets []instructionSet, test func(*testing.T, *instructionSet)) {
	for _, set := range sets {
		t.Run(set.name, func(t *testing.T) { test(t, &set) })
	}
}

// canonical makes all NaNs one, since processors differ in which they return.
func canonical(lanes []uint32) []uint32 {
	for i, bits := range lanes {
		if bits<<1 > 0xff<<24 {
			lanes[i] = yes
		}
	}
	return lanes
}

// operandsFor returns what makes the lanes of a routine's operands.
func operandsFor(which routine, r *rand.Rand) [3]func() uint32 {
	odd := []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.NaN(), 0.5, -1.5, 1, 1e-40, -3e38, -100, 88.5, 200}
	integer, mask := func() uint32 { return r.Uint32()>>r.IntN(32) ^ truth(r.IntN(2) == 0) }, func() uint32 { return truth(r.IntN(2) == 0) }
	finite := func() uint32 { return math.Float32bits(float32(3 * r.NormFloat64())) }
	floats := func(oneIn int) func() uint32 {
		return func() uint32 {
			if r.IntN(oneIn) == 0 {
				return math.Float32bits(float32(odd[r.IntN(len(odd))]))
			}
			return finite()
		}
	}
	switch {
	case which >= shiftLeft && which <= shiftSigned:
		return [3]func() uint32{integer, func() uint32 { return r.Uint32N(32) }, integer}
	case which < addFloat, which == toFloat:
		return [3]func() uint32{integer, integer, integer}
	case which == toInt:
		return [3]func() uint32{finite, finite, finite}
	case which == fma:
		// The twin rounds twice, which shows only if a product is longer than a float.
		short := func() uint32 { return floats(4)() &^ 0xfff }
		return [3]func() uint32{short, short, floats(4)}
	case which == choose:
		return [3]func() uint32{mask, integer, integer}
	case which >= foldSum:
		return [3]func() uint32{floats(20), mask, finite}
	}
	return [3]func() uint32{floats(4), floats(4), floats(4)}
}

func TestRoutinesEqualTheirPortableTwins(t *testing.T) {
	const rows, pitch = 23, 5*block + 3
	eachSet(t, sets[1:], func(t *testing.T, set *instructionSet) {
		r := rand.New(rand.NewPCG(1, 1))
		for which := range foldMin + 1 {
			// Each operand in turn is one block, one row, or neither.
			for turn := range 5 {
				var views [3]view
				for i, lane := range operandsFor(which, r) {
					views[i] = view{unsafe.Pointer(&random(rows*pitch, lane)[0]), 4 * pitch * min((turn+i+1)%5, 1), blockBytes * min((turn+i)%5, 1)}
				}
				got, want := make([]uint32, rows*pitch), make([]uint32, rows*pitch)
				p := pass{view{unsafe.Pointer(&want[0]), 4 * pitch, blockBytes}, views[0], views[1], views[2], rows, 1 + turn, 0, 6}
				p.portably(which)
				p.r.at = unsafe.Pointer(&got[0])
				if set.run(which, &p); which >= addFloat {
					canonical(want)
					canonical(got)
				}
				require.Equal(t, want, got, "routine %d, turn %d", which, turn)
			}
		}
	})
}

func TestExpAndErfAreWithinRounding(t *testing.T) {
	eachSet(t, sets, func(t *testing.T, set *instructionSet) {
		r := rand.New(rand.NewPCG(1, 1))
		for which, f := range map[routine]struct {
			exact func(float64) float64
			reach float64
		}{exp: {math.Exp, 87}, erf: {math.Erf, 5}} {
			x, got := random(64*block, func() uint32 { return math.Float32bits(float32((2*r.Float64() - 1) * f.reach)) }), make([]uint32, 64*block)
			set.apply(which, got, x, x, x)
			for i := range x {
				require.InEpsilon(t, f.exact(float64(number(x[i]))), number(got[i]), 0x1p-22, "routine %d of %v", which, number(x[i]))
			}
		}
	})
}

func TestStripsEqualTheirPortableTwins(t *testing.T) {
	const segments, pitch = 3, 10*block + 1
	eachSet(t, sets[1:], func(t *testing.T, set *instructionSet) {
		r := rand.New(rand.NewPCG(1, 1))
		for _, which := range []routine{slideProducts, slideSum, slideMax, multiply6} {
			for i := range 9 * stripRows {
				panels, rows, run := 1+i/stripRows, 1+i%stripRows, 1
				if which == multiply6 {
					run = []int{1, 2, 7, 18, 35}[i%5]
				}
				a, b, from := small(r, 3*pitch), small(r, panels*(segments*run+1)*block), small(r, stripRows*pitch)
				a[r.IntN(len(a))] = float32(math.NaN())
				runs := random(segments, func() [stripRows]*float32 {
					return [stripRows]*float32(random(stripRows, func() *float32 { return &a[r.IntN(2*pitch)] }))
				})
				got, want := make([]float32, stripRows*pitch), make([]float32, stripRows*pitch)
				s := strip{
					runs: &runs[0], shift: 4 * (i % 2), segments: segments, run: run, b: unsafe.Pointer(&b[0]), panelPitch: (segments*run + 1) * blockBytes, tiles: panels,
					from: unsafe.Pointer(&from[0]), fromPitch: 4 * (pitch - 1) * (i % 2), sums: unsafe.Pointer(&want[0]), pitch: 4 * pitch, pace: 8,
				}
				s.portably(which, rows)
				s.sums = unsafe.Pointer(&got[0])
				set.sum(which, rows, &s)
				require.Equal(t, canonical(bitsOf(want[:rows*pitch])), canonical(bitsOf(got[:rows*pitch])), "routine %d, %d rows, %d panels", which, rows, panels)
			}
		}
	})
}

func bitsOf(floats []float32) []uint32 { return launch.Slice[uint32](launch.Bytes(floats)) }

func TestGatherEqualsItsPortableTwin(t *testing.T) {
	const n = 240
	r := rand.New(rand.NewPCG(1, 1))
	data, live := random(100, r.Uint32), random(n, func() uint32 { return truth(r.IntN(2) == 0) })
	places, got, want := random(n, func() uint32 { return r.Uint32N(100) }), make([]uint32, n), make([]uint32, n)
	places[slices.Index(live, 0)] = 100
	require.True(t, gather(got, data, places, live))
	require.True(t, portableGather(want, data, places, live))
	require.Equal(t, want, got)
	places[slices.Index(live, yes)] = 100
	require.False(t, gather(got, data, places, live))
	require.False(t, portableGather(want, data, places, live))
}

func BenchmarkRoutines(b *testing.B) {
	x, r := aligned[uint32](nil, tileLanes), aligned[uint32](nil, tileLanes)
	copy(x, bitsOf(small(rand.New(rand.NewPCG(1, 1)), tileLanes)))
	for _, set := range sets {
		for i, which := range []routine{addFloat, affine, exp, erf, foldMax} {
			b.Run(fmt.Sprint(set.name, "/", []string{"add", "affine", "exp", "erf", "largest"}[i]), func(b *testing.B) {
				for b.Loop() {
					set.apply(which, r, x, x, x)
				}
				b.ReportMetric(float64(b.N)*tileLanes/b.Elapsed().Seconds()/1e9, "Gelements/s")
			})
		}
	}
}
