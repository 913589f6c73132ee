package kernel

import (
	"math"

	"github.com/troupe/troupe/internal/graph/ir"
)

// cast goes by way of the wide types.
func (e Element) cast(t ir.Type) Element {
	if e.Type == t {
		return e
	}
	v := e.widen().convert(t.Wide())
	switch v.Type = t; t {
	case ir.Int8:
		v.Lo = v.Lo.shl(24).sar(24)
	case ir.Uint8:
		v.Lo = v.Lo.mask(0xff)
	case ir.Float16:
		v.Lo = v.Lo.toHalf()
	case ir.BFloat16:
		if v.Lo.b.Arch >= 80 {
			v.Lo = v.Lo.b.formula(Int, roundings[t].one, v.Lo)
			break
		}
		bits := v.Lo.as(Int)
		v.Lo = v.Lo.isNaN().Select(bits.shr(16).Or(bits.b.Int(0x40)), bits.Plus(0x7fff).Add(bits.shr(16).mask(1)).shr(16))
	}
	return v
}

func (e Element) widen() Element {
	switch e.Type {
	case ir.Float16:
		e.Lo = e.Lo.fromHalf()
	case ir.BFloat16:
		e.Lo = e.Lo.shl(16).as(Float)
	}
	e.Type = e.Type.Wide()
	return e
}

// convert is between wide types.
func (e Element) convert(t ir.Type) Element {
	b := e.Lo.b
	switch {
	case e.Type == t:
		return e
	case e.Type == ir.Bool:
		return Where(e.Lo, b.Number(t, ir.One), b.Zero(t))
	case t == ir.Bool && e.Type == ir.Float32:
		return boolean(b.Int(0).Less(e.Lo.magnitude()))
	case t == ir.Bool:
		return boolean(e.equal(e.small(0)).Not())
	case e.Type == ir.Float32:
		return e.Lo.toInteger(t)
	case t == ir.Float32 && e.long():
		return Float32(e.longToFloat())
	case t == ir.Float32:
		return Float32(e.Lo.toFloat())
	case t == ir.Int64:
		return Element{t, e.Lo, e.Lo.sar(31)}
	}
	return Int32(e.Lo)
}

// halfBias is the difference between the exponents' biases, in a float32's place.
const halfBias = (127 - 15) << 23

func (v Value) fromHalf() Value {
	if v.b.Arch > 0 {
		return v.nativeFromHalf()
	}
	b, size := v.b, v.mask(0x7fff)
	bits := size.Less(b.Int(0x7c00)).Select(size.shl(13).Plus(halfBias), size.shl(13).Or(b.Int(infinityBits)))
	return size.Less(b.Int(0x400)).Select(size.toFloat().Mul(b.Float(0x1p-24)), bits.as(Float)).timesSignOf(v.shl(16))
}

func (v Value) toHalf() Value {
	if v.b.Arch > 0 {
		return v.b.formula(Int, roundings[ir.Float16].one, v)
	}
	b, size := v.b, v.magnitude()
	bits := size.Plus(0xfff - halfBias).Add(size.shr(13).mask(1)).shr(13).Min(b.Int(0x7c00))
	// Beside 0.5, a float32's last place is a subnormal half's.
	tiny := v.abs().Add(b.Float(0.5)).as(Int).Sub(b.Float(0.5).as(Int))
	bits = size.Less(b.Float(0x1p-14).as(Int)).Select(tiny, bits)
	return v.isNaN().Select(b.Int(0x7e00), bits).Or(v.as(Int).shr(16).mask(0x8000))
}

func (v Value) toInteger(t ir.Type) Element {
	b := v.b
	fits := v.magnitude().Less(b.Float(math.Ldexp(1, 8*t.Size()-1)).as(Int))
	size := fits.Select(v.abs(), b.Float(0))
	whole, most := Int32(size.unary(ToInt, Int)), Int32(b.Int(math.MaxInt32))
	if t == ir.Int64 {
		// Each subtraction only removes upper bits, and so is exact.
		high := size.Mul(b.Float(0x1p-32)).unary(Floor, Float)
		rest := size.Sub(high.Mul(b.Float(0x1p32)))
		middle := rest.Mul(b.Float(0x1p-16)).unary(Floor, Float)
		low := middle.unary(ToInt, Int).shl(16).Or(rest.Sub(middle.Mul(b.Float(0x1p16))).unary(ToInt, Int))
		whole, most = Element{t, low, high.unary(ToInt, Int)}, Element{t, b.Int(-1), most.Lo}
	}
	limit := Where(v.negative(), most.add(most.small(1)), most)
	return Where(fits.Or(v.isNaN()), whole.negatedIf(v.negative()), limit)
}

// longToFloat rounds once: it adds two exact parts, with any bits below those kept as a sticky one.
func (e Element) longToFloat() Value {
	b, a := e.Lo.b, e.abs()
	join := func(upper, lower Value) Value {
		return upper.toFloat().Mul(b.Float(1 << 24)).Add(lower.mask(1<<24 - 1).toFloat())
	}
	small := join(a.Hi.shl(8).Or(a.Lo.shr(24)), a.Lo)
	large := join(a.Hi.shr(8), a.Hi.shl(16).Or(a.Lo.shr(16)).Or(a.Lo.mask(0xffff).Min(b.Int(1)))).Mul(b.Float(1 << 16))
	return a.Hi.Below(b.Int(1<<16)).Select(small, large).timesSignOf(e.Hi)
}
