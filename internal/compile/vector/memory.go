package vector

import (
	"sync/atomic"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/work/launch"
)

const outside = "a kernel reads outside its buffer"

func (m *machine) access(in *kernel.Instr, r, index, mask, value *register) {
	switch in.Op {
	case kernel.Peek:
		m.loadWords(r, m.shared[in.Imm:], index, &m.everyLane, false)
		return
	case kernel.Poke:
		m.storeWords(m.shared[in.Imm:], index, mask, value)
		return
	}
	switch data, b := m.buffers[in.Imm], m.Buffers[in.Imm]; {
	case in.Op == kernel.Claim:
		m.claim(launch.Slice[int32](data), index, mask, value)
	case in.Op == kernel.Load && b.Width == 4:
		m.loadWords(r, launch.Slice[uint32](data), index, mask, !b.Written)
	case in.Op == kernel.Load && b.Width == 2:
		load(m, r, launch.Slice[uint16](data), index, mask)
	case in.Op == kernel.Load:
		load(m, r, data, index, mask)
	case b.Width == 4:
		m.storeWords(launch.Slice[uint32](data), index, mask, value)
	case b.Width == 2:
		store(m, launch.Slice[uint16](data), index, mask, value)
	default:
		store(m, data, index, mask, value)
	}
}

// stretch returns the words that lanes from up to to touch, if they lie together.
func (m *machine) stretch(data []uint32, index, mask *register) (words []uint32, from, to int) {
	from, to, ok := m.asSpan(mask)
	if !ok || from == to || index.form != ramp || index.b != 1 {
		return nil, 0, 0
	}
	return data[int(index.a)+from : int(index.a)+to : len(data)], from, to
}

func (m *machine) loadWords(r *register, data []uint32, index, mask *register, steady bool) {
	switch words, from, to := m.stretch(data[:len(data):len(data)], index, mask); {
	case words == nil && (index.form == uniform && mask.form == uniform || mask.form == uniform && mask.a == 0):
		load(m, r, data, index, mask)
	case words == nil && mask.form == general && index.form == ramp && index.b == 1 && index.a >= 0 && int(index.a)+m.Threads <= len(data):
		best.apply(andBits, m.result(r), data[index.a:], mask.lanes, mask.lanes)
	case words == nil:
		if !gather(m.result(r), data, m.lanes(index), m.lanes(mask)) {
			panic(outside)
		}
	case steady && len(words) == m.Threads:
		r.form, r.lanes = general, words
	default:
		lanes := m.result(r)
		clear(lanes[:from])
		copy(lanes[from:], words)
		clear(lanes[to:])
	}
}

func (m *machine) storeWords(data []uint32, index, mask, value *register) {
	if words, from, _ := m.stretch(data, index, mask); words != nil {
		copy(words, m.lanes(value)[from:])
	} else {
		store(m, data, index, mask, value)
	}
}

type word interface{ uint8 | uint16 | uint32 }

func load[T word](m *machine, r *register, data []T, index, mask *register) {
	from, to, together := m.asSpan(mask)
	switch {
	case together && from == to:
		r.set(uniform, 0, 0)
	case mask.form == uniform && index.form == uniform:
		r.set(uniform, int32(data[index.a]), 0)
	case together:
		lanes := m.result(r)
		clear(lanes[:from])
		clear(lanes[to:])
		lanes = lanes[from:to]
		for i, at := range m.lanes(index)[from:to][:len(lanes)] {
			lanes[i] = uint32(data[at])
		}
	case !portableGather(m.result(r), data, m.lanes(index), mask.lanes):
		panic(outside)
	}
}

// gather reads the live places of data, and reports whether all were inside it.
var gather = portableGather[uint32]

func portableGather[T word](r []uint32, data []T, places, live []uint32) bool {
	for i := range r {
		switch {
		case live[i] == 0:
			r[i] = 0
		case uint64(places[i]) >= uint64(len(data)):
			return false
		default:
			r[i] = uint32(data[places[i]])
		}
	}
	return true
}

func store[T word](m *machine, data []T, index, mask, value *register) {
	if mask.form == uniform && mask.a == 0 {
		return
	}
	places, values := m.lanes(index), m.lanes(value)
	for i, live := range m.lanes(mask) {
		if live != 0 {
			data[places[i]] = T(values[i])
		}
	}
}

func (m *machine) claim(data []int32, index, mask, value *register) {
	places, values := m.lanes(index), m.lanes(value)
	for i, live := range m.lanes(mask) {
		for live != 0 {
			at, v := &data[places[i]], int32(values[i])
			if old := atomic.LoadInt32(at); old >= v || atomic.CompareAndSwapInt32(at, old, v) {
				break
			}
		}
	}
}
