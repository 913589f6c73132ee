package drivertest

import (
	"context"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/compile/kernels"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPTXIsFresh(t *testing.T) { assert.True(t, kernels.Fresh(*source()), "run go generate") }

// The wrapper must be a conforming back end, and the suite a well-behaved user.
func TestSuiteThroughWrapper(t *testing.T) {
	w := Wrap(replayDriver{cpu.Driver(Kernels())})
	Run(t, w)
	assert.NoError(t, w.Check())
}

const flawVariable = "DRIVERTEST_FLAW"

// flaws are ways to break a queue, with the checks that must each notice.
var flaws = map[string]struct {
	edit   func(*driver.Command)
	early  bool
	checks []string
}{
	"IgnoredAfter":   {edit: func(c *driver.Command) { c.After = nil }, checks: []string{"After", "AfterOwnQueue", "CallWaits", "RandomPrograms"}},
	"IgnoredBarrier": {edit: func(c *driver.Command) { c.Barrier = false }, checks: []string{"Barrier", "CallWaits", "RandomPrograms"}},
	"IgnoredTimed":   {edit: func(c *driver.Command) { c.Timed = false }, checks: []string{"Timed"}},
	"ShortPattern":   {edit: func(c *driver.Command) { c.Pattern = c.Pattern[:min(len(c.Pattern), 4)] }, checks: []string{"Fill"}},
	"EarlySignal":    {early: true, checks: []string{"SignalCovers", "SignalCoversCall"}},
}

// A suite that fails would fail this test too, so it runs in a child process.
func TestSuiteCatchesFlaws(t *testing.T) {
	if name := os.Getenv(flawVariable); name != "" {
		Run(t, flawedDriver{cpu.Driver(Kernels()), name})
		return
	}
	self, err := os.Executable()
	require.NoError(t, err)
	for name, flaw := range flaws {
		for _, check := range flaw.checks {
			t.Run(name+"/"+check, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				// A missing wait is a race, which a busy machine may let the flaw win.
				var out []byte
				var err error
				for try := 0; try < 10 && err == nil; try++ {
					child := exec.CommandContext(ctx, self, "-test.run=^TestSuiteCatchesFlaws$/cpu:0/^"+check+"$")
					child.Env = append(os.Environ(), flawVariable+"="+name, "GOMAXPROCS=4")
					out, err = child.CombinedOutput()
				}
				require.Error(t, err, "%s", out)
				assert.Contains(t, string(out), "--- FAIL: TestSuiteCatchesFlaws/cpu:0/"+check+" ")
				assert.Regexp(t, `from byte \d+ of \d+, got|too few nanoseconds`, string(out))
			})
		}
	}
}

type flawedDriver struct {
	driver.Driver
	flaw string
}

func (d flawedDriver) Open(cfg driver.Config) (driver.Platform, error) {
	p, err := d.Driver.Open(cfg)
	return flawedPlatform{p, d.flaw}, err
}

type flawedPlatform struct {
	driver.Platform
	flaw string
}

func (p flawedPlatform) Open(index int) (driver.Context, error) {
	c, err := p.Platform.Open(index)
	return flawedContext{c, p.flaw}, err
}

type flawedContext struct {
	driver.Context
	flaw string
}

func (c flawedContext) Library(name string) (driver.Kernel, error) {
	return c.Context.(driver.Libraries).Library(name)
}

func (c flawedContext) NewQueue(opts driver.QueueOptions) (driver.Queue, error) {
	q, err := c.Context.NewQueue(opts)
	return &flawedQueue{Queue: q, edit: flaws[c.flaw].edit, early: flaws[c.flaw].early && opts.OutOfOrder}, err
}

// flawedQueue is early, if at all, only out of order, so that the suite can
// still set up its data.
type flawedQueue struct {
	driver.Queue
	edit      func(*driver.Command)
	early     bool
	submitted atomic.Uint64
}

func (q *flawedQueue) Submit(cmds []*driver.Command) (int, error) {
	for _, c := range cmds {
		for i, p := range c.After {
			c.After[i].Queue = p.Queue.(*flawedQueue).Queue
		}
		if q.edit != nil {
			q.edit(c)
		}
		q.submitted.Store(max(q.submitted.Load(), c.Signal))
	}
	return q.Queue.Submit(cmds)
}

func (q *flawedQueue) Wait(value uint64) (uint64, error) {
	if q.early {
		return q.submitted.Load(), nil
	}
	return q.Queue.Wait(value)
}
