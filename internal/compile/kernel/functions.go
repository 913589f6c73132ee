package kernel

import (
	"math"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// The polynomials are least-squares fits at Chebyshev nodes, lowest power first, each within 1e-8.

func (v Value) polynomial(coefficients ...float64) (sum Value) {
	for i, c := range slices.Backward(coefficients) {
		if i == len(coefficients)-1 {
			sum = v.b.Float(c)
		} else {
			sum = sum.Fma(v, v.b.Float(c))
		}
	}
	return sum
}

// odd returns v + v³ × a polynomial in v².
func (v Value) odd(coefficients ...float64) Value {
	square := v.Mul(v)
	return square.polynomial(coefficients...).Mul(square).Fma(v, v)
}

// ln 2 in two parts, of which the first times any exponent is exact.
const (
	Ln2High = 0.693359375
	Ln2Low  = math.Ln2 - Ln2High
)

// The bounds of exp and erf, which the CPU's routines share.
const (
	ExpVanishes  = -104
	ExpOverflows = 89
	ErfSaturates = 4
)

// Their polynomials.
var (
	ExpTerms     = [...]float64{1, 1, 0.5, 0.166665271, 0.0416663066, 0.00836811494, 0.0013943977}
	ErfNearTerms = [...]float64{0.128379166, -0.37612626, 0.112835974, -0.0268543288, 0.00518931216, -0.000801885501, 7.88249745e-05}
	ErfTailTerms = [...]float64{-1.12871325, -0.634892941, -0.106657952, 0.0241202116, -0.00381002482, 0.000363667088, -1.52872781e-05}
)

// scale returns v × 2ⁿ, in two steps, since 2ⁿ may not be a float.
func (v Value) scale(n Value) Value {
	power := func(n Value) Value { return n.Plus(127).shl(23).as(Float) }
	part := n.sar(1)
	return v.Mul(power(part)).Mul(power(n.Sub(part)))
}

func (v Value) exp() Value {
	b := v.b
	if b.Vectors {
		return v.unary(Exp, Float)
	}
	// A masked score is not to pass through subnormals on its way to zero: processors are slow with those.
	vanishes := v.Less(b.Float(ExpVanishes))
	v = vanishes.Select(b.Float(0), b.Float(ExpOverflows).Less(v).Select(b.Float(ExpOverflows), v))
	rounder := b.Float(3 << 22) // adding it leaves the nearest integer in the low bits
	n := v.Fma(b.Float(math.Log2E), rounder).as(Int).Sub(rounder.as(Int))
	r := n.toFloat().Fma(b.Float(-Ln2Low), n.toFloat().Fma(b.Float(-Ln2High), v))
	return vanishes.Select(b.Float(0), r.polynomial(ExpTerms[:]...).scale(n))
}

func (v Value) log() Value {
	b := v.b
	tiny := v.as(Int).Below(b.Int(1 << 23))
	// A subnormal is its bits times 2⁻¹⁴⁹.
	bits := tiny.Select(v.as(Int).toFloat(), v).as(Int)
	n := bits.Sub(b.Float(math.Sqrt2 / 2).as(Int)).sar(23)
	f, e := bits.Sub(n.shl(23)).as(Float).Sub(b.Float(1)), tiny.Select(n.Plus(-149), n).toFloat()
	rest := f.polynomial(-0.5, 0.333333105, -0.250000298, 0.200022057, -0.166676208, 0.142178759, -0.124080323, 0.119001456, -0.116735481, 0.0672492236)
	y := e.Fma(b.Float(Ln2High), rest.Fma(f.Mul(f), e.Mul(b.Float(Ln2Low))).Add(f))
	y = v.as(Int).Below(b.Int(infinityBits)).Select(y, v.negative().Select(b.Float(math.NaN()), v))
	return v.magnitude().Equal(b.Int(0)).Select(b.Float(math.Inf(-1)), y)
}

func (v Value) tanh() Value {
	b, a := v.b, v.abs()
	far := b.Float(1).Sub(b.Float(2).binary(Div, a.Add(a).exp().Add(b.Float(1))))
	return a.Less(b.Float(0.625)).Select(a.odd(-0.333332956, 0.133317485, -0.053761173, 0.0207000524, -0.00576579198), far).timesSignOf(v)
}

func (v Value) erf() Value {
	if v.b.Vectors {
		return v.unary(Erf, Float)
	}
	b, a := v.b, v.abs()
	near := a.Mul(a).polynomial(ErfNearTerms[:]...).Fma(a, a)
	a = b.Float(ErfSaturates).Less(a).Select(b.Float(ErfSaturates), a)
	tail := a.polynomial(ErfTailTerms[:]...).Mul(a).exp()
	return a.Less(b.Float(1)).Select(near, b.Float(1).Sub(tail)).timesSignOf(v)
}

func (v Value) atan() Value {
	b, a := v.b, v.abs()
	large := b.Float(1).Less(a)
	y := large.Select(b.Float(1).Div(a), a).
		odd(-0.333333105, 0.199988231, -0.142668247, 0.109644279, -0.0843641832, 0.0584846176, -0.0316731259, 0.0111673754, -0.00184768171)
	return large.Select(b.Float(math.Pi/2).Sub(y), y).timesSignOf(v)
}

// perTurn is 1/(2π): its whole part, and 224 bits.
var perTurn = [...]int64{0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea}

// quadrant returns n and r with |v| = nπ/2 + r, up to whole turns, by Payne and Hanek's method:
// only the bits of 1/(2π) that line up with v's fraction of a turn are multiplied.
func (v Value) quadrant() (n, r Value) {
	b := v.b
	mantissa, offset := v.as(Int).mask(1<<23-1).Or(b.Int(1<<23)), v.magnitude().shr(23).Plus(32-150)
	word := func(k int) Value {
		w := b.Int(perTurn[k])
		for j := 1; j < 5; j++ {
			w = offset.shr(5).Equal(b.Int(int64(j))).Select(b.Int(perTurn[j+k]), w)
		}
		return w
	}
	var window [3]Value
	for k := range window {
		window[k] = word(k).binary(Shl, offset.mask(31)).Or(word(k + 1).shr(1).Shr(b.Int(31).Sub(offset.mask(31))))
	}
	carried := mantissa.binary(MulHigh, window[2])
	low := mantissa.Mul(window[1]).Add(carried)
	high := mantissa.Mul(window[0]).Add(mantissa.binary(MulHigh, window[1])).Add(low.Below(carried).OneIf())
	n = high.Plus(1 << 29).shr(30)
	high = high.Sub(n.shl(30)).Add(low.shr(31))
	r = low.toFloat().Fma(b.Float(0x1p-32), high.toFloat()).Mul(b.Float(math.Pi * 0x1p-31))
	small := v.abs().Less(b.Float(math.Pi / 4))
	return small.Select(b.Int(0), n), small.Select(v.abs(), r)
}

// sine returns sin(|v| + quarters × π/2).
func (v Value) sine(quarters int) Value {
	b := v.b
	n, r := v.quadrant()
	n = n.Plus(quarters)
	y := n.mask(1).Equal(b.Int(0)).Select(
		r.odd(-0.166666552, 0.00833219197, -0.000195183908), r.Mul(r).polynomial(1, -0.5, 0.0416666232, -0.00138868019, 2.4393079e-05))
	return v.magnitude().Less(b.Int(infinityBits)).Select(y.timesSignOf(n.shl(30)), b.Float(math.NaN()))
}

func (v Value) pow(y Value) Value {
	b, one := v.b, v.b.Float(1)
	size := v.abs().Equal(one).And(y.isNaN().Not()).Select(one, v.abs().log().Mul(y).exp())
	whole := func(x Value) Value { return x.unary(Floor, Float).Equal(x) }
	size = whole(y).And(whole(y.Mul(b.Float(0.5))).Not()).Select(size.timesSignOf(v), size)
	unreal := v.Less(b.Float(0)).And(v.magnitude().Less(b.Int(infinityBits))).And(whole(y).Not())
	return y.Equal(b.Float(0)).Or(v.Equal(one)).Select(one, y.Equal(one).Select(v, unreal.Select(b.Float(math.NaN()), size)))
}

// fmod is exact: it divides the mantissas, a byte at a time.
func (v Value) fmod(w Value) Value {
	b := v.b
	split := func(x Value) (mantissa, exponent Value) {
		tiny := x.magnitude().Less(b.Int(1 << 23))
		return tiny.Select(x.magnitude(), x.as(Int).mask(1<<23-1).Or(b.Int(1<<23))), tiny.Select(b.Int(1), x.magnitude().shr(23))
	}
	m, e := split(v)
	divisor, least := split(w)
	none := divisor.Equal(b.Int(0))
	divisor = none.Select(b.Int(1), divisor)
	rest, left := b.Var(m), b.Var(e.Less(least).Select(least, e).Sub(least))
	b.Loop(ir.Int(32), func(Value) {
		step := left.Get().Min(b.Int(8))
		shifted := rest.Get().binary(Shl, step)
		rest.Set(shifted.Sub(shifted.Div(divisor).Mul(divisor)))
		left.Set(left.Get().Sub(step))
	})
	y := v.magnitude().Less(w.magnitude()).Select(v, rest.Get().toFloat().scale(least.Plus(-150)).timesSignOf(v))
	return none.Or(w.isNaN()).Or(v.magnitude().Less(b.Int(infinityBits)).Not()).Select(b.Float(math.NaN()), y)
}
