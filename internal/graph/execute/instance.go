package execute

import (
	"slices"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/plan"
	"github.com/troupe/troupe/internal/work/ledger"
)

// instance is a plan made ready on one slot: its commands, events and recordings.
type instance struct {
	plan    *plan.Plan
	program *Program
	bound   []boundStep  // by the plan's steps
	args    []driver.Arg // of all the steps
	stages  []stage
	memory  memory // what the commands are bound to
	runs    int
	reads   inputReads
}

// boundStep is a step of the plan as the driver gets it.
type boundStep struct {
	command driver.Command
	name    string
	// event lives with its step and serves run after run. It is nil if there is no need.
	event *ledger.Event
	// moved is set if this run has changed the command's spans.
	moved bool
}

// stage is the steps from first up to end, of which those before device are device steps.
type stage struct {
	first, device, end int
	// A recording has the steps from lo up to hi. The uploads before them and the downloads after
	// stay out, so that other host memory needs no rebinding, and CUDA gets a graph of kernels alone.
	lo, hi int
	name   string
	// recording, once made, stands for those steps, and event for their events.
	recording driver.Recording
	event     *ledger.Event
	stale     []int // the recorded steps that have moved since
	refused   bool  // the driver cannot record it
}

func (st *stage) replays(step int) bool { return st.recording != nil && step >= st.lo && step < st.hi }

// memory is where a run's spaces are.
type memory struct {
	arena, pinned   driver.Span
	inputs, outputs []driver.Span
}

func (m *memory) equal(o *memory) bool {
	return m.arena == o.arena && m.pinned == o.pinned && slices.Equal(m.inputs, o.inputs) && slices.Equal(m.outputs, o.outputs)
}

// newInstance takes over the memory of old, which is no longer used, or may be empty.
func newInstance(p *Program, s *shaped, old *instance) *instance {
	count := 0
	for i := range s.plan.Steps {
		count += len(s.plan.Steps[i].Args)
	}
	in := &instance{
		plan: s.plan, program: p, reads: findInputReads(s.plan),
		bound: append(old.bound[:0], make([]boundStep, len(s.plan.Steps))...), args: append(old.args[:0], make([]driver.Arg, count)...),
	}
	args := in.args
	for i := range s.plan.Steps {
		from, to := &s.plan.Steps[i], &in.bound[i]
		if i == 0 || from.Stage != s.plan.Steps[i-1].Stage {
			in.stages = append(in.stages, stage{first: i, device: i, lo: i, hi: i})
		}
		last := &in.stages[len(in.stages)-1]
		if last.end = i + 1; from.Kind.OnDevice() {
			last.device = i + 1
		}
		if from.Kind == plan.Upload && last.lo == i {
			last.lo, last.hi = i+1, i+1
		} else if from.Kind.OnDevice() && from.Kind != plan.Return {
			last.hi = i + 1
		}
		if from.Event {
			to.event = new(ledger.Event)
		}
		if to.command.Barrier = from.Barrier; from.Kind != plan.Kernel && from.Kind != plan.Library {
			to.name, to.command.Op = ir.Label(from.Kind.String(), from.Name), driver.OpCopy
			continue
		}
		c := &to.command
		to.name, c.Op = p.labels[from.Node], driver.OpCall
		if p.debug {
			to.name += ": launch " + p.graph.Nodes[from.Node].Impls[from.Impl].Name
		}
		if c.Kernel = p.kernels[from.Node][from.Impl].Native; from.Kind == plan.Kernel {
			c.Op, c.Threads, c.Group = driver.OpLaunch, from.Threads, s.groups[i]
		}
		c.Args, args = args[:len(from.Args):len(from.Args)], args[len(from.Args):]
		for k, arg := range from.Args {
			if c.Args[k].Kind = arg.Kind; arg.Kind == driver.ArgValue {
				c.Args[k].Value = s.plan.Values[arg.Ref.Offset:][:arg.Ref.Size:arg.Ref.Size]
			} else {
				c.Args[k].Span.Size = arg.Ref.Size
			}
		}
	}
	return in
}

// span returns where ref is.
func (in *instance) span(ref plan.Ref) driver.Span {
	if ref.Size == 0 {
		return driver.Span{}
	}
	var space driver.Span
	storage := &in.plan.Storages[ref.Storage]
	switch storage.Space {
	case plan.Arena:
		space = in.memory.arena
	case plan.Pinned:
		space = in.memory.pinned
	case plan.Constant:
		space = in.program.constants[storage.Index].Span()
	case plan.DeviceInput, plan.PinnedInput:
		space = in.memory.inputs[storage.Index]
	case plan.DeviceOutput:
		space = in.memory.outputs[storage.Index]
	}
	return driver.Span{Memory: space.Memory, Offset: space.Offset + storage.Offset + ref.Offset, Size: ref.Size}
}

// bind points the commands at m, and reports whether any may have moved. With the
// same memory as last time it does nothing.
func (in *instance) bind(m *memory) bool {
	if in.runs > 0 && in.memory.equal(m) {
		return false
	}
	in.memory = memory{m.arena, m.pinned, append(in.memory.inputs[:0], m.inputs...), append(in.memory.outputs[:0], m.outputs...)}
	for k := range in.stages {
		st := &in.stages[k]
		for i := st.first; i < st.end; i++ {
			if in.bindStep(&in.plan.Steps[i], &in.bound[i]); in.bound[i].moved && st.replays(i) {
				st.stale = append(st.stale, i-st.lo)
			}
		}
	}
	return true
}

func (in *instance) bindStep(from *plan.Step, to *boundStep) {
	to.moved = false
	set := func(span *driver.Span, ref plan.Ref) {
		if now := in.span(ref); now != *span {
			*span, to.moved = now, true
		}
	}
	switch from.Kind {
	case plan.Kernel, plan.Library:
		for k, arg := range from.Args {
			if arg.Kind == driver.ArgBuffer {
				set(&to.command.Args[k].Span, arg.Ref)
			}
		}
	case plan.Copy, plan.Return, plan.Upload, plan.Download:
		set(&to.command.Src, from.Uses[0].Ref)
		set(&to.command.Dst, from.Uses[1].Ref)
	}
}
