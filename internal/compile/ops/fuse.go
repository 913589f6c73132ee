package ops

import (
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// A kernel's limits keep it within what every device can bind, and quick to compile.
const (
	maxReads      = 12
	maxOperations = 96
	maxReductions = 4
	maxCheapChain = 48
)

// use is where a kernel wants a node. Two uses at one place want the same element.
type use struct {
	kernel *fused
	// place is zero if the node's elements go in the order of the kernel's result.
	place int
	// repeated is set if each element may be wanted many times.
	repeated bool
}

type fused struct {
	root       *Node
	operations int
	reads      map[*Node]bool
	// A kernel has one tiled product, or reductions that agree in their rows and length, or neither.
	tiled        bool
	reductions   int
	rows, length *ir.Expr
}

type edge struct {
	from       *Node
	place, arg int
}

type fuser struct {
	enabled bool
	uses    map[*Node][]use
	stored  map[*Node]bool
	places  map[edge]int
	// lengths has, for what is computed from a reduction, that one's length.
	lengths map[*Node]*ir.Expr
	// chained has the nodes that belong in an attention's kernel.
	chained map[*Node]bool
}

// fuse decides which kernel computes each operation. Going backwards, an operation joins the one
// kernel that wants it, if that wants each element once. So a product takes its epilogue, and the
// reductions of a normalization or a softmax share a kernel however they were spelt.
func fuse(p *Program) { p.assign(true) }

// Assign gives each operation a kernel of its own, unless they have been fused.
func (p *Program) Assign() {
	if slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Kind == Keep && n.Kernel == nil }) {
		p.assign(false)
	}
}

func (p *Program) assign(enabled bool) {
	f := fuser{enabled, map[*Node][]use{}, map[*Node]bool{}, map[edge]int{}, map[*Node]*ir.Expr{}, map[*Node]bool{}}
	chains := map[*Node]int{}
	for _, n := range p.Nodes {
		if n.Kind == Operation && len(n.Args) > 0 && n.cheap() {
			// A window or a broadcast may be too large to store.
			if chains[n] = chains[n.Args[0]] + 1; chains[n] > maxCheapChain && (!n.Is(ir.Stride, ir.Pad) || !n.repeats()) {
				f.stored[n], chains[n] = true, 0
			}
		}
		if n.Attention != nil {
			for _, link := range n.Attention.chain {
				f.chained[link], f.stored[link] = true, false
			}
			n.Attention.Scores.Tiles = true
		}
		if n.Tiles = n.Attention == nil && n.worthTiles(); n.reduces() {
			f.lengths[n] = ir.Product(n.Inner())
		}
		for _, arg := range n.Args {
			if n.Is(ir.Map, ir.Reshape) && f.lengths[arg] != nil {
				f.lengths[n] = f.lengths[arg]
			}
		}
	}
	for _, n := range slices.Backward(p.Nodes) {
		uses := f.uses[n]
		switch {
		case n.Kind != Operation && n.Kind != Keep:
		case f.chained[n] && !n.cheap():
			f.join(n, uses[0])
		case n.Kind == Operation && !f.stored[n] && n.cheap():
			for _, u := range uses {
				f.want(n, u)
			}
		case enabled && len(uses) == 1 && !f.stored[n] && f.admits(uses[0], n):
			f.join(n, uses[0])
		default:
			f.join(n, use{kernel: &fused{root: n, reads: map[*Node]bool{}}})
		}
	}
}

// reduces reports whether n is computed by threads that each go along a row.
func (n *Node) reduces() bool { return n.Is(ir.Reduce, ir.Contract) && !n.Tiles && n.Attention == nil }

// cheap reports whether n costs too little to be stored: a view, a widening, the scaling of a view,
// or a little arithmetic on coordinates.
func (n *Node) cheap() bool {
	switch {
	case n.recomputed, n.Is(ir.Map) && n.spend(32) >= 0:
		return true
	case n.Maps(ir.FnCast):
		return n.Type.Size() > n.Args[0].Type.Size()
	case n.Maps(ir.FnMul):
		return n.Args[1].uniform() && n.Args[0].Flat().Is(ir.Stride, ir.Pad)
	}
	return n.Is(ir.Fill, ir.Iota, ir.Reshape, ir.Stride, ir.Pad)
}

