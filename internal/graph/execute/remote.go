package execute

import (
	"context"
	"sync/atomic"

	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/variable"
)

// Remote is a device that plans and runs whole graphs by itself, on another machine.
type Remote interface {
	Load(ctx context.Context, g *ir.Graph, opts Options) (RemoteProgram, error)
	// Declare makes room for a variable, which has no rows until the first Update.
	Declare(ctx context.Context, v *variable.Variable) (RemoteVariable, error)
	// Update applies all of deltas or none. It passes over a variable that has been closed.
	Update(ctx context.Context, deltas []Delta) error
}

// RemoteProgram is a graph that a [Remote] has loaded.
type RemoteProgram interface {
	// Run keeps the contract of [Slot.Run]. report may be nil.
	Run(ctx context.Context, r *Request, report *Report, idle func()) error
	Outline(ctx context.Context, r *Request) (*Outline, error)
	// Close does not wait.
	Close()
}

// runRemote pins the generation, so that a device that is closing or leaving keeps
// its connection until the runs that it has sent are answered.
func (s *Slot) runRemote(ctx context.Context, r *Run, idle func()) error {
	books := s.gen.Ledger
	if err := s.turn.Take(ctx, books, r.Request.Past, books.Pin); err != nil {
		idle()
		return notStarted(err, books)
	}
	defer books.Unpin()
	if err := r.Request.Variables.push(ctx); err != nil {
		s.turn.Leave(false)
		idle()
		return notStarted(err, books)
	}
	// The slot is idle once the call has returned and the node has finished with the run.
	var over atomic.Bool
	var outcome error
	leave := func() {
		if over.Swap(true) {
			s.turn.Leave(outcome == nil)
			idle()
		}
	}
	outcome = r.Program.remote.Run(ctx, r.Request, r.Report, leave)
	if !over.Load() {
		s.turn.Abandon(nil)
	}
	defer leave()
	return fault.At(outcome, books.Info.ID, "", "run")
}

// Outline is what a caller is told of a plan.
type Outline struct {
	ArenaSize, PinnedSize int
	// Outputs holds the shapes of the graph's outputs, in order.
	Outputs [][]int
	DOT     string
}

// Outline plans r without running it.
func (p *Program) Outline(ctx context.Context, r *Request) (*Outline, error) {
	if p.remote != nil {
		if err := r.Variables.push(ctx); err != nil {
			return nil, err
		}
		return p.remote.Outline(ctx, r)
	}
	if err := r.Hold(ctx); err != nil {
		return nil, err
	}
	defer r.Release()
	planned, outputs, err := p.foresee(r)
	if err != nil {
		return nil, err
	}
	return &Outline{ArenaSize: planned.ArenaSize, PinnedSize: planned.PinnedSize, Outputs: outputs, DOT: planned.DOT()}, nil
}
