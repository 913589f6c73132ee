package ops

import (
	"cmp"
	"math"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// Attention marks a Contract whose first operand is logits, of which it takes the softmax before it sums.
type Attention struct {
	// Scores is the product of queries and keys from which the logits are made, element by element.
	Scores *Node
	// ZeroIfBlind gives zeros, not NaNs, to a query whose logits are all −∞. ZeroIfNaN gives them
	// to any whose softmax is NaN.
	ZeroIfBlind, ZeroIfNaN bool
	// chain has the nodes from Scores to the logits, which are never stored.
	chain []*Node
}

// MaxHead bounds the size of a head whose attention is one kernel.
const MaxHead = 128

// attend recognizes attention, whichever masks, biases and scales its logits have.
func attend(p *Program) {
	if !p.Target.Attention {
		return
	}
	p.rewrite(func(n *Node, add func(*Node) *Node) *Node {
		rank := len(n.Shape)
		if !n.multipliesMatrices() || n.Args[0].Shape[rank-2] != n.Shape[rank-2] || !small(n.Shape[rank-1]) {
			return n
		}
		// A mask may have given the number of keys a second spelling.
		a, keys := new(Attention), n.Inner()[0]
		if shape := n.Args[0].bare().Shape; len(shape) == rank && slices.Equal(shape[:rank-1], n.Shape[:rank-1]) && slices.Equal(shape[:rank-1], n.Args[0].Shape[:rank-1]) {
			keys = shape[rank-1]
		}
		logits := a.underSoftmax(n.Args[0], keys)
		if logits == nil || logits.Size() != ir.Product(n.Shape[:rank-1]).Mul(keys) {
			return n
		}
		b := &chainBuilder{Attention: a, add: add, copies: map[*Node]*Node{}, scored: map[*Node]bool{}, budget: maxOperations / 2}
		if logits = b.copy(logits); b.failed || a.Scores == nil {
			return n
		}
		shape := a.Scores.Shape
		if shape[len(shape)-1] != keys || shape[len(shape)-2] != n.Shape[rank-2] {
			return n
		}
		a.chain = append(a.chain, add(like(n, ir.Operation{Primitive: ir.Reshape}, append(slices.Clone(n.Args[0].Shape[:rank]), keys), logits)))
		n.Attention, n.Args[0] = a, a.chain[len(a.chain)-1]
		for _, link := range a.chain {
			for _, arg := range link.Args {
				if link.Is(ir.Map) && !slices.Contains(a.chain, arg) {
					arg.recompute(new(maxRecomputed))
				}
			}
		}
		return n
	})
	prune(p)
}

func small(head *ir.Expr) bool {
	size, fixed := head.Fixed()
	return fixed && size > 0 && size <= MaxHead
}

// multipliesMatrices reports whether n's last two axes are rows of its first operand and columns of its second.
func (n *Node) multipliesMatrices() bool {
	rank := len(n.Shape)
	return n.Is(ir.Contract) && n.Type == ir.Float32 && n.Attention == nil && rank >= 2 && len(n.Inner()) == 1 &&
		n.Args[0].Shape[rank-1] == ir.One && n.Args[1].Shape[rank-2] == ir.One
}

// bare looks through reshapes, and casts between floats.
func (n *Node) bare() *Node {
	for n.Is(ir.Reshape) || n.Maps(ir.FnCast) && n.Type.Wide() == ir.Float32 && n.Args[0].Type.Wide() == ir.Float32 {
		n = n.Args[0]
	}
	return n
}

func (n *Node) equals(v float64) bool {
	n = n.bare()
	return n.uniform() && n.Exprs[0] == ir.Number(v)
}

// underSoftmax returns what weights is the softmax of, along its last axis of a length, or nil.
func (a *Attention) underSoftmax(weights *Node, length *ir.Expr) *Node {
	n := weights.bare()
	if n.Maps(ir.FnWhere) && n.Args[1].equals(0) && n.Args[0].findsNaN(n.Args[2].bare()) {
		n, a.ZeroIfNaN = n.Args[2].bare(), true
	}
	if !n.Maps(ir.FnDiv) {
		return nil
	}
	e := n.Args[0].bare()
	if !e.Maps(ir.FnExp) || !e.Args[0].bare().Maps(ir.FnSub) {
		return nil
	}
	shifted := e.Args[0].bare()
	summed, flooredSum := n.Args[1].spreadReduction(ir.FnAdd, length, 1)
	logits, flooredMax := shifted.Args[1].spreadReduction(ir.FnMax, length, -math.MaxFloat32)
	if a.ZeroIfBlind = flooredSum; summed != e || logits != shifted.Args[0].bare() || flooredSum != flooredMax {
		return nil
	}
	return shifted.Args[0]
}

// findsNaN reports whether n is true just where x is a NaN.
func (n *Node) findsNaN(x *Node) bool {
	if !n.Maps(ir.FnLess) || !n.Args[0].equals(float64(math.Float32bits(float32(math.Inf(1))))) {
		return false
	}
	size := n.Args[1]
	return size.Maps(ir.FnAnd) && size.Args[1].equals(math.MaxInt32) && size.Args[0].Maps(ir.FnBitcast) && size.Args[0].Args[0].bare() == x
}

// spreadReduction returns the node whose rows of a length n reduces with fn and spreads over them
// again, or nil, and whether the reduction is raised to a floor.
func (n *Node) spreadReduction(fn ir.Fn, length *ir.Expr, floor float64) (x *Node, floored bool) {
	if n = n.bare(); !n.Is(ir.Stride) || !n.Spreads() || n.Size() != n.Args[0].Size().Mul(length) {
		return nil, false
	}
	if n = n.Args[0].bare(); n.Maps(ir.FnMax) && n.Args[1].equals(floor) {
		n, floored = n.Args[0].bare(), true
	}
	if !n.Is(ir.Reduce) || n.Fn != fn || ir.Product(n.Inner()) != length {
		return nil, false
	}
	return n.Args[0].bare(), floored
}

// chainBuilder copies the nodes between scores and logits, so that no other kernel shares them.
type chainBuilder struct {
	*Attention
	add    func(*Node) *Node
	copies map[*Node]*Node
	scored map[*Node]bool
	budget int
	failed bool
}

// fromScores reports whether n is made from a product of small depth, each element from its own.
func (b *chainBuilder) fromScores(n *Node) bool {
	is, known := b.scored[n]
	switch {
	case known:
	case n.Is(ir.Contract):
		is = n.multipliesMatrices() && small(n.Inner()[0])
	case n.Is(ir.Map, ir.Reshape) && !n.Maps(ir.FnAssert) || n.mayBroadcast():
		is = slices.ContainsFunc(n.Args, b.fromScores)
	}
	b.scored[n] = is
	return is
}

// mayBroadcast reports whether n is a Stride that keeps each axis, but for those that a run finds to be 1.
func (n *Node) mayBroadcast() bool {
	if !n.Is(ir.Stride) || len(n.Shape) != len(n.Args[0].Shape) {
		return false
	}
	for d, size := range n.Args[0].Shape {
		start, steps := n.Walk(d, len(n.Shape))
		for k, step := range steps {
			if start != nil || k != d && step != nil || size == ir.One && n.Shape[d] != ir.One {
				return false
			}
		}
	}
	return true
}

func (b *chainBuilder) copy(n *Node) *Node {
	if b.copies[n] != nil || !b.fromScores(n) {
		return cmp.Or(b.copies[n], n)
	}
	if b.budget--; b.budget < 0 || n.Is(ir.Contract) && b.Scores != nil || n.Is(ir.Stride) && !n.Args[0].Is(ir.Map, ir.Contract) {
		b.failed = true
		return n
	}
	if n.Is(ir.Stride) {
		b.copies[n] = b.copy(b.under(n))
		return b.copies[n]
	}
	link := like(n, n.Operation, n.Shape, slices.Clone(n.Args)...)
	if n.Is(ir.Contract) {
		b.Scores = link
	} else {
		for i, arg := range n.Args {
			link.Args[i] = b.copy(arg)
		}
	}
	b.copies[n], b.chain = b.add(link), append(b.chain, link)
	return link
}

// under returns a view of a Map or a Contract as that operation on views of its operands.
func (b *chainBuilder) under(view *Node) *Node {
	x := view.Args[0]
	moved := like(x, x.Operation, view.Shape)
	for _, arg := range x.Args {
		shape, rank := slices.Clone(arg.Shape), len(arg.Shape)
		exprs := make([]*ir.Expr, rank*(rank+1))
		for d := range shape {
			step := ir.One
			if d < len(view.Shape) && shape[d] != ir.One {
				_, steps := view.Walk(d, len(view.Shape))
				shape[d], step = view.Shape[d], steps[d]
			}
			exprs[d*(rank+2)+1] = step
		}
		moved.Args = append(moved.Args, b.add(like(arg, ir.Operation{Primitive: ir.Stride, Exprs: exprs}, shape, arg)))
	}
	return moved
}

const maxRecomputed = 24

// recompute has the kernels that want a mask work it out from its smaller sources, since storing it
// would take memory for each pair of a query and a key.
func (n *Node) recompute(budget *int) {
	paired := len(n.Shape) >= 2 && !slices.Contains(n.Shape[len(n.Shape)-2:], ir.One)
	view := n.Is(ir.Reshape, ir.Stride, ir.Pad)
	if !view && (!paired || *budget == 0 || !n.Is(ir.Map) || n.Fn > ir.FnAbs && n.Fn < ir.FnAdd || n.Maps(ir.FnAssert)) {
		return
	}
	if !view {
		n.recomputed = true
		*budget--
	}
	for _, arg := range n.Args {
		arg.recompute(budget)
	}
}