// spend returns what is left of a budget of nodes once n has been computed from coordinates alone, or else −1.
func (n *Node) spend(budget int) int {
	costly := n.Type.Wide() == ir.Float32 || slices.Contains([]ir.Fn{ir.FnDiv, ir.FnRem, ir.FnPow, ir.FnAssert}, n.Fn)
	if budget < 1 || !n.Is(ir.Map, ir.Fill, ir.Iota, ir.Reshape, ir.Stride, ir.Pad) || n.Is(ir.Map) && costly {
		return -1
	}
	budget--
	for _, arg := range n.Args {
		budget = arg.spend(budget)
	}
	return budget
}

// InPlace reports whether n is a Join whose parts can be computed in its memory.
func (n *Node) InPlace() bool {
	return n.Is(ir.Join) && ir.Product(n.Shape[:n.Axis]) == ir.One && !slices.ContainsFunc(n.Args, func(part *Node) bool {
		part = part.Flat()
		return part.Kind != Operation || part.cheap() || part.Absent != n.Absent
	})
}

func (k *fused) readsWith(n *Node) map[*Node]bool {
	reads := maps.Clone(k.reads)
	for _, arg := range n.Args {
		reads[arg.Source()] = true
	}
	delete(reads, n)
	delete(reads, nil)
	return reads
}

func (f *fuser) admits(u use, n *Node) bool {
	k, size := u.kernel, n.Size()
	whole, ordered := k.root.Size(), u.place == 0
	switch {
	case u.repeated, k.operations >= maxOperations, len(k.readsWith(n)) > maxReads, n.InPlace():
		return false
	case n.Tiles, n.Attention != nil:
		return ordered && size == whole && !k.tiled && k.reductions == 0
	case n.Is(ir.Reduce, ir.Contract):
		length := ir.Product(n.Inner())
		if k.reductions > 0 {
			return ordered && size == k.rows && length == k.length && k.reductions < maxReductions
		}
		return ordered && !k.tiled && (size == whole || size.Mul(length) == whole)
	case ordered && size != whole && (k.reductions == 0 || size != k.rows.Mul(k.length)):
		// It is broadcast, and so is only worth having beside the reduction that it comes from.
		return n.Is(ir.Map) && !k.tiled && f.lengths[n] != nil && (size.Mul(f.lengths[n]) == whole || size == k.rows)
	}
	return n.Is(ir.Map, ir.Join, ir.Gather)
}

func (f *fuser) join(n *Node, u use) {
	k := u.kernel
	n.Kernel, k.reads, k.tiled = k.root, k.readsWith(n), k.tiled || n.Tiles || n.Attention != nil
	if k.operations++; n.reduces() {
		k.reductions, k.rows, k.length = k.reductions+1, n.Size(), ir.Product(n.Inner())
	}
	f.want(n, u)
}

// want notes that n, where u has it, needs its operands.
func (f *fuser) want(n *Node, at use) {
	for i, arg := range n.Args {
		u := at
		switch {
		case n.Is(ir.Rank, ir.Choose), n.Is(ir.Scatter) && i > 0, n.Is(ir.Recur) && i == 1, n.InPlace():
			f.stored[arg.Flat()] = true
		case n.Kind == Keep, n.Is(ir.Map, ir.Reshape, ir.Reduce), n.Is(ir.Gather) && i == 1, n.Is(ir.Stride) && u.place == 0 && n.Spreads():
		default:
			e := edge{n, u.place, i}
			if f.places[e] == 0 {
				f.places[e] = len(f.places) + 1
			}
			u.place, u.repeated = f.places[e], u.repeated || n.Is(ir.Contract, ir.Recur) || n.Is(ir.Stride, ir.Pad) && n.repeats()
		}
		if !slices.Contains(f.uses[arg], u) {
			f.uses[arg] = append(f.uses[arg], u)
		}
	}
}
