package kernel

import (
	"fmt"

	"github.com/troupe/troupe/internal/graph/ir"
)

// These multiply on tensor cores. An instruction goes 32 bytes deep. Of 8 columns of sums, lane l has
// those at 2 × (l % 4) and the next, first in row l ÷ 4 of its warp's 16 and then 8 rows further down.

var operandNames = [ir.Precisions]string{ir.TF32: "tf32", ir.F16: "f16", ir.BF16: "bf16"}

func deep(p ir.Precision) int {
	if p == ir.TF32 {
		return 8
	}
	return 16
}

// Fragments loads four matrices of 8 rows of 16 bytes, a word of each for a lane. Lane l names row l % 8
// of matrix l ÷ 8. Matrices of halves may be transposed.
func (b *Builder) Fragments(row Slot, transposed bool) []Value {
	making, operand := row.address("%t0", 0)
	return b.fetch(Int, 4, fmt.Sprintf("%sldmatrix.sync.aligned.m8n8.x4%s.shared.b16 %s, %s",
		making, map[bool]string{true: ".trans"}[transposed], listed("$r_", 0, 4), operand), row.At)
}

// WarpMultiply returns four sums with the product added of x, four fragments of 16 rows, and y, two of 8 columns.
func (b *Builder) WarpMultiply(p ir.Precision, x, y, sums []Value) []Value {
	multiply := func(depth int, x, y, sums []Value) []Value {
		return b.fetch(Float, 4, fmt.Sprintf("mma.sync.aligned.m16n8k%d.row.col.f32.%s.%[2]s.f32 %s, %s, %s, %s", depth, operandNames[p],
			listed("$r_", 0, 4), listed("$", 0, len(x)), listed("$", len(x), len(y)), listed("$", len(x)+len(y), 4)), append(append(x[:len(x):len(x)], y...), sums...)...)
	}
	if b.Arch < 80 {
		return multiply(8, x[2:], y[1:], multiply(8, x[:2], y[:1], sums))
	}
	return multiply(deep(p), x, y, sums)
}

// BeginGroupMultiplies comes before a batch of them.
func (b *Builder) BeginGroupMultiplies() { b.perform("wgmma.fence.sync.aligned") }

// GroupMultiply starts to add, with four warps, the product of 64 rows and 2 × len(sums) columns. Each
// operand is lines of 128 bytes along the depth, swizzled in blocks of eight.
func (b *Builder) GroupMultiply(p ir.Precision, x, y Slot, sums []Variable) {
	// A descriptor has the address in units of 16 bytes, 1,024 bytes from block to block, and the swizzle's kind.
	describe := func(name string, n int, s Slot) string {
		return fmt.Sprintf("add.u32 %%t0, $%d, %%shared; bfe.u32 %%t0, %%t0, 4, 14; add.u32 %%t0, %%t0, %d; mov.b64 %s, {%%t0, 0x40000040}; ", n, 1<<16+s.Offset/16, name)
	}
	args, transposes := []Value{x.At, y.At}, ", 0, 0"
	for _, sum := range sums {
		args = append(args, sum.v)
	}
	if p == ir.TF32 {
		transposes = ""
	}
	b.perform(fmt.Sprintf("{.reg .b64 x, y; %s%swgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%[5]s %s, x, y, 1, 1, 1%s;}",
		describe("x", 0, x), describe("y", 1, y), 2*len(sums), deep(p), operandNames[p], listed("$", 2, len(sums)), transposes), args...)
}

// CommitGroupMultiplies ends a batch of them.
func (b *Builder) CommitGroupMultiplies() { b.perform("wgmma.commit_group.sync.aligned") }

// AwaitGroupMultiplies waits until at most so many batches are pending.
func (b *Builder) AwaitGroupMultiplies(pending int) {
	b.perform(fmt.Sprint("wgmma.wait_group.sync.aligned ", pending))
}
