package lower

import (
	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// A group owns a tile of the result, and walks the depth in panels. Tiles are small so that one picture or
// one sentence fills a large device; to keep 4 × 4 sums in each thread all the same, four slices of the
// group share out each panel.
const (
	tile      = 32
	maxPanel  = 64
	numSlices = 4
	// loaders is how many threads share the loads of one row or column of a panel.
	loaders = groupSize / tile
	// panelPitch is padded, which spreads stores along the depth over the banks.
	panelPitch = tile + 4
)

// shares returns how many groups share out the depth of each tile. That pays where a product is deep and
// has too few tiles for the device, and costs a second kernel, which adds up their sums.
func (c *compiler) shares(tiles, panels *ir.Expr) *ir.Expr {
	least := 6
	if _, fixed := tiles.Fixed(); !fixed {
		least = 17 // it would be compiled for every product, on the chance of a small batch
	}
	wanted := ir.Int(2 * c.device.Limits.ComputeUnits).FloorDiv(tiles.Max(ir.One)).Min(panels)
	saved := panels.Sub(panels.CeilDiv(wanted.Max(ir.One)))
	return panels.Less(ir.Int(least)).If(ir.One, saved.Less(ir.Int(5)).If(ir.One, wanted))
}

// tiles adds a product and its epilogue for any GPU, which runs where chosen is not zero.
func (c *compiler) tiles(p *product, chosen *ir.Expr) {
	root, n, panel := p.Kernel, p.Node, maxPanel
	if depth, fixed := p.depth.Fixed(); fixed && depth < maxPanel {
		panel = max((depth+15)/16*16, 16)
	} else if taps := ir.Product(p.Inner()[min(1, len(p.Inner())):]); (taps == ir.Int(3) || taps == ir.Int(9)) && !p.channelsInnermost() {
		// Each thread then loads the same taps in every turn, and works out their places and masks once.
		panel = 9 * loaders
	}
	across, down, panels := p.columns.size.CeilDiv(ir.Int(tile)), p.rows.size.CeilDiv(ir.Int(tile)), p.depth.CeilDiv(ir.Int(panel)).Max(ir.One)
	tiles, turns, shares := across.Mul(down).Mul(p.batch.size), panels, ir.One
	if wanted := c.shares(tiles, panels); wanted != ir.One {
		turns = panels.CeilDiv(wanted)
		shares = panels.CeilDiv(turns)
	}
	g := c.start(root, groupSize)
	place := g.peel(across, down, shares)
	left, top, batch := place[0].Times(tile), place[1].Times(tile), g.spot(&p.batch, place[3])
	sums := g.multiply(p, batch, [2]value{top, left}, place[2].Mul(g.Size(turns)), turns, panel)

	whole := shares.Equal(ir.One)
	partial := -1
	if whole != ir.One {
		partial = c.scratch(root, ir.Float32, whole.If(nil, chosen.If(shares, nil)), p.Size())
	}
	g.Barrier()
	lane := g.Lane()
	slice, cell := lane.DivMod(g.Int(groupSize / numSlices))
	row, column := cell.DivMod(g.Int(tile / 4))
	for i, sum := range sums {
		g.Poke(slice.Times(tile).Add(row.Times(4)).Times(tile).Add(column.Times(4)), i/4*tile+i%4, g.Bool(true), sum.Get())
	}
	g.Barrier()
	row, column = lane.DivMod(g.Int(tile))
	g.repeat(ir.Int(tile*tile/groupSize), c.unrolled(4), func(i, _ value) {
		total := g.Peek(kernel.Float, i.Times(groupSize).Add(lane), 0)
		for s := 1; s < numSlices; s++ {
			total = total.Add(g.Peek(kernel.Float, i.Times(groupSize).Add(lane), s*tile*tile))
		}
		flat, live := p.result(batch, g.spot(&p.rows, top.Add(row).Add(i.Times(groupSize/tile))), g.spot(&p.columns, left.Add(column)))
		alone := g.Number(ir.Bool, whole).Lo
		if whole != nil {
			g.finish(flat, live.And(alone), map[*ops.Node]element{n: kernel.Float32(total)})
		}
		if whole != ir.One {
			g.write(partial, place[2].Mul(g.Size(p.Size())).Add(g.emit(flat)), live.And(alone.Not()), kernel.Float32(total))
		}
	})
	g.launchIf(chosen, root.Name, tiles.Mul(shares))
	if whole == ir.One {
		return
	}
	c.each(root, whole.If(nil, chosen.If(p.Size(), nil)), func(g *generator, flat index, mask value) {
		total := g.Var(g.Float(0))
		g.repeat(shares, 8, func(share, isReal value) {
			total.Set(total.Get().Add(g.read(partial, share.Mul(g.Size(p.Size())).Add(g.emit(flat)), mask.And(isReal)).Lo))
		})
		g.finish(flat, mask, map[*ops.Node]element{n: kernel.Float32(total.Get())})
	})
}

func (c *compiler) unrolled(times int) int {
	if c.unrolls() {
		return times
	}
	return 1
}

// multiply returns a thread's 4 × 4 sums over its slice of so many panels, from first on.
// Each turn multiplies one panel while the next is on its way from memory.
func (g *generator) multiply(p *product, batch spot, corner [2]value, first value, turns *ir.Expr, panel int) (sums [16]kernel.Variable) {
	g.Share(max(2*panel*panelPitch, numSlices*tile*tile))
	lane := g.Lane()
	for i := range sums {
		sums[i] = g.Var(g.Float(0))
	}
	_, even := p.depth.Over(ir.Int(panel))
	// fetch starts the loads of a panel, and returns what puts them in shared memory.
	fetch := func(which, wanted value) (put func()) {
		var pokes []func()
		from, loads := which.Times(panel), panel/loaders
		for half, s := range []*side{&p.rows, &p.columns} {
			// Neighbouring threads load neighbours in memory.
			loader, place := lane.DivMod(g.Int(tile))
			apart, step := loads, 1
			if s.operand.FastAxis() >= len(p.Shape) {
				place, loader = lane.DivMod(g.Int(loaders))
				apart, step = 1, loaders
			}
			mine := g.spot(s, corner[half].Add(place))
			for i := range loads {
				k := index{offset: ir.Int(i * step)}.plus(ir.Int(apart), within(loader, ir.Int(loaders))).
					plus(ir.Int(panel), within(which, p.depth.CeilDiv(ir.Int(panel)).Max(ir.Int(2))))
				inside := g.emit(k).Below(g.Size(p.depth))
				if even {
					inside = from.Below(g.Size(p.depth))
				}
				v := g.factor(p, batch, mine, k, wanted.And(inside))
				pokes = append(pokes, func() {
					g.Poke(loader.Times(apart*panelPitch).Add(place), (half*panel+i*step)*panelPitch, g.Bool(true), v)
				})
			}
		}
		return func() {
			for _, poke := range pokes {
				poke()
			}
			g.Barrier()
		}
	}
	slice, cell := lane.DivMod(g.Int(groupSize / numSlices))
	row, column := cell.DivMod(g.Int(tile / 4))
	accumulate := func() {
		g.repeat(ir.Int(panel/numSlices), g.c.unrolled(panel), func(step, _ value) {
			base, offset := slice.Times(panel/numSlices*panelPitch), 0
			if n, fixed := step.Fixed(); fixed {
				offset = int(n) * panelPitch
			} else {
				base = base.Add(step.Times(panelPitch))
			}
			a, b := g.Peek4(base.Add(row.Times(4)), offset), g.Peek4(base.Add(column.Times(4)), panel*panelPitch+offset)
			for i, sum := range sums {
				sum.Set(a[i/4].Fma(b[i%4], sum.Get()))
			}
		})
	}
	if turns == ir.One {
		fetch(first, g.Bool(true))()
		accumulate()
		return sums
	}
	g.Loop(turns.Add(ir.One), func(turn value) {
		put := fetch(first.Add(turn), turn.Less(g.Size(turns)))
		g.If(g.Int(0).Less(turn), accumulate)
		g.Barrier()
		put()
	})
	return sums
}
