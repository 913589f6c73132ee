package vector

import (
	"math"
	"unsafe"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/work/launch"
)

// stretch is some of a nest's rows, columns or depth.
type stretch struct{ first, n int }

// tile runs a chain over rows and columns that each lie along one axis.
type tile struct {
	*chain
	set     *instructionSet
	buffers [][]byte
	slots   []uint32
	views   []view
	// places has the indexes at the tile's corner.
	places        []int32
	height, width int
	// total is the corner's sum, if the chain follows a product.
	total view
}

func (t *tile) bind(c *chain, set *instructionSet, buffers [][]byte) {
	t.chain, t.set, t.buffers, t.slots = c, set, buffers, aligned(t.slots, c.slots*c.lanes)
	t.views, t.places = append(t.views[:0], c.views...), resized(t.places, len(c.origins))
}

// aligned returns n words that start a cache line, which are those of s if it has enough.
func aligned[T uint32 | float32](s []T, n int) []T {
	if cap(s) < n {
		s = make([]T, n+block)
		s = s[-uintptr(unsafe.Pointer(&s[0]))%blockBytes/4:]
	}
	return s[:n]
}

// locate moves the tile's corner, and has it reach as far as is wanted or its axes go.
func (t *tile) locate(rows, columns stretch) {
	copy(t.places, t.origins)
	t.width = min(t.columns.move(t.places, columns.first), columns.n, t.lanes)
	t.height = min(t.rows.move(t.places, rows.first), rows.n, t.lanes/max(whole(t.width), block))
}

// cover runs a chain that has no fold. total has the sums of the rows and columns, if it needs any.
func (t *tile) cover(rows, columns stretch, total view) {
	for row := 0; row < rows.n; row += t.height {
		height := rows.n - row
		for column := 0; column < columns.n; column += t.width {
			t.locate(stretch{rows.first + row, height}, stretch{columns.first + column, columns.n - column})
			// The first piece of a row is not always the widest.
			if column == 0 && t.width < columns.n {
				t.height = min(t.height, t.lanes/whole(min(columns.n, t.columns.innermost().size, t.lanes)))
			}
			if height = t.height; total.at != nil {
				t.total = view{unsafe.Add(total.at, row*total.pitch+4*column), total.pitch, total.step}
			}
			t.run(t.steps, true)
		}
	}
}

// foldRows runs a chain that has folds, over whole rows.
func (t *tile) foldRows(rows stretch) {
	length := t.columns[0].size
	for row := rows.first; row < rows.first+rows.n; row += t.height {
		if length <= t.lanes {
			t.locate(stretch{row, rows.first + rows.n - row}, stretch{0, length})
			t.run(t.steps, true)
			continue
		}
		pieces := func(steps []step, then func()) {
			for column := 0; column < length; column += t.width {
				t.locate(stretch{row, 1}, stretch{column, length - column})
				t.run(steps, false)
				then()
			}
		}
		for _, i := range t.folds {
			s := &t.steps[i]
			total := *(*float32)(t.views[s.args[2]].at)
			pieces(t.steps[:i], func() {
				t.fold(s)
				total = combine(s.routine, total, *(*float32)(t.views[s.result].at))
			})
			portableCount(t.views[s.result].lanes(0, 0), math.Float32bits(total), 0)
		}
		pieces(t.steps, func() {})
	}
}

// slot returns a step's own room, its view, and how many of each row's lanes matter.
func (t *tile) slot(s *step) (lanes []uint32, v view, width int) {
	lanes = t.slots[s.slot*t.lanes:][:t.lanes]
	if s.narrow {
		return lanes, view{unsafe.Pointer(&lanes[0]), blockBytes, 0}, block
	}
	return lanes, view{unsafe.Pointer(&lanes[0]), 4 * whole(t.width), blockBytes}, t.width
}

// strides returns the steps of an index from row to row, and from column to column.
func (t *tile) strides(s *step) (down, across int) {
	return int(t.rows.innermost().steps[s.place]), int(t.columns.innermost().steps[s.place])
}

// inPlace returns a view of a buffer's words, if the tile's whole blocks are inside it.
func (t *tile) inPlace(s *step) (v view, ok bool) {
	data, first := t.buffers[s.buffer], int(t.places[s.place])
	down, across := t.strides(s)
	last := first + (t.height-1)*down
	if across != 1 || min(first, last) < 0 || 4*(max(first, last)+whole(t.width)) > len(data) {
		return v, false
	}
	return view{unsafe.Pointer(&data[4*first]), 4 * down, blockBytes}, true
}

