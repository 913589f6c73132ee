package ops

import (
	"math"
	"slices"

	"github.com/troupe/troupe/internal/compile/oracle"
	"github.com/troupe/troupe/internal/graph/ir"
)

// Held returns the type of a stored node's elements in memory.
func (n *Node) Held() ir.Type {
	if n.Narrow != 0 {
		return n.Narrow
	}
	return n.Type
}

// Rounds reports whether n is a product whose operands a lower precision rounds. A shallow one gains
// nothing, and is how positions become angles, which need all their digits.
func (n *Node) Rounds() bool {
	return (n.Tiles || n.Attention != nil) && ir.Product(n.Inner()).Less(ir.Int(8)) != ir.One
}

// narrow stores in the target's narrow type what a product would round anyway, and the activations
// that layers with constant weights make. Anything that may hold a mask stays as it is.
func narrow(p *Program) {
	if p.Target.Narrow == 0 {
		return
	}
	p.Assign()
	operands := map[*Node]bool{}
	for _, n := range p.Nodes {
		if n.Rounds() {
			for _, arg := range n.Args {
				operands[arg.Source()] = true
			}
		}
	}
	for _, k := range p.kernels() {
		if k.root.Type == ir.Float32 && (operands[k.root] || k.isLayer()) {
			k.root.Narrow = p.Target.Narrow
		}
	}
}

// isLayer reports whether k is a product with constant weights, to which nothing large can be added.
func (k *unit) isLayer() bool {
	at := slices.IndexFunc(k.members, func(n *Node) bool {
		return n.Rounds() && slices.ContainsFunc(n.Args, func(arg *Node) bool { x := arg.Source(); return x != nil && x.Kind == Constant })
	})
	return at >= 0 && !slices.ContainsFunc(k.members, func(n *Node) bool {
		return n != k.members[at] && slices.ContainsFunc(n.Args, func(arg *Node) bool { return !slices.Contains(k.members, arg.Flat()) && !arg.modest() })
	})
}

// modest reports whether n's elements are known to be within the range of any narrow type.
func (n *Node) modest() bool {
	const limit = 1 << 14
	switch {
	case n.Type.Wide() != ir.Float32 || n.Narrow != 0:
		return true
	case n.Kind == Constant:
		return len(n.Data) <= maxFolded*n.Type.Size() &&
			!slices.ContainsFunc(oracle.Floats(ir.Tensor{Type: n.Type, Data: n.Data}), func(v float64) bool { return math.Abs(v) > limit })
	case n.Is(ir.Fill):
		return !slices.ContainsFunc(n.Exprs, func(e *ir.Expr) bool { lo, hi := e.Bounds(); return max(-lo, hi) > limit })
	}
	return n.Is(ir.Reshape, ir.Stride, ir.Pad) && !n.Stored() && n.Args[0].modest()
}
