package ir

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/work/ledger"
)

// gemm is the arguments of [driver.GEMM].
type gemm struct {
	a, b, c                      int
	m, n, k                      *Expr
	transposeA, transposeB, tf32 bool
	alpha, beta                  float64
}

// gemm returns the product of a node that has no other way to be run than the library's.
func (g *Graph) gemm(n *Node) (p gemm, ok bool) {
	const buffers, arguments = 3, 11
	if len(n.Impls) != 1 || n.Impls[0].Source != nil || n.Impls[0].Name != driver.GEMM || len(n.Impls[0].Args) != arguments {
		return p, false
	}
	args, ok := n.Impls[0].Args, true
	for i, arg := range args[:buffers] {
		ok = ok && arg.Kind == driver.ArgBuffer && g.Values[arg.Use.Value].Type == Float32 && (arg.Use.Mode&ledger.Write != 0) == (i == 2)
	}
	number := func(i int, t Type) *Expr {
		switch arg := &args[i]; {
		case arg.Kind != driver.ArgValue || TypeOf(arg.Type.Type) != t:
			ok = false
		case arg.Bytes == nil:
			return arg.Expr
		case t == Float32:
			return Number(float64(math.Float32frombits(binary.NativeEndian.Uint32(arg.Bytes))))
		default:
			return Int(int(int32(binary.NativeEndian.Uint32(arg.Bytes))))
		}
		return nil
	}
	constant := func(i int, t Type) float64 {
		v, fixed := number(i, t).Constant()
		ok = ok && fixed
		return v
	}
	p = gemm{
		a: args[0].Use.Value, b: args[1].Use.Value, c: args[2].Use.Value, m: number(3, Int32), n: number(4, Int32), k: number(5, Int32),
		transposeA: constant(6, Int32) != 0, transposeB: constant(7, Int32) != 0,
		alpha: constant(8, Float32), beta: constant(9, Float32), tf32: constant(10, Int32) != 0,
	}
	return p, ok
}

// CallsGEMM reports whether [Graph.WithoutGEMM] has anything to replace.
func (g *Graph) CallsGEMM() bool {
	return slices.ContainsFunc(g.Nodes, func(n Node) bool {
		_, calls := g.gemm(&n)
		return calls
	})
}

// WithoutGEMM returns a sealed graph with tensor operations in place of its calls of
// [driver.GEMM], for a device that has no such library. Unless maxDepth is zero, a longer sum is
// made of several.
func (g *Graph) WithoutGEMM(maxDepth int) (*Graph, error) {
	to := new(*g)
	to.Values, to.Checks, to.Nodes = slices.Clone(g.Values), slices.Clone(g.Checks), nil
	// A precision holds for a whole graph, so TF32 is used only if nothing in it needs more.
	tf32 := g.Precision == F32 && !g.Has(Operate)
	for _, i := range g.Order {
		n := &g.Nodes[i]
		if p, calls := g.gemm(n); calls {
			expansion{to, n}.multiply(p, maxDepth)
			tf32 = tf32 && p.tf32
		} else {
			to.Nodes = append(to.Nodes, *n)
		}
	}
	if tf32 {
		to.Precision = TF32
	}
	return to, to.Seal()
}

// expansion adds the nodes that stand for one.
type expansion struct {
	*Graph
	of *Node
}

