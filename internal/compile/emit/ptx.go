// Package emit writes a kernel's description in the language of each kind of GPU.
package emit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/compile/kernel"
)

// forms holds an operation's text for the type of its first operand. Its arguments are the
// result, the three operands and the immediate.
type forms [kernel.Bool + 1]string

func same(form string) forms { return forms{form, form, form, form} }

func (f forms) format(k *kernel.Kernel, id kernel.ID, name func(kernel.ID) string) string {
	in := &k.Instrs[id]
	return fmt.Sprintf(f[k.Instrs[in.Args[0]].Type]+"%.0[1]s", name(id), name(in.Args[0]), name(in.Args[1]), name(in.Args[2]), in.Imm)
}

func ptx2(integer, float, boolean string) forms {
	const operands = " %[1]s, %[2]s, %[3]s"
	return forms{kernel.Int: integer + operands, kernel.Float: float + operands, kernel.Bool: boolean + operands}
}

// An explicit rounding keeps the assembler from fusing a product with a sum.
var ptxForms = map[kernel.Op]forms{
	kernel.Scalar:  same("ld.param.b32 %[1]s, [s%[5]d]"),
	kernel.Lane:    same("mov.u32 %[1]s, %%tid.x"),
	kernel.Group:   same("mov.u32 %[1]s, %%ctaid.x; mov.u32 %%t0, %%ctaid.y; mov.u32 %%t1, %%nctaid.x; mad.lo.s32 %[1]s, %%t0, %%t1, %[1]s"),
	kernel.Add:     ptx2("add.s32", "add.rn.f32", ""),
	kernel.Sub:     ptx2("sub.s32", "sub.rn.f32", ""),
	kernel.Mul:     ptx2("mul.lo.s32", "mul.rn.f32", ""),
	kernel.MulHigh: ptx2("mul.hi.u32", "", ""),
	kernel.Div:     ptx2("div.u32", "div.rn.f32", ""),
	kernel.Fma:     same("fma.rn.f32 %[1]s, %[2]s, %[3]s, %[4]s"),
	kernel.Sqrt:    same("sqrt.rn.f32 %[1]s, %[2]s"),
	kernel.Floor:   same("cvt.rmi.f32.f32 %[1]s, %[2]s"),
	kernel.Round:   same("cvt.rni.f32.f32 %[1]s, %[2]s"),
	kernel.And:     ptx2("and.b32", "", "and.pred"),
	kernel.Or:      ptx2("or.b32", "", "or.pred"),
	kernel.Xor:     ptx2("xor.b32", "", "xor.pred"),
	kernel.Shl:     ptx2("shl.b32", "", ""),
	kernel.Shr:     ptx2("shr.u32", "", ""),
	kernel.Sar:     ptx2("shr.s32", "", ""),
	kernel.Less:    ptx2("setp.lt.s32", "setp.lt.f32", ""),
	kernel.Below:   ptx2("setp.lt.u32", "", ""),
	kernel.Equal:   ptx2("setp.eq.s32", "setp.eq.f32", ""),
	kernel.Select:  same("selp.b32 %[1]s, %[3]s, %[4]s, %[2]s"),
	kernel.Bitcast: same("mov.b32 %[1]s, %[2]s"),
	kernel.ToFloat: same("cvt.rn.f32.s32 %[1]s, %[2]s"),
	kernel.ToInt:   same("cvt.rzi.s32.f32 %[1]s, %[2]s"),
	kernel.Part:    same("mov.b32 %[1]s, %[2]s_%[5]d"),
	kernel.Var:     same("mov.b32 %[1]s, %[2]s"),
	kernel.Get:     same("mov.b32 %[1]s, %[2]s"),
	kernel.Set:     same("mov.b32 %[2]s, %[3]s"),
	kernel.Barrier: same("bar.sync 0"),
	kernel.Shuffle: same("shfl.sync.bfly.b32 %[1]s, %[2]s, %[5]d, 31, -1"),
}

