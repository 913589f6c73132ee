package vector

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
)

// factor is an operand of a product: a matrix, of lines by depth, for each place in the batch.
type factor struct {
	buffer int
	// origins has that of its index, and then those of its guards. An element is padding unless
	// each guard is from 0 up to its limit.
	origins, limits     []int32
	batch, lines, depth axes
}

func (s *scope) factor(load kernel.ID, lines kernel.Role) *factor {
	in := &s.Instrs[load]
	f, linears := &factor{buffer: int(in.Imm), limits: []int32{0}}, []linear{s.linears[in.Args[0]]}
	var guard func(mask *kernel.Instr)
	guard = func(mask *kernel.Instr) {
		switch mask.Op {
		case kernel.And:
			guard(&s.Instrs[mask.Args[0]])
			guard(&s.Instrs[mask.Args[1]])
		case kernel.Below:
			linears, f.limits = append(linears, s.linears[mask.Args[0]]), append(f.limits, s.linears[mask.Args[1]].origin)
		}
	}
	guard(&s.Instrs[in.Args[1]])
	for _, l := range linears {
		f.origins = append(f.origins, l.origin)
	}
	f.batch, f.lines, f.depth = s.axes(linears, kernel.Batch), s.axes(linears, lines), s.axes(linears, kernel.Depth)
	return f
}

// reader finds the elements of a block of a factor.
type reader struct {
	*factor
	data         []float32
	corner       []int32
	line, depths table
	// edges marks the lines that may have padding.
	edges []bool
}

// seek chooses the block's lines.
func (r *reader) seek(batch int, lines stretch) {
	r.corner = append(r.corner[:0], r.origins...)
	r.batch.move(r.corner, batch)
	r.line.fill(r.lines, r.corner, lines.first, lines.n)
	r.edges = resized(r.edges, lines.n)
}

// descend chooses the block's places along some axes of the depth.
func (r *reader) descend(depth axes, places stretch) {
	r.depths.fill(depth, nil, places.first, places.n)
	clear(r.edges)
	for g := 1; g < len(r.limits); g++ {
		least, most := -int64(slices.Min(r.depths.values[g])), int64(r.limits[g])-int64(slices.Max(r.depths.values[g]))
		for i, v := range r.line.values[g] {
			if int64(v) < least || int64(v) >= most {
				r.edges[i] = true
			}
		}
	}
}

func (r *reader) inside(line, k int) bool {
	for g := 1; g < len(r.limits); g++ {
		if uint32(r.line.values[g][line]+r.depths.values[g][k]) >= uint32(r.limits[g]) {
			return false
		}
	}
	return true
}

// point sets where a strip's runs of n elements are, so many past their places. Spare rows repeat the last.
func (r *reader) point(runs [][stripRows]*float32, rows stretch, past, n int, padding *float32) {
	depths := r.depths.values[0][:len(runs)]
	starts := r.data[:max(len(r.data)-n+1, 0)]
	for i := range stripRows {
		line := rows.first + min(i, rows.n-1)
		first := r.line.values[0][line] + int32(past)
		if !r.edges[line] {
			for k, depth := range depths {
				runs[k][i] = &starts[first+depth]
			}
			continue
		}
		for k, depth := range depths {
			if r.inside(line, k) {
				runs[k][i] = &starts[first+depth]
			} else {
				runs[k][i] = padding
			}
		}
	}
}

// copyLine puts a line's elements in dst, so many apart.
func (r *reader) copyLine(dst []float32, apart, line int) {
	data, first, at := r.data, r.line.values[0][line], 0
	if !r.edges[line] {
		for _, depth := range r.depths.values[0] {
			dst[at] = data[first+depth]
			at += apart
		}
		return
	}
	for k, depth := range r.depths.values[0] {
		if dst[k*apart] = 0; r.inside(line, k) {
			dst[k*apart] = data[first+depth]
		}
	}
}

// pack copies the block into panels, with zeros past its last line.
func (r *reader) pack(panels []float32) {
	lines, depths := r.line.values[0], r.depths.values[0]
	for first := 0; first < len(lines); first += block {
		panel, some := panels[first*len(depths):][:block*len(depths)], lines[first:min(first+block, len(lines))]
		together := len(some) == block
		for i, at := range some {
			together = together && at == some[0]+int32(i) && !r.edges[first+i]
		}
		if together {
			for k, depth := range depths {
				row := [block]float32(r.data[some[0]+depth:])
				*(*[block]float32)(panel[k*block:]) = row
			}
			continue
		}
		if len(some) < block {
			clear(panel)
		}
		for i := range some {
			r.copyLine(panel[i:], block, first+i)
		}
	}
}
