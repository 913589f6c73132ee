package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// team is the neighbouring threads, a power of two, that share a row.
type team struct {
	size, log *ir.Expr
}

// teamOf returns the smallest team that has wanted threads, or a whole group.
func teamOf(wanted *ir.Expr) team {
	t := team{ir.Int(groupSize), ir.Int(8)}
	for log := 7; log >= 0; log-- {
		enough := wanted.AtMost(ir.Int(1 << log))
		t = team{enough.If(ir.Int(1<<log), t.size), enough.If(ir.Int(log), t.log)}
	}
	return t
}

func (t team) groups(rows *ir.Expr) *ir.Expr { return rows.Mul(t.size).CeilDiv(ir.Int(groupSize)) }

// seat returns a thread's row and its place in its team.
func (g *generator) seat(t team) (row, member value) {
	which := g.Lane().Shr(g.Size(t.log))
	switch t.size {
	case ir.One:
		return g.Group().Times(groupSize).Add(g.Lane()), g.Int(0)
	case ir.Int(groupSize):
		return g.Group(), g.Lane()
	}
	return g.Group().Mul(g.Int(groupSize).Shr(g.Size(t.log))).Add(which), g.Lane().Sub(which.Mul(g.Size(t.size)))
}

// liesTogether reports whether each row of a reduction is one stretch of memory.
func liesTogether(r *ops.Node) bool {
	if r.Is(ir.Contract) && len(r.Inner()) > 1 {
		return r.Size() == ir.One
	}
	return slices.ContainsFunc(r.Args, func(x *ops.Node) bool { return x.FastAxis() >= len(r.Shape) })
}

// teamFor shares out rows that lie together in memory. Others get a thread each, so that
// neighbours read neighbours, unless they are too few to fill a GPU or too long to sum precisely.
func (c *compiler) teamFor(r *ops.Node) team {
	length := ir.Product(r.Inner())
	together := liesTogether(r)
	switch {
	case c.onCPU() && together:
		return teamOf(length.Less(ir.Int(32)).If(ir.One, ir.Int(groupSize)))
	case c.onCPU():
		return teamOf(length.Less(ir.Int(4096)).If(ir.One, ir.Int(groupSize)))
	case together:
		return teamOf(length.CeilDiv(ir.Int(4)))
	}
	const busy = 1 << 15
	wanted := ir.Int(busy).FloorDiv(r.Size().Max(ir.One)).Min(length.FloorDiv(ir.Int(8)))
	return teamOf(length.AtMost(ir.Int(64)).If(ir.One, wanted.Max(length.FloorDiv(ir.Int(1024)))))
}

// rows adds a kernel in which each team makes a pass over its row for each reduction, and then finishes it.
func (c *compiler) rows(root *ops.Node, reductions []*ops.Node) {
	g, t := c.start(root, groupSize), c.teamFor(reductions[0])
	rows, length := reductions[0].Size(), ir.Product(reductions[0].Inner())
	// Where there are rows to spare, a warp has a whole row of a layer's width, and needs no shared memory.
	if inner := reductions[0].Inner(); len(inner) > 0 && root.Size() != rows && liesTogether(reductions[0]) {
		if g.run = c.runFor(root, inner[len(inner)-1]); g.run > 1 {
			t = teamOf(length.CeilDiv(ir.Int(32)).Max(length.FloorDiv(ir.Int(g.run)).Min(ir.Int(16))))
		}
	}
	c.require(root, length.Max(rows).AtMost(ir.Int(ir.MaxElements)), "it reduces more than %d elements or rows", ir.MaxElements)
	number, member := g.seat(t)
	row, live := within(number, rows), number.Below(g.Size(rows))
	reads := live
	if g.run > 1 {
		row, reads, g.late = g.clamped(number, rows), g.Bool(true), true
	}

	// A short row is unrolled whole, so that the passes share their loads.
	runs := length.FloorDiv(ir.Int(g.run))
	turns, unroll := runs.CeilDiv(t.size), 4
	if n, fixed := turns.Fixed(); fixed && (n <= 9 || n*g.run <= 32 && c.unrolls() && len(reductions) == 1) {
		unroll = max(n, 1)
	} else if c.onCPU() {
		unroll = 1
	}
	pass := func(body func(run []index, mask value)) {
		g.repeat(turns, unroll, func(turn, isReal value) {
			j, run := turn.Mul(g.Size(t.size)).Add(member), make([]index, g.run)
			if turns.Mul(t.size) != runs {
				isReal = j.Below(g.Size(runs))
			}
			for i := range run {
				run[i] = index{offset: ir.Int(i)}.plus(ir.Int(g.run), within(j, runs))
			}
			body(run, isReal)
		})
	}
	if root.Size() == rows {
		row = g.inOrder(row)
	}
	for _, r := range reductions {
		total := g.Accumulator(g.Identity(combiner(r), r.Type))
		pass(func(run []index, isReal value) {
			sum := total.Get()
			for _, j := range run {
				sum = g.gather(r, sum, row, j, reads.And(isReal), isReal)
			}
			total.Set(sum)
		})
		g.reduced[r] = g.Combine(combiner(r), total.Get(), t.size)
	}
	if root.Size() == rows {
		g.finish(row, live.And(member.Less(g.Int(1))), nil)
	} else {
		pass(func(run []index, isReal value) {
			var cells []cell
			for _, j := range run {
				cells = append(cells, cell{flat: j.plus(length, row), reads: reads.And(isReal), mask: live.And(isReal)})
			}
			g.finishRun(cells...)()
		})
	}
	g.launch(root.Name, t.groups(rows))
}

// narrow returns the coordinates of a Contract's operand, which is broadcast where its size is 1.
func narrow(at []index, operand *ops.Node) []index {
	at = slices.Clone(at)
	for d, size := range operand.Shape {
		if size == ir.One {
			at[d] = index{}
		}
	}
	return at
}

// scan gives each member of a team a stretch of a line. It totals that, learns what comes before it, and goes over it again.
func (c *compiler) scan(n *ops.Node) {
	length, lines := n.Shape[1], n.Shape[0].Mul(n.Shape[2])
	g, t := c.start(n, groupSize), teamOf(length.AtMost(ir.Int(32)).If(ir.One, length.AtMost(ir.Int(4096)).If(ir.Int(32), ir.Int(groupSize))))
	line, member := g.seat(t)
	stretch, ends := length.CeilDiv(t.size), g.unravel(within(line, lines), []*ir.Expr{n.Shape[0], n.Shape[2]})
	identity := g.Identity(n.Fn, n.Type)
	total := g.Accumulator(identity)
	add := func(mask value, x element) {
		total.Set(kernel.Apply(n.Fn, n.Type, total.Get(), kernel.Where(mask, x, identity)))
	}
	pass := func(store bool) {
		g.Loop(stretch, func(turn value) {
			j := member.Mul(g.Size(stretch)).Add(turn)
			at, mask := []index{ends[0], within(j, length), ends[1]}, line.Below(g.Size(lines)).And(j.Below(g.Size(length)))
			if add(mask, g.at(n.Args[0], at, mask)); store {
				g.write(c.home(n), g.emit(ravel(at, n.Shape)), mask, total.Get())
			}
		})
	}
	if t.size != ir.One {
		pass(false)
		board := g.Post(total.Get())
		total.Set(identity)
		g.Loop(t.size, func(other value) { add(other.Less(member), board.Of(g.Lane().Sub(member).Add(other))) })
	}
	pass(true)
	g.launch(n.Name, t.groups(lines))
}
