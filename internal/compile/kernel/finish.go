package kernel

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// Finished is a kernel with what its launch needs.
type Finished struct {
	Kernel
	// Kept gives, for each of its buffers, the number that Buffer returned.
	Kept []int
	// Sizes are its scalars. Those that did not fit are in buffers, of which Spills has the numbers by
	// type, and Spilled the contents by number.
	Sizes   []*ir.Expr
	Spills  map[Type]int
	Spilled map[int][]*ir.Expr
	// Turns bounds the turns of all of one thread's loops.
	Turns *ir.Expr
}

// Finish drops what has no effect, and numbers the rest in order, so that equal kernels are equal data.
func (b *Builder) Finish() *Finished {
	old, f := &b.kernel, &Finished{Spills: b.spills, Spilled: b.spilled, Turns: b.turns}
	f.Threads, f.Shared, f.Arch, f.Resident, f.Instrs = old.Threads, old.Shared, old.Arch, old.Resident, []Instr{{}}
	f.Nest = old.Nest
	live := make([]bool, len(old.Instrs))
	var mark func(ID)
	mark = func(id ID) {
		if id != 0 && !live[id] {
			live[id] = true
			for _, arg := range old.Instrs[id].Args {
				mark(arg)
			}
			for _, arg := range old.Instrs[id].More {
				mark(arg)
			}
		}
	}
	buffers := map[uint32]uint32{}
	keep := func(n uint32) uint32 {
		if _, kept := buffers[n]; !kept {
			buffers[n], f.Buffers, f.Kept = uint32(len(f.Buffers)), append(f.Buffers, old.Buffers[n]), append(f.Kept, int(n))
		}
		return buffers[n]
	}
	for id, in := range old.Instrs {
		switch in.Op {
		case Smallest:
			keep(0)
			keep(1)
			fallthrough
		case Store, Claim, Poke, Set, Loop, If, Barrier, Perform, Axis, Multiply, Slide:
			mark(ID(id))
		}
	}
	ids := make([]ID, len(old.Instrs))
	var copyBody func([]ID) []ID
	copyBody = func(body []ID) (copied []ID) {
		for _, id := range body {
			if !live[id] {
				continue
			}
			in := old.Instrs[id]
			in.Args = [3]ID{ids[in.Args[0]], ids[in.Args[1]], ids[in.Args[2]]}
			in.More = slices.Clone(in.More)
			for i, arg := range in.More {
				in.More[i] = ids[arg]
			}
			switch in.Op {
			case Inline, Perform:
				if in.Imm > 0 {
					in.Imm = keep(in.Imm-1) + 1
				}
			case Load, Store, Claim:
				in.Imm = keep(in.Imm)
			case Scalar:
				f.Sizes, f.Scalars, in.Imm = append(f.Sizes, b.sizes[in.Imm]), append(f.Scalars, in.Type), uint32(len(f.Scalars))
			}
			ids[id], f.Instrs = ID(len(f.Instrs)), append(f.Instrs, in)
			inner := copyBody(in.Body)
			f.Instrs[ids[id]].Body, copied = inner, append(copied, ids[id])
		}
		return copied
	}
	f.Body = copyBody(b.blocks[0].body)
	return f
}
