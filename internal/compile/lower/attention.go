package lower

import (
	"math"
	"math/bits"
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// attention describes the kernel that never stores scores. Each warp has 16 queries of one head, and
// goes over the keys a tile at a time, rescaling its sums whenever it meets a larger logit.
type attention struct {
	*generator
	result, scores *ops.Node
	precision      ir.Precision
	queries, keys  *ir.Expr
	// q, k and v are the operands, and scales the numbers by which the first two were to be multiplied.
	q, k, v operand
	scales  []*ops.Node

	warps, tileKeys, stages int
	head                    index
	seat                    seatInTile
	gaps                    [2]int
}

// operand is a matrix of each head, whose lines are queries or keys.
type operand struct {
	*ops.Node
	// shape is that of the product whose operand it is.
	shape              []*ir.Expr
	lineAxis, sizeAxis int
	// size is the elements of a line, once it has been padded, and pitch its bytes in shared memory.
	size, pitch int
}

const warpQueries = 16

// unscaled takes the factors that are the same throughout off an operand, so that it can be copied as it is.
func (a *attention) unscaled(n *ops.Node) *ops.Node {
	switch {
	case n.Stored():
	case n.Maps(ir.FnMul) && n.Args[1].Is(ir.Fill) && len(n.Args[1].Exprs) == 1:
		a.scales = append(a.scales, n.Args[1])
		return a.unscaled(n.Args[0])
	case n.Is(ir.Reshape, ir.Stride):
		if inner := a.unscaled(n.Args[0]); inner != n.Args[0] {
			view := *n
			view.Args = []*ops.Node{inner}
			return &view
		}
	}
	return n
}

func (c *compiler) attention(n *ops.Node) {
	s := n.Attention.Scores
	a := &attention{result: n, scores: s, queries: n.Shape[len(n.Shape)-2], keys: n.Inner()[0], tileKeys: 64, stages: 2, warps: 4}
	a.q = operand{Node: a.unscaled(s.Args[0]), shape: s.Shape, lineAxis: len(s.Shape) - 2, sizeAxis: len(s.Shape)}
	a.k = operand{Node: a.unscaled(s.Args[1]), shape: s.Shape, lineAxis: len(s.Shape) - 1, sizeAxis: len(s.Shape)}
	a.v = operand{Node: n.Args[1], shape: n.Shape, lineAxis: len(n.Shape), sizeAxis: len(n.Shape) - 1}
	// The softmax is rounded like the operands, which halves alone do not excuse: their result may be wanted in float32.
	exact := n.Kernel.Held() == ir.Float32 && operandType(c.To.Precision) == ir.Float32
	if a.precision = c.precisionOf(n, a.q.Node, a.k.Node, a.v.Node); exact || operandType(a.precision) == ir.Float32 {
		a.precision, a.tileKeys = ir.F32, 32
	}
	for _, x := range []*operand{&a.q, &a.k, &a.v} {
		size, _ := x.Shape[x.sizeAxis].Fixed()
		x.size = 1 << bits.Len(uint(max(size, 16)-1))
		// One chunk more spreads eight lines over all banks.
		x.pitch = x.size*operandType(a.precision).Size() + chunkBytes
	}
	if c.arch() < 80 {
		a.stages = 1
	}
	for a.warps > 1 && a.sharedBytes() > c.device.Limits.LocalMemory {
		a.warps /= 2
	}
	a.generator = c.start(n.Kernel, a.warps*warpSize)
	if a.Share(a.sharedBytes() / 4); a.v.size <= 64 {
		a.Reside(16 / a.warps)
	}
	heads, tiles := ir.Product(n.Shape[:len(n.Shape)-2]), a.queries.CeilDiv(ir.Int(a.warps*warpQueries))
	groups, place := heads.Mul(tiles), a.peel(tiles)
	a.DismissFrom(a.Size(groups))
	a.head = within(place[1], heads)
	a.seat, a.gaps = a.seatInWarp(a.precision)
	a.attend(place[0].Times(a.warps * warpQueries))
	a.launch(n.Kernel.Name, groups)
}

// Shared memory has the queries, each stage's keys and values, and without tensor cores each warp's weights.
func (a *attention) stagesAt() int   { return a.warps * warpQueries * a.q.pitch }
func (a *attention) stageBytes() int { return a.tileKeys * (a.k.pitch + a.v.pitch) }
func (a *attention) weightsAt() int  { return a.stagesAt() + a.stages*a.stageBytes() }

func (a *attention) weightsPitch() int { return 4*a.tileKeys + chunkBytes }

func (a *attention) sharedBytes() int {
	if a.precision != ir.F32 {
		return a.weightsAt()
	}
	return a.weightsAt() + a.warps*warpQueries*a.weightsPitch()
}

func pitched(base kernel.Slot, pitch int) tileReader {
	return func(line value, offset int, chunk value) kernel.Slot {
		slot := kernel.Slot{At: base.At.Add(line.Times(pitch)), Offset: base.Offset + offset*pitch}
		if n, fixed := chunk.Fixed(); fixed {
			return slot.Plus(int(n) * chunkBytes)
		}
		slot.At = slot.At.Add(chunk.Times(chunkBytes))
		return slot
	}
}

// bring loads so many lines of an operand, from first on.
func (a *attention) bring(x operand, first value, lines int, to kernel.Slot) {
	t, count := operandType(a.precision), x.Shape[x.lineAxis]
	perChunk, head := chunkBytes/t.Size(), a.unravel(a.head, x.shape[:len(x.shape)-2])
	_, puts := a.stage(staging{
		operand: x.Node, t: t, lines: lines, chunks: x.size / perChunk, alongLines: x.FastAxis() != x.lineAxis,
		at: func(line, chunk index, i int) ([]index, value) {
			at, number := append(slices.Clone(head), index{}, index{}, index{}), first.Add(a.emit(line))
			place, inside := a.along(x.Shape[x.sizeAxis], a.Int(0), chunk, perChunk, i)
			at[x.lineAxis], at[x.sizeAxis] = within(number, count), place
			return narrow(at, x.Node), inside.And(number.Below(a.Size(count)))
		},
		slot: func(line, chunk index) kernel.Slot { return pitched(to, x.pitch)(a.emit(line), 0, a.emit(chunk)) },
	}, crew{a.Threads(), a.Lane()})
	for _, put := range puts {
		put()
	}
}

// running is a thread's share of the softmax so far, for each of its two queries.
type running struct {
	largest, total [2]kernel.Variable
	sums           [][]kernel.Variable
}

func (a *attention) attend(top value) {
	a.bring(a.q, top, a.warps*warpQueries, kernel.Slot{At: a.Int(0)})
	warp := a.Lane().Shr(a.Int(5)).OfFirstLane()
	first, r := top.Add(warp.Times(warpQueries)), running{sums: a.zeros(1, a.v.size/2)}
	for i := range 2 {
		r.largest[i], r.total[i] = a.Var(a.Float(-math.MaxFloat32)), a.Var(a.Float(0))
	}
	stageOf := func(turn value) kernel.Slot {
		return kernel.Slot{At: turn.And(a.Int(int64(a.stages - 1))).Times(a.stageBytes()), Offset: a.stagesAt()}
	}
	ahead, turns := a.stages-1, a.keys.CeilDiv(ir.Int(a.tileKeys))
	a.Loop(turns.Add(ir.Int(ahead)), func(turn value) {
		a.If(turn.Less(a.Size(turns)), func() {
			a.bring(a.k, turn.Times(a.tileKeys), a.tileKeys, stageOf(turn))
			a.bring(a.v, turn.Times(a.tileKeys), a.tileKeys, stageOf(turn).Plus(a.tileKeys*a.k.pitch))
		})
		a.CommitCopies()
		a.AwaitCopies(ahead)
		a.Barrier()
		turn = turn.Plus(-ahead)
		a.If(a.Int(-1).Less(turn).And(first.Less(a.Size(a.queries))), func() {
			// absorb takes in so many keys of the tile.
			absorb := func(from value, count int) {
				tile := stageOf(turn)
				keys, values := kernel.Slot{At: tile.At.Add(from.Times(a.k.pitch)), Offset: tile.Offset}, kernel.Slot{At: tile.At.Add(from.Times(a.v.pitch)), Offset: tile.Offset + a.tileKeys*a.k.pitch}
				logits := a.logits(a.multiplyKeys(warp, keys, count), first, a.Here(turn.Times(a.tileKeys).Add(from)), count < a.tileKeys)
				update(r.sums, func(sums [][]value) { a.multiplyValues(a.soften(r, logits, sums[0]), warp, values, sums[0]) })
			}
			// A whole tile needs no masks, and the last is often short.
			const piece = 16
			left := a.Size(a.keys).Sub(turn.Times(a.tileKeys))
			short := left.Less(a.Int(int64(a.tileKeys)))
			// With fewer keys than a tile, algebra would carry a key's place into its query's, and loads would leave the condition.
			if a.keys.Less(ir.Int(a.tileKeys)) != ir.One {
				a.If(short.Not(), func() { absorb(a.Int(0), a.tileKeys) })
			}
			if _, whole := a.keys.Over(ir.Int(a.tileKeys)); !whole {
				a.LoopTo(short.Select(left.Plus(piece-1).Shr(a.Int(4)), a.Int(0)), ir.Int(a.tileKeys/piece), func(i value) { absorb(i.Times(piece), piece) })
			}
		})
		a.Barrier()
	})
	a.conclude(r, first)
}

// multiplyKeys returns a thread's scores for so many keys, in the order of the tensor cores.
func (a *attention) multiplyKeys(warp value, tile kernel.Slot, count int) []value {
	queries, keys := pitched(kernel.Slot{At: warp.Times(warpQueries * a.q.pitch)}, a.q.pitch), pitched(tile, a.k.pitch)
	size, _ := a.scores.Inner()[0].Fixed()
	scores := [][]value{slices.Repeat([]value{a.Float(0)}, count/2)}
	if a.precision != ir.F32 {
		for chunk := 0; chunk*8 < size; chunk += 2 {
			a.addFragments(a.precision, [][]value{a.rowFragments(queries, 0, chunk)}, keys, chunk, scores)
		}
		return scores[0]
	}
	const unroll = 4
	sums := a.zeros(1, count/2)
	a.Loop(ir.Int((size+4*unroll-1)/(4*unroll)), func(turn value) {
		update(sums, func(scores [][]value) {
			for i := range unroll {
				chunk := turn.Times(unroll).Plus(i)
				a.addFloats(queries, a.seat, chunk, a.columnFloats(keys, a.seat, chunk, count/4), scores)
			}
		})
	})
	return values(sums[0])
}

// queryAt returns the ith of a thread's two queries, and whether there is one.
func (a *attention) queryAt(first value, i int) (index, value) {
	query := first.Add(a.seat.row).Plus(8 * i)
	return a.clamped(query, a.queries), query.Below(a.Size(a.queries))
}

// logits applies to scores whatever the graph does, and if masked hides the keys past the last.
func (a *attention) logits(scores []value, firstQuery, firstKey value, masked bool) []value {
	logits, head := a.result.Args[0], a.unravel(a.head, a.result.Shape[:len(a.result.Shape)-2])
	scale := a.Float(1)
	for _, factor := range a.scales {
		scale = scale.Mul(a.Real(factor.Exprs[0]))
	}
	for i, score := range scores {
		query, _ := a.queryAt(firstQuery, i/2%2)
		first, apart := firstKey.Add(a.seat.quarter.Times(2)), i/4*8+i%2
		key := index{offset: ir.Int(apart)}.plus(ir.One, (&atom{v: first, extent: a.keys.Sub(ir.Int(apart))}).index())
		live := first.Plus(apart).Below(a.Size(a.keys)).Or(a.Bool(!masked))
		if a.scales != nil {
			score = score.Mul(scale)
		}
		at := append(slices.Clone(head), query, index{}, key)
		logit := a.evaluate(logits, point{narrow(at, logits), live, map[*ops.Node]element{a.scores: kernel.Float32(score)}})
		scores[i] = live.Select(logit.Lo, a.Float(math.Inf(-1)))
	}
	return scores
}

// soften returns the weights of a tile, and scales down what has been summed if they are on a new scale.
func (a *attention) soften(r running, logits, sums []value) []value {
	for row := range 2 {
		before := r.largest[row].Get()
		largest := before
		for i := 2 * row; i < len(logits); i += 4 {
			largest = largest.Larger(logits[i].Larger(logits[i+1]))
		}
		for _, gap := range a.gaps {
			largest = largest.Larger(largest.Swap(gap))
		}
		shrink := before.Sub(largest).QuickExp()
		total := r.total[row].Get().Mul(shrink)
		for i := range logits {
			if i/2%2 == row {
				logits[i] = logits[i].Sub(largest).QuickExp()
				total = total.Add(logits[i])
			}
		}
		for i := range sums {
			if i/2%2 == row {
				sums[i] = sums[i].Mul(shrink)
			}
		}
		r.largest[row].Set(largest)
		r.total[row].Set(total)
	}
	return logits
}

// multiplyValues adds a tile's weighted values to sums.
func (a *attention) multiplyValues(weights []value, warp value, tile kernel.Slot, sums []value) {
	size, _ := a.v.Shape[a.v.sizeAxis].Fixed()
	lines, lane := pitched(tile, a.v.pitch), a.Lane()
	if a.precision == ir.F32 {
		a.multiplyValuesPlainly(weights, warp, lines, sums[:(size+15)/16*8])
		return
	}
	for key := 0; key < 2*len(weights); key += 16 {
		// Sums are laid out as the next multiplication wants its first operand.
		var halves []element
		for _, w := range weights[key/2:][:8] {
			halves = append(halves, kernel.Apply(ir.FnCast, operandType(a.precision), kernel.Float32(w)))
		}
		x := kernel.Words(halves)
		for first := 0; 2*first < size; first += 8 {
			y := a.Fragments(lines(lane.And(a.Int(15)), key, lane.Shr(a.Int(4)).And(a.Int(1))).Plus(first/4*chunkBytes), true)
			copy(sums[first:], a.WarpMultiply(a.precision, x, y[:2], sums[first:][:4]))
			copy(sums[first+4:], a.WarpMultiply(a.precision, x, y[2:], sums[first+4:][:4]))
		}
	}
}

// multiplyValuesPlainly hands the weights round through shared memory. Of each 16 columns a thread has four neighbours.
func (a *attention) multiplyValuesPlainly(weights []value, warp value, lines tileReader, sums []value) {
	rows := pitched(kernel.Slot{At: warp.Times(warpQueries * a.weightsPitch()), Offset: a.weightsAt()}, a.weightsPitch())
	for i := 0; i < len(weights); i += 2 {
		slot := rows(a.seat.row, i/2%2*8, a.Int(int64(i/4*2)))
		a.PutWords(kernel.Slot{At: slot.At.Add(a.seat.quarter.Times(8)), Offset: slot.Offset}, weights[i], weights[i+1])
	}
	a.SyncWarp()
	defer a.SyncWarp()
	carried := [][]kernel.Variable{nil}
	for _, sum := range sums {
		carried[0] = append(carried[0], a.Var(sum))
	}
	a.Loop(ir.Int(len(weights)/4), func(turn value) {
		update(carried, func(sums [][]value) {
			for half := range 2 {
				chunk := turn.Times(2).Plus(half)
				x := [2][]value{a.Floats(rows(a.seat.row, 0, chunk)), a.Floats(rows(a.seat.row, 8, chunk))}
				for key := range 4 {
					for first := 0; first < len(sums[0]); first += 8 {
						for j, y := range a.Floats(lines(turn.Times(8), 4*half+key, a.seat.quarter).Plus(first / 2 * chunkBytes)) {
							for row := range x {
								sum := &sums[0][first+j/2*4+row*2+j%2]
								*sum = x[row][key].Fma(y, *sum)
							}
						}
					}
				}
			}
		})
	})
	copy(sums, values(carried[0]))
}

// conclude divides the sums by the totals, and finishes them.
func (a *attention) conclude(r running, first value) {
	n, sums := a.result, values(r.sums[0])
	size, head := n.Shape[len(n.Shape)-1], a.unravel(a.head, n.Shape[:len(n.Shape)-2])
	if a.run = 2; a.precision == ir.F32 {
		a.run = 4
	}
	var stores []func()
	for row := range 2 {
		total := r.total[row].Get()
		for _, gap := range a.gaps {
			total = total.Add(total.Swap(gap))
		}
		scale, zeroed := a.Float(1).Div(total), a.Size(a.keys).Equal(a.Int(0))
		if n.Attention.ZeroIfNaN {
			zeroed = a.Float(0).Less(total).Not()
		} else if n.Attention.ZeroIfBlind {
			zeroed = total.Equal(a.Float(0))
		}
		query, live := a.queryAt(first, row)
		for column := 0; size.AtMost(ir.Int(column)) != ir.One; column += 4 * a.run {
			cells := make([]cell, a.run)
			for i := range cells {
				place, inside := a.along(size, a.seat.quarter, index{offset: ir.Int(column / a.run)}, a.run, i)
				sum := zeroed.Select(a.Float(0), sums[column/2+i/2*4+row*2+i%2].Mul(scale))
				cells[i] = cell{ravel(append(slices.Clone(head), query, place), n.Shape), inside, live.And(inside), map[*ops.Node]element{n: kernel.Float32(sum)}}
			}
			stores = append(stores, a.finishRun(cells...))
		}
	}
	for _, store := range stores {
		store()
	}
}
