package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// runFor returns how many neighbours along an axis of a length a thread of root's kernel should take, so
// that it moves them in one piece. Code that is long already is not repeated.
func (c *compiler) runFor(root *ops.Node, length *ir.Expr) int {
	const mostMembers = 32
	members, size := c.members[root], root.Held().Size()
	long := func(n *ops.Node) bool {
		return n.Is(ir.Map) && (slices.Contains([]ir.Fn{ir.FnSin, ir.FnCos, ir.FnPow, ir.FnRem}, n.Fn) || n.Fn == ir.FnDiv && n.Type == ir.Int64)
	}
	if c.arch() == 0 || size != 2 && size != 4 || len(members) > mostMembers || slices.ContainsFunc(members, long) {
		return 1
	}
	for run := ir.Alignment / size; run >= 4; run /= 2 {
		if _, whole := length.Over(ir.Int(run)); whole {
			return run
		}
	}
	return 1
}

// innermost returns the length of the stretches in which n lies in memory.
func innermost(n *ops.Node) *ir.Expr {
	if n.Planes != nil {
		return n.Planes[1]
	}
	for _, size := range slices.Backward(n.Shape) {
		if size != ir.One {
			return size
		}
	}
	return ir.One
}

// mostTaps bounds a window that is unrolled.
const mostTaps = 49

// windowed reports whether reductions are pooling or a depthwise convolution, over channels that lie together.
func (c *compiler) windowed(root *ops.Node, reductions []*ops.Node) bool {
	taps, fixed := ir.Product(reductions[0].Inner()).Fixed()
	return root.Planes != nil && c.runFor(root, innermost(root)) > 1 && reductions[0].Size() == root.Size() && fixed && taps*len(reductions) <= mostTaps
}

// abreast returns how many neighbouring pixels a thread takes, so that their windows share loads.
func abreast(root *ops.Node, windows []*ops.Node) int {
	if windows == nil || root.Planes == nil {
		return 1
	}
	width, _ := root.Shape[len(root.Shape)-1].Fixed()
	taps, _ := ir.Product(windows[0].Inner()).Fixed()
	for n := 4; n > 1; n /= 2 {
		if _, whole := root.Planes[2].Over(ir.Int(n)); whole && width%n == 0 && width >= 7*n && n*taps*len(windows) <= mostTaps+1 {
			return n
		}
	}
	return 1
}

// strips adds a kernel in which a thread has a run of the root's elements, and goes over their windows, if any, unrolled.
func (c *compiler) strips(root *ops.Node, windows []*ops.Node) {
	length, pixels := innermost(root), abreast(root, windows)
	run := c.runFor(root, length)
	c.each(root, root.Size().FloorDiv(ir.Int(run*pixels)), func(g *generator, strip index, mask value) {
		g.run = run
		first := index{}.plus(ir.Int(run), strip)
		if pixels > 1 {
			pixel, channels := g.divide(strip, length.FloorDiv(ir.Int(run)))
			first = index{}.plus(ir.Int(run), channels).plus(length.Mul(ir.Int(pixels)), pixel)
		}
		cells := make([]cell, run*pixels)
		for i := range cells {
			place := first.plus(ir.One, index{offset: length.Mul(ir.Int(i / run)).Add(ir.Int(i % run))})
			cells[i] = cell{g.inOrder(place), mask, mask, map[*ops.Node]element{}}
		}
		for _, r := range windows {
			taps, _ := ir.Product(r.Inner()).Fixed()
			for _, c := range cells {
				// A window may use the results of those before it.
				g.reduced = c.given
				total := g.Identity(combiner(r), r.Type)
				for tap := range taps {
					total = g.gather(r, total, c.flat, index{offset: ir.Int(tap)}, mask, g.Bool(true))
				}
				c.given[r] = total
			}
		}
		g.reduced = nil
		g.finishRun(cells...)()
	})
}

func combiner(r *ops.Node) ir.Fn {
	if r.Is(ir.Contract) {
		return ir.FnAdd
	}
	return r.Fn
}

// gather returns total combined with the jth term of a row of a reduction, if that counts. It reads only under mask.
func (g *generator) gather(r *ops.Node, total element, row, j index, mask, counts value) element {
	fn, at := combiner(r), slices.Concat(g.unravel(row, r.Shape), g.unravel(j, r.Inner()))
	if !r.Is(ir.Contract) {
		return kernel.Apply(fn, r.Type, total, kernel.Where(counts, g.at(r.Args[0], at, mask), g.Identity(fn, r.Type)))
	}
	x, y := g.atOrZero(r.Args[0], narrow(at, r.Args[0]), mask), g.atOrZero(r.Args[1], narrow(at, r.Args[1]), mask)
	if r.Type == ir.Float32 {
		return kernel.Float32(x.Lo.Fma(y.Lo, total.Lo))
	}
	return kernel.Apply(fn, r.Type, total, kernel.Apply(ir.FnMul, r.Type, x, y))
}
