package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// point is an element that a thread wants, if its mask is true.
type point struct {
	at   []index
	mask value
	// known has the nodes that have been evaluated for it, through any reshapes.
	known map[*ops.Node]element
}

// at returns an element of an operand, which is anything where mask is false.
func (g *generator) at(n *ops.Node, at []index, mask value) element {
	return g.evaluate(n, point{at, mask, map[*ops.Node]element{}})
}

// atOrZero is at, but zero where mask is false.
func (g *generator) atOrZero(n *ops.Node, at []index, mask value) element {
	if g.shown(n) != nil {
		return g.at(n, at, mask)
	}
	return kernel.Where(mask, g.at(n, at, mask), g.Zero(n.Type))
}

func (g *generator) evaluate(n *ops.Node, p point) element {
	e, ok := g.reduced[n]
	if !ok {
		if e, ok = p.known[n]; !ok {
			e = g.compute(n, p)
			p.known[n] = e
		}
	}
	return e
}

func (g *generator) compute(n *ops.Node, p point) element {
	switch {
	case n.Kind == ops.Keep:
		return g.evaluate(n.Args[0], p)
	case g.shown(n) != nil:
		return kernel.Apply(ir.FnCast, n.Type, g.load(g.locate(n, p.at, p.mask)))
	}
	switch n.Primitive {
	case ir.Fill:
		e, flat := g.Number(n.Type, n.Exprs[0]), g.emit(ravel(p.at, n.Shape))
		for i, number := range n.Exprs[1:] {
			e = kernel.Where(flat.Equal(g.Int(int64(i+1))), g.Number(n.Type, number), e)
		}
		return e
	case ir.Iota:
		return kernel.Int32(g.emit(p.at[0]))
	case ir.Reshape:
		p.at = g.unravel(ravel(g.plain(p.at, n.Shape), n.Shape), n.Args[0].Shape)
		return g.evaluate(n.Args[0], p)
	case ir.Stride, ir.Pad:
		return g.view(n, p)
	case ir.Join:
		return g.join(n, p)
	case ir.Gather:
		x, picked := n.Args[0], g.evaluate(n.Args[1], p).Lo
		size := x.Shape[len(p.at)]
		return g.atOrZero(x, append(slices.Clip(p.at), within(picked, size)), p.mask.And(picked.Below(g.Size(size))))
	case ir.Choose:
		first, flat := g.Number(ir.Bool, n.Exprs[0]).Lo, g.emit(ravel(p.at, n.Shape))
		return kernel.Where(first,
			g.read(g.c.home(n.Args[0].Flat()), flat, p.mask.And(first)), g.read(g.c.home(n.Args[1].Flat()), flat, p.mask.And(first.Not())))
	}
	var args []element
	for _, arg := range n.Args {
		args = append(args, g.evaluate(arg, p))
	}
	if n.Fn == ir.FnAssert {
		flags, word := g.c.flag(n.Name, n.Text)
		buffer, failed, number := g.buffer(flags, ledger.ReadWrite), p.mask.And(args[1].Lo.Not()), kernel.Apply(ir.FnCast, ir.Int64, args[0])
		for i, v := range [ir.FaultWords]value{g.Int(1), number.Lo, number.Hi} {
			g.Store(buffer, g.Int(int64(word+i)), failed, v)
		}
	}
	return kernel.Apply(n.Fn, n.Type, args...)
}

// through returns the coordinates in a view's operand, and whether they are inside it.
func (g *generator) through(n *ops.Node, from []index) (at []index, inside value) {
	at, inside = make([]index, len(n.Args[0].Shape)), g.Bool(true)
	for d, size := range n.Args[0].Shape {
		start, steps := n.Walk(d, len(n.Shape))
		at[d].offset = start
		for k, step := range steps {
			at[d] = at[d].plus(step, from[k])
		}
		if at[d] = at[d].rejoin(); n.Primitive == ir.Pad && !at[d].inside(size) {
			inside = inside.And(g.below(at[d], size))
		}
	}
	return at, inside
}

func (g *generator) view(n *ops.Node, p point) element {
	at, inside := g.through(n, p.at)
	if n.Primitive == ir.Stride && n.Spreads() {
		return g.evaluate(n.Args[0], point{at, p.mask, p.known})
	}
	return kernel.Where(inside, g.at(n.Args[0], at, p.mask.And(inside)), g.Zero(n.Type))
}

func (g *generator) join(n *ops.Node, p point) (e element) {
	var first *ir.Expr
	for i, part := range n.Args {
		at := slices.Clone(p.at)
		at[n.Axis].offset = at[n.Axis].offset.Sub(first)
		inside := g.below(at[n.Axis], part.Shape[n.Axis])
		if mine := g.at(part, at, p.mask.And(inside)); i == 0 {
			e = mine
		} else {
			e = kernel.Where(inside, mine, e)
		}
		first = first.Add(part.Shape[n.Axis])
	}
	return e
}
