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
	p, precision := c.asProduct(n), c.precisionOf(n, n.Args...)
	planar, packed := *p, -1
	w := c.weightsOf(p, &p.columns)
	if w == nil {
		if w = c.weightsOf(p, &p.rows); w != nil {
			p.rows, p.columns = p.columns, p.rows
		}
	}
	// A few columns are not worth the padding.
	if w != nil && len(w.lines) >= threadRun {
		p.columns.packed = c.pack(p, w, precision)
		packed = p.columns.packed.value
		for _, s := range []*side{&planar.rows, &planar.columns} {
			if s.operand == p.columns.operand {
				s.packed = p.columns.packed
			}
		}
	}
	c.once(n.Kernel, packed, func() { c.alternatives(c.shortlist(p, precision), &planar) })
}

// gathers finds out, by a trial, whether an operand cannot be copied as it is.
func (c *compiler) gathers(p *product, precision ir.Precision) bool {
	g, m := c.startEarly(p.Kernel, warpgroup), &matrices{product: p, tiling: tiling{height: band, width: band}, precision: precision}
	return g.stageBoth(m, g.cornerOf(m, g.Group()), g.Lane(), kernel.Slot{At: g.Int(0)}, crew{warpgroup, g.Lane()}) != nil
}

// alternatives adds the kernels of a list. The one that all GPUs have wants the product as its result lies in memory.
func (c *compiler) alternatives(list []*matrices, planar *product) {
	for i, m := range list {
		chosen := ir.One
		for j, other := range list {
			if j < i {
				chosen = chosen.Min(c.cost(m).Less(c.cost(other)))
			} else if j > i {
				chosen = chosen.Min(c.cost(m).AtMost(c.cost(other)))
			}
		}
		switch m.method {
		case bySlices:
			c.tiles(planar, chosen)
		case byWarps:
			c.warps(m, chosen)
		default:
			c.wgmma(m, chosen)
		}
	}
}

// cost estimates a kernel's time in clocks. The numbers are fitted to an H100.
func (c *compiler) cost(m *matrices) *ir.Expr {
	units, area := ir.Int(c.device.Limits.ComputeUnits), m.height*m.width
	each := m.tiles().CeilDiv(units)
	// A step and an epilogue take so long when a multiprocessor is kept busy, and at least so long in any case.
	step, leastStep := max(area/32, m.stageBytes()/52), 200
	finish, leastFinish := area/16, 1200+area/12
	switch {
	case m.method == bySlices:
		panels := m.depth.CeilDiv(ir.Int(maxPanel))
		return m.tiles().Mul(panels).CeilDiv(units).Mul(ir.Int(1100)).Add(panels.Min(ir.Int(6)).Mul(ir.Int(600))).Add(ir.Int(1000))
	case m.precision == ir.F32:
		step = area/4 + m.stageBytes()/20
		leastStep = 300 + step*max(128/(m.down*m.width), 1)*5/4
	case m.method == byWarps:
		step = area/20 + m.stageBytes()/64
	}
	if m.resident == 1 {
		finish = leastFinish
	}
	busy := each.Mul(m.steps().Mul(ir.Int(step)).Add(ir.Int(finish)))
	return busy.Max(each.CeilDiv(ir.Int(m.resident)).Mul(m.steps().Mul(ir.Int(max(step, leastStep))).Add(ir.Int(leastFinish))))
}

type shortlistKey struct {
	batch, rows, columns, depth *ir.Expr
	precision                   ir.Precision
	packed, gathers             bool
}

// mostTilings bounds the kernels that are compiled for one product.
const mostTilings = 4

// shortlist returns the tilings that together lose the least against the best, over a range of likely sizes.
func (c *compiler) shortlist(p *product, precision ir.Precision) (list []*matrices) {
	key := shortlistKey{p.batch.size, p.rows.size, p.columns.size, p.depth, precision, p.columns.packed != nil, c.gathers(p, precision)}
	if c.shortlists[key] == nil {
		// Lines that are gathered are shared out by their bits, and a lone warp has no registers for many.
		all := slices.DeleteFunc(slices.Clone(tilings(c.device, precision)), func(t tiling) bool {
			return !key.packed && bits.OnesCount(uint(t.width)) > 1 || key.gathers && t.crews > 1 && t.down*t.width == band && t.height > 16
		})
		if at := slices.IndexFunc(all, func(t tiling) bool { return t.String() == Forced }); at >= 0 {
			all = all[at : at+1]
		}
		c.shortlists[key] = leastRegret(all, c.sampleCosts(matrices{product: p, precision: precision, gathers: key.gathers}, all))
	}
	for _, t := range c.shortlists[key] {
		list = append(list, &matrices{p, t, precision, key.gathers})
	}
	return list
}

// sampleCosts returns each tiling's costs, with sizes that are not fixed from a few tiles to many for each multiprocessor.
func (c *compiler) sampleCosts(m matrices, all []tiling) [][]float64 {
	costs := make([][]float64, len(all))
	for _, size := range []int{50, 128, 200, 400, 800, 1500, 2500, 4096, 6500, 12_000, 25_000, 100_000, 400_000} {
		sample, varies := *m.product, false
		for _, e := range []**ir.Expr{&sample.rows.size, &sample.columns.size, &sample.batch.size, &sample.depth} {
			if _, fixed := (*e).Fixed(); fixed {
				continue
			}
			if *e = ir.Int(size); varies {
				*e = ir.Int(min(size, 128))
			}
			varies = true
		}
		for i, t := range all {
			cost, _ := c.cost(&matrices{&sample, t, m.precision, m.gathers}).Constant()
			costs[i] = append(costs[i], max(cost, 1))
		}
		if !varies {
			break
		}
	}
	return costs
}

// leastRegret adds the tiling that helps most, until none is worth its time in the driver's compiler.
func leastRegret(all []tiling, costs [][]float64) (picked []tiling) {
	const worthwhile = 0.015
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
