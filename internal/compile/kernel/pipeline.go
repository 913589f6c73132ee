package kernel

import "fmt"

// These move tiles into an NVIDIA card's shared memory while it computes. Unlike the rest of a
// description they let warps take paths of their own.

// Slot is the byte At + Offset of shared memory.
type Slot struct {
	At     Value
	Offset int
}

// Plus returns the slot so many bytes further on.
func (s Slot) Plus(bytes int) Slot { return Slot{s.At, s.Offset + bytes} }

// address returns a template that makes a register from operand n, and the operand that then names s.
func (s Slot) address(register string, n int) (making, operand string) {
	return fmt.Sprintf("add.u32 %s, $%d, %%shared; ", register, n), fmt.Sprintf("[%s+%d]", register, s.Offset)
}

// PutWords stores 1, 2 or 4 words in shared memory.
func (b *Builder) PutWords(to Slot, words ...Value) {
	making, operand := to.address("%t0", 0)
	b.perform(fmt.Sprintf("%sst.shared%s %s, %s", making, vectorSuffixes[len(words)], operand, listed("$", 1, len(words))), append([]Value{to.At}, words...)...)
}

// fetch adds a template that has no effect, but whose words depend on when it runs.
func (b *Builder) fetch(t Type, words int, text string, args ...Value) []Value {
	v := b.effect(Inline, None, 0, args...)
	v.instr().Text = fmt.Sprintf(".reg .b32 $r_<%d>; %s", words, text)
	return v.parts(t, words)
}

// Floats reads four floats from shared memory.
func (b *Builder) Floats(from Slot) []Value {
	making, operand := from.address("%t0", 0)
	return b.fetch(Float, 4, fmt.Sprintf("%sld.shared.v4.b32 %s, %s", making, listed("$r_", 0, 4), operand), from.At)
}

// CopyAsync starts to copy 16 bytes, or zeros where the mask is false. It needs Ampere.
func (b *Builder) CopyAsync(to Slot, from Site) {
	source, src := b.address(from)
	target, dst := to.address("%t0", 2)
	b.performOn(from.Buffer, fmt.Sprintf("%s%sselp.b32 %%t1, 16, 0, $1; cp.async.cg.shared.global %s, %s, 16, %%t1", source, target, dst, src), from.Index, from.Mask, to.At)
}

// CommitCopies makes a batch of the thread's copies since the last.
func (b *Builder) CommitCopies() {
	if b.Arch >= 80 {
		b.perform("cp.async.commit_group")
	}
}

// AwaitCopies waits until at most so many of the thread's batches are pending.
func (b *Builder) AwaitCopies(pending int) {
	if b.Arch >= 80 {
		b.perform(fmt.Sprint("cp.async.wait_group ", pending))
	}
}

// SyncWarp is a Barrier for one warp.
func (b *Builder) SyncWarp() { b.perform("bar.warp.sync -1") }

// OfFirstLane returns v as the warp's first lane has it, which also tells the assembler that it is uniform.
func (v Value) OfFirstLane() Value {
	return v.b.formula(v.Type(), "shfl.sync.idx.b32 $r, $0, 0, 31, -1", v)
}

// DismissFrom ends the groups from a number on, which are those to spare in a folded grid.
func (b *Builder) DismissFrom(groups Value) { b.Dismiss(b.Group().Below(groups).Not()) }

// Dismiss ends the warps in which cond is true.
func (b *Builder) Dismiss(cond Value) { b.perform("@$0 ret", cond) }

// Either runs one body or the other, by a condition that is the same throughout a warp.
func (b *Builder) Either(cond Value, then, otherwise func()) {
	b.If(cond, func() {
		then()
		b.perform("ret")
	})
	otherwise()
}

// The rest need Hopper.

// Gate is an mbarrier. It opens, and starts its next phase, when enough threads and bytes have arrived.
type Gate Slot

// GateBytes is the room that a gate takes.
const GateBytes = 8

func (b *Builder) atGate(g Gate, format string, args ...Value) {
	making, operand := Slot(g).address("%t0", 0)
	b.perform(making+fmt.Sprintf(format, operand), append([]Value{g.At}, args...)...)
}

// InitGate readies a gate, where mask is true, for so many arrivals in each phase.
func (b *Builder) InitGate(g Gate, mask, arrivals Value) {
	b.atGate(g, "@$1 mbarrier.init.shared::cta.b64 %s, $2", mask, arrivals)
}

// Arrive counts the thread where mask is true.
func (b *Builder) Arrive(g Gate, mask Value) {
	b.atGate(g, "@$1 mbarrier.arrive.shared::cta.b64 _, %s", mask)
}

// ArriveAfterCopies counts the thread once its asynchronous copies so far have ended.
func (b *Builder) ArriveAfterCopies(g Gate) {
	b.atGate(g, "cp.async.mbarrier.arrive.noinc.shared::cta.b64 %s")
}

// Pass waits for the end of the gate's phase of a parity.
func (b *Builder) Pass(g Gate, parity Value) {
	b.atGate(g, "{.reg .pred open; again: mbarrier.try_wait.parity.shared::cta.b64 open, %s, $1; @!open bra again;}", parity)
}

// CopyBulk has the copy engine bring bytes where the mask is true. That counts as an arrival at the gate once it has ended.
func (b *Builder) CopyBulk(to Slot, from Site, bytes Value, g Gate) {
	source, src := b.address(from)
	target, dst := to.address("%t0", 2)
	making, gate := Slot(g).address("%t1", 4)
	b.performOn(from.Buffer, fmt.Sprintf("%s%s%s@$1 mbarrier.arrive.expect_tx.shared::cta.b64 _, %s, $3; "+
		"@$1 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes %s, %s, $3, %[4]s", source, target, making, gate, dst, src),
		from.Index, from.Mask, to.At, bytes, g.At)
}

// Publish shows the tensor cores and the copy engine what the thread has written to shared memory, or seen there.
func (b *Builder) Publish() { b.perform("fence.proxy.async.shared::cta") }

// KeepRegisters has each thread of four warps give up all but so many registers, or wait to get that many.
func (b *Builder) KeepRegisters(count int, more bool) {
	b.perform(fmt.Sprintf("setmaxnreg.%s.sync.aligned.u32 %d", map[bool]string{false: "dec", true: "inc"}[more], count))
}
