package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// cpuTarget has the forms that the CPU's kernels want.
var cpuTarget = ops.Target{}

// forCPU adds root's kernel if the CPU has one of its own for it, and reports whether it did.
func (c *compiler) forCPU(root *ops.Node) bool {
	at := slices.IndexFunc(c.members[root], func(n *ops.Node) bool { return n.Tiles })
	if at >= 0 {
		c.panels(root, c.members[root][at])
	}
	return at >= 0
}

// panels adds a product and its epilogue for the CPU. A group packs its operands into panels, a row of
// lanes at a time, and has the processor's own routine multiply them.
func (c *compiler) panels(root, n *ops.Node) {
	const pitch, fewestRows, mostTaps = kernel.PanelPitch, 32, 49
	p, g := c.asProduct(n), c.start(root, pitch)
	g.Share(kernel.PanelsEnd)
	// More rows repay the packing of the columns better, but every core should have some.
	across := p.columns.size.CeilDiv(ir.Int(pitch))
	busy := ir.Int(2 * c.device.Limits.ComputeUnits).CeilDiv(across.Mul(p.batch.size).Max(ir.One))
	height := p.rows.size.CeilDiv(busy.Max(p.rows.size.CeilDiv(ir.Int(kernel.PanelRows))).Max(ir.One)).Max(ir.Int(fewestRows))
	height = height.CeilDiv(ir.Int(4)).Mul(ir.Int(4))
	down := p.rows.size.CeilDiv(height)

	place, lane, always := g.peel(down, across), g.Lane(), g.Bool(true)
	top, left, batch := place[0].Mul(g.Size(height)), place[1].Times(pitch), g.spot(&p.batch, place[2])
	column := g.spot(&p.columns, left.Add(lane))
	rows, columns := g.Size(p.rows.size).Sub(top).Min(g.Size(height)), g.Size(p.columns.size).Sub(left).Min(g.Int(pitch))
	eachRow := func(body func(cell value, row spot)) {
		g.LoopTo(rows, height, func(r value) { body(r.Times(pitch).Add(lane), g.spot(&p.rows, top.Add(r))) })
	}
	eachRow(func(cell value, _ spot) { g.Poke(cell, kernel.PanelC, always, g.Float(0)) })
	// A window's taps are unrolled, so that their places and masks are worked out once.
	taps, fixed := ir.Product(p.Inner()[min(1, len(p.Inner())):]).Fixed()
	if !fixed || p.channelsInnermost() || taps < 1 || taps > mostTaps {
		taps = 1
	}
	panel := pitch / taps * taps
	g.Loop(p.depth.CeilDiv(ir.Int(panel)), func(turn value) {
		first := turn.Times(panel)
		depth := g.Size(p.depth).Sub(first).Min(g.Int(int64(panel)))
		eachRow(func(cell value, row spot) {
			g.Poke(cell, kernel.PanelA, always, g.factor(p, batch, row, within(first.Add(lane), p.depth), lane.Below(depth)))
		})
		g.LoopTo(depth.Div(g.Int(int64(taps))), ir.Int(pitch), func(i value) {
			window := within(turn.Times(panel/taps).Add(i), p.depth.FloorDiv(ir.Int(taps)))
			for tap := range taps {
				k := index{offset: ir.Int(tap)}.plus(ir.Int(taps), window)
				g.Poke(i.Times(taps*pitch).Add(lane), kernel.PanelB+tap*pitch, always, g.factor(p, batch, column, k, always))
			}
		})
		g.Multiply(rows, columns, depth)
	})
	eachRow(func(cell value, row spot) {
		flat, live := p.result(batch, row, column)
		g.finish(flat, live, map[*ops.Node]element{n: kernel.Float32(g.Peek(kernel.Float, cell, kernel.PanelC))})
	})
	g.launch(root.Name, down.Mul(across).Mul(p.batch.size))
}
