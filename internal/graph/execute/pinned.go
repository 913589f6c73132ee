package execute

import (
	"context"
	"slices"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/plan"
	"github.com/troupe/troupe/internal/work/ledger"
)

// pinTensors has the device pin the caller's memory, where it is to be copied directly. A small
// tensor is not, since a command costs more than moving it into the run's parcel. Nor is memory
// that is both read and written, since a retry needs the input whole.
func (r *Run) pinTensors(ctx context.Context) error {
	request := r.Request
	pin := func(tensors, others []ir.Tensor) (direct []driver.Span, err error) {
		for i, t := range tensors {
			shared := func(other ir.Tensor) bool { return other.Pinned == t.Pinned }
			if t.Pinned == nil || len(t.Data) <= plan.MaxParcelled || slices.ContainsFunc(others, shared) || !t.Pinned.Hold() {
				continue
			}
			if r.held = append(r.held, t.Pinned); direct == nil {
				direct = make([]driver.Span, len(tensors))
			}
			direct[i].Size = len(t.Data)
			if direct[i].Memory, err = t.Pinned.On(ctx, r.slot.gen.Ledger); err != nil {
				return nil, err
			}
		}
		return direct, nil
	}
	var err error
	if request.directInputs, err = pin(request.Inputs, request.Outputs); err == nil {
		request.directOutputs, err = pin(request.Outputs, request.Inputs)
	}
	return err
}

func isDirect(spans []driver.Span, port int) bool { return spans != nil && spans[port].Memory != nil }

// download copies an output straight to the caller's pinned memory. The run's work is over by
// then, so the wait is short. It outlasts ctx, since nothing may write there once Run has returned.
func (r *Run) download(ctx context.Context, s *plan.Step) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	op, done := ledger.NewOp(ir.Label("download", s.Name), driver.OpCopy), new(ledger.Event)
	op.Command.Src, op.Command.Dst = r.ready.span(s.Uses[0].Ref), r.Request.directOutputs[s.Node]
	if err := r.submit(ctx, r.slot.compute, op, done); err != nil {
		return err
	}
	return ledger.Root(done.Wait(ctx))
}
