package kernel

import (
	"math"

	"github.com/troupe/troupe/internal/graph/ir"
)

// Features are what a builder may assume of its target.
type Features struct {
	// Warps is set if the target has Quad and Shuffle, and Vectors if it has the CPU's operations.
	Warps, Vectors bool
	// LooseDivision is set if the target's quotients may be off by more than rounding, and LooseNaNs
	// if its compiler may rewrite a comparison as though there were no NaN.
	LooseDivision, LooseNaNs bool
	// Scalars bounds the scalar arguments. Further sizes come in a buffer.
	Scalars int
	// Arch is an NVIDIA card's architecture, as 90 for Hopper, or 0.
	Arch int
	// Approximate lets such a card divide, and compute functions, to the precision of a half.
	Approximate bool
}

// Builder makes a kernel. It shares equal instructions, and puts each in the outermost block that has its operands.
type Builder struct {
	Features
	kernel Kernel
	depths []int // by instruction
	blocks []*block
	// sizes holds what each scalar stands for, and spills those that came too late for one, by their buffers.
	sizes   []*ir.Expr
	spills  map[Type]int
	spilled map[int][]*ir.Expr
	known   map[sized]Value
	turns   *ir.Expr
}

type sized struct {
	e *ir.Expr
	t Type
}

type block struct {
	body   []ID
	shared map[shape]ID
	// runs is how many times a thread enters the block.
	runs *ir.Expr
}

// shape is an Instr that has no body.
type shape struct {
	op   Op
	t    Type
	args [3]ID
	imm  uint32
	text string
}

// Value is the result of an instruction.
type Value struct {
	b  *Builder
	id ID
}

// New starts a kernel with groups of so many threads.
func New(f Features, threads int) *Builder {
	return &Builder{
		Features: f, kernel: Kernel{Threads: threads, Arch: f.Arch, Instrs: []Instr{{}}}, depths: []int{0}, spills: map[Type]int{}, spilled: map[int][]*ir.Expr{},
		blocks: []*block{{shared: map[shape]ID{}, runs: ir.One}}, known: map[sized]Value{},
	}
}

// Threads returns the size of a group.
func (b *Builder) Threads() int { return b.kernel.Threads }

func (v Value) instr() *Instr { return &v.b.kernel.Instrs[v.id] }

// Type returns v's type.
func (v Value) Type() Type { return v.instr().Type }

// Fixed returns the bits of a constant.
func (v Value) Fixed() (uint32, bool) { return v.instr().Imm, v.instr().Op == Const }

func (v Value) is(bits uint32) bool {
	got, ok := v.Fixed()
	return ok && got == bits
}

// Depth returns how many loops and conditions v depends on.
func (v Value) Depth() int { return v.b.depths[v.id] }

func (b *Builder) create(depth int, op Op, t Type, imm uint32, args []Value) Value {
	in := Instr{Op: op, Type: t, Imm: imm}
	for i, arg := range args {
		if i < len(in.Args) {
			in.Args[i] = arg.id
		} else {
			in.More = append(in.More, arg.id)
		}
	}
	b.kernel.Instrs, b.depths = append(b.kernel.Instrs, in), append(b.depths, depth)
	return Value{b, ID(len(b.depths) - 1)}
}

// effect adds an instruction that must stay where it is.
func (b *Builder) effect(op Op, t Type, imm uint32, args ...Value) Value {
	depth := len(b.blocks) - 1
	v := b.create(depth, op, t, imm, args)
	b.blocks[depth].body = append(b.blocks[depth].body, v.id)
	return v
}

func (b *Builder) pure(op Op, t Type, imm uint32, args ...Value) Value {
	return b.shared(shape{op: op, t: t, imm: imm}, args)
}

func (b *Builder) shared(key shape, args []Value) Value {
	depth := 0
	for i, arg := range args {
		key.args[i], depth = arg.id, max(depth, arg.Depth())
	}
	into := b.blocks[depth]
	if into.shared[key] == 0 {
		v := b.create(depth, key.op, key.t, key.imm, args)
		v.instr().Text = key.text
		into.shared[key], into.body = v.id, append(into.body, v.id)
	}
	return Value{b, into.shared[key]}
}

// Int returns the low 32 bits of n.
func (b *Builder) Int(n int64) Value { return b.pure(Const, Int, uint32(n)) }

// Float returns a constant.
func (b *Builder) Float(x float64) Value { return b.pure(Const, Float, math.Float32bits(float32(x))) }

// Bool returns a constant.
func (b *Builder) Bool(set bool) Value {
	if set {
		return b.pure(Const, Bool, 1)
	}
	return b.pure(Const, Bool, 0)
}

// Lane returns the thread's number in its group.
func (b *Builder) Lane() Value { return b.pure(Lane, Int, 0) }

// Group returns the group's number.
func (b *Builder) Group() Value { return b.pure(Group, Int, 0) }

// Size returns an integer that depends on the run's shapes.
func (b *Builder) Size(e *ir.Expr) Value {
	if n, ok := e.Fixed(); ok {
		return b.Int(int64(n))
	}
	return b.scalar(e, Int)
}

// Param is Size, but an argument even if e is fixed, so that kernels that differ only in it are one.
func (b *Builder) Param(e *ir.Expr) Value {
	delete(b.known, sized{e, Int})
	return b.scalar(e, Int)
}

