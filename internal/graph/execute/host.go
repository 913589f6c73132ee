package execute

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/plan"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/internal/work/ledger"
)

// serve runs a stage's host steps, each as soon as its own data has come, and
// returns when the stage's downloads are over.
func (r *Run) serve(ctx context.Context, st *stage) error {
	lastDownload := -1
	for i := st.device; i < st.end; i++ {
		s := &r.plan.Steps[i]
		if s.Kind == plan.Download {
			lastDownload = i
			continue
		}
		for _, w := range s.Waits {
			if err := r.eventOf(w).Wait(ctx); err != nil {
				return ledger.Root(err)
			}
		}
		if s.Kind == plan.Output {
			continue
		}
		if err := r.call(ctx, s); err != nil {
			return ir.At(err, "node", s.Name)
		}
	}
	if lastDownload < 0 {
		return nil
	}
	return ledger.Root(r.ready.bound[lastDownload].event.Wait(ctx))
}

// checkFaults returns an error for the first check that failed on the device.
func (r *Run) checkFaults() error {
	for i, c := range r.Program.graph.Faults.Checks {
		flag := launch.Slice[uint32](r.host(r.plan.Steps[len(r.plan.Steps)-1].Uses[0].Ref))[i*ir.FaultWords:]
		if number := int64(flag[2])<<32 | int64(flag[1]); flag[0] != 0 {
			return ir.Invalid("node", c.Node, "%s", ir.FaultText(c.Text, strconv.FormatInt(number, 10)))
		}
	}
	return nil
}

// deliver gives the caller the outputs. Those that are staged come when nothing can fail
// any more, since a destination may also be an input, which a retry would read.
func (r *Run) deliver(ctx context.Context) error {
	for _, direct := range [...]bool{true, false} {
		for i := len(r.plan.Steps) - 1; i >= 0 && r.plan.Steps[i].Kind == plan.Output; i-- {
			s := &r.plan.Steps[i]
			if s.Node < 0 || isDirect(r.Request.directOutputs, s.Node) != direct {
				continue
			}
			if direct {
				if err := r.download(ctx, s); err != nil {
					return err
				}
				continue
			}
			out := &r.Request.Outputs[s.Node]
			if out.Type == 0 {
				*out = r.newTensor(r.Program.graph.Outputs[s.Node].Value)
			}
			copyLarge(out.Data, r.host(s.Uses[0].Ref))
		}
	}
	return nil
}

func (r *Run) newTensor(value int) ir.Tensor {
	return ir.Tensor{Type: r.Program.graph.Values[value].Type, Shape: slices.Clone(r.plan.Shapes[value]), Data: ir.NewData(r.plan.Refs[value].Size)}
}

// call runs a host node on copies of its arguments. So one that is slow, ignores its
// context or keeps its slices holds up neither its caller nor the device's restart.
func (r *Run) call(ctx context.Context, s *plan.Step) error {
	node := &r.Program.graph.Nodes[s.Node]
	if node.Func == nil {
		writeNumbers(r.host(s.Uses[0].Ref), r.Program.graph.Values[node.Uses[0].Value].Type, s.Numbers)
		return nil
	}
	args := make([]ir.Tensor, len(s.Uses))
	for k, u := range s.Uses {
		if args[k] = r.newTensor(node.Uses[k].Value); u.Mode&ledger.Read != 0 {
			copyLarge(args[k].Data, r.host(u.Ref))
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.unpin()
	r.called = true
	done := make(chan error, 1)
	ctx, end := r.slot.turn.OnHost(ctx)
	defer end()
	fault.Go(func() error { return node.Func(ctx, args) }, func(err error) { done <- err })
	select {
	case err := <-done:
		if err != nil {
			return &driver.Error{Class: driver.ErrFailed, Err: err}
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := r.slot.gen.Ledger.Pin(); err != nil {
		return err
	}
	r.pinned = true
	for k, u := range s.Uses {
		if u.Mode&ledger.Write != 0 {
			copyLarge(r.host(u.Ref), args[k].Data)
		}
	}
	return nil
}

func writeNumbers(dst []byte, t ir.Type, numbers []float64) {
	for i, v := range numbers {
		switch t {
		case ir.Int32:
			launch.Slice[int32](dst)[i] = int32(int64(v))
		case ir.Float32:
			launch.Slice[float32](dst)[i] = float32(v)
		default:
			launch.Slice[float64](dst)[i] = v
		}
	}
}

// copyLarge is copy, on several cores if that is worth starting them.
func copyLarge(dst, src []byte) {
	parts := min(len(src)/ledger.MaxChunk, 8)
	if parts < 2 {
		copy(dst, src)
		return
	}
	parts = min(parts, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for i := range parts {
		lo, hi := i*len(src)/parts, (i+1)*len(src)/parts
		wg.Go(func() { copy(dst[lo:hi], src[lo:hi]) })
	}
	wg.Wait()
}
