package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/plan"
	"github.com/troupe/troupe/internal/tree/mailbox"
	"github.com/troupe/troupe/internal/tree/protocol"
	"github.com/troupe/troupe/internal/work/ledger"
)

// minRecorded is the fewest steps that are quicker replayed than launched.
const minRecorded = 2

// record makes or rebinds the stages' recordings. A shape is recorded when it comes
// a second time, since recording costs as much as many runs.
func (r *Run) record(ctx context.Context) error {
	if r.slot.queue != plan.Replay || r.ready.runs < 2 {
		return nil
	}
	for k := range r.ready.stages {
		st := &r.ready.stages[k]
		if st.hi-st.lo < minRecorded || st.refused || st.recording != nil && len(st.stale) == 0 {
			continue
		}
		slices.Sort(st.stale)
		msg := &protocol.Record{
			Reply: mailbox.NewReply[driver.Recording](), Steps: r.recorded(st), Recording: st.recording, Changed: slices.Compact(st.stale),
		}
		st.recording, st.stale = nil, nil
		// The stream reads the steps even if ctx ends, and the slot is not idle until then.
		done := make(chan error, 1)
		r.slot.recording.Go(func() {
			var err error
			r.slot.compute.Actor.PostUserMessage(msg)
			st.recording, err = msg.Await(context.WithoutCancel(ctx))
			done <- err
		})
		select {
		case err := <-done:
			if r.slot.gen.Ledger.Ended() {
				return errors.Join(r.slot.gen.Ledger.Err(), err)
			}
			// Launching one by one gives the same results, or the same error.
			st.refused = err != nil && msg.Recording == nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (r *Run) recorded(st *stage) []driver.Step {
	steps := make([]driver.Step, st.hi-st.lo)
	for i := range steps {
		steps[i].Command = &r.ready.bound[st.lo+i].command
		for _, w := range r.plan.Steps[st.lo+i].Waits {
			if w >= st.lo {
				steps[i].After = append(steps[i].After, w-st.lo)
			}
		}
		if r.plan.Steps[st.lo+i].Event && st.event == nil {
			st.event = new(ledger.Event)
		}
	}
	st.name = fmt.Sprintf("replay of %s to %s", r.ready.bound[st.lo].name, r.ready.bound[st.hi-1].name)
	return steps
}

// enqueue submits a stage's device steps and downloads.
func (r *Run) enqueue(ctx context.Context, st *stage) (err error) {
	for i := st.first; err == nil && i < st.end && r.plan.Steps[i].Kind <= plan.Download; i++ {
		if !st.replays(i) {
			err = r.enqueueStep(ctx, i)
			continue
		}
		op := ledger.NewOp(st.name, driver.OpReplay)
		op.Command.Recording, i = st.recording, st.hi-1
		err = r.submit(ctx, r.slot.compute, op, st.event)
	}
	return err
}

func (r *Run) enqueueStep(ctx context.Context, i int) error {
	s, planned := &r.ready.bound[i], &r.plan.Steps[i]
	timed := r.slot.queue == plan.Events && planned.Kind.OnDevice()
	if timed && r.timers == nil {
		r.timers = make([]*ledger.Event, len(r.ready.bound)+1)
		if err := r.mark(ctx, 0, new(ledger.Event)); err != nil {
			return err
		}
	}
	op := ledger.NewOp(s.name, s.command.Op)
	args, after := op.Command.Args, op.Command.After
	op.Command = s.command
	op.Command.Args, op.Command.After = args, after
	op.Command.Args = append(op.Command.Args, s.command.Args...)
	if planned.Kind == plan.Download {
		for _, w := range planned.Waits {
			op.Events = append(op.Events, r.eventOf(w))
		}
		return r.submit(ctx, r.slot.results, op, s.event)
	}
	if !timed {
		return r.submit(ctx, r.slot.compute, op, s.event)
	}
	for _, w := range planned.Waits {
		op.After = append(op.After, r.ready.bound[w].event.Point)
	}
	if err := r.submit(ctx, r.slot.compute, op, nil); err != nil {
		return err
	}
	return r.mark(ctx, i+1, s.event)
}

// mark has a marker that reads the device's clock carry an event.
func (r *Run) mark(ctx context.Context, timer int, event *ledger.Event) error {
	op := ledger.NewOp("marker", driver.OpMarker)
	op.Command.Timed, r.timers[timer] = true, event
	return r.submit(ctx, r.slot.compute, op, event)
}

// submit enqueues op so that its failure fails the rest of the run.
func (r *Run) submit(ctx context.Context, timeline *ledger.Timeline, op *ledger.Op, event *ledger.Event) error {
	if op.Ctx, op.Scope, op.Outcome = ctx, ledger.Fence, event; event != nil {
		*event = ledger.Event{}
	}
	if r.first == 0 {
		r.first = r.slot.compute.Admitted() + 1
	}
	return timeline.Submit(ctx, op)
}

// eventOf returns the event that covers a step.
func (r *Run) eventOf(i int) *ledger.Event {
	if st := &r.ready.stages[r.plan.Steps[i].Stage]; st.replays(i) {
		return st.event
	}
	return r.ready.bound[i].event
}
