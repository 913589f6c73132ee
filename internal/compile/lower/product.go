package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// product is a Contract seen as a batch of matrix products. A convolution is one too: its
// patches are a view, which is gathered as tiles are loaded.
type product struct {
	*ops.Node
	batch, rows, columns side
	depth                *ir.Expr
	// inner has the operands' axes that make up the depth, outermost first.
	inner []int
}

// side is some axes of the result, taken as one.
type side struct {
	axes    []int
	shape   []*ir.Expr
	size    *ir.Expr
	operand *ops.Node
	// packed, if set, holds the operand as tiles.
	packed *packed
}

func (c *compiler) asProduct(n *ops.Node) *product {
	sideOf := func(axes []int, operand *ops.Node) side {
		s := side{axes: axes, operand: operand}
		for _, d := range axes {
			s.shape = append(s.shape, n.Shape[d])
		}
		s.size = ir.Product(s.shape)
		return s
	}
	both, first, second := n.Axes()
	p := &product{Node: n, batch: sideOf(both, nil), rows: sideOf(first, n.Args[0]), columns: sideOf(second, n.Args[1]), depth: ir.Product(n.Inner())}
	for d := range n.Inner() {
		p.inner = append(p.inner, len(n.Shape)+d)
	}
	if p.channelsInnermost() {
		p.inner = append(p.inner[1:], p.inner[0])
	}
	// Neighbouring threads store neighbouring columns.
	if slices.Compare(reversed(first), reversed(second)) > 0 || n.Convolves() && n.Kernel.Planes != nil {
		p.rows, p.columns = p.columns, p.rows
	}
	c.require(n, p.depth.AtMost(ir.Int(ir.MaxElements)), "it sums more than %d products", ir.MaxElements)
	return p
}

// channelsInnermost reports whether p is a convolution that reads a picture with its channels last.
func (p *product) channelsInnermost() bool {
	if !p.Convolves() {
		return false
	}
	picture := p.Args[1].Source()
	return picture != nil && picture.Planes != nil
}

// operandAt returns the coordinates in the operand of s.
func (g *generator) operandAt(p *product, batch, s spot, k index) []index {
	at, shape := append(p.coordinates(batch, s), make([]index, len(p.inner))...), make([]*ir.Expr, len(p.inner))
	for i, d := range p.inner {
		shape[i] = p.Args[0].Shape[d]
	}
	for i, x := range g.unravel(k, shape) {
		at[p.inner[i]] = x
	}
	return at
}

func reversed(axes []int) []int {
	axes = slices.Clone(axes)
	slices.Reverse(axes)
	return axes
}

// spot is a place on a side, and whether the thread has one.
type spot struct {
	*side
	place index
	at    []index
	live  value
}

func (g *generator) spot(s *side, v value) spot {
	return g.spotAt(s, within(v, s.size), v.Below(g.Size(s.size)))
}

func (g *generator) spotAt(s *side, place index, live value) spot {
	return spot{s, place, g.unravel(place, s.shape), live}
}

func (p *product) coordinates(spots ...spot) []index {
	at := make([]index, len(p.Shape))
	for _, s := range spots {
		for i, d := range s.axes {
			at[d] = s.at[i]
		}
	}
	return at
}

// factor returns an element of the operand of s, or zero.
func (g *generator) factor(p *product, batch, s spot, k index, live value) value {
	return g.atOrZero(s.operand, g.operandAt(p, batch, s, k), batch.live.And(s.live).And(live)).Lo
}

// result returns the place of an element of the product, and whether there is one.
func (p *product) result(batch, row, column spot) (index, value) {
	return ravel(p.coordinates(batch, row, column), p.Shape), batch.live.And(column.live).And(row.live)
}

// peel returns the group's place along each of some counts, fastest first, and what is left.
func (g *generator) peel(counts ...*ir.Expr) []value { return g.peelOff(g.Group(), counts...) }

func (g *generator) peelOff(rest value, counts ...*ir.Expr) (places []value) {
	for _, count := range counts {
		quotient, remainder := rest.DivMod(g.Size(count.Max(ir.One)))
		if rest = quotient; count == ir.One {
			remainder = g.Int(0)
		}
		places = append(places, remainder)
	}
	return append(places, rest)
}