// Real returns a float that depends on the run's shapes.
func (b *Builder) Real(e *ir.Expr) Value {
	if x, ok := e.Constant(); ok {
		return b.Float(x)
	}
	return b.scalar(ir.Apply(ir.Single, e, nil, nil), Float)
}

func (b *Builder) scalar(e *ir.Expr, t Type) Value {
	v, ok := b.known[sized{e, t}]
	switch {
	case ok:
	case len(b.sizes) >= b.Scalars:
		if _, begun := b.spills[t]; !begun {
			b.spills[t] = b.Buffer(4, false)
		}
		spill := b.spills[t]
		v, b.spilled[spill] = b.Load(t, spill, b.Int(int64(len(b.spilled[spill]))), b.Bool(true)), append(b.spilled[spill], e)
	default:
		v = b.pure(Scalar, t, uint32(len(b.sizes)))
		b.sizes, b.kernel.Scalars = append(b.sizes, e), append(b.kernel.Scalars, t)
	}
	b.known[sized{e, t}] = v
	return v
}

// Buffer adds an argument, and returns its number.
func (b *Builder) Buffer(width int, written bool) int {
	b.kernel.Buffers = append(b.kernel.Buffers, Buffer{Width: width, Written: written})
	return len(b.kernel.Buffers) - 1
}

// Load returns an element of a buffer, or zero where mask is false.
func (b *Builder) Load(t Type, buffer int, index, mask Value) Value {
	switch {
	case mask.is(0):
		return b.pure(Const, t, 0)
	case b.kernel.Buffers[buffer].Written:
		return b.effect(Load, t, uint32(buffer), index, mask)
	}
	return b.pure(Load, t, uint32(buffer), index, mask)
}

// Store writes an element of a buffer where mask is true.
func (b *Builder) Store(buffer int, index, mask, v Value) {
	b.effect(Store, None, uint32(buffer), index, mask, v)
}

// Claim raises an integer in a buffer to v, atomically, where mask is true.
func (b *Builder) Claim(buffer int, index, mask, v Value) {
	b.effect(Claim, None, uint32(buffer), index, mask, v)
}

// Share reserves words of shared memory, and returns the first, which is a multiple of 4.
func (b *Builder) Share(words int) int {
	first := b.kernel.Shared
	b.kernel.Shared += (words + 3) &^ 3
	return first
}

// Peek reads shared memory at index + offset.
func (b *Builder) Peek(t Type, index Value, offset int) Value {
	return b.effect(Peek, t, uint32(offset), index)
}

// Peek4 reads four floats of shared memory from index + offset, which is a multiple of 4.
func (b *Builder) Peek4(index Value, offset int) (floats [4]Value) {
	if !b.Warps {
		for i := range floats {
			floats[i] = b.Peek(Float, index, offset+i)
		}
		return floats
	}
	quad := b.effect(Quad, None, uint32(offset), index)
	for i := range floats {
		floats[i] = b.pure(Part, Float, uint32(i), quad)
	}
	return floats
}

// Poke writes shared memory at index + offset where mask is true.
func (b *Builder) Poke(index Value, offset int, mask, v Value) {
	b.effect(Poke, None, uint32(offset), index, mask, v)
}

// Barrier waits for the group.
func (b *Builder) Barrier() { b.effect(Barrier, None, 0) }

// Smallest ranks a row of n keys of so many words.
func (b *Builder) Smallest(words int, row, n, k Value) {
	b.effect(Smallest, None, uint32(words), row, n, k)
}

// Variable is a value that a loop carries.
type Variable struct{ v Value }

// Var returns a variable.
func (b *Builder) Var(first Value) Variable { return Variable{b.effect(Var, first.Type(), 0, first)} }

// Get returns x's value now.
func (x Variable) Get() Value { return x.v.b.effect(Get, x.v.Type(), 0, x.v) }

// Set changes x.
func (x Variable) Set(v Value) { x.v.b.effect(Set, None, 0, x.v, v) }

func (b *Builder) nest(op Op, t Type, on Value, times *ir.Expr, body func(Value)) {
	depth := len(b.blocks)
	v, outer := b.create(depth, op, t, 0, []Value{on}), b.blocks[depth-1]
	b.blocks = append(b.blocks, &block{shared: map[shape]ID{}, runs: outer.runs.Mul(times)})
	body(v)
	v.instr().Body, b.blocks = b.blocks[depth].body, b.blocks[:depth]
	outer.body = append(outer.body, v.id)
}

// Loop runs body count times. What body makes is not to be used after it.
func (b *Builder) Loop(count *ir.Expr, body func(turn Value)) {
	if count == ir.One {
		body(b.Int(0))
	} else if count != nil {
		b.LoopTo(b.Size(count), count, body)
	}
}

// LoopTo is Loop for a count that the group works out, and that is never above most.
func (b *Builder) LoopTo(count Value, most *ir.Expr, body func(turn Value)) {
	b.turns = b.turns.Add(b.blocks[len(b.blocks)-1].runs.Mul(most.Add(ir.One)))
	b.nest(Loop, Int, count, most, body)
}

// If runs body if cond, which is the same throughout the group, is true.
func (b *Builder) If(cond Value, body func()) {
	if _, fixed := cond.Fixed(); !fixed {
		b.nest(If, None, cond, ir.One, func(Value) { body() })
	} else if cond.is(1) {
		body()
	}
}
