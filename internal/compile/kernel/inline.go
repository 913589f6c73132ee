package kernel

import (
	"fmt"
	"math"
	"strings"

	"github.com/troupe/troupe/internal/graph/ir"
)

// A template is PTX in which $0, $1 and so on are its operands, $r its result, $b its buffer's
// address and $l the instruction that loads from that. Results in several words are $r_0 and on.

// formula returns a template's result, which depends only on at most three operands.
func (b *Builder) formula(t Type, text string, args ...Value) Value {
	return b.shared(shape{op: Inline, t: t, text: text}, args)
}

// perform adds a template that has an effect.
func (b *Builder) perform(text string, args ...Value) Value {
	v := b.effect(Perform, None, 0, args...)
	v.instr().Text = text
	return v
}

func (b *Builder) performOn(buffer int, text string, args ...Value) {
	b.perform(text, args...).instr().Imm = uint32(buffer + 1)
}

// parts returns the words of a template's result.
func (v Value) parts(t Type, n int) []Value {
	words := make([]Value, n)
	for i := range words {
		words[i] = v.b.pure(Part, t, uint32(i), v)
	}
	return words
}

// listed returns n numbered names in braces.
func listed(prefix string, first, n int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, first+i)
	}
	return "{" + strings.Join(names, ", ") + "}"
}

// Settle says that no kernel ever writes a buffer, of which so many bytes are worth asking for ahead of need.
func (b *Builder) Settle(buffer, warm int) {
	b.kernel.Buffers[buffer].Constant, b.kernel.Buffers[buffer].Warm = true, warm
}

// Reside has the assembler leave room for so many groups in a multiprocessor's registers.
func (b *Builder) Reside(groups int) { b.kernel.Resident = groups }

// AwaitEarlier returns once the kernels ahead in the stream have ended, and lets the next one start.
// Until then a kernel may touch no memory but its own and constants. Only from Hopper on does one start early.
func (b *Builder) AwaitEarlier() {
	if b.Arch >= 90 {
		// The driver's package looks for this register's name.
		b.perform(".reg .pred %may_start_early; griddepcontrol.wait; griddepcontrol.launch_dependents")
	}
}

// Here returns v as a value of the current block, so that no load that depends on it is moved out of a condition.
func (b *Builder) Here(v Value) Value { return b.Var(v).Get() }

// Swap returns v as lane ^ gap of the warp has it.
func (v Value) Swap(gap int) Value { return v.b.effect(Shuffle, v.Type(), uint32(gap), v) }

// Larger returns the larger of two floats, or the one that is no NaN.
func (v Value) Larger(w Value) Value { return v.b.formula(Float, "max.f32 $r, $0, $1", v, w) }

// Magnitude returns a float's absolute value, which an instruction that uses it takes for nothing.
func (v Value) Magnitude() Value { return v.b.formula(Float, "abs.f32 $r, $0", v) }

// Xor returns v ^ w.
func (v Value) Xor(w Value) Value { return v.xor(w) }

// QuickExp returns eᵛ to within two units in the last place and |v| ÷ 2 more, with zero for a subnormal result.
func (v Value) QuickExp() Value {
	return v.b.formula(Float, "ex2.approx.ftz.f32 $r, $0", v.Mul(v.b.Float(math.Log2E)))
}

// approximate returns a function of floats from the card's own instructions, if the builder allows that.
func approximate(fn ir.Fn, x, y Value) (Value, bool) {
	b := x.b
	if !b.Approximate || x.Type() != Float {
		return Value{}, false
	}
	tanh := func(v Value) Value { return b.formula(Float, "tanh.approx.f32 $r, $0", v) }
	switch bits, fixed := y.Fixed(); {
	case fn == ir.FnExp:
		return x.QuickExp(), true
	case fn == ir.FnDiv && fixed && math.Abs(math.Log2(math.Abs(float64(math.Float32frombits(bits))))) < 100:
		return x.Mul(b.Float(1 / float64(math.Float32frombits(bits)))), true
	case fn == ir.FnDiv:
		return b.formula(Float, "div.full.f32 $r, $0, $1", x, y), true
	case fn == ir.FnTanh && b.Arch >= 80:
		return tanh(x), true
	case fn == ir.FnErf && b.Arch >= 80:
		// This is within 4e-5 of erf.
		square := b.formula(Float, "min.f32 $r, $0, $1", x.Mul(x), b.Float(16))
		return tanh(square.polynomial(1.128143, 0.1040812, -0.001786475).Mul(x)), true
	}
	return Value{}, false
}

