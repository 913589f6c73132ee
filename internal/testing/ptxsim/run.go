package ptxsim

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/troupe/troupe/driver"
)

const (
	lanes = 32
	// A global address has its buffer's number, from 1, above this bit.
	bufferShift = 40
	// sharedBase is where shared memory begins, as on a card.
	sharedBase = 1024
)

type register [lanes]uint64

// group is the threads that share memory.
type group struct {
	buffers [][]byte
	// starts has each buffer's offset in its allocation, which decides what is aligned.
	starts []int
	shared []byte
	warps  []*warp
	// waiting counts the warps at the barrier, and rounds the times that it has opened.
	waiting, rounds int
	gates           map[uint64]*gate
}

// warp's lanes run in step.
type warp struct {
	*group
	number, next int
	registers    []register
	// active has a bit for each lane whose predicate is true.
	active uint32
	// round is one more than that of the barrier at which it waits, or 0.
	round              int
	copies, multiplies pending
}

// step carries out an instruction, or reports false if the warp must wait and try again.
type step func(*warp, *instruction) bool

func (p *program) launch(cmd *driver.Command) (err error) {
	g, values, shared := new(group), map[string]uint64{"words": sharedBase}, p.shared
	for i, arg := range cmd.Args {
		switch arg.Kind {
		case driver.ArgLocal:
			shared += arg.Span.Size
		case driver.ArgBuffer:
			g.buffers, g.starts = append(g.buffers, bytesOf(arg.Span)), append(g.starts, arg.Span.Offset)
			values[p.params[i]] = uint64(len(g.buffers)) << bufferShift
		default:
			values[p.params[i]] = uint64(binary.LittleEndian.Uint32(arg.Value))
		}
	}
	g.shared = make([]byte, shared)
	for number := range cmd.Group[0] / lanes {
		w := &warp{group: g, number: number, registers: make([]register, len(p.registers))}
		for at, value := range p.numbers {
			w.registers[at] = register(slices.Repeat([]uint64{value}, lanes))
		}
		g.warps = append(g.warps, w)
	}
	across := cmd.Threads[0] / cmd.Group[0]
	for i := 0; i < across*cmd.Threads[1] && err == nil; i++ {
		values["%ctaid.x"], values["%ctaid.y"], values["%nctaid.x"] = uint64(i%across), uint64(i/across), uint64(across)
		err = p.run(g, values)
	}
	return err
}

//go:norace
func (p *program) begin(g *group, values map[string]uint64) {
	// Every float that nothing has written is a NaN.
	for i := range g.shared {
		g.shared[i] = 0xff
	}
	g.gates = map[uint64]*gate{}
	for _, w := range g.warps {
		w.next, w.copies, w.multiplies = 0, pending{}, pending{}
		for name, value := range values {
			if at, used := p.registers[name]; used {
				for lane := range lanes {
					w.registers[at][lane] = value
				}
			}
		}
		if at, used := p.registers["%tid.x"]; used {
			for lane := range lanes {
				w.registers[at][lane] = uint64(w.number*lanes + lane)
			}
		}
	}
}

// run lets each warp go on for as long as it can, so that one that lacks a wait gets far ahead.
//
//go:norace
func (p *program) run(g *group, values map[string]uint64) (err error) {
	var in *instruction
	defer func() {
		if r := recover(); r != nil {
			err = driver.Errorf(driver.ErrInvalid, "%.200s: %v", in.text, r)
		}
	}()
	p.begin(g, values)
	for moved := true; moved; {
		moved = false
		for _, w := range g.warps {
			for w.next < len(p.code) {
				in = &p.code[w.next]
				if w.choose(in); w.active != 0 && !in.run(w, in) {
					break
				}
				w.next, moved = w.next+1, true
			}
		}
	}
	for _, w := range g.warps {
		if w.next < len(p.code) {
			return driver.Errorf(driver.ErrInvalid, "warp %d waits for ever at %s", w.number, p.code[w.next].text)
		}
	}
	return nil
}

//go:norace
func (w *warp) choose(in *instruction) {
	if w.active = 1<<lanes - 1; in.guard < 0 {
		return
	}
	for lane, v := range &w.registers[in.guard] {
		if (v != 0) == in.negated {
			w.active &^= 1 << lane
		}
	}
}

// arg returns the first register of an operand.
//
//go:norace
func (w *warp) arg(in *instruction, i int) *register {
	return &w.registers[in.args[min(i, len(in.args)-1)].registers[0]]
}

// each makes a step of what each active lane does.
func each(fn func(w *warp, in *instruction, lane int)) step {
	return func(w *warp, in *instruction) bool {
		for lane := range lanes {
			if w.active>>lane&1 != 0 {
				fn(w, in, lane)
			}
		}
		return true
	}
}

// together makes a step of what a whole warp must do at once.
func together(fn func(w *warp, in *instruction)) step {
	return func(w *warp, in *instruction) bool {
		if w.active != 1<<lanes-1 {
			panic("the warp's lanes disagree")
		}
		fn(w, in)
		return true
	}
}

func barrier(w *warp, _ *instruction) bool {
	if w.round == 0 {
		w.round, w.waiting = w.rounds+1, w.waiting+1
	}
	if w.waiting == len(w.warps) {
		w.waiting, w.rounds = 0, w.rounds+1
	}
	if w.rounds < w.round {
		return false
	}
	w.round = 0
	return true
}

//go:norace
func (w *warp) address(in *instruction, i, lane int) uint64 {
	return w.arg(in, i)[lane] + in.args[i].offset
}

// memory returns size bytes, of global memory or of shared, that start at a multiple of align.
//
//go:norace
func (g *group) memory(address uint64, size, align int, global bool) []byte {
	data, at, start := g.shared, int(uint32(address))-sharedBase, 0
	if buffer := address>>bufferShift - 1; global {
		data, at, start = g.buffers[buffer], int(address&(1<<bufferShift-1)), g.starts[buffer]
	}
	if at < 0 || at+size > len(data) || (start+at)%align != 0 {
		panic(fmt.Sprintf("%d bytes at %d of %d are out of bounds or misaligned", size, at, len(data)))
	}
	return data[at : at+size]
}
