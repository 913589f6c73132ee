package vector

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/troupe/troupe/internal/compile/kernel"
)

// twin is a routine in Go, for the lanes of r. It ignores operands that the routine lacks.
type twin func(r, x, y, z []uint32)

var number = math.Float32frombits

func integers(fn func(x, y uint32) uint32) twin {
	return func(r, x, y, _ []uint32) {
		for i := range r {
			r[i] = fn(x[i], y[i])
		}
	}
}

func floats(fn func(x, y float32) float32) twin {
	return func(r, x, y, _ []uint32) {
		for i := range r {
			r[i] = math.Float32bits(fn(number(x[i]), number(y[i])))
		}
	}
}

func truth(holds bool) uint32 {
	if holds {
		return yes
	}
	return 0
}

var portable = [affine]twin{
	addInt:      integers(func(x, y uint32) uint32 { return x + y }),
	subInt:      integers(func(x, y uint32) uint32 { return x - y }),
	mulInt:      integers(func(x, y uint32) uint32 { return x * y }),
	mulHigh:     integers(func(x, y uint32) uint32 { return uint32(uint64(x) * uint64(y) >> 32) }),
	divInt:      integers(func(x, y uint32) uint32 { return x / max(y, 1) }), // a spare lane may have any divisor
	andBits:     integers(func(x, y uint32) uint32 { return x & y }),
	orBits:      integers(func(x, y uint32) uint32 { return x | y }),
	xorBits:     integers(func(x, y uint32) uint32 { return x ^ y }),
	shiftLeft:   integers(func(x, y uint32) uint32 { return x << y }),
	shiftRight:  integers(func(x, y uint32) uint32 { return x >> y }),
	shiftSigned: integers(func(x, y uint32) uint32 { return uint32(int32(x) >> y) }),
	lessInt:     integers(func(x, y uint32) uint32 { return truth(int32(x) < int32(y)) }),
	belowInt:    integers(func(x, y uint32) uint32 { return truth(x < y) }),
	equalInt:    integers(func(x, y uint32) uint32 { return truth(x == y) }),
	toFloat:     integers(func(x, _ uint32) uint32 { return math.Float32bits(float32(int32(x))) }),
	addFloat:    floats(func(x, y float32) float32 { return x + y }),
	subFloat:    floats(func(x, y float32) float32 { return x - y }),
	mulFloat:    floats(func(x, y float32) float32 { return x * y }),
	divFloat:    floats(func(x, y float32) float32 { return x / y }),
	root:        floats(func(x, _ float32) float32 { return float32(math.Sqrt(float64(x))) }),
	floor:       floats(func(x, _ float32) float32 { return float32(math.Floor(float64(x))) }),
	nearest:     floats(func(x, _ float32) float32 { return float32(math.RoundToEven(float64(x))) }),
	exp:         floats(func(x, _ float32) float32 { return constants.exponential(x) }),
	erf:         floats(func(x, _ float32) float32 { return constants.errorFunction(x) }),
	lessFloat:   integers(func(x, y uint32) uint32 { return truth(number(x) < number(y)) }),
	equalFloat:  integers(func(x, y uint32) uint32 { return truth(number(x) == number(y)) }),
	toInt:       integers(func(x, _ uint32) uint32 { return uint32(int32(number(x))) }),
	fma: func(r, x, y, z []uint32) {
		for i := range r {
			r[i] = math.Float32bits(fused(number(x[i]), number(y[i]), number(z[i])))
		}
	},
	choose: func(r, x, y, z []uint32) {
		for i := range r {
			r[i] = x[i]&y[i] | ^x[i]&z[i]
		}
	},
}

func fused(x, y, z float32) float32 { return float32(float64(x)*float64(y) + float64(z)) }

func polynomial(x float32, terms *[7]float32) float32 {
	sum := terms[6]
	for _, term := range slices.Backward(terms[:6]) {
		sum = fused(sum, x, term)
	}
	return sum
}

// reduced returns eˣ as a fraction times 2ⁿ.
func (c *numbers) reduced(x float32) (fraction float32, n int32) {
	whole := fused(x, c.log2E, c.rounder) - c.rounder
	return polynomial(fused(whole, c.minusLn2[1], fused(whole, c.minusLn2[0], x)), &c.exp), int32(whole)
}

func power(n int32) float32 { return number(uint32(n+127) << 23) }

func (c *numbers) exponential(x float32) float32 {
	if x < c.vanishes {
		return 0
	}
	fraction, n := c.reduced(min(x, c.overflows))
	return float32(fraction*power(n>>1)) * power(n-n>>1)
}