func (e expansion) multiply(p gemm, maxDepth int) {
	fits := One
	for _, size := range []*Expr{p.m, p.n, p.k, p.m.Mul(p.k), p.k.Mul(p.n), p.m.Mul(p.n)} {
		fits = fits.Min(size.Floor().Equal(size)).Min(size.Less(nil).Not()).Min(size.AtMost(Int(MaxElements)))
	}
	text := fmt.Sprintf("without a library, each size of a product and of its matrices is from 0 to %d", MaxElements)
	e.Checks = append(e.Checks, Check{Node: e.of.Name, Cond: e.of.Absent.If(One, fits), Text: text})

	shape := []*Expr{p.m, p.n}
	scaled := func(x int, factor float64) int {
		if factor == 1 {
			return x
		}
		fill := e.operate(Operation{Primitive: Fill, Exprs: []*Expr{Number(factor)}}, shape)
		return e.operate(Operation{Primitive: Map, Fn: FnMul}, shape, x, fill)
	}
	a, b := e.factor(p.a, 0, p.m, p.k, p.transposeA), e.factor(p.b, 1, p.n, p.k, !p.transposeB)
	var sum int
	if pieces := p.k.CeilDiv(Int(max(maxDepth, 1))).Max(One); maxDepth == 0 || pieces == One {
		sum = e.operate(Operation{Primitive: Contract}, shape, a, b)
	} else {
		partial := e.operate(Operation{Primitive: Contract}, []*Expr{p.m, p.n, pieces}, e.cut(a, pieces), e.cut(b, pieces))
		sum = e.operate(Operation{Primitive: Reduce, Fn: FnAdd}, shape, partial)
	}
	c, sum := e.matrix(p.c, shape...), scaled(sum, p.alpha)
	if p.beta != 0 {
		sum = e.operate(Operation{Primitive: Map, Fn: FnAdd}, shape, sum, scaled(c, p.beta))
	}
	// An operation's result is a new value. The planner makes it in c's place if it can.
	e.Nodes = append(e.Nodes, Node{Name: e.of.Name, Kind: Concat, Absent: e.of.Absent, Uses: []Use{{sum, ledger.Read}, {c, ledger.Write}}})
}

// factor returns a matrix as an operand of a Contract over [m, n, k], of which it has k and one other axis.
func (e expansion) factor(value, axis int, size, depth *Expr, depthFirst bool) int {
	shape := []*Expr{One, One, depth}
	shape[axis] = size
	across, along := make([]*Expr, 4), make([]*Expr, 4)
	across[1+axis], along[3] = One, One
	if depthFirst {
		return e.operate(Operation{Primitive: Stride, Exprs: slices.Concat(along, across)}, shape, e.matrix(value, depth, size))
	}
	return e.operate(Operation{Primitive: Stride, Exprs: slices.Concat(across, along)}, shape, e.matrix(value, size, depth))
}

// cut returns a factor with its last axis in pieces, the last of which is padded with zeros.
func (e expansion) cut(factor int, pieces *Expr) int {
	shape := e.Values[factor].Shape
	depth := shape[2].CeilDiv(pieces)
	walks := []*Expr{
		nil, One, nil, nil, nil,
		nil, nil, One, nil, nil,
		nil, nil, nil, depth, One,
	}
	return e.operate(Operation{Primitive: Pad, Exprs: walks}, []*Expr{shape[0], shape[1], pieces, depth}, factor)
}

// matrix returns the start of a value, with a shape.
func (e expansion) matrix(value int, shape ...*Expr) int {
	v := e.Values[value]
	if slices.Equal(v.Shape, shape) {
		return value
	}
	e.Values = append(e.Values, Value{Name: v.Name, Role: Alias, Type: v.Type, Shape: shape, Root: v.Root, Offset: v.Offset, Absent: e.of.Absent})
	return len(e.Values) - 1
}

func (e expansion) operate(o Operation, shape []*Expr, operands ...int) int {
	n, result := Node{Name: e.of.Name, Kind: Operate, Operation: &o, Absent: e.of.Absent}, len(e.Values)
	for _, operand := range operands {
		n.Uses = append(n.Uses, Use{operand, ledger.Read})
	}
	n.Uses = append(n.Uses, Use{result, ledger.Write})
	e.Values, e.Nodes = append(e.Values, Value{Type: Float32, Shape: shape, Root: result, Absent: e.of.Absent}), append(e.Nodes, n)
	return result
}
