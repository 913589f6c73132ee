// Package ops holds a graph's tensor operations in the form that passes rewrite, and those passes.
// It is pure, and knows no device.
package ops

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Kind is a kind of node.
type Kind uint8

// The kinds. The last three are how operations meet the rest of the graph.
const (
	Operation Kind = iota
	Constant
	// Read is a value of the graph, which nothing writes from here on, or which a Keep copies at once.
	Read
	// Keep puts its operand in a value of the graph.
	Keep
	// Step is a node of the graph that is no tensor operation.
	Step
)

// Node is a tensor that never changes, or an effect.
type Node struct {
	Kind Kind
	ir.Operation
	Name   string
	Type   ir.Type
	Shape  []*ir.Expr
	Absent *ir.Expr
	Args   []*Node
	// Value is the graph's value for a Read or a Keep, and for a Constant unless a pass made it: then it is -1.
	Value int
	// Data holds a Constant, unless that is Joined.
	Data   []byte
	Joined *Joined
	Step   *ir.Node
	// Final is set on a Keep whose value no Step writes, so that it may be its operand's only home.
	Final bool
	// Kernel is the node whose kernel computes this one, and is itself if it is stored. It is nil for
	// what is so cheap that every kernel that wants it computes it. The pass that fuses sets it.
	Kernel *Node
	// Tiles is set, with Kernel, on a Contract that is computed in tiles. Any other is a reduction.
	Tiles bool
	// Attention is set on a Contract that is the second product of a fused attention.
	Attention *Attention
	// Planes, on a stored node, has its batch, channels and pixels, and says that the channels lie innermost in memory.
	Planes []*ir.Expr
	// Narrow, on a stored float32, is the type to which it is rounded there.
	Narrow ir.Type
	// recomputed makes a Map cheap.
	recomputed bool
}

// Target says which forms a device's kernels want.
type Target struct {
	// Attention asks for attention as one kernel, and ChannelsLast for pictures in that order.
	Attention, ChannelsLast bool
	// Narrow is the type, if any, to which the operands of products are rounded.
	Narrow ir.Type
}

// Program is a graph's nodes, each after its operands, and effects in their order.
type Program struct {
	// Graph is the one that was read, with a value added for each copy that a later write made necessary.
	Graph  *ir.Graph
	Nodes  []*Node
	Target Target
}

// Size returns the number of n's elements.
func (n *Node) Size() *ir.Expr { return ir.Product(n.Shape) }

// Is reports whether n is an operation with one of the primitives.
func (n *Node) Is(among ...ir.Primitive) bool {
	return n.Kind == Operation && slices.Contains(among, n.Primitive)
}

// Maps reports whether n applies fn to elements.
func (n *Node) Maps(fn ir.Fn) bool { return n.Is(ir.Map) && n.Fn == fn }

// Stored reports whether n is in the device's memory.
func (n *Node) Stored() bool { return n.Kind == Constant || n.Kind == Read || n.Kernel == n }

// Flat returns the node whose elements n has in the same order.
func (n *Node) Flat() *Node {
	for n.Is(ir.Reshape) && !n.Stored() {
		n = n.Args[0]
	}
	return n
}

// From reads a sealed graph.
func From(sealed *ir.Graph) *Program {
	g := new(*sealed)
	g.Values = slices.Clone(g.Values)
	r := reader{Program: &Program{Graph: g}, nodes: map[int]*Node{}, lastWrite: map[int]int{}, wanted: map[int]bool{}}
	for position, i := range g.Order {
		for _, u := range g.Nodes[i].Uses {
			if root, kind := g.Values[u.Value].Root, g.Nodes[i].Kind; kind != ir.Operate {
				if r.wanted[root] = true; u.Mode&ledger.Write != 0 && kind != ir.View {
					r.lastWrite[root] = position + 1
				}
			}
		}
	}
	for _, out := range g.Outputs {
		r.wanted[g.Values[out.Value].Root] = true
	}
	for position, i := range g.Order {
		r.read(&g.Nodes[i], position)
	}
	return r.Program
}

type reader struct {
	*Program
	nodes map[int]*Node // by value, for those that no longer change
	// lastWrite is the position after the last step that writes a root, and wanted has the roots that steps or outputs use.
	lastWrite map[int]int
	wanted    map[int]bool
}

func (r *reader) add(kind Kind, name string, value int, args ...*Node) *Node {
	v := &r.Graph.Values[value]
	n := &Node{Kind: kind, Name: name, Type: v.Type, Shape: v.Shape, Absent: v.Absent, Args: args, Value: value, Data: v.Data}
	r.Nodes = append(r.Nodes, n)
	return n
}

func (r *reader) read(from *ir.Node, position int) {
	if from.Kind != ir.Operate {
		r.Nodes = append(r.Nodes, &Node{Kind: Step, Name: from.Name, Step: from})
		return
	}
	var args []*Node
	for _, u := range from.Uses[:len(from.Uses)-1] {
		args = append(args, r.operand(from.Name, u.Value, position))
	}
	result := from.Uses[len(args)].Value
	n := r.add(Operation, from.Name, result, args...)
	n.Operation = *from.Operation
	final := r.lastWrite[result] == 0
	if final {
		r.nodes[result] = n
	}
	if r.wanted[result] {
		r.add(Keep, from.Name, result, n).Final = final
	}
}

// operand copies a value that will be written again, since a fused kernel may read it later than its operation stood.
func (r *reader) operand(name string, value, position int) *Node {
	v := r.Graph.Values[value]
	switch {
	case r.nodes[value] != nil:
	case v.Role == ir.Constant:
		r.nodes[value] = r.add(Constant, v.Name, value)
	case r.lastWrite[v.Root] <= position:
		r.nodes[value] = r.add(Read, v.Name, value)
	default:
		snapshot := len(r.Graph.Values)
		r.Graph.Values = append(r.Graph.Values, ir.Value{Type: v.Type, Shape: v.Shape, Absent: v.Absent, Root: snapshot})
		r.add(Keep, name, snapshot, r.add(Read, v.Name, value))
		return r.add(Read, v.Name, snapshot)
	}
	return r.nodes[value]
}

// rewrite replaces each operation with what fn returns for it, once its operands have been replaced.
// fn passes each node that it makes through add.
func (p *Program) rewrite(fn func(n *Node, add func(*Node) *Node) *Node) {
	old, replaced := p.Nodes, map[*Node]*Node{}
	add := func(n *Node) *Node {
		p.Nodes = append(p.Nodes, n)
		return n
	}
	p.Nodes = nil
	for _, n := range old {
		for i, arg := range n.Args {
			n.Args[i] = replaced[arg]
		}
		if replaced[n] = n; n.Kind == Operation {
			replaced[n] = fn(n, add)
		}
		if replaced[n] == n {
			add(n)
		}
	}
}
