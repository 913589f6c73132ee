package vector

import (
	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/graph/ir"
)

// form is what is known of a register's lanes. Most indexes and masks are never written out
// lane by lane, which lets a load be a slice of its buffer.
type form uint8

const (
	general form = iota
	uniform      // all are a
	ramp         // lane i is a + i×b
	span         // those from a up to b are true
)

// yes is true, so that logic and selection are bitwise.
const yes = ^uint32(0)

type register struct {
	form form
	a, b int32
	// lanes is nil until they are written out. It may be own, another register's or a buffer's.
	lanes, own []uint32
}

type machine struct {
	*kernel.Kernel
	registers []register
	buffers   [][]byte
	scalars   []uint32
	shared    []uint32
	group     int
	everyLane register
	one       [4]uint32 // the result and operands of a uniform instruction
}

func (r *register) set(f form, a, b int32) {
	if f == ramp && b == 0 {
		f = uniform
	}
	if r.form != f || r.a != a || r.b != b {
		r.form, r.a, r.b, r.lanes = f, a, b, nil
	}
}

func (m *machine) setSpan(r *register, from, to int64) {
	switch from, to = max(from, 0), min(to, int64(m.Threads)); {
	case from >= to:
		r.set(uniform, 0, 0)
	case to-from == int64(m.Threads):
		r.set(uniform, -1, 0)
	default:
		r.set(span, int32(from), int32(to))
	}
}

// asSpan returns the true lanes of a mask, if they are known to lie together.
func (m *machine) asSpan(r *register) (from, to int, ok bool) {
	if r.form == uniform {
		return 0, m.Threads & int(r.a), true
	}
	return int(r.a), int(r.b), r.form == span
}

func (m *machine) room(r *register) []uint32 {
	if r.own == nil {
		r.own = make([]uint32, m.Threads)
	}
	return r.own
}

// result returns lanes for an instruction to fill.
func (m *machine) result(r *register) []uint32 {
	r.form, r.lanes = general, m.room(r)
	return r.lanes
}

func (m *machine) lanes(r *register) []uint32 {
	if r.lanes != nil {
		return r.lanes
	}
	if r.lanes = m.room(r); r.form == span {
		clear(r.lanes)
		for i := r.a; i < r.b; i++ {
			r.lanes[i] = yes
		}
	} else {
		count(r.lanes, uint32(r.a), uint32(r.b))
	}
	return r.lanes
}

// alias makes r what from is, for as long as from does not change.
func (r *register) alias(from *register) {
	if from.form == general {
		r.form, r.lanes = general, from.lanes
	} else {
		r.set(from.form, from.a, from.b)
	}
}

func (m *machine) assign(r, from *register) {
	if from.form == general {
		copy(m.result(r), from.lanes)
	} else {
		r.alias(from)
	}
}

func (m *machine) run(body []kernel.ID) {
	for _, id := range body {
		in, r := &m.Instrs[id], &m.registers[id]
		x, y, z := &m.registers[in.Args[0]], &m.registers[in.Args[1]], &m.registers[in.Args[2]]
		// Much of a kernel is arithmetic on single integers.
		if in.Type == kernel.Int && in.Op >= kernel.Add && in.Op <= kernel.Sar && x.form == uniform && y.form == uniform {
			r.set(uniform, int32(kernel.Integers(in.Op, uint32(x.a), uint32(y.a))), 0)
			continue
		}
		switch in.Op {
		case kernel.Const:
			if in.Type == kernel.Bool {
				r.set(uniform, -int32(in.Imm), 0)
			} else {
				r.set(uniform, int32(in.Imm), 0)
			}
		case kernel.Scalar:
			r.set(uniform, int32(m.scalars[in.Imm]), 0)
		case kernel.Lane:
			r.set(ramp, 0, 1)
		case kernel.Group:
			r.set(uniform, int32(m.group), 0)
		case kernel.Bitcast:
			r.alias(x)
		case kernel.Var, kernel.Get:
			m.assign(r, x)
		case kernel.Set:
			m.assign(x, y)
		case kernel.Loop:
			for turn := range m.first(x) {
				r.set(uniform, turn, 0)
				m.run(in.Body)
			}
		case kernel.If:
			if m.first(x) != 0 {
				m.run(in.Body)
			}
		case kernel.Barrier:
		case kernel.Load, kernel.Store, kernel.Claim, kernel.Peek, kernel.Poke:
			m.access(in, r, x, y, z)
		case kernel.Fold:
			m.fold(ir.Fn(in.Imm), in.Type, r, m.lanes(x), int(y.a))
		case kernel.Smallest:
			m.smallest(in.Imm, int(m.first(x)), int(y.a), int(z.a))
		default:
			m.compute(in, r, x, y, z)
		}
	}
}

