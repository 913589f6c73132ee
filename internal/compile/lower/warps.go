package lower

import (
	"math/bits"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

const warpSize = 32

// seatInWarp returns a lane's row among 8 and its place among the 4 in that row, and the gaps to the other lanes
// there. Tensor cores fix these. Without them, lanes that read the same words are paired as shared memory serves them fastest.
func (g *generator) seatInWarp(precision ir.Precision) (seat seatInTile, gaps [2]int) {
	bits := func(shift, mask int64) value { return g.Lane().Shr(g.Int(shift)).And(g.Int(mask)) }
	if precision == ir.F32 {
		return seatInTile{bits(1, 1).Or(bits(2, 6)), bits(0, 1).Or(bits(1, 2))}, [2]int{1, 4}
	}
	return seatInTile{bits(2, 7), bits(0, 3)}, [2]int{1, 2}
}

// warps adds a product in which a group has one tile, and each warp some rows of one band. All threads
// load, some steps ahead of the one that they multiply. Where tiles are too few to keep the card busy, the
// group is several crews, which take the steps in turn.
func (c *compiler) warps(m *matrices, chosen *ir.Expr) {
	size := m.down * m.width / band * warpSize
	g := c.start(m.Kernel, m.crews*size)
	g.DismissFrom(g.Size(m.tiles()))
	g.Reside(m.resident)
	g.Share(m.crews * m.stages * m.stageBytes() / 4)
	at, rows, ahead := g.cornerOf(m, g.Group()), m.height/m.down, m.stages-1
	number, member := g.Int(0), g.Lane()
	if m.crews > 1 {
		number, member = member.DivMod(g.Int(int64(size)))
		number = number.OfFirstLane()
	}
	down, across := member.Shr(g.Int(5)).DivMod(g.Int(int64(m.width / band)))
	seat, _ := g.seatInWarp(m.precision)
	sums := g.zeros(rows/16, band/2)
	stageOf := func(turn value) kernel.Slot {
		_, stage := turn.DivMod(g.Int(int64(m.stages)))
		return kernel.Slot{At: number.Times(m.stages).Add(stage).Times(m.stageBytes())}
	}
	g.Loop(m.turns().Add(ir.Int(ahead)), func(turn value) {
		if g.AwaitCopies(ahead - 1); size == warpSize {
			g.SyncWarp()
		} else {
			g.Barrier()
		}
		var puts []func()
		load := func() { puts = g.stageBoth(m, at, turn.Times(m.crews).Add(number), stageOf(turn), crew{size, member}) }
		// What is gathered waits in registers while the last step is multiplied, and so cannot stand in a condition.
		if m.gathers {
			load()
		} else {
			g.If(turn.Less(g.Size(m.turns())), load)
		}
		g.CommitCopies()
		g.If(g.Int(int64(ahead-1)).Less(turn), func() {
			base := stageOf(turn.Plus(1)).At
			x, y := kernel.Slot{At: base.Add(down.Times(rows * lineBytes))}, kernel.Slot{At: base.Add(across.Times(band * lineBytes)), Offset: m.height * lineBytes}
			if m.precision == ir.F32 {
				g.multiplyFloats(m, x, y, seat, sums)
			} else {
				g.multiplyFragments(m, x, y, sums)
			}
		})
		for _, put := range puts {
			put()
		}
	})
	g.AwaitCopies(0)
	seat.row = at.top.Add(down.Times(rows)).Add(seat.row)
	if m.crews > 1 {
		var block value
		block, sums = g.pool(m, number, member, sums)
		seat.row = seat.row.Add(block.Times(16))
	}
	g.epilogue(m, at.batch, seat, at.left.Add(across.Times(band)), sums)
	g.launchIf(chosen, m.Kernel.Name, m.tiles())
}

// pool adds up the crews' sums, in order. Each crew goes on with one block of 16 rows, or ends if there is none left for it.
func (g *generator) pool(m *matrices, number, member value, sums [][]kernel.Variable) (block value, totals [][]kernel.Variable) {
	size, each := g.Threads()/m.crews, len(sums[0])
	slot := func(crew, block value, i int) kernel.Slot {
		return kernel.Slot{At: crew.Times(len(sums)).Add(block).Times(4 * each * size).Add(member.Times(chunkBytes)), Offset: 4 * i * size}
	}
	g.Barrier()
	for b, block := range sums {
		for i := 0; i < each; i += 4 {
			g.PutWords(slot(number, g.Int(int64(b)), i), values(block[i:i+4])...)
		}
	}
	g.Barrier()
	g.Dismiss(number.Below(g.Int(int64(len(sums)))).Not())
	totals = g.zeros(1, each)
	update(totals, func(total [][]value) {
		for n := range m.crews * each / 4 {
			i := n * 4 % each
			for j, v := range g.Floats(slot(g.Int(int64(n*4/each)), number, i)) {
				total[0][i+j] = total[0][i+j].Add(v)
			}
		}
	})
	return number, totals
}

// stageBoth has a crew load a step of a tile, which is zeros past the last.
func (g *generator) stageBoth(m *matrices, at corner, step value, base kernel.Slot, by crew) []func() {
	columns := base.Plus(m.height * lineBytes)
	_, puts := g.stageSide(m, &m.rows, at, step, base, by)
	w := m.columns.packed
	if w == nil {
		_, more := g.stageSide(m, &m.columns, at, step, columns, by)
		return append(puts, more...)
	}
	perChunk, live := chunkBytes/w.t.Size(), step.Below(g.Size(m.steps()))
	columns.At = columns.At.Add(by.member.Times(chunkBytes))
	for first := 0; first < m.width*lineChunks; first += by.size {
		site := kernel.Site{Buffer: g.buffer(w.value, ledger.Read), Offset: first * perChunk, Mask: live}
		if site.Index = w.first(g.emit(at.batch.place), step, at.left).Add(by.member.Times(perChunk)); w.lines%m.width != 0 {
			site.Mask = live.And(at.left.Add(by.member.Shr(g.Int(3))).Plus(first / lineChunks).Below(g.Int(int64(w.lines))))
		}
		slot := columns.Plus(first * chunkBytes)
		if g.Arch >= 80 {
			g.CopyAsync(slot, site)
			continue
		}
		elements := make([]element, perChunk)
		for i := range elements {
			elements[i] = g.ReadRun(w.t, site, perChunk, i)
		}
		puts = append(puts, func() { g.PutWords(slot, kernel.Words(elements)...) })
	}
	return puts
}

func values(variables []kernel.Variable) []value {
	list := make([]value, len(variables))
	for i, v := range variables {
		list[i] = v.Get()
	}
	return list
}

func set(variables []kernel.Variable, list []value) {
	for i, v := range list {
		variables[i].Set(v)
	}
}

// tileReader returns the slot of a chunk of a line. The offset, in lines, is a multiple of 8.
type tileReader func(line value, offset int, chunk value) kernel.Slot

func (g *generator) swizzledAt(base kernel.Slot) tileReader {
	return func(line value, offset int, chunk value) kernel.Slot {
		return g.swizzled(base.Plus(offset*lineBytes), within(line, nil), within(chunk, nil))
	}
}

// rowFragments returns two chunks of 16 rows, as the first operand of a multiplication on tensor cores.
func (g *generator) rowFragments(tile tileReader, first, chunk int) []value {
	return g.Fragments(tile(g.Lane().And(g.Int(15)), first, g.Lane().Shr(g.Int(4)).And(g.Int(1)).Plus(chunk)), false)
}

// addFragments adds to each block's sums the product of its fragments with two chunks of as many lines as it has columns.
func (g *generator) addFragments(precision ir.Precision, x [][]value, lines tileReader, chunk int, sums [][]value) {
	lane := g.Lane()
	line := lane.And(g.Int(7)).Or(lane.Shr(g.Int(1)).And(g.Int(8)))
	for first := 0; first < len(sums[0]); first += 8 {
		y := g.Fragments(lines(line, 2*first, lane.Shr(g.Int(3)).And(g.Int(1)).Plus(chunk)), false)
		for i, block := range sums {
			copy(block[first:], g.WarpMultiply(precision, x[i], y[:2], block[first:][:4]))
			copy(block[first+4:], g.WarpMultiply(precision, x[i], y[2:], block[first+4:][:4]))
		}
	}
}

// columnFloats returns a chunk of each of so many of a thread's columns.
func (g *generator) columnFloats(lines tileReader, seat seatInTile, chunk value, count int) (y [][]value) {
	for j := range count {
		y = append(y, g.Floats(lines(seat.quarter.Times(2).Plus(j%2), j/2*8, chunk)))
	}
	return y
}

// packedFloats is columnFloats for a band of packed weights, of which so many bytes are skipped.
func (g *generator) packedFloats(base kernel.Slot, seat seatInTile, skipped value, chunk int) [][]value {
	y := make([][]value, threadRun)
	base.At = base.At.Add(seat.quarter.Times(2 * chunkBytes)).Add(skipped)
	for i := range threadRun {
		for j, v := range g.Floats(base.Plus((4*chunk+i/2)*lineBytes + i%2*chunkBytes)) {
			column := (i%2*4 + j) ^ 1
			y[column] = append(y[column], v)
		}
	}
	return y
}

// addFloats is addFragments for one chunk, with plain arithmetic.
func (g *generator) addFloats(rows tileReader, seat seatInTile, chunk value, y, sums [][]value) {
	for i := range 2 * len(sums) {
		x := g.Floats(rows(seat.row, 8*i, chunk))
		for k := range x {
			for j := range y {
				sum := &sums[i/2][j/2*4+i%2*2+j%2]
				*sum = x[k].Fma(y[j][k], *sum)
			}
		}
	}
}

// update lets body change the values of variables.
func update(blocks [][]kernel.Variable, body func(sums [][]value)) {
	sums := make([][]value, len(blocks))
	for i, block := range blocks {
		sums[i] = values(block)
	}
	body(sums)
	for i, block := range blocks {
		set(block, sums[i])
	}
}

func (g *generator) multiplyFragments(m *matrices, x, y kernel.Slot, blocks [][]kernel.Variable) {
	update(blocks, func(sums [][]value) {
		for chunk := 0; chunk*chunkBytes < m.stepBytes(); chunk += 2 {
			rows := make([][]value, len(sums))
			for i := range rows {
				rows[i] = g.rowFragments(g.swizzledAt(x), 16*i, chunk)
			}
			g.addFragments(m.precision, rows, g.swizzledAt(y), chunk, sums)
		}
	})
}

func (g *generator) multiplyFloats(m *matrices, x, y kernel.Slot, seat seatInTile, blocks [][]kernel.Variable) {
	unroll := min(4, 1<<bits.Len(uint(m.stepBytes()/chunkBytes-1)))
	g.Loop(ir.Int((m.stepBytes()/chunkBytes+unroll-1)/unroll), func(turn value) {
		update(blocks, func(sums [][]value) {
			for i := range unroll {
				chunk := turn.Times(unroll).Plus(i)
				if m.columns.packed != nil {
					g.addFloats(g.swizzledAt(x), seat, chunk, g.packedFloats(y, seat, turn.Times(4*unroll*lineBytes), i), sums)
				} else {
					g.addFloats(g.swizzledAt(x), seat, chunk, g.columnFloats(g.swizzledAt(y), seat, chunk, threadRun), sums)
				}
			}
		})
	})
}
