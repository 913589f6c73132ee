package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/troupe/troupe/internal/compile/oracle"
	"github.com/troupe/troupe/internal/graph/ir"
)

// Pass is a rewrite that keeps a program's results, up to rounding.
type Pass struct {
	Name string
	Run  func(*Program)
}

// Passes lists them in order. Any may be left out.
var Passes = []Pass{
	{"fold", fold}, {"simplify", simplify}, {"share", share}, {"prune", prune}, {"merge", merge},
	{"attend", attend}, {"fuse", fuse}, {"layout", layOut}, {"narrow", narrow},
}

// prune drops what no effect needs.
func prune(p *Program) {
	needed := map[*Node]bool{}
	for _, n := range slices.Backward(p.Nodes) {
		if needed[n] = needed[n] || n.Kind == Keep || n.Kind == Step; needed[n] {
			for _, arg := range n.Args {
				needed[arg] = true
			}
		}
	}
	p.Nodes = slices.DeleteFunc(p.Nodes, func(n *Node) bool { return !needed[n] })
}

// share keeps one of each set of equal operations.
func share(p *Program) {
	seen := map[string]*Node{}
	p.rewrite(func(n *Node, _ func(*Node) *Node) *Node {
		key := fmt.Appendf(nil, "%d %d %d %d %q %p %d", n.Primitive, n.Fn, n.Axis, n.Type, n.Text, n.Absent, len(n.Shape))
		for _, e := range slices.Concat(n.Shape, n.Exprs) {
			key = fmt.Appendf(key, " %p", e)
		}
		for _, arg := range n.Args {
			key = fmt.Appendf(key, ",%p", arg)
		}
		if seen[string(key)] == nil {
			seen[string(key)] = n
		}
		return seen[string(key)]
	})
}

// maxFolded bounds what the oracle is given, since it is slow. A kernel does the rest in each run.
const maxFolded = 1 << 14

// fold computes now what depends only on small constants, and turns single numbers that depend
// only on shapes into expressions.
func fold(p *Program) {
	known, symbolic := map[*Node]ir.Tensor{}, map[*Node]oracle.Symbolic{}
	for _, n := range p.Nodes {
		if shape, small := oracle.Small(n.Shape, maxFolded); n.Kind == Constant && small {
			known[n] = ir.Tensor{Type: n.Type, Shape: shape, Data: n.Data}
		}
	}
	p.rewrite(func(n *Node, add func(*Node) *Node) *Node {
		for i, arg := range n.Args {
			if s, ok := asSymbolic(arg, known, symbolic); ok && arg.Kind == Constant && len(s.Elements) == 1 && arg.Type == arg.Type.Wide() {
				n.Args[i] = add(fill(arg, s.Elements[0]))
				known[n.Args[i]] = known[arg]
			}
		}
		shape, small := oracle.Small(n.Shape, maxFolded)
		// What is absent from some runs has not been checked for them.
		if !small || n.Absent != nil {
			return n
		}
		result := n
		if t, ok := foldConstant(n, shape, known); ok {
			if !n.Is(ir.Fill, ir.Iota, ir.Reshape, ir.Stride, ir.Pad) {
				result = add(&Node{Kind: Constant, Name: n.Name, Type: n.Type, Shape: n.Shape, Value: -1, Data: t.Data})
			}
			known[result] = t
		} else if s, ok := foldSymbolic(n, shape, known, symbolic); ok {
			if len(s.Elements) == 1 && n.Type == n.Type.Wide() {
				result = add(fill(n, s.Elements[0]))
			}
			symbolic[result] = s
		}
		return result
	})
}

func fill(like *Node, e *ir.Expr) *Node {
	return &Node{Operation: ir.Operation{Primitive: ir.Fill, Exprs: []*ir.Expr{e}}, Name: like.Name, Type: like.Type, Shape: like.Shape}
}

func foldConstant(n *Node, shape []int, known map[*Node]ir.Tensor) (ir.Tensor, bool) {
	var in []ir.Tensor
	for _, arg := range n.Args {
		t, ok := known[arg]
		if in = append(in, t); !ok || n.Is(ir.Contract, ir.Recur) {
			return ir.Tensor{}, false
		}
	}
	if slices.ContainsFunc(n.Exprs, func(e *ir.Expr) bool { _, fixed := e.Constant(); return !fixed }) {
		return ir.Tensor{}, false
	}
	t, err := oracle.Apply(&n.Operation, n.Type, shape, in, new(ir.Env))
	return t, err == nil // an assertion that fails is left to fail each run
}

const maxSymbolic = ir.MaxRank

// asSymbolic refuses integers that are so large that arithmetic on them might wrap or round.
func asSymbolic(n *Node, known map[*Node]ir.Tensor, symbolic map[*Node]oracle.Symbolic) (oracle.Symbolic, bool) {
	if t, ok := known[n]; ok && len(t.Data) <= maxSymbolic*t.Type.Size() {
		large := func(v float64) bool { return t.Type.Wide() != ir.Float32 && math.Abs(v) > ir.MaxElements }
		return oracle.Symbolic{Type: t.Type, Shape: t.Shape, Elements: oracle.Constants(t)}, !slices.ContainsFunc(oracle.Floats(t), large)
	}
	s, ok := symbolic[n]
	return s, ok
}

func foldSymbolic(n *Node, shape []int, known map[*Node]ir.Tensor, symbolic map[*Node]oracle.Symbolic) (oracle.Symbolic, bool) {
	var in []oracle.Symbolic
	_, ok := oracle.Small(n.Shape, maxSymbolic)
	for i := 0; i < len(n.Args) && ok; i++ {
		in = append(in, oracle.Symbolic{})
		in[i], ok = asSymbolic(n.Args[i], known, symbolic)
	}
	if !ok {
		return oracle.Symbolic{}, false
	}
	elements, ok := oracle.ApplySymbolic(&n.Operation, n.Type, shape, in, func(*ir.Expr, string) bool { return false })
	return oracle.Symbolic{Type: n.Type, Shape: shape, Elements: elements}, ok
}
