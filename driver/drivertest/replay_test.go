package drivertest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/testing/gemmtest"
)

// replayDriver gives the CPU back end a naive replay and a worker, so that the
// suite's and the wrapper's parts for those run without a GPU.
type replayDriver struct{ driver.Driver }

func (d replayDriver) Open(cfg driver.Config) (driver.Platform, error) {
	p, err := d.Driver.Open(cfg)
	return replayPlatform{p}, err
}

type replayPlatform struct{ driver.Platform }

func (p replayPlatform) Devices() []driver.Info {
	devices := p.Platform.Devices()
	devices[0].Limits.Replay = true
	return devices
}

func (p replayPlatform) Open(index int) (driver.Context, error) {
	c, err := p.Platform.Open(index)
	if err != nil {
		return nil, err
	}
	return replayContext{c, c.(driver.Libraries)}, nil
}

type replayContext struct {
	driver.Context
	driver.Libraries
}

func (replayContext) PID() int              { return 42 }
func (replayContext) OnLost(fn func(error)) { fn(errInjected) }

func (c replayContext) NewQueue(opts driver.QueueOptions) (driver.Queue, error) {
	q, err := c.Context.NewQueue(opts)
	return replayQueue{q}, err
}

type replayQueue struct{ driver.Queue }

func (q replayQueue) Submit(cmds []*driver.Command) (int, error) {
	for n, cmd := range cmds {
		for i, p := range cmd.After {
			cmd.After[i].Queue = p.Queue.(replayQueue).Queue
		}
		batch := []*driver.Command{cmd}
		if cmd.Op == driver.OpReplay {
			batch = []*driver.Command{barrier(after(marker(0), cmd.After))}
			for _, step := range cmd.Recording.(script) {
				batch = append(batch, barrier(&step))
			}
			batch = append(batch, marker(cmd.Signal))
		}
		if _, err := q.Queue.Submit(batch); err != nil {
			return n, err
		}
	}
	return len(cmds), nil
}

func (replayQueue) Record(steps []driver.Step) (driver.Recording, error) {
	s := make(script, len(steps))
	return s, s.Rebind(steps, everyStep(steps))
}

type script []driver.Command

func (s script) Rebind(steps []driver.Step, changed []int) error {
	for _, i := range changed {
		cmd := *steps[i].Command
		cmd.Args, cmd.Pattern = slices.Clone(cmd.Args), slices.Clone(cmd.Pattern)
		for j := range cmd.Args {
			cmd.Args[j].Value = slices.Clone(cmd.Args[j].Value)
		}
		s[i] = cmd
	}
	return nil
}

func (script) Close() error { return nil }

func TestTraceOfCallsAndReplays(t *testing.T) {
	w := Wrap(replayDriver{cpu.Driver(Kernels())})
	p := must(w.Open(driver.Config{}))
	ctx := must(p.Open(0))
	q := &lane{q: must(ctx.NewQueue(driver.QueueOptions{Timed: true}))}
	s := driver.Span{Memory: must(ctx.Alloc(4)), Size: 4}
	call := gemmCmd(must(ctx.(driver.Libraries).Library(driver.GEMM)), gemmtest.Case{M: 1, N: 1}, driver.Span{}, driver.Span{}, s)
	steps := []driver.Step{stepOf(fillCmd(s, []byte{1})), stepOf(call, 0)}
	rec := must(q.q.(driver.Recorder).Record(steps))
	require.NoError(t, rec.Rebind(steps, []int{1}))
	require.NoError(t, q.finish(call, replayCmd(rec), &driver.Command{Timed: true, Signal: 1}))
	require.NoError(t, rec.Close())

	var trace []string
	for _, c := range w.Calls()[4:] {
		trace = append(trace, c.String())
	}
	assert.Equal(t, `cpu:0 Context.Library #2 gemm
cpu:0 Queue.Record #5 steps=2
cpu:0 Recording.Rebind #5 steps=1
cpu:0 Queue.Submit #3 call gemm
cpu:0 Queue.Submit #3 replay #5
cpu:0 Queue.Submit #3 marker timed signal=1
cpu:0 Queue.Submit #3 marker signal=2
cpu:0 Recording.Close #5`, strings.Join(trace, "\n"))

	var lost error
	ctx.(driver.Worker).OnLost(func(err error) { lost = err })
	assert.ErrorIs(t, lost, errInjected)
	assert.Equal(t, 42, ctx.(driver.Worker).PID())
	require.NoError(t, errors.Join(q.close(), s.Memory.Free(), ctx.Close(), p.Close()))
	assert.NoError(t, w.Check())
}

func TestCheckCoversRecordings(t *testing.T) {
	w := Wrap(replayDriver{cpu.Driver()})
	ctx := must(must(w.Open(driver.Config{})).Open(0))
	q, other := &lane{q: must(ctx.NewQueue(driver.QueueOptions{}))}, &lane{q: must(ctx.NewQueue(driver.QueueOptions{}))}
	fill := func() []driver.Step {
		return []driver.Step{stepOf(fillCmd(driver.Span{Memory: must(ctx.Alloc(4)), Size: 4}, []byte{1}))}
	}
	steps := fill()
	rec := must(q.q.(driver.Recorder).Record(steps))
	assert.ErrorIs(t, other.submit(replayCmd(rec)), driver.ErrInvalid)
	require.NoError(t, steps[0].Command.Dst.Memory.Free())
	require.NoError(t, rec.Rebind(fill(), nil))
	assert.ErrorIs(t, q.submit(replayCmd(rec)), driver.ErrInvalid)
	require.NoError(t, errors.Join(q.close(), other.close()))
	for _, want := range []string{
		"replayed [cpu:0 Queue.Record #6 steps=1], which belongs to [cpu:0 Context.NewQueue #3]",
		"Queue.Submit used [cpu:0 Context.Alloc #5 size=4] after its release",
		"[cpu:0 Context.NewQueue #3] was released before 1 of its children",
		"[cpu:0 Queue.Record #6 steps=1] was never released",
	} {
		assert.ErrorContains(t, w.Check(), want)
	}
}

func TestWrapperOfAPlainBackEnd(t *testing.T) {
	_, _, ctx := openWrapped()
	wrapped := ctx.(*wrappedContext)
	wrapped.inner = struct{ driver.Context }{wrapped.inner}
	q := must(ctx.NewQueue(driver.QueueOptions{}))
	_, err := ctx.(driver.Libraries).Library(driver.GEMM)
	assert.ErrorIs(t, err, driver.ErrUnsupported)
	_, err = q.(driver.Recorder).Record(nil)
	assert.ErrorIs(t, err, driver.ErrUnsupported)
	assert.Zero(t, ctx.(driver.Worker).PID())
	assert.NoError(t, q.Close())
}