// roundings has the templates that round one float, and two into a word.
var roundings = map[ir.Type]struct{ one, two string }{
	ir.Float16:  {"{.reg .b16 h; cvt.rn.f16.f32 h, $0; cvt.u32.u16 $r, h;}", "cvt.rn.f16x2.f32 $r, $1, $0"},
	ir.BFloat16: {"{.reg .b16 h; cvt.rn.bf16.f32 h, $0; cvt.u32.u16 $r, h;}", "cvt.rn.bf16x2.f32 $r, $1, $0"},
}

// nativeFromHalf takes a half straight from the word that v was cut from.
func (v Value) nativeFromHalf() Value {
	in, which := v.instr(), "lo"
	if by := (Value{v.b, in.Args[1]}); in.Op == Shr && by.is(16) {
		v, which = Value{v.b, in.Args[0]}, "hi"
	} else if in.Op == And && by.is(0xffff) {
		v = Value{v.b, in.Args[0]}
	}
	return v.b.formula(Float, "{.reg .b16 lo, hi; mov.b32 {lo, hi}, $0; cvt.f32.f16 $r, "+which+";}", v)
}

// Words returns elements of two or four bytes as they lie in memory.
func Words(elements []Element) (words []Value) {
	t := elements[0].Type
	for i := 0; i < len(elements); i += 4 / t.Size() {
		lo := elements[i].Lo
		if t.Size() == 4 {
			words = append(words, lo)
			continue
		}
		b, hi, rounding := lo.b, elements[i+1].Lo, roundings[t]
		if b.Arch >= 80 && lo.instr().Text == rounding.one && hi.instr().Text == rounding.one {
			words = append(words, b.formula(Int, rounding.two, Value{b, lo.instr().Args[0]}, Value{b, hi.instr().Args[0]}))
		} else {
			words = append(words, b.formula(Int, "prmt.b32 $r, $0, $1, 0x5410", lo, hi))
		}
	}
	return words
}

// Site is the element Index + Offset of a buffer, if Mask is true. Index alone may be negative.
type Site struct {
	Buffer      int
	Index, Mask Value
	Offset      int
}

// address returns a template that makes %address, and the operand that then names s.
func (b *Builder) address(s Site) (making, operand string) {
	width := b.kernel.Buffers[s.Buffer].Width
	return fmt.Sprintf("mad.wide.s32 %%address, $0, %d, $b; ", width), fmt.Sprintf("[%%address+%d]", s.Offset*width)
}

var vectorSuffixes = [...]string{1: ".b32", 2: ".v2.b32", 4: ".v4.b32"}

// ReadRun returns the ith of n elements, or zero, which it loads in one piece of 4, 8 or 16 bytes
// that is aligned to its size. The kernel must not write the buffer.
func (b *Builder) ReadRun(t ir.Type, s Site, n, i int) Element {
	making, operand := b.address(s)
	words := n * t.Size() / 4
	text := fmt.Sprintf(".reg .b32 $r_<4>; %s%s@$1 $l%s %s, %s",
		making, "mov.b32 $r_0, 0; mov.b32 $r_1, 0; mov.b32 $r_2, 0; mov.b32 $r_3, 0; ", vectorSuffixes[words], listed("$r_", 0, words), operand)
	run := b.shared(shape{op: Inline, imm: uint32(s.Buffer + 1), text: text}, []Value{s.Index, s.Mask})
	word := b.pure(Part, holder(t), uint32(i*t.Size()/4), run)
	switch {
	case t.Size() == 4:
	case i%2 == 0:
		word = word.mask(0xffff)
	default:
		word = word.shr(16)
	}
	return Element{Type: t, Lo: word}
}

// WriteRun stores 1, 2 or 4 words in one piece that is aligned to its size.
func (b *Builder) WriteRun(s Site, words []Value) {
	making, operand := b.address(s)
	b.performOn(s.Buffer, fmt.Sprintf("%s@$1 st.global%s %s, %s", making, vectorSuffixes[len(words)], operand, listed("$", 2, len(words))),
		append([]Value{s.Index, s.Mask}, words...)...)
}
