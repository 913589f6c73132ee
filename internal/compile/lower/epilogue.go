package lower

import (
	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// seatInTile is a thread's first row, and its place among the four that share each band of a row.
type seatInTile struct{ row, quarter value }

// fragment returns the ith of a thread's sums in a band of a row, given its sums as the tensor cores order them.
func fragment(sums []kernel.Variable, lower bool, i int) value {
	at := i/2*4 + i%2
	if lower {
		at += 2
	}
	return sums[at].Get()
}

// epilogue finishes a thread's sums. Those of blocks[i] are in its row + 16 × i and 8 further down, from the column left on.
func (g *generator) epilogue(m *matrices, batch spot, seat seatInTile, left value, blocks [][]kernel.Variable) {
	// No load may pass a store, so several runs are computed before any is stored.
	const together = 8
	g.run, g.late = threadRun, true
	var stores []func()
	flush := func() {
		for _, store := range stores {
			store()
		}
		stores = nil
	}
	for first := 0; first < len(blocks[0]); first += band / 2 {
		columns := g.columnsOf(m, left.Shr(g.Int(3)).Add(seat.quarter), 2*first)
		for i := 0; i < 2*len(blocks) && columns != nil; i++ {
			number := seat.row.Plus(8 * i)
			row, cells := g.spotAt(&m.rows, g.clamped(number, m.rows.size), g.Bool(true)), make([]cell, threadRun)
			for j, column := range columns {
				flat, live := m.result(batch, row, column)
				sum := kernel.Float32(fragment(blocks[i/2][first:], i%2 == 1, j))
				cells[j] = cell{flat, live, live.And(number.Below(g.Size(m.rows.size))), map[*ops.Node]element{m.Node: sum}}
			}
			if stores = append(stores, g.finishRun(cells...)); len(stores) == together {
				flush()
			}
		}
	}
	flush()
}

// columnsOf returns the run of columns that begins at threadRun × run + offset, or nil if there can be none.
func (g *generator) columnsOf(m *matrices, run value, offset int) (columns []spot) {
	size := m.columns.size
	if size.AtMost(ir.Int(offset)) == ir.One {
		return nil
	}
	_, even := size.Over(ir.Int(m.width))
	for i := range threadRun {
		place, live := g.along(size, run, index{offset: ir.Int(offset / threadRun)}, threadRun, i)
		columns = append(columns, g.spotAt(&m.columns, place, live.Or(g.Bool(even))))
	}
	return columns
}

func (g *generator) zeros(blocks, each int) [][]kernel.Variable {
	sums := make([][]kernel.Variable, blocks)
	for i := range blocks * each {
		sums[i/each] = append(sums[i/each], g.Var(g.Float(0)))
	}
	return sums
}