func (t *tile) run(steps []step, folding bool) {
	views, blocks := t.views, ceilDiv(t.width, block)
	for i := range steps {
		s := &steps[i]
		switch {
		case s.op == kernel.Fold:
			if folding {
				t.fold(s)
			}
		case blocks == 0 && !s.narrow && s.op != kernel.Store:
		case s.op == 0:
			p := pass{x: views[s.args[0]], y: views[s.args[1]], z: views[s.args[2]], rows: t.height, blocks: blocks, low: s.low, high: s.high}
			stored := false
			if s.narrow {
				p.blocks = 1
			} else if s.place >= 0 && t.width%block == 0 {
				p.r, stored = t.inPlace(s)
			}
			if !stored {
				_, p.r, _ = t.slot(s)
			}
			views[s.result] = p.r
			t.set.run(s.routine, &p)
		case s.op == kernel.Total:
			views[s.result] = t.total
		case s.op == kernel.Store:
			t.store(s)
		default:
			views[s.result] = t.load(s)
		}
	}
}

// firstLanes has, from block−n on, a mask of the first n lanes.
var firstLanes = func() (mask [2 * block]uint32) {
	portableCount(mask[:block], yes, 0)
	return mask
}()

func (t *tile) fold(s *step) {
	identity := t.views[s.args[2]]
	if t.views[s.result] = identity; t.width > 0 {
		_, t.views[s.result], _ = t.slot(s)
		mask := view{at: unsafe.Pointer(&firstLanes[whole(t.width)-t.width])}
		t.set.run(s.routine, &pass{r: t.views[s.result], x: t.views[s.args[0]], y: mask, z: identity, rows: t.height, blocks: ceilDiv(t.width, block)})
	}
}

func (t *tile) load(s *step) view {
	if s.op == kernel.Load && s.width == 4 {
		if v, ok := t.inPlace(s); ok {
			return v
		}
	}
	lanes, v, width := t.slot(s)
	first, height, pitch := int(t.places[s.place]), t.height, v.pitch/4
	down, across := t.strides(s)
	if down == 0 {
		height, v.pitch = 1, 0
	}
	for row := range height {
		line, at := lanes[row*pitch:][:pitch], first+row*down
		switch data := t.buffers[s.buffer]; {
		case s.op == kernel.Coordinate:
			count(line, uint32(at), uint32(across))
		case len(data) == 0 && t.width == 0: // a fold of nothing
			clear(line)
		case s.width == 4 && across == 1:
			clear(line[copy(line[:width], launch.Slice[uint32](data)[at:at+width]):])
		case s.width == 4:
			readLine(line, width, launch.Slice[uint32](data), at, across)
		case s.width == 2:
			readLine(line, width, launch.Slice[uint16](data), at, across)
		default:
			readLine(line, width, data, at, across)
		}
	}
	return v
}

// readLine clears the spare lanes, since what was left in them may be subnormal, and so slow.
func readLine[T word](line []uint32, width int, data []T, at, step int) {
	for i := range line[:width] {
		line[i] = uint32(data[at])
		at += step
	}
	clear(line[width:])
}

func (t *tile) store(s *step) {
	from, data, first, width := t.views[s.args[0]], t.buffers[s.buffer], int(t.places[s.place]), t.width
	down, across := t.strides(s)
	if from.at == unsafe.Pointer(&data[s.width*first]) {
		return // its routine wrote it there
	}
	if s.narrow {
		width = 1
	}
	for row := range t.height {
		line, at := from.lanes(row, 0), first+row*down
		if from.step != 0 {
			line = unsafe.Slice(&line[0], width)
		}
		switch {
		case s.width == 4 && across == 1 && from.step != 0:
			copy(launch.Slice[uint32](data)[at:at+width], line)
		case s.width == 4:
			writeLine(launch.Slice[uint32](data), at, across, line, width)
		case s.width == 2:
			writeLine(launch.Slice[uint16](data), at, across, line, width)
		default:
			writeLine(data, at, across, line, width)
		}
	}
}

// writeLine repeats a line that is shorter than the width.
func writeLine[T word](data []T, at, step int, line []uint32, width int) {
	for ; width > 0; width -= len(line) {
		for _, v := range line[:min(width, len(line))] {
			data[at] = T(v)
			at += step
		}
	}
}
