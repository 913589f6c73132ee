package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// address returns where a stored node has the element with coordinates in a shape of its size.
func (g *generator) address(n *ops.Node, at []index, shape []*ir.Expr) index {
	if n.Planes == nil {
		return ravel(at, shape)
	}
	if len(shape) < 3 || shape[0] != n.Planes[0] || shape[1] != n.Planes[1] {
		at, shape = g.unravel(ravel(g.plain(at, shape), shape), n.Planes), n.Planes
	}
	return ravel(slices.Concat(at[:1], at[2:], at[1:2]), slices.Concat(shape[:1], shape[2:], shape[1:2]))
}

// inOrder returns the place in the root's shape of the element that lies at a place in its memory.
func (g *generator) inOrder(place index) index {
	p := g.root.Planes
	if p == nil {
		return place
	}
	at := g.unravel(place, []*ir.Expr{p[0], p[2], p[1]})
	return ravel([]index{at[0], at[2], at[1]}, p)
}

// location is an element of a stored node, or zero where mask is false.
type location struct {
	node *ops.Node
	at   index
	mask value
}

// shown returns the stored node that n merely shows, perhaps in a wider type of float, or nil.
func (g *generator) shown(n *ops.Node) *ops.Node {
	for !n.Stored() && (n.Is(ir.Reshape, ir.Stride, ir.Pad) || n.Maps(ir.FnCast) && n.Type == ir.Float32 && n.Args[0].Type.Wide() == n.Type) {
		n = n.Args[0]
	}
	if !n.Stored() || n == g.root {
		return nil
	}
	return n
}

// locate finds an element of a node that shows a stored one.
func (g *generator) locate(n *ops.Node, at []index, mask value) location {
	switch from := n.Flat(); {
	case from.Stored():
		return location{from, g.address(from, at, n.Shape), mask}
	case n.Is(ir.Reshape):
		at = g.unravel(ravel(g.plain(at, n.Shape), n.Shape), n.Args[0].Shape)
	case n.Is(ir.Stride, ir.Pad):
		var inside value
		at, inside = g.through(n, at)
		mask = mask.And(inside)
	}
	return g.locate(n.Args[0], at, mask)
}

// split returns x as a multiple of n and a fixed rest, if algebra can.
func (x index) split(n int) (multiple index, rest int, ok bool) {
	unit := ir.Int(n)
	rest, ok = x.offset.Sub(x.offset.FloorDiv(unit).Mul(unit)).Fixed()
	ok = ok && !slices.ContainsFunc(x.terms, func(t term) bool { _, whole := t.factor.Over(unit); return !whole })
	return index{x.terms, x.offset.Sub(ir.Int(rest))}, rest, ok
}

// below returns whether 0 ≤ x < size, as one value for all of a run where it can.
func (g *generator) below(x index, size *ir.Expr) value {
	for n := g.run; n > 1; n /= 2 {
		if _, whole := size.Over(ir.Int(n)); whole {
			if multiple, _, ok := x.split(n); ok {
				return g.emit(multiple).Below(g.Size(size))
			}
		}
	}
	return g.emit(x).Below(g.Size(size))
}

// piece is an element, as the ith of n that one instruction can move.
type piece struct {
	kernel.Site
	n, i int
}

// pieceOf returns the widest piece that has an element, within the thread's run. Its n is 0 if there is none.
func (g *generator) pieceOf(l location, mode ledger.Mode) piece {
	size := l.node.Held().Size()
	for n := min(g.run, ir.Alignment/size); n > 1 && (size == 2 || size == 4); n /= 2 {
		first, i, ok := l.at.split(n)
		if _, whole := l.node.Size().Over(ir.Int(n)); !ok || !whole {
			continue
		}
		site := kernel.Site{Buffer: g.buffer(g.c.home(l.node), mode), Mask: l.mask}
		if offset, fixed := first.offset.Fixed(); fixed && max(offset, -offset) < 1<<20 {
			site.Offset, first.offset = offset, nil
		}
		site.Index, g.aligned[site.Buffer] = g.emit(first), true
		return piece{site, n, i}
	}
	return piece{}
}

