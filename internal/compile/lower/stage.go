package lower

import (
	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// staging is a tile of an operand on its way to shared memory, where it is lines of chunks.
type staging struct {
	operand       *ops.Node
	t             ir.Type
	lines, chunks int
	// alongLines is set if neighbours in memory are in the same line.
	alongLines bool
	// at returns the coordinates of the ith element of a chunk, and whether there is one.
	at   func(line, chunk index, i int) ([]index, value)
	slot func(line, chunk index) kernel.Slot
}

// crew is the threads that share some work, and the one that is described.
type crew struct {
	size   int
	member value
}

// stage has a crew load a tile. Chunks that lie in memory just as they are wanted go there asynchronously.
// The rest are gathered into registers, and each has a function that then stores it.
func (g *generator) stage(s staging, by crew) (async bool, puts []func()) {
	defer func(run int) { g.run = run }(g.run)
	g.run = chunkBytes / s.t.Size()
	stored := g.shown(s.operand)
	direct := g.Arch >= 80 && stored != nil && stored.Held() == s.t
	for first := 0; first < s.lines*s.chunks; first += by.size {
		cell := within(by.member, ir.Int(by.size))
		cell.offset = ir.Int(first)
		line, chunk := g.divide(cell, ir.Int(s.chunks))
		if !s.alongLines {
			chunk, line = g.divide(cell, ir.Int(s.lines))
		}
		places, masks := make([][]index, g.run), make([]value, g.run)
		var locations []location
		for i := range places {
			if places[i], masks[i] = s.at(line, chunk, i); direct {
				locations = append(locations, g.locate(s.operand, places[i], masks[i]))
			}
		}
		slot := s.slot(line, chunk)
		if direct {
			if site, ok := g.together(locations, ledger.Read); ok {
				async = true
				g.CopyAsync(slot, site)
				continue
			}
		}
		elements := make([]element, g.run)
		for i := range elements {
			if stored != nil && stored.Held() == s.t {
				elements[i] = g.load(g.locate(s.operand, places[i], masks[i]))
			} else {
				elements[i] = g.atOrZero(s.operand, places[i], masks[i])
			}
			masks[i] = g.Bool(true)
		}
		elements = g.round(s.t, elements, masks)
		puts = append(puts, func() {
			g.PutWords(slot, kernel.Words(elements)...)
			g.report()
		})
	}
	return async, puts
}

// along returns the ith of the n elements of chunk number chunks + chunk, on an axis of a size, and whether it is inside.
func (g *generator) along(size *ir.Expr, chunks value, chunk index, n, i int) (index, value) {
	whole, even := size.Over(ir.Int(n))
	if !even {
		place := chunks.Add(g.emit(chunk)).Times(n).Plus(i)
		return within(place, size), place.Below(g.Size(size))
	}
	// A fixed distance stays out of the atom, so that it ends up in the instruction.
	var apart *ir.Expr
	if chunk.offset.Less(whole) == ir.One {
		apart, chunk.offset = chunk.offset, nil
	}
	number, left := chunks.Add(g.emit(chunk)), whole.Sub(apart)
	return index{offset: apart.Mul(ir.Int(n)).Add(ir.Int(i))}.plus(ir.Int(n), within(number, left)), number.Below(g.Size(left))
}

// swizzled returns the slot of a chunk in a tile of lines that begins at base.
func (g *generator) swizzled(base kernel.Slot, line, chunk index) kernel.Slot {
	if offset, _ := line.offset.Fixed(); offset%lineChunks == 0 {
		base, line.offset = base.Plus(offset*lineBytes), nil
	}
	l := g.emit(line)
	base.At = base.At.Add(l.Times(lineBytes).Add(g.emit(chunk).Xor(l.And(g.Int(lineChunks - 1))).Times(chunkBytes)))
	return base
}

// corner is where a tile of a product's result begins.
type corner struct {
	batch     spot
	top, left value
}

// stageSide has a crew load one step of the rows or the columns of a tile.
func (g *generator) stageSide(m *matrices, s *side, c corner, step value, base kernel.Slot, by crew) (async bool, puts []func()) {
	t, lines := operandType(m.precision), m.height
	if s == &m.columns {
		lines = m.width
	}
	return g.stage(staging{
		operand: s.operand, t: t, lines: lines, chunks: lineChunks, alongLines: s.operand.FastAxis() == m.inner[len(m.inner)-1],
		at: func(line, chunk index, i int) ([]index, value) {
			place := c.top.Add(g.emit(line))
			if s == &m.columns {
				place = c.left.Add(g.lineOf(g.emit(line)))
			}
			mine := g.spot(s, place)
			k, inside := g.along(m.depth, step.Times(lineChunks), chunk, chunkBytes/t.Size(), i)
			return g.operandAt(m.product, c.batch, mine, k), mine.live.And(inside)
		},
		slot: func(line, chunk index) kernel.Slot { return g.swizzled(base, line, chunk) },
	}, by)
}
