package lower

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// overflowFlag stands, in a kernel's arguments, for the word of the flag that names its node.
var overflowFlag = ir.Named("overflow flag", ir.Sizes)

const overflowText = "a value is past 65504, the range of float16: choose the precision bf16, tf32 or f32"

// layer is the nodes that were made for a root, and what they were made from.
type layer struct {
	nodes  []ir.Node
	stored []*ops.Node
	packed int
}

// signature returns all that a root's kernels depend on, and the stored nodes that they touch, itself first.
func signature(root *ops.Node) (key []byte, stored []*ops.Node) {
	numbers := map[*ops.Node]int{}
	var visit func(n *ops.Node)
	visit = func(n *ops.Node) {
		if number, seen := numbers[n]; seen {
			key = fmt.Appendf(key, "#%d", number)
			return
		}
		numbers[n] = len(numbers)
		key = fmt.Appendf(key, "(%d %d %d %p %d", n.Kind, n.Type, n.Narrow, n.Absent, len(n.Shape))
		for _, e := range slices.Concat(n.Shape, n.Planes) {
			key = fmt.Appendf(key, " %p", e)
		}
		if n.Stored() {
			// Two reads of one value share a buffer.
			key = fmt.Appendf(key, " as %d", slices.IndexFunc(stored, func(other *ops.Node) bool {
				return n.Kind == ops.Read && other.Kind != ops.Operation && other.Value == n.Value
			}))
			stored = append(stored, n)
		}
		if !n.Stored() || n == root {
			key = fmt.Appendf(key, ":%d %d %d %v", n.Primitive, n.Fn, n.Axis, n.Tiles)
			if a := n.Attention; a != nil {
				key = fmt.Append(key, a.ZeroIfBlind, a.ZeroIfNaN)
			} else if n.Maps(ir.FnAssert) {
				key = fmt.Appendf(key, "%q %q", n.Name, n.Text)
			}
			for _, e := range n.Exprs {
				key = fmt.Appendf(key, " %p", e)
			}
			for _, arg := range n.Args {
				visit(arg)
			}
		}
		key = append(key, ')')
	}
	visit(root)
	return key, stored
}

// once has describe add a root's kernels, unless it can copy those of an earlier layer of the same form.
// packed is the value that has its weights, or -1.
func (c *compiler) once(root *ops.Node, packed int, describe func()) {
	key, stored := signature(root)
	key = fmt.Append(key, packed < 0)
	l, first := c.layers[string(key)], len(c.To.Nodes)
	if l == nil {
		describe()
		l = &layer{slices.Clone(c.To.Nodes[first:]), stored, packed}
		c.layers[string(key)], c.To.Nodes = l, c.To.Nodes[:first]
	}
	moved := map[int]int{l.packed: packed}
	move := func(u ir.Use) ir.Use {
		if _, known := moved[u.Value]; !known {
			at := slices.IndexFunc(l.stored, func(n *ops.Node) bool { home, has := c.homes[n]; return has && home == u.Value })
			switch def := c.To.Values[u.Value]; {
			case at >= 0:
				moved[u.Value] = c.home(stored[at])
			case l.stored[0] == root || c.To.Faults.Checks != nil && u.Value == c.To.Faults.Value:
				moved[u.Value] = u.Value
			default:
				moved[u.Value] = c.scratch(root, def.Type, def.Shape...)
			}
		}
		return ir.Use{Value: moved[u.Value], Mode: u.Mode}
	}
	for _, n := range l.nodes {
		c.To.Nodes = append(c.To.Nodes, c.adapt(n, root, move))
	}
}

// adapt returns a copy of a node for another root.
func (c *compiler) adapt(n ir.Node, root *ops.Node, move func(ir.Use) ir.Use) ir.Node {
	number := func(e *ir.Expr) *ir.Expr {
		if e != overflowFlag {
			return e
		}
		_, word := c.flag(root.Name, overflowText)
		return ir.Int(word)
	}
	n.Name, n.Uses, n.Numbers, n.Impls = root.Name, slices.Clone(n.Uses), slices.Clone(n.Numbers), slices.Clone(n.Impls)
	for i, u := range n.Uses {
		n.Uses[i] = move(u)
	}
	for i, e := range n.Numbers {
		n.Numbers[i] = number(e)
	}
	for k := range n.Impls {
		args := slices.Clone(n.Impls[k].Args)
		for i, arg := range args {
			if args[i].Expr = number(arg.Expr); arg.Words {
				args[i].Use = move(arg.Use)
			}
		}
		n.Impls[k].Args = args
	}
	return n
}
