package ops

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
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
	modest := modesty{}
	for _, k := range p.kernels() {
		if modest[k.root] = modest.within(k); k.root.Type == ir.Float32 && (operands[k.root] || modest[k.root] && slices.ContainsFunc(k.members, isLayer)) {
			k.root.Narrow, modest[k.root] = p.Target.Narrow, true
		}
	}
}

// isLayer reports whether n is a product with constant weights.
func isLayer(n *Node) bool {
	return n.Rounds() && slices.ContainsFunc(n.Args, func(arg *Node) bool { x := arg.Source(); return x != nil && x.Kind == Constant })
}

// modesty has the nodes that are made only from the results of layers and from small constants, as no mask is.
type modesty map[*Node]bool

func (m modesty) within(k *unit) bool {
	return !slices.ContainsFunc(k.members, func(n *Node) bool {
		return !isLayer(n) && (n.Is(ir.Contract) || slices.ContainsFunc(n.Args, func(arg *Node) bool { return !slices.Contains(k.members, arg.Source()) && !m.has(arg) }))
	})
}

func (m modesty) has(n *Node) bool {
	const limit = 1 << 14
	is, known := m[n]
	switch {
	case known:
	case n.Type != ir.Float32:
		is = n.Type == ir.Bool
	case n.Kind == Constant:
		is = !slices.ContainsFunc(n.Content().From, func(data []byte) bool {
			return slices.ContainsFunc(launch.Slice[float32](data), func(v float32) bool { return max(v, -v) > limit })
		})
	case n.Is(ir.Fill):
		is = !slices.ContainsFunc(n.Exprs, func(e *ir.Expr) bool { lo, hi := e.Bounds(); return max(-lo, hi) > limit })
	default:
		is = n.Is(ir.Reshape, ir.Stride, ir.Pad) && !n.Stored() && m.has(n.Args[0])
	}
	m[n] = is
	return is
}

// Jumps reports whether the least error in n's kernel could change its result by a whole step.
func (n *Node) Jumps() bool {
	seen := map[*Node]bool{}
	var jumps func(*Node) bool
	jumps = func(m *Node) bool {
		if seen[m] || m != n && m.Stored() {
			return false
		}
		seen[m] = true
		if m.Is(ir.Map) && m.Args[0].Type.Wide() == ir.Float32 && (m.Type.Wide() != ir.Float32 || m.Fn == ir.FnFloor || m.Fn == ir.FnRound || m.Fn == ir.FnRem) {
			return true
		}
		return slices.ContainsFunc(m.Args, jumps)
	}
	return jumps(n)
}
