package plan

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/internal/work/ledger"
)

// maxPieces is the most parts of a value that each of its readers follows one by one.
// Past it the first reader counts as a writer, and the rest follow just that: n parts
// with m readers then make n + m edges, not n × m.
const maxPieces = 256

// hazards is what each part of each storage has been used by. Steps and readers are numbered from 1.
type hazards struct {
	histories []ranges[history]
	// readers holds lists, which pieces can share when one is cut.
	readers []reader
	deps    []int
}

type (
	history struct{ writer, readers int }
	reader  struct{ step, next int }
)

// find gives each step the earlier steps that it conflicts with. A use of device memory
// counts from the multiple of align before it, as a back end may reach it only from there.
func (z *hazards) find(steps []Step, storages []Storage, align int) {
	z.histories, z.readers = zeroed(z.histories, len(storages)), z.readers[:0]
	var kept slab[int]
	for i := range steps {
		s := &steps[i]
		z.deps = z.deps[:0]
		for _, u := range s.Uses {
			if space := storages[u.Storage].Space; space == Constant || space == DeviceInput || space == PinnedInput {
				continue
			}
			if u.Offset > 0 && u.Size > 0 && storages[u.Storage].Space != Pinned {
				before := u.Offset % align
				u.Offset, u.Size = u.Offset-before, u.Size+before
			}
			joins := s.Kind != Download && s.Kind != Output && z.histories[u.Storage].count(u.Ref) > maxPieces
			z.histories[u.Storage].each(u.Ref, func(_ Ref, h *history) {
				if h.writer != 0 {
					z.deps = append(z.deps, h.writer-1)
				}
				if u.Mode == ledger.Read && !joins {
					z.readers = append(z.readers, reader{i + 1, h.readers})
					h.readers = len(z.readers)
					return
				}
				for r := h.readers; r != 0; r = z.readers[r-1].next {
					z.deps = append(z.deps, z.readers[r-1].step-1)
				}
				*h = history{writer: i + 1}
			})
		}
		slices.Sort(z.deps)
		s.deps = kept.clone(slices.DeleteFunc(slices.Compact(z.deps), func(d int) bool { return d == i }))
	}
}

// phase orders the steps of a stage.
func (k Kind) phase() int { return max(int(k)-int(Upload), 0) }

// schedule puts each step in the earliest stage that it can be in, except that
// outputs are read last, and returns the steps in the order of issue. On a queue
// with barriers that is level by level, which needs the fewest.
func schedule(steps []Step, queue Queue) []Step {
	levels, last := make([]int, len(steps)), 0
	awaited := make([]bool, len(steps)) // by something other than an output
	for i := range steps {
		s := &steps[i]
		for _, d := range s.deps {
			stage := steps[d].Stage
			if steps[d].Kind.phase() > s.Kind.phase() {
				stage++
			}
			s.Stage, awaited[d] = max(s.Stage, stage), awaited[d] || s.Kind != Output
		}
		for _, d := range s.deps {
			if queue == Barriers && s.Kind.OnDevice() && steps[d].Stage == s.Stage {
				levels[i] = max(levels[i], levels[d]+1)
			}
		}
		last = max(last, s.Stage)
	}
	order := make([]int, len(steps))
	for i := range steps {
		if s := &steps[i]; s.Kind == Output || s.Kind == Download && !awaited[i] {
			s.Stage = last
		}
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(steps[a].Stage-steps[b].Stage, steps[a].Kind.phase()-steps[b].Kind.phase(), levels[a]-levels[b], a-b)
	})
	if slices.IsSorted(order) {
		return steps
	}
	position, sorted := make([]int, len(steps)), make([]Step, len(steps))
	for to, from := range order {
		position[from] = to
	}
	for to, from := range order {
		sorted[to] = steps[from]
		for k, d := range sorted[to].deps {
			sorted[to].deps[k] = position[d]
		}
		slices.Sort(sorted[to].deps)
	}
	return sorted
}
