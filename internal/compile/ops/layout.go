package ops

import (
	"math"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// FastAxis returns the axis of n along which its reads from memory lie closest together, or -1.
func (n *Node) FastAxis() int {
	switch {
	case n.Planes != nil:
		for k := range slices.Backward(n.Shape) {
			if n.Shape[k] != ir.One && ir.Product(n.Shape[k+1:]) == n.Planes[2] {
				return k
			}
		}
	case n.Stored():
	case n.Is(ir.Stride, ir.Pad):
		return n.fastInView()
	case n.Is(ir.Reshape):
		if axis := n.Args[0].FastAxis(); axis >= 0 {
			inner := ir.Product(n.Args[0].Shape[axis+1:])
			for k := range n.Shape {
				if n.Shape[k] != ir.One && ir.Product(n.Shape[k+1:]) == inner {
					return k
				}
			}
		}
	case n.Is(ir.Fill, ir.Iota):
		return -1
	case n.Is(ir.Map) && (n.cheap() || n.Kernel != nil):
		for _, arg := range n.Args {
			if arg.Source() != nil {
				return arg.FastAxis()
			}
		}
	}
	axis := len(n.Shape) - 1
	for axis >= 0 && n.Shape[axis] == ir.One {
		axis--
	}
	return axis
}

func (n *Node) fastInView() int {
	best, least, axis := -1, math.Inf(1), n.Args[0].FastAxis()
	if axis < 0 {
		return -1
	}
	_, steps := n.Walk(axis, len(n.Shape))
	for k, step := range steps {
		cost, fixed := step.Constant()
		if cost = math.Abs(cost); !fixed {
			cost = 1
		}
		// A window's few taps fill no cache line.
		if n.Shape[k].Less(ir.Int(8)) == ir.One {
			cost *= 8
		}
		if step != nil && n.Shape[k] != ir.One && cost < least {
			best, least = k, cost
		}
	}
	return best
}

// Axes sorts the axes of a Contract's result by which operands have them.
func (n *Node) Axes() (both, first, second []int) {
	for d, size := range n.Shape {
		switch {
		case size == ir.One:
		case n.Args[1].Shape[d] == ir.One:
			first = append(first, d)
		case n.Args[0].Shape[d] == ir.One:
			second = append(second, d)
		default:
			both = append(both, d)
		}
	}
	return both, first, second
}

// Inner returns the dimensions over which a Reduce or a Contract sums.
func (n *Node) Inner() []*ir.Expr { return n.Args[0].Shape[len(n.Shape):] }

// worthTiles reports whether n is a product that gains from tiles.
func (n *Node) worthTiles() bool {
	if !n.Is(ir.Contract) || n.Type != ir.Float32 {
		return false
	}
	both, first, second := n.Axes()
	if first != nil && second != nil {
		return true
	}
	// Of matrices times a vector, only a deep one that lies across its memory needs them.
	matrix := n.Args[0]
	if first == nil {
		matrix = n.Args[1]
	}
	return (first != nil || second != nil) && matrix.FastAxis() < len(n.Shape) &&
		ir.Product(n.Inner()).AtMost(ir.Int(128)) != ir.One && (both == nil || len(n.Inner()) == 1)
}
