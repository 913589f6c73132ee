package ops

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// linear is a product of some x with constant weights, perhaps with a constant bias added.
// The weights span the last axis of the result, its columns, and one contracted axis.
type linear struct {
	product, result *Node
	weights, bias   *Node
	// byColumn is set if each column's weights lie together.
	byColumn bool
}

// merge makes one product of those that share their x, as attention's queries, keys and values do.
func merge(p *Program) {
	readers := map[*Node][]*Node{}
	for _, n := range p.Nodes {
		for _, arg := range n.Args {
			readers[arg] = append(readers[arg], n)
		}
	}
	families, familyOf := map[string][]linear{}, map[*Node]string{}
	for _, n := range p.Nodes {
		if l, ok := asLinear(n, readers[n]); ok {
			key := fmt.Sprintf("%p %p %v %v %v", n.Args[0], n.Absent, l.weights.Type, l.byColumn, l.bias == nil)
			families[key], familyOf[l.result] = append(families[key], l), key
		}
	}
	merged := map[string]*Node{}
	p.rewrite(func(n *Node, add func(*Node) *Node) *Node {
		family := families[familyOf[n]]
		if len(family) < 2 || !fewEnough(family) {
			return n
		}
		at := slices.IndexFunc(family, func(l linear) bool { return l.result == n })
		if merged[familyOf[n]] == nil {
			merged[familyOf[n]] = join(family, family[at], add)
		}
		var first *ir.Expr
		for _, l := range family[:at] {
			first = first.Add(l.columns())
		}
		rank := len(n.Shape)
		exprs := make([]*ir.Expr, rank*(rank+1))
		for d := range rank {
			exprs[d*(rank+2)+1] = ir.One
		}
		exprs[(rank-1)*(rank+1)] = first
		return add(like(n, ir.Operation{Primitive: ir.Stride, Exprs: exprs}, n.Shape, merged[familyOf[n]]))
	})
	prune(p)
}

func like(n *Node, o ir.Operation, shape []*ir.Expr, args ...*Node) *Node {
	return &Node{Operation: o, Name: n.Name, Type: n.Type, Shape: shape, Absent: n.Absent, Args: args}
}

func (l linear) columns() *ir.Expr { return l.product.Shape[len(l.product.Shape)-1] }

// fewEnough keeps the merged result near the size of the largest. Wide ones gain little, and would lose their epilogues.
func fewEnough(family []linear) bool {
	const maxMembers, maxColumns = 4, 1 << 14
	var columns *ir.Expr
	for _, l := range family {
		columns = columns.Add(l.columns())
	}
	return len(family) <= maxMembers && columns.AtMost(ir.Int(maxColumns)) == ir.One
}

// constantUnder returns the constant that n shows, and the axis of n that each of its axes is.
func constantUnder(n *Node) (constant *Node, axes []int) {
	if n.Is(ir.Reshape) || n.Kind == Constant {
		constant = n.Flat()
		for k, size := range n.Shape {
			if size != ir.One {
				axes = append(axes, k)
			}
		}
	} else if n.Is(ir.Stride) {
		constant = n.Args[0].Flat()
		axes, _ = n.follows()
		axes = slices.DeleteFunc(axes, func(k int) bool { return k < 0 })
	}
	if constant != nil && constant.Maps(ir.FnCast) {
		constant = constant.Args[0]
	}
	if constant == nil || constant.Kind != Constant {
		return nil, nil
	}
	return constant, axes
}

func asLinear(n *Node, readers []*Node) (l linear, ok bool) {
	last := len(n.Shape) - 1
	if !n.Is(ir.Contract) || last < 0 || len(n.Args[0].Shape) != last+2 || n.Args[0].Shape[last] != ir.One || ir.Product(n.Args[1].Shape[:last]) != ir.One {
		return l, false
	}
	weights, axes := constantUnder(n.Args[1])
	l = linear{product: n, result: n, weights: weights, byColumn: slices.Equal(axes, []int{last, last + 1})}
	if len(readers) == 1 && readers[0].Maps(ir.FnAdd) && readers[0].Absent == n.Absent {
		for _, arg := range readers[0].Args {
			if bias, axes := constantUnder(arg); slices.Equal(axes, []int{last}) && bias.Type == n.Type {
				l.result, l.bias = readers[0], bias
			}
		}
	}
	return l, (l.byColumn || slices.Equal(axes, []int{last + 1, last})) && len(weights.Data) > 0
}

// join returns the family's results side by side. The operands of first have been rewritten.
func join(family []linear, first linear, add func(*Node) *Node) *Node {
	p := first.product
	last, depth := len(p.Shape)-1, p.Args[1].Shape[len(p.Shape)]
	var columns *ir.Expr
	var weights, biases []*Node
	for _, l := range family {
		columns, weights, biases = columns.Add(l.columns()), append(weights, l.weights), append(biases, l.bias)
	}
	// along shows a constant with its axes as the given ones of a shape.
	along := func(parts []*Node, rows int, shape []*ir.Expr, axes ...int) *Node {
		c := &Node{Kind: Constant, Name: parts[0].Name, Type: parts[0].Type, Value: -1}
		c.interleave(parts, rows)
		exprs := make([]*ir.Expr, len(axes)*(len(shape)+1))
		for d, axis := range axes {
			c.Shape, exprs[d*(len(shape)+1)+1+axis] = append(c.Shape, shape[axis]), ir.One
		}
		if add(c); c.Type != p.Type {
			c = add(like(p, ir.Operation{Primitive: ir.Map, Fn: ir.FnCast}, c.Shape, c))
		}
		return add(like(p, ir.Operation{Primitive: ir.Stride, Exprs: exprs}, shape, c))
	}
	shape, axes := slices.Concat(p.Args[1].Shape[:last], []*ir.Expr{columns, depth}), []int{last + 1, last}
	rows, _ := depth.Fixed()
	if first.byColumn {
		rows, axes = 1, []int{last, last + 1}
	}
	result := add(like(p, p.Operation, append(slices.Clone(p.Shape[:last]), columns), p.Args[0], along(weights, rows, shape, axes...)))
	if first.bias == nil {
		return result
	}
	return add(like(first.result, first.result.Operation, result.Shape, result, along(biases, 1, result.Shape, last)))
}