// first returns a register that is the same in every lane.
func (m *machine) first(r *register) int32 {
	if r.form == uniform {
		return r.a
	}
	return int32(m.lanes(r)[0])
}

func (m *machine) compute(in *kernel.Instr, r, x, y, z *register) {
	t := m.Instrs[in.Args[0]].Type
	if in.Args[1] == 0 {
		y = x
	}
	if in.Args[2] == 0 {
		z = x
	}
	switch {
	case x.form == uniform && y.form == uniform && z.form == uniform:
		m.one = [4]uint32{0, uint32(x.a), uint32(y.a), uint32(z.a)}
		portable[routineFor[t][in.Op]](m.one[:1], m.one[1:2], m.one[2:3], m.one[3:])
		r.set(uniform, int32(m.one[0]), 0)
	case t == kernel.Int && m.affine(in.Op, r, x, y), t == kernel.Bool && m.masked(in.Op, r, x, y, z):
	case t == kernel.Int && in.Op == kernel.Div && y.form == uniform:
		divide(m.result(r), m.lanes(x), uint32(y.a))
	default:
		best.apply(routineFor[t][in.Op], m.result(r), m.lanes(x), m.lanes(y), m.lanes(z))
	}
}

// affine does integer arithmetic whose result has a form, and reports whether it did.
func (m *machine) affine(op kernel.Op, r, x, y *register) bool {
	if x.form == general || y.form == general {
		return false
	}
	first, step := int64(x.a), int64(x.b)
	last := first + step*int64(m.Threads-1)
	rising := y.form == uniform && step > 0 && last == int64(int32(last))
	// upTo counts the lanes below n.
	upTo := func(n int32) int64 { return (max(int64(n)-first, 0) + step - 1) / step }
	switch {
	case op == kernel.Add:
		r.set(ramp, x.a+y.a, x.b+y.b)
	case op == kernel.Sub:
		r.set(ramp, x.a-y.a, x.b-y.b)
	case op == kernel.Mul && (x.b == 0 || y.b == 0):
		r.set(ramp, x.a*y.a, x.a*y.b+x.b*y.a)
	case op == kernel.Div && y.form == uniform && y.a == 1, op == kernel.Shr && y.form == uniform && y.a == 0:
		r.alias(x)
	case !rising:
		return false
	case op == kernel.Less:
		m.setSpan(r, 0, upTo(y.a))
	case op == kernel.Below && y.a >= 0:
		m.setSpan(r, upTo(0), upTo(y.a))
	case op == kernel.Div && first >= 0 && y.a > 0 && x.a/y.a == int32(last)/y.a:
		r.set(uniform, x.a/y.a, 0)
	case op == kernel.Shr && first >= 0 && x.a>>y.a == int32(last)>>y.a:
		r.set(uniform, x.a>>y.a, 0)
	default:
		return false
	}
	return true
}

// masked does logic that the form of a mask decides, and reports whether it did.
func (m *machine) masked(op kernel.Op, r, x, y, z *register) bool {
	if op == kernel.And && y.form == uniform {
		x, y = y, x
	}
	switch {
	case x.form == uniform && x.a != 0 && (op == kernel.Select || op == kernel.And):
		r.alias(y)
	case x.form == uniform && op == kernel.Select:
		r.alias(z)
	case x.form == uniform && op == kernel.And:
		r.alias(x)
	case op == kernel.And && x.form == span && y.form == span:
		m.setSpan(r, int64(max(x.a, y.a)), int64(min(x.b, y.b)))
	default:
		return false
	}
	return true
}