type ptx struct {
	*kernel.Kernel
	strings.Builder
}

// target returns the oldest version of PTX and kind of card that have the instructions of an architecture.
// Hopper's tensor core instructions are for it alone.
func target(arch int) (version, card string) {
	switch {
	case arch == 90:
		return "8.0", "90a"
	case arch > 90:
		return "8.0", "90"
	case arch >= 80:
		return "7.0", "80"
	case arch >= 75:
		return "6.5", "75"
	}
	return "6.0", "50"
}

// PTX returns k for the cards of its architecture.
func PTX(k *kernel.Kernel) []byte {
	p := &ptx{Kernel: k}
	var params []string
	for i := range k.Buffers {
		params = append(params, fmt.Sprintf(".param .u64 b%d", i))
	}
	for i, t := range k.Scalars {
		params = append(params, fmt.Sprintf(".param .%s s%d", forms{kernel.Int: "u32", kernel.Float: "f32"}[t], i))
	}
	version, card := target(k.Arch)
	fmt.Fprintf(p, ".version %s\n.target sm_%s\n.address_size 64\n", version, card)
	// Tiles are swizzled by their addresses, in blocks of 1,024 bytes.
	if 4*k.Shared > kernel.MaxStaticShared {
		p.line(".extern .shared .align 1024 .b32 words[]")
	} else if k.Shared > 0 {
		p.line(".shared .align 1024 .b32 words[%d]", k.Shared)
	}
	fmt.Fprintf(p, ".visible .entry %s(%s)\n.maxntid %d, 1, 1\n", kernel.Name, strings.Join(params, ", "), k.Threads)
	if k.Resident > 0 {
		fmt.Fprintf(p, ".minnctapersm %d\n", k.Resident)
	}
	p.WriteString("{\n")
	p.line(".reg .b32 %%r<%d>, %%t<2>, %%shared; .reg .pred %%p<%[1]d>; .reg .b64 %%b<%d>, %%address", len(k.Instrs), len(k.Buffers)+1)
	if k.Shared > 0 {
		p.line("mov.u32 %%shared, words")
	}
	for i := range k.Buffers {
		p.line("ld.param.u64 %%b%d, [b%[1]d]; cvta.to.global.u64 %%b%[1]d, %%b%[1]d", i)
	}
	p.warm()
	p.body(k.Body)
	p.WriteString("ret;\n}\n")
	return []byte(p.String())
}

// warm has the grid's first thread ask for constants that the kernel would otherwise wait for at its end.
func (p *ptx) warm() {
	for i, b := range p.Buffers {
		if b.Warm > 0 {
			p.line("mov.u32 %%t0, %%ctaid.x; mov.u32 %%t1, %%tid.x; or.b32 %%t0, %%t0, %%t1; setp.eq.s32 %%p0, %%t0, 0")
			p.line("@%%p0 cp.async.bulk.prefetch.L2.global [%%b%d], %d", i, b.Warm)
		}
	}
}

func (p *ptx) line(format string, args ...any) { fmt.Fprintf(p, format+";\n", args...) }

func (p *ptx) name(id kernel.ID) string {
	if p.Instrs[id].Type == kernel.Bool {
		return fmt.Sprintf("%%p%d", id)
	}
	return fmt.Sprintf("%%r%d", id)
}

