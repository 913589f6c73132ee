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
	timing
}

func (t tiling) String() string {
	return fmt.Sprintf("%s-%dx%dx%d-%d", [...]string{"slices", "warps", "wgmma"}[t.method], t.height, t.width, t.crews, t.resident)
}

func (t tiling) stageBytes() int { return (t.height + t.width) * lineBytes }

// timing is what a tiling takes on an H100, in nanoseconds: for each step and each tile of those that share a
// multiprocessor, and on top of that for each turn and each tile of those that follow one another there. The
// numbers are least-squares fits to the products of encoders and convolutional networks at batches of 1 to 32.
type timing struct{ sharedStep, sharedTile, turn, tile int }

func ofWarps(height, width, down, resident, stages, crews int, t timing) tiling {
	return tiling{byWarps, height, width, down, resident, stages, crews, t}
}

func ofWarpgroups(height, width, resident, stages int, t timing) tiling {
	return tiling{byWarpgroups, height, width, height / blockRows, resident, stages, 1, t}
}

var (
	slicesTiling = tiling{method: bySlices, height: tile, width: tile, resident: 2, crews: 1}
	floatTilings = []tiling{
		ofWarps(16, 32, 1, 2, 2, 8, timing{70, 924, 693, 0}),
		ofWarps(32, 32, 2, 6, 4, 1, timing{191, 107, 350, 691}),
		ofWarps(32, 32, 1, 3, 2, 4, timing{158, 543, 475, 392}),
		ofWarps(32, 32, 1, 1, 3, 8, timing{37, 1347, 1504, 0}),
		ofWarps(32, 64, 1, 2, 2, 4, timing{299, 1069, 714, 453}),
		ofWarps(64, 32, 1, 2, 2, 4, timing{258, 969, 808, 654}),
		ofWarps(64, 64, 2, 4, 3, 1, timing{741, 53, 260, 1659}),
		ofWarps(128, 32, 4, 3, 3, 1, timing{716, 434, 329, 1024}),
		ofWarps(128, 64, 2, 3, 3, 1, timing{1325, 495, 394, 1833}),
	}
	// These are for mma.sync. Hopper has better than the large ones.
	smallTilings = []tiling{
		ofWarps(16, 32, 1, 2, 4, 4, timing{56, 374, 54, 329}),
		ofWarps(32, 32, 2, 6, 4, 1, timing{60, 124, 127, 342}),
		ofWarps(32, 32, 1, 3, 2, 4, timing{58, 403, 198, 280}),
		ofWarps(32, 32, 1, 1, 3, 8, timing{0, 1047, 400, 0}),
	}
	largeTilings = []tiling{
		ofWarps(64, 64, 2, 4, 3, 1, timing{160, 370, 153, 346}),
		ofWarps(128, 32, 4, 3, 3, 1, timing{164, 443, 170, 438}),
		ofWarps(128, 64, 2, 3, 3, 1, timing{275, 701, 203, 423}),
	}
	hopperTilings = []tiling{
		ofWarpgroups(64, 64, 2, 6, timing{106, 0, 105, 900}),
		ofWarpgroups(64, 96, 2, 5, timing{207, 0, 12, 1193}),
		ofWarpgroups(64, 128, 2, 4, timing{240, 230, 0, 1273}),
		ofWarpgroups(128, 32, 2, 5, timing{136, 0, 109, 945}),
		ofWarpgroups(128, 64, 2, 4, timing{219, 283, 36, 1179}),
		ofWarpgroups(128, 96, 1, 6, timing{303, 1382, 0, 0}),
		ofWarpgroups(128, 128, 1, 6, timing{352, 2052, 0, 0}),
		ofWarpgroups(128, 192, 1, 5, timing{525, 2397, 0, 0}),
		ofWarpgroups(128, 256, 1, 4, timing{638, 3648, 0, 0}),
	}
)

// tilings returns those that a card has for a precision.
func tilings(device *driver.Info, precision ir.Precision) (list []tiling) {
	arch, all := device.Limits.CUDAArch, slices.Concat(smallTilings, largeTilings)
	if precision == ir.F32 {
		all = floatTilings
	} else if arch == 90 {
		all = slices.Concat(smallTilings, hopperTilings)
	}
	for _, t := range all {
		// Without asynchronous copies, the next step waits in registers.
		if arch < 80 {
			t.stages, t.resident = 2, (t.resident+1)/2
		}
		if t.stages = min(t.stages, device.Limits.LocalMemory/t.crews/t.stageBytes()); t.stages >= 2 {
			list = append(list, t)
		}
	}
	return append(list, slicesTiling)
}

// Forced may name one of a card's [Variants], which every product that can then takes.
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
	traits
}

// traits are what a product's time depends on, beside its sizes.
type traits struct {
	// gathers is set if an operand passes through registers, and adds if the epilogue reads more than constants.
	packed, gathers, adds bool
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
