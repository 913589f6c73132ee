package vector

import (
	"slices"
	"unsafe"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/work/launch"
)

// grid is where a tile's elements are: the first, and the steps to the next row and the next column.
type grid struct{ first, down, across int }

func (t *tile) grid(place int) grid {
	return grid{int(t.places[place]), int(t.rows.innermost().steps[place]), int(t.columns.innermost().steps[place])}
}

func (g grid) from(row, column int) grid {
	g.first += row*g.down + column*g.across
	return g
}

// inPlace returns a view of a buffer's words, if the tile's whole blocks are inside it.
func (t *tile) inPlace(s *step) (v view, ok bool) {
	data, g := t.buffers[s.buffer], t.grid(s.place)
	last := g.from(t.height-1, 0).first
	if g.across != 1 || min(g.first, last) < 0 || 4*(max(g.first, last)+whole(t.width)) > len(data) {
		return v, false
	}
	return view{unsafe.Pointer(&data[4*g.first]), 4 * g.down, blockBytes}, true
}

// guarded returns the columns of a row, out of so many, that a load's guards let through.
func (t *tile) guarded(s *step, row, width int) stretch {
	from, to := 0, width
	for i, limit := range s.limits {
		g, limit := t.grid(s.place+1+i).from(row, 0), int(limit)
		if g.across < 0 {
			g.first, g.across = limit-1-g.first, -g.across
		}
		if g.across > 0 {
			from, to = max(from, ceilDiv(-g.first, g.across)), min(to, ceilDiv(limit-g.first, g.across))
		} else if g.first < 0 || g.first >= limit {
			to = 0
		}
	}
	if from >= to {
		return stretch{}
	}
	return stretch{from, to - from}
}

func (t *tile) load(s *step) view {
	lanes, v, height, width := t.slot(s)
	// Rows are moved together if guards treat them alike, as they do between two that are whole.
	rows, columns := height, stretch{0, width}
	if s.limits != nil {
		columns = t.guarded(s, 0, width)
		if slices.ContainsFunc(t.rows.innermost().steps[s.place+1:][:len(s.limits)], moves) && min(columns.n, t.guarded(s, height-1, width).n) < width {
			rows = 1
		}
	}
	if s.op == kernel.Load && s.width == 4 && rows == height && columns.n == width {
		if v, ok := t.inPlace(s); ok {
			return v
		}
	}
	source, pitch := t.grid(s.place), whole(width)
	if s.op == kernel.Coordinate {
		for row := range height {
			count(lanes[row*pitch:][:pitch], uint32(source.from(row, 0).first), uint32(source.across))
		}
		return v
	}
	// What was left in spare lanes may be subnormal, and so slow.
	data := t.buffers[s.buffer]
	if columns.n < pitch || rows < height || len(data) == 0 {
		clear(lanes[:height*pitch])
	}
	if len(data) == 0 && t.width == 0 {
		return v // for a fold of nothing
	}
	for row := 0; row < height; row += rows {
		if row > 0 {
			columns = t.guarded(s, row, width)
		}
		to, from := grid{0, pitch, 1}.from(row, columns.first), source.from(row, columns.first)
		switch s.width {
		case 4:
			moveWords(lanes, to, launch.Slice[uint32](data), from, rows, columns.n)
		case 2:
			move(lanes, to, launch.Slice[uint16](data), from, rows, columns.n)
		default:
			move(lanes, to, data, from, rows, columns.n)
		}
	}
	return v
}

func (t *tile) gather(s *step) view {
	lanes, v, height, width := t.slot(s)
	data := t.buffers[s.buffer]
	for row := range height {
		var operands [2][]uint32
		for i := range operands {
			from := t.views[s.args[i]]
			if operands[i] = from.lanes(row, 0); from.step == 0 {
				t.spread[i] = resized(t.spread[i], whole(width))
				count(t.spread[i], operands[i][0], 0)
				operands[i] = t.spread[i]
			}
			operands[i] = unsafe.Slice(&operands[i][0], width)
		}
		line, places, live := lanes[row*whole(width):][:width], operands[0], operands[1]
		var inside bool
		switch blocks := width / block * block; s.width {
		case 4:
			words := launch.Slice[uint32](data)
			inside = (blocks == 0 || gather(line[:blocks], words, places, live)) && portableGather(line[blocks:], words, places[blocks:], live[blocks:])
		case 2:
			inside = portableGather(line, launch.Slice[uint16](data), places, live)
		default:
			inside = portableGather(line, data, places, live)
		}
		if !inside && t.width > 0 { // a fold of nothing may have nothing to read
			panic(outside)
		}
	}
	return v
}

func (t *tile) store(s *step) {
	v, data, to, width := t.views[s.args[0]], t.buffers[s.buffer], t.grid(s.place), t.width
	if v.at == unsafe.Pointer(&data[s.width*to.first]) {
		return // its routine wrote it there
	}
	if s.narrow {
		width = 1
	}
	// A view of a buffer may run backwards.
	from := grid{max(-v.pitch/4, 0) * (t.height - 1), v.pitch / 4, min(v.step, 1)}
	lanes := unsafe.Slice((*uint32)(unsafe.Add(v.at, -4*from.first)), max(from.first, from.from(t.height-1, 0).first)+(width-1)*from.across+1)
	switch s.width {
	case 4:
		moveWords(launch.Slice[uint32](data), to, lanes, from, t.height, width)
	case 2:
		move(launch.Slice[uint16](data), to, lanes, from, t.height, width)
	default:
		move(data, to, lanes, from, t.height, width)
	}
}

func moveWords(dst []uint32, to grid, src []uint32, from grid, height, width int) {
	if to.across != 1 || from.across != 1 || width < 2 {
		move(dst, to, src, from, height, width)
		return
	}
	for row := range height {
		copy(dst[to.from(row, 0).first:][:width], src[from.from(row, 0).first:][:width])
	}
}

// move copies elements. A transposition goes down the columns, so that it uses each of a buffer's cache lines whole.
func move[D, S word](dst []D, to grid, src []S, from grid, height, width int) {
	if height > 1 && (from.down == 1 && from.across > block || to.down == 1 && to.across > block || width == 1) {
		to.down, to.across, from.down, from.across, height, width = to.across, to.down, from.across, from.down, width, height
	}
	for row := range height {
		i, j := to.from(row, 0).first, from.from(row, 0).first
		for range width {
			dst[i] = D(src[j])
			i, j = i+to.across, j+from.across
		}
	}
}