func (p *ptx) body(body []kernel.ID) {
	for _, id := range body {
		in := &p.Instrs[id]
		result, a := p.name(id), p.name(in.Args[0])
		switch in.Op {
		case kernel.Const:
			if in.Type == kernel.Bool {
				p.line("setp.ne.u32 %s, %d, 0", result, in.Imm)
			} else {
				p.line("mov.b32 %s, %#x", result, in.Imm)
			}
		case kernel.Load, kernel.Store, kernel.Claim:
			p.global(in, result)
		case kernel.Peek, kernel.Poke, kernel.Quad:
			p.shared(in, result)
		case kernel.Inline, kernel.Perform:
			p.inline(in, result)
		case kernel.Loop:
			p.line("mov.b32 %s, 0; setp.le.s32 %%p0, %s, 0; @%%p0 bra.uni end%d;\nturn%[3]d: .pragma \"nounroll\"", result, a, id)
			p.body(in.Body)
			fmt.Fprintf(p, "add.s32 %s, %[1]s, 1; setp.lt.s32 %%p0, %[1]s, %s; @%%p0 bra.uni turn%d;\nend%[3]d:\n", result, a, id)
		case kernel.If:
			p.line("@!%s bra.uni end%d", a, id)
			p.body(in.Body)
			fmt.Fprintf(p, "end%d:\n", id)
		default:
			p.line("%s", ptxForms[in.Op].format(p.Kernel, id, p.name))
		}
	}
}

func (p *ptx) guard(mask kernel.ID) string {
	if in := &p.Instrs[mask]; in.Op == kernel.Const && in.Imm == 1 {
		return ""
	}
	return "@" + p.name(mask) + " "
}

func (p *ptx) global(in *kernel.Instr, result string) {
	buffer, guard, value := p.Buffers[in.Imm], p.guard(in.Args[1]), p.name(in.Args[2])
	p.line("mad.wide.u32 %%address, %s, %d, %%b%d", p.name(in.Args[0]), buffer.Width, in.Imm)
	switch in.Op {
	case kernel.Claim:
		p.line("%sred.global.max.s32 [%%address], %s", guard, value)
	case kernel.Store:
		p.line("%sst.global.u%d [%%address], %s", guard, 8*buffer.Width, value)
	default:
		p.line("mov.b32 %s, 0; %s%s.u%d %[1]s, [%%address]", result, guard, p.load(buffer), 8*buffer.Width)
	}
}

// load returns the instruction that reads a buffer. The read-only path is for memory that nothing writes
// while the kernel runs, and on Hopper a kernel starts before the one ahead of it has ended.
func (p *ptx) load(buffer kernel.Buffer) string {
	if buffer.Constant || !buffer.Written && p.Arch < 90 {
		return "ld.global.nc"
	}
	return "ld.global"
}

// inline fills in a template.
func (p *ptx) inline(in *kernel.Instr, result string) {
	operands := append(in.Args[:len(in.Args):len(in.Args)], in.More...)
	for text := in.Text; ; {
		before, after, found := strings.Cut(text, "$")
		if p.WriteString(before); !found {
			break
		}
		switch text = after[1:]; after[0] {
		case 'r':
			p.WriteString(result)
		case 'b':
			fmt.Fprintf(p, "%%b%d", in.Imm-1)
		case 'l':
			p.WriteString(p.load(p.Buffers[in.Imm-1]))
		default:
			text = strings.TrimLeft(after, "0123456789")
			n, _ := strconv.Atoi(after[:len(after)-len(text)])
			p.WriteString(p.name(operands[n]))
		}
	}
	if !strings.HasSuffix(in.Text, ";}") {
		p.WriteByte(';')
	}
	p.WriteByte('\n')
}

func (p *ptx) shared(in *kernel.Instr, result string) {
	p.line("mad.lo.s32 %%t0, %s, 4, %%shared", p.name(in.Args[0]))
	switch in.Op {
	case kernel.Peek:
		p.line("ld.shared.b32 %s, [%%t0+%d]", result, 4*in.Imm)
	case kernel.Poke:
		p.line("%sst.shared.b32 [%%t0+%d], %s", p.guard(in.Args[1]), 4*in.Imm, p.name(in.Args[2]))
	default:
		p.line(".reg .b32 %s_<4>; ld.shared.v4.b32 {%[1]s_0, %[1]s_1, %[1]s_2, %[1]s_3}, [%%t0+%d]", result, 4*in.Imm)
	}
}
