package vector

import (
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
)

// linear is an integer of a nest that moves evenly along each axis. It wraps as a kernel's integers do.
type linear struct {
	origin int32
	// steps has one for each coordinate, or is nil if the integer does not move.
	steps []int32
	// uneven is set instead if it is no such integer.
	uneven bool
}

func (l linear) step(coordinate int) int32 {
	if l.steps == nil {
		return 0
	}
	return l.steps[coordinate]
}

// scope is a nest with the scalars of a launch.
type scope struct {
	*kernel.Kernel
	// linears has one for each instruction.
	linears []linear
	// sizes and coordinates have the axes of each role, outermost first.
	sizes, coordinates [kernel.Roles][]int
}

func newScope(k *kernel.Kernel, scalars []uint32) *scope {
	s, rank := &scope{Kernel: k, linears: make([]linear, len(k.Instrs))}, 0
	for _, in := range k.Instrs {
		if in.Op == kernel.Coordinate {
			rank = max(rank, int(in.Imm)+1)
		}
	}
	for id, in := range k.Instrs {
		l, x, y := &s.linears[id], s.linears[in.Args[0]], s.linears[in.Args[1]]
		switch in.Op {
		case kernel.Const:
			l.origin = int32(in.Imm)
		case kernel.Scalar:
			l.origin = int32(scalars[in.Imm])
		case kernel.Coordinate:
			l.steps = make([]int32, rank)
			l.steps[in.Imm] = 1
		case kernel.Axis:
			s.sizes[in.Imm] = append(s.sizes[in.Imm], int(y.origin))
			s.coordinates[in.Imm] = append(s.coordinates[in.Imm], int(k.Instrs[in.Args[0]].Imm))
		case kernel.Add, kernel.Sub, kernel.Mul:
			at := func(x, y int32) int32 { return int32(kernel.Integers(in.Op, uint32(x), uint32(y))) }
			if l.origin = at(x.origin, y.origin); in.Type == kernel.Int && (x.steps != nil || y.steps != nil) {
				for d := range rank {
					l.steps = append(l.steps, at(x.origin+x.step(d), y.origin+y.step(d))-l.origin)
				}
			}
			l.uneven = x.uneven || y.uneven || in.Op == kernel.Mul && x.steps != nil && y.steps != nil
		default:
			l.uneven = true
		}
	}
	return s
}

// guards returns the integers that a mask tests, and their limits, if it is true just where each is from 0 up to its limit.
func (s *scope) guards(mask kernel.ID) (tested []linear, limits []int32, ok bool) {
	switch in := &s.Instrs[mask]; in.Op {
	case kernel.And:
		tested, limits, ok = s.guards(in.Args[0])
		more, theirs, also := s.guards(in.Args[1])
		return append(tested, more...), append(limits, theirs...), ok && also
	case kernel.Below:
		x, limit := s.linears[in.Args[0]], s.linears[in.Args[1]]
		return []linear{x}, []int32{limit.origin}, !x.uneven && !limit.uneven && limit.steps == nil
	default:
		return nil, nil, in.Op == kernel.Const && in.Imm != 0
	}
}

// axis has a step for each of some linears.
type axis struct {
	size  int
	steps []int32
}

// axes are counted as one, outermost first. There is at least one.
type axes []axis

// axes returns those of some roles, as few as the linears allow.
func (s *scope) axes(linears []linear, roles ...kernel.Role) (list axes) {
	for _, role := range roles {
		for i, coordinate := range s.coordinates[role] {
			next := axis{s.sizes[role][i], make([]int32, len(linears))}
			joins := len(list) > 0
			for f, l := range linears {
				next.steps[f] = l.step(coordinate)
				joins = joins && int(list[len(list)-1].steps[f]) == int(next.steps[f])*next.size
			}
			switch {
			case next.size == 1:
			case len(list) > 0 && (next.size == 0 || list[0].size == 0):
				// Of an empty whole it matters only which linears move.
				for _, a := range list {
					for f, step := range a.steps {
						next.steps[f] |= step
					}
				}
				list = axes{{0, next.steps}}
			case joins:
				list[len(list)-1] = axis{list[len(list)-1].size * next.size, next.steps}
			default:
				list = append(list, next)
			}
		}
	}
	if list == nil {
		return axes{{1, make([]int32, len(linears))}}
	}
	return list
}

func (s *scope) size(role kernel.Role) int {
	size := 1
	for _, n := range s.sizes[role] {
		size *= n
	}
	return size
}

func (a axes) innermost() *axis { return &a[len(a)-1] }

// split returns the innermost axis apart from the others.
func (a axes) split() (outer, inner axes) {
	if len(a) == 1 {
		return axes{{1, make([]int32, len(a[0].steps))}}, a
	}
	return a[:len(a)-1], a[len(a)-1:]
}

// move adds to each linear's value how far it moves up to a place. It returns how many places
// from there on are along the innermost axis.
func (a axes) move(values []int32, place int) (run int) {
	for d := len(a) - 1; d >= 0; d-- {
		at := place
		if d > 0 {
			place, at = place/a[d].size, place%a[d].size
		}
		if d == len(a)-1 {
			run = a[d].size - at
		}
		for f, step := range a[d].steps {
			values[f] += int32(at) * step
		}
	}
	return run
}

// table has the values of each of some linears at a number of places.
type table struct {
	values [][]int32
	start  []int32
}

// fill sets t to n places from first on. origins, if not nil, has the values at place 0.
func (t *table) fill(a axes, origins []int32, first, n int) {
	steps := a.innermost().steps
	t.values, t.start = resized(t.values, len(steps)), resized(t.start, len(steps))
	for f := range t.values {
		t.values[f] = resized(t.values[f], n)
	}
	for done := 0; done < n; {
		clear(t.start)
		copy(t.start, origins)
		end := min(done+a.move(t.start, first+done), n)
		for f, value := range t.start {
			values, step := t.values[f][done:end], steps[f]
			for i := range values {
				values[i] = value
				value += step
			}
		}
		done = end
	}
}

// resized returns a slice of n elements, which hold anything.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
