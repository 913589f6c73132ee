package lower

import (
	"math"
	"math/bits"
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// precisionOf returns the precision in which a product's operands are multiplied. Halves are
// multiplied as such whatever is asked for, since their products are exact.
func (c *compiler) precisionOf(n *ops.Node, operands ...*ops.Node) ir.Precision {
	g := c.startEarly(n.Kernel, 1)
	for _, p := range []ir.Precision{ir.F16, ir.BF16} {
		if !slices.ContainsFunc(operands, func(x *ops.Node) bool { x = g.shown(x); return x == nil || x.Held() != operandType(p) }) {
			return honoured(c.arch(), p)
		}
	}
	if !n.Rounds() {
		return ir.F32
	}
	return honoured(c.arch(), c.To.Precision)
}

// tuned adds a product and its epilogue for an NVIDIA card: a kernel for each of a few tilings, of which a
// run's shapes choose one.
func (c *compiler) tuned(n *ops.Node) {
	p, precision, packed := c.asProduct(n), c.precisionOf(n, n.Args...), -1
	w := c.weightsOf(p, &p.columns)
	if w == nil {
		if w = c.weightsOf(p, &p.rows); w != nil && len(w.lines) >= threadRun {
			p.rows, p.columns = p.columns, p.rows
		}
	}
	// A few columns are not worth the padding.
	if w != nil && len(w.lines) >= threadRun {
		p.columns.packed = c.pack(p, w, precision)
		packed = p.columns.packed.value
	}
	c.once(n.Kernel, packed, func() {
		list := c.shortlist(matrices{product: p, precision: precision, traits: c.traitsOf(p, precision)})
		for i, m := range list {
			chosen := ir.One
			for _, other := range list[:i] {
				chosen = chosen.Min(c.cost(m).Less(c.cost(other)))
			}
			for _, other := range list[i+1:] {
				chosen = chosen.Min(c.cost(m).AtMost(c.cost(other)))
			}
			switch m.method {
			case bySlices:
				c.tiles(p, chosen)
			case byWarps:
				c.warps(m, chosen)
			default:
				c.wgmma(m, chosen)
			}
		}
	})
}

func (c *compiler) traitsOf(p *product, precision ir.Precision) traits {
	// A trial finds out whether the operands can be copied as they are.
	g, m := c.startEarly(p.Kernel, warpgroup), &matrices{product: p, tiling: tiling{height: band, width: band}, precision: precision}
	puts := g.stageBoth(m, g.cornerOf(m, g.Group()), g.Lane(), kernel.Slot{At: g.Int(0)}, crew{warpgroup, g.Lane()})
	return traits{p.columns.packed != nil, puts != nil, slices.ContainsFunc(c.members[p.Kernel], func(n *ops.Node) bool {
		return n != p.Node && slices.ContainsFunc(n.Args, func(x *ops.Node) bool { x = x.Source(); return x != nil && x.Stored() && x.Kind != ops.Constant })
	})}
}

// possible reports whether m's tiling can compute its product.
func (m *matrices) possible() bool {
	if m.method == bySlices {
		return !m.packed
	}
	// Lines that are gathered are shared out by their bits, and a lone warp has no registers for many.
	return (m.packed || bits.OnesCount(uint(m.width)) == 1) && (!m.gathers || m.crews == 1 || m.down*m.width > band || m.height <= 32)
}

// cost estimates a kernel's time in nanoseconds.
func (c *compiler) cost(m *matrices) *ir.Expr {
	units, t := ir.Int(c.device.Limits.ComputeUnits), m.timing
	if m.method == bySlices {
		// It alone shares a depth out among groups.
		panels := m.depth.CeilDiv(ir.Int(maxPanel))
		return m.tiles().Mul(panels).CeilDiv(units).Mul(ir.Int(750)).Add(ir.Int(6000))
	}
	if m.gathers && m.precision == ir.F32 {
		t.sharedStep += 3 * m.height
	} else if m.gathers {
		t.sharedStep += [...]int{byWarps: 14, byWarpgroups: 7}[m.method] * m.height
	}
	// An epilogue waits for its loads if they are masked, or if its sums leave few registers for them.
	if columns, _ := m.columns.size.Fixed(); m.adds && (m.width >= 192 || columns > m.width && columns%m.width != 0) {
		t.sharedTile += (t.sharedTile + t.tile) * 2 / 3
	}
	each := m.tiles().CeilDiv(units)
	shared := each.Mul(m.steps().Mul(ir.Int(t.sharedStep)).Add(ir.Int(t.sharedTile)))
	return shared.Add(each.CeilDiv(ir.Int(m.resident)).Mul(m.turns().Mul(ir.Int(t.turn)).Add(ir.Int(t.tile))))
}

// mostTilings bounds the kernels that are compiled for one product.
const mostTilings = 5

// shortlist returns a product with the tilings that together lose the least against the best, over a range of likely sizes.
func (c *compiler) shortlist(m matrices) []*matrices {
	var all []*matrices
	for _, m.tiling = range tilings(c.device, m.precision) {
		if m.possible() && m.String() == Forced {
			return []*matrices{&m}
		} else if m.possible() {
			all = append(all, new(m))
		}
	}
	return leastRegret(all, c.sampleCosts(all))
}

// sampleCosts returns each tiling's costs, with sizes that are not fixed from a few tiles to many for each multiprocessor.
func (c *compiler) sampleCosts(all []*matrices) [][]float64 {
	costs, p := make([][]float64, len(all)), all[0].product
	// Rows that are the pixels of a batch come in multiples of a picture's.
	sizes, picture := []int{16, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 32_768}, 1
	for _, size := range p.rows.shape {
		if n, fixed := size.Fixed(); fixed {
			picture *= n
		}
	}
	if picture > 1 {
		sizes = []int{1, 2, 4, 8, 16, 32, 64}
	}
	for _, size := range sizes {
		sample, next := *p, size*picture
		for _, e := range []**ir.Expr{&sample.rows.size, &sample.columns.size, &sample.batch.size, &sample.depth} {
			if _, fixed := (*e).Fixed(); !fixed {
				*e, next = ir.Int(next), min(next, 128)
			}
		}
		for i, m := range all {
			cost, _ := c.cost(&matrices{&sample, m.tiling, m.precision, m.traits}).Constant()
			// Any kernel takes some time to start.
			costs[i] = append(costs[i], cost+2000)
		}
	}
	return costs
}

// leastRegret adds the tiling that helps most, until none is worth its time in the driver's compiler.
func leastRegret(all []*matrices, costs [][]float64) (picked []*matrices) {
	const worthwhile = 0.007
	best := slices.Repeat([]float64{math.MaxFloat32}, len(costs[0]))
	for len(picked) < mostTilings {
		pick, most := -1, worthwhile
		for i := range all {
			gain := 0.0
			for k, cost := range costs[i] {
				gain += math.Log(best[k]/min(cost, best[k])) / float64(len(best))
			}
			if gain > most {
				pick, most = i, gain
			}
		}
		if pick < 0 {
			break
		}
		picked = append(picked, all[pick])
		for k, cost := range costs[pick] {
			best[k] = min(best[k], cost)
		}
	}
	return picked
}