// together returns the one piece that is exactly some elements, if there is one.
func (g *generator) together(elements []location, mode ledger.Mode) (kernel.Site, bool) {
	first := g.pieceOf(elements[0], mode)
	for i, l := range elements {
		if first.n != len(elements) || g.pieceOf(l, mode) != (piece{first.Site, first.n, i}) {
			return kernel.Site{}, false
		}
	}
	return first.Site, true
}

// load returns an element in the type in which it is held.
func (g *generator) load(l location) element {
	if p := g.pieceOf(l, ledger.Read); p.n > 0 {
		return g.ReadRun(l.node.Held(), p.Site, p.n, p.i)
	}
	return g.read(g.c.home(l.node), g.emit(l.at), l.mask)
}

// firstInfinite is the least float32 that rounds to an infinite float16.
const firstInfinite = 65520

// round returns float32s in the type that stands in for them. If one is past its range, the next report fails the run.
func (g *generator) round(t ir.Type, elements []element, masks []value) (rounded []element) {
	for _, e := range elements {
		rounded = append(rounded, kernel.Apply(ir.FnCast, t, e))
	}
	if t != ir.Float16 || elements[0].Type != ir.Float32 {
		return rounded
	}
	var peak value
	for i, e := range elements {
		if size := e.Lo.Magnitude(); i > 0 && masks[i] == masks[i-1] {
			peak = peak.Larger(size)
		} else {
			peak = size
		}
		if i+1 == len(elements) || masks[i+1] != masks[i] {
			g.overflows = append(g.overflows, masks[i].And(g.Float(firstInfinite-0x1p-8).Less(peak)))
		}
	}
	return rounded
}

// report raises the flag if anything that was rounded since the last has overflowed.
func (g *generator) report() {
	if g.overflows == nil {
		return
	}
	some := g.Bool(false)
	for _, over := range g.overflows {
		some = some.Or(over)
	}
	flags, _ := g.c.flag(g.root.Name, overflowText)
	g.Store(g.buffer(flags, ledger.ReadWrite), g.Size(overflowFlag), some, g.Int(1))
	g.overflows = nil
}

// cell is an element of the root, by its place in the root's shape, with those of some of its members.
type cell struct {
	flat index
	// It is computed where reads is true, and stored where mask is too.
	reads, mask value
	given       map[*ops.Node]element
}

// finish computes and stores an element of the root.
func (g *generator) finish(flat index, mask value, given map[*ops.Node]element) {
	g.finishRun(cell{flat, mask, mask, given})()
}

// finishRun computes elements of the root, and returns what stores them: in wide pieces where they are neighbours.
func (g *generator) finishRun(cells ...cell) (store func()) {
	var elements []element
	var places []location
	var masks []value
	for _, c := range cells {
		if c.given == nil {
			c.given = map[*ops.Node]element{}
		}
		at := g.unravel(c.flat, g.root.Shape)
		elements, masks = append(elements, g.evaluate(g.root, point{at, c.reads, c.given})), append(masks, c.mask)
		if g.root.Planes != nil {
			c.flat = g.address(g.root, at, g.root.Shape)
		}
		places = append(places, location{g.root, c.flat, c.mask})
	}
	if g.root.Narrow != 0 {
		elements = g.round(g.root.Narrow, elements, masks)
	}
	return func() {
		for i := 0; i < len(places); {
			n := min(max(g.pieceOf(places[i], ledger.Write).n, 1), len(places)-i)
			if site, ok := g.together(places[i:i+n], ledger.Write); ok {
				g.WriteRun(site, kernel.Words(elements[i:i+n]))
			} else {
				n = 1
				g.write(g.c.home(g.root), g.emit(places[i].at), places[i].mask, elements[i])
			}
			i += n
		}
		g.report()
	}
}