func (c *numbers) errorFunction(x float32) float32 {
	sign := math.Float32bits(x) & c.sign
	a := min(number(math.Float32bits(x)^sign), c.saturates)
	if a < 1 {
		a = fused(polynomial(a*a, &c.erfNear), a, a)
	} else {
		fraction, n := c.reduced(polynomial(a, &c.erfTail) * a)
		a = 1 - float32(fraction*power(n))
	}
	return number(math.Float32bits(a) ^ sign)
}

// lanes returns a block of a view.
func (v view) lanes(row, at int) []uint32 {
	return (*[block]uint32)(unsafe.Add(v.at, row*v.pitch+at*v.step))[:]
}

func (p *pass) portably(which routine) {
	for row := range p.rows {
		if which >= foldSum {
			p.foldRow(which, row)
			continue
		}
		for at := range p.blocks {
			r, x, y, z := p.r.lanes(row, at), p.x.lanes(row, at), p.y.lanes(row, at), p.z.lanes(row, at)
			switch {
			case which == affine:
				p.affine(r, x, y, z)
			case which == divInt && p.y.step == 0:
				divide(r, x, max(y[0], 1))
			default:
				portable[which](r, x, y, z)
			}
		}
	}
}

func (p *pass) affine(r, x, y, z []uint32) {
	for i := range r {
		v := float32(number(x[i])*number(y[i])) + number(z[i])
		if v < p.low {
			v = p.low
		}
		if v > p.high {
			v = p.high
		}
		r[i] = math.Float32bits(v)
	}
}

// combine does one step of a fold or a slide.
func combine(which routine, total, x float32) float32 {
	switch which {
	case foldMax, slideMax:
		return max(total, x)
	case foldMin:
		return min(total, x)
	}
	return total + x
}

func (p *pass) foldRow(which routine, row int) {
	var first [block]uint32
	portable[choose](first[:], p.y.lanes(row, 0), p.x.lanes(row, p.blocks-1), p.z.lanes(row, 0))
	add := func(lanes []uint32) {
		for i, x := range lanes {
			first[i] = math.Float32bits(combine(which, number(first[i]), number(x)))
		}
	}
	for at := range p.blocks - 1 {
		add(p.x.lanes(row, at))
	}
	for n := block / 2; n > 0; n /= 2 {
		add(first[n : 2*n])
	}
	portableCount(p.r.lanes(row, 0), first[0], 0)
}

// portably skips no zero, since zero times a NaN is a NaN.
func (s strip) portably(which routine, rows int) {
	type panelRow = [kernel.PanelWidth]float32
	runs := unsafe.Slice(s.runs, s.segments)
	for panel := range s.tiles {
		b := unsafe.Slice((*panelRow)(unsafe.Add(s.b, panel*s.panelPitch)), s.segments*s.run)
		for row := range rows {
			sums := *(*panelRow)(unsafe.Add(s.from, row*s.fromPitch+panel*blockBytes))
			for segment := range runs {
				if a := unsafe.Add(unsafe.Pointer(runs[segment][row]), s.shift); which >= multiply4 {
					addProducts(&sums, unsafe.Slice((*float32)(a), s.run), b[segment*s.run:])
				} else {
					for i, x := range (*panelRow)(unsafe.Add(a, panel*blockBytes)) {
						if which == slideProducts {
							x *= b[segment][i]
						}
						sums[i] = combine(which, sums[i], x)
					}
				}
			}
			*(*panelRow)(unsafe.Add(s.sums, row*s.pitch+panel*blockBytes)) = sums
		}
	}
}

// addProducts has as many sums at a time as the compiler keeps in registers.
func addProducts(sums *[kernel.PanelWidth]float32, a []float32, b [][kernel.PanelWidth]float32) {
	for first := 0; first < kernel.PanelWidth; first += 8 {
		s := (*[8]float32)(sums[first:])
		s0, s1, s2, s3, s4, s5, s6, s7 := s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
		for k, x := range a {
			y := (*[8]float32)(b[k][first:])
			s0, s1, s2, s3, s4, s5, s6, s7 = s0+x*y[0], s1+x*y[1], s2+x*y[2], s3+x*y[3], s4+x*y[4], s5+x*y[5], s6+x*y[6], s7+x*y[7]
		}
		*s = [8]float32{s0, s1, s2, s3, s4, s5, s6, s7}
	}
}

// count fills r with first, first + step and so on.
var count = portableCount

func portableCount(r []uint32, first, step uint32) {
	for i := range r {
		r[i] = first
		first += step
	}
}

// divide multiplies by the divisor's reciprocal, which in 64 bits is exact for any 32.
func divide(r, x []uint32, divisor uint32) {
	if divisor == 1 {
		copy(r, x)
		return
	}
	reciprocal := math.MaxUint64/uint64(divisor) + 1
	for i, v := range x[:len(r)] {
		quotient, _ := bits.Mul64(reciprocal, uint64(v))
		r[i] = uint32(quotient)
	}
}
