package vector

import (
	"math"
	"slices"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
)

// fold combines each team's lanes.
func (m *machine) fold(fn ir.Fn, t kernel.Type, r *register, values []uint32, team int) {
	lanes := m.result(r)
	if copy(lanes, values); team == 1 {
		return
	}
	for members := range slices.Chunk(lanes, team) {
		switch {
		case fn == ir.FnAdd:
			halve(kernel.Add, t, members)
		case fn == ir.FnMul:
			halve(kernel.Mul, t, members)
		case t == kernel.Float:
			extreme(fn, launch.Slice[float32](launch.Bytes(members)))
		default:
			extreme(fn, launch.Slice[int32](launch.Bytes(members)))
		}
		if team == m.Threads {
			r.set(uniform, int32(members[0]), 0)
		} else {
			portableCount(members, members[0], 0)
		}
	}
}

// halve combines the upper half of values with the lower, until the first has all.
func halve(op kernel.Op, t kernel.Type, values []uint32) {
	for n := len(values) / 2; n > 0; n /= 2 {
		if low, high := values[:n], values[n:2*n]; n < block {
			portable[routineFor[t][op]](low, low, high, low)
		} else {
			best.apply(routineFor[t][op], low, low, high, low)
		}
	}
}

// extreme puts the largest or smallest of values first, or a NaN if there is one.
func extreme[T int32 | float32](fn ir.Fn, values []T) {
	best := values[0]
	for _, v := range values {
		if fn == ir.FnMax && v > best || fn == ir.FnMin && v < best || math.IsNaN(float64(v)) {
			best = v
		}
	}
	values[0] = best
}
