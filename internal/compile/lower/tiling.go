package lower

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
)

// method is a way to multiply on an NVIDIA card.
type method uint8

const (
	// bySlices is the kernel that all GPUs have, byWarps is plain arithmetic or mma.sync, and byWarpgroups is wgmma.
	bySlices method = iota
	byWarps
	byWarpgroups
)

// tiling is a variant of a product's kernel.
type tiling struct {
	method        method
	height, width int
	// down is how many warps or warpgroups share the height, and resident how many groups a multiprocessor holds.
	down, resident int
	// Each of the crews has so many stages.
	stages, crews int
}

func (t tiling) String() string {
	return fmt.Sprintf("%s-%dx%dx%d-%d", [...]string{"slices", "warps", "wgmma"}[t.method], t.height, t.width, t.crews, t.resident)
}

func (t tiling) stageBytes() int { return (t.height + t.width) * lineBytes }

// sums returns how many a thread of a warpgroup has.
func (t tiling) sums() int { return t.height * t.width / t.down / warpgroup }

const registersOfUnit = 1 << 16

var (
	slicesTiling = tiling{method: bySlices, height: tile, width: tile, resident: 2, crews: 1}
	warpTilings  = []tiling{
		{byWarps, 32, 32, 2, 6, 4, 1}, {byWarps, 64, 64, 2, 4, 3, 1}, {byWarps, 128, 32, 4, 3, 3, 1}, {byWarps, 128, 64, 2, 3, 3, 1},
		{byWarps, 32, 32, 1, 3, 2, 4}, {byWarps, 32, 32, 1, 1, 3, 8}, {byWarps, 32, 32, 2, 2, 3, 4}, {byWarps, 16, 32, 1, 2, 4, 4}, {byWarps, 16, 32, 1, 2, 2, 8},
		{byWarps, 64, 32, 1, 2, 2, 4}, {byWarps, 64, 32, 1, 1, 2, 8}, {byWarps, 64, 64, 1, 1, 2, 4}, {byWarps, 32, 64, 1, 2, 2, 4},
	}
	warpgroupTilings = []tiling{
		{byWarpgroups, 64, 32, 1, 2, 8, 1}, {byWarpgroups, 64, 64, 1, 2, 6, 1}, {byWarpgroups, 64, 96, 1, 2, 5, 1}, {byWarpgroups, 64, 128, 1, 2, 4, 1},
		{byWarpgroups, 128, 32, 2, 2, 5, 1}, {byWarpgroups, 128, 64, 2, 2, 4, 1}, {byWarpgroups, 128, 96, 1, 2, 3, 1}, {byWarpgroups, 128, 128, 1, 2, 3, 1},
		{byWarpgroups, 128, 96, 2, 1, 6, 1}, {byWarpgroups, 128, 128, 2, 1, 6, 1}, {byWarpgroups, 128, 192, 2, 1, 5, 1}, {byWarpgroups, 128, 256, 2, 1, 4, 1},
		{byWarpgroups, 256, 128, 2, 1, 4, 1},
	}
)

// tilings returns those that a card has for a precision.
func tilings(device *driver.Info, precision ir.Precision) (list []tiling) {
	arch, room := device.Limits.CUDAArch, device.Limits.LocalMemory
	if precision == ir.F32 {
		list = append(list, slicesTiling)
	}
	if arch == 90 && precision != ir.F32 {
		return slices.Concat(warpgroupTilings, warpTilings[:9])
	}
	for _, t := range warpTilings {
		// Without asynchronous copies, the next step waits in registers.
		if arch < 80 {
			t.stages, t.resident = 2, (t.resident+1)/2
		}
		if t.stages = min(t.stages, room/t.crews/t.stageBytes()); t.stages >= 2 && !slices.ContainsFunc(list, func(u tiling) bool { return u.String() == t.String() }) {
			list = append(list, t)
		}
	}
	return list
}

// Forced, if it names one of a card's [Variants], is taken for every product that has the choice.
var Forced string

// Variants names the kernels that a card has for products in a precision.
func Variants(device *driver.Info, precision ir.Precision) (names []string) {
	for _, t := range tilings(device, honoured(device.Limits.CUDAArch, precision)) {
		names = append(names, t.String())
	}
	return names
}

// matrices is a product with the way in which one kernel computes it.
type matrices struct {
	*product
	tiling
	precision ir.Precision
	// gathers is set if an operand passes through registers.
	gathers bool
}

func (m *matrices) across() *ir.Expr { return m.columns.size.CeilDiv(ir.Int(m.width)) }
func (m *matrices) tall() *ir.Expr   { return m.rows.size.CeilDiv(ir.Int(m.height)) }
func (m *matrices) tiles() *ir.Expr  { return m.across().Mul(m.tall()).Mul(m.batch.size) }

func (m *matrices) steps() *ir.Expr {
	return m.depth.CeilDiv(ir.Int(lineBytes / operandType(m.precision).Size())).Max(ir.One)
}

// turns returns the steps of one crew.
func (m *matrices) turns() *ir.Expr { return m.steps().CeilDiv(ir.Int(m.crews)) }

// stepBytes returns how much of a line can be other than zeros.
func (m *matrices) stepBytes() int {
	if depth, fixed := m.depth.Fixed(); fixed {
		return min(max(depth, 1)*operandType(m.precision).Size()+chunkBytes-1, lineBytes) / chunkBytes * chunkBytes
	}
	return lineBytes
}

// cornerOf numbers tiles along their rows, so that those that run together share both operands in the cache.
func (g *generator) cornerOf(m *matrices, number value) corner {
	place := g.peelOff(number, m.across(), m.tall())
	return corner{g.spotAt(&m.batch, within(place[2], m.batch.size), g.Bool(true)), place[1].Times(m.height), place[0].Times(m.width)}
}
