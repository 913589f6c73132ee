package ledger

import (
	"context"
	"math/bits"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/progress"
	"github.com/troupe/troupe/internal/work/alloc"
)

// TimelineOptions describe a stream.
type TimelineOptions struct {
	driver.QueueOptions
	Name string
	// Depth bounds the operations accepted and not finished, and Staging the
	// bytes that they hold on their way to or from Go slices.
	Depth, Staging int
	// FailWhenFull refuses work past those bounds, rather than waiting.
	FailWhenFull bool
	// Internal marks a device's own stream, and Planned one whose ops declare no
	// access because a plan has ordered them.
	Internal, Planned bool
}

// The defaults of TimelineOptions.
const (
	DefaultDepth   = 1024
	DefaultStaging = 64 << 20
)

// The states of a timeline's actor.
const (
	asleep int32 = iota
	called
	running
)

// Timeline is a stream's timeline: a bounded ring of accepted operations between its
// callers and its actor.
//
// A timeline with no ring stands for one step on the host, such as a user event.
type Timeline struct {
	TimelineOptions
	Ledger *Ledger
	// ID is unique in the process, where a name may be used again.
	ID uint64
	// Queue is set by the actor before the timeline is handed out.
	Queue driver.Queue
	// Actor is the mailbox of the stream's actor.
	Actor interface{ PostUserMessage(any) }
	// Spinners is how many goroutines may spin while waiting for this timeline.
	Spinners int
	// Calling is set by the actor while a host function runs.
	Calling atomic.Bool

	ring           []*Op
	call           func() // asks the actor to run
	gone           <-chan struct{}
	pool, hostPool *alloc.Pool
	closed         atomic.Bool
	troubled       atomic.Bool
	abandoned      atomic.Uint64 // the last op that Abandon covers
	missed         atomic.Bool   // a wait for the timeline has been given up
	skipped        atomic.Uint64 // the signals that stand for no op

	// Each cache line that moves between a caller's core and the actor's adds to a round
	// trip, so what changes often is kept apart.
	_        cpu.CacheLinePad
	state    atomic.Int32
	_        cpu.CacheLinePad
	staged   atomic.Int64
	unstaged progress.Counter

	// Callers write these, under the ledger's lock.
	_        cpu.CacheLinePad
	admitted atomic.Uint64
	newest   atomic.Pointer[Op]
	_        cpu.CacheLinePad
	asked    atomic.Bool // an op has newly become wanted
	_        cpu.CacheLinePad
	promised uint64 // the latest op that is wanted
	barrier  uint64 // the latest op that follows all before it
	awaited  []Point
	report   *report
	broken   failure
	loss     *timelineLoss
	stall    stall
	straggler

	// The actor writes these.
	_ cpu.CacheLinePad
	// Done is the last op that has its outcome.
	Done progress.Counter
	_    cpu.CacheLinePad
	// Signalled is the last op that another queue can wait for on the device.
	Signalled progress.Counter
	issued    atomic.Uint64
	touched   int // keeps Warm's reads from being optimized away
	_         cpu.CacheLinePad
}

// ids numbers timelines and ledgers.
var ids atomic.Uint64

// NewTimeline adds a stream whose actor runs when call is called, and has stopped
// when gone is closed. The actor counts as running until it calls Sleep.
func (l *Ledger) NewTimeline(opts TimelineOptions, call func(), gone <-chan struct{}) (*Timeline, error) {
	if opts.Depth == 0 {
		opts.Depth = DefaultDepth
	}
	if opts.Staging == 0 {
		opts.Staging = DefaultStaging
	}
	opts.OutOfOrder = opts.OutOfOrder && l.Info.Limits.OutOfOrder
	timeline := &Timeline{
		TimelineOptions: opts, Ledger: l, ID: ids.Add(1), Spinners: progress.Spinners(), call: call, gone: gone, report: new(report),
		ring: make([]*Op, 1<<bits.Len(uint(opts.Depth-1))),
	}
	timeline.state.Store(running)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal != nil {
		return nil, l.refusal
	}
	timeline.pool = l.device.cache.Open(timeline.Done.Load)
	timeline.hostPool = l.host.cache.Open(timeline.Done.Load)
	l.timelines = append(l.timelines, timeline)
	if opts.Internal {
		l.own = timeline
	} else if !opts.Planned {
		l.users++
	}
	return timeline, nil
}

// Remove takes a timeline whose actor is stopping off the books. Its cached memory
// goes back to the device.
func (tl *Timeline) Remove() {
	l := tl.Ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	tl.closed.Store(true)
	l.timelines = slices.DeleteFunc(l.timelines, func(other *Timeline) bool { return other == tl })
	if !tl.Internal && !tl.Planned {
		l.users--
	}
	l.device.cache.Close(tl.pool)
	l.host.cache.Close(tl.hostPool)
	tl.ring = nil
	tl.newest.Store(nil)
	l.freed.Tick()
}

// Op returns an op that is accepted and not done.
func (tl *Timeline) Op(seq uint64) *Op { return tl.ring[seq&uint64(len(tl.ring)-1)] }

// Admitted returns the last op accepted.
func (tl *Timeline) Admitted() uint64 { return tl.admitted.Load() }

// Warm reads the accepted ops from first to last, which the actor has not issued. They
// were written on another core, and here their cache misses overlap, where between
// driver calls each would be paid in full.
func (tl *Timeline) Warm(first, last uint64) {
	if first > last {
		return
	}
	// This one is found without the ring, which saves a lone op a miss.
	sum := tl.newest.Load().touch()
	for seq := first; seq <= last; seq++ {
		sum += tl.Op(seq).touch()
	}
	tl.touched = sum
}

// Issue records that the ops up to seq may reach the driver. It reports false if
// the device is lost, and they must not.
func (tl *Timeline) Issue(seq uint64) bool {
	tl.issued.Store(seq)
	return !tl.Ledger.lost.Load()
}

// Signal returns the driver's signal for an op, where each op has 1<<shift of them. For an
// op that the driver has been given, it may return a later one that it has been given too.
func (tl *Timeline) Signal(seq uint64, shift uint8) uint64 { return (seq + tl.skipped.Load()) << shift }

// Covers returns the last op that a signal covers, until the next SkipSignal.
func (tl *Timeline) Covers(signal uint64, shift uint8) uint64 {
	return signal>>shift - tl.skipped.Load()
}

// SkipSignal notes that the next op's signal has been submitted for a part of that op.
func (tl *Timeline) SkipSignal() { tl.skipped.Add(1) }

// Asked reports whether an op has become wanted since the last call.
func (tl *Timeline) Asked() bool { return tl.asked.Load() && tl.asked.Swap(false) }

// Drained reports whether the timeline is closed and has finished its work.
func (tl *Timeline) Drained() bool { return tl.closed.Load() && tl.Done.Load() == tl.admitted.Load() }

// Wake makes sure that the actor looks at the timeline again.
func (tl *Timeline) Wake() {
	if tl.state.Load() == asleep && tl.state.CompareAndSwap(asleep, called) {
		tl.call()
	}
}

// Run tells callers that the actor needs no waking.
func (tl *Timeline) Run() { tl.state.Store(running) }

// Sleep tells callers to wake the actor, which must then look once more.
func (tl *Timeline) Sleep() { tl.state.Store(asleep) }

// want asks for a signal at an op. The caller holds the lock, and wakes the timeline.
func (tl *Timeline) want(seq uint64) {
	if tl.ring == nil || seq <= tl.Done.Load() {
		return
	}
	tl.promised = max(tl.promised, seq)
	if !tl.Op(seq).wanted.Swap(true) {
		tl.asked.Store(true)
	}
}

// demand makes sure that the timeline will learn when an op is done. The caller
// holds the lock.
func (tl *Timeline) demand(seq uint64) Point {
	if tl.ring != nil && seq > tl.Done.Load() {
		tl.want(seq)
		tl.Wake()
	}
	return Point{tl, seq}
}

// callerSpin is how long a caller spins on a busy actor before it sleeps.
const callerSpin = 200 * time.Microsecond

// wait returns once a demanded op is done, or the device is lost, or ctx ends.
func (tl *Timeline) wait(ctx context.Context, seq uint64) error {
	spinner := progress.Spinner{Spinners: tl.Spinners, Usual: 2 * tl.ID}
	limit := callerSpin
	if tl.Planned && !tl.Ledger.Info.Software {
		limit = progress.RunSpin
	}
	for !tl.Done.Settled(seq) {
		state := tl.state.Load()
		if state == asleep || !spinner.Spin(limit) {
			spinner.Stop()
			if err := tl.Done.Wait(ctx, seq); err != nil {
				tl.missed.Store(true)
				return &driver.Error{Err: err, MayHaveRun: true}
			}
		} else if state == called {
			// The actor is queued behind this goroutine, and another processor
			// would take tens of microseconds to steal it.
			runtime.Gosched()
		}
	}
	spinner.Stop()
	return tl.lostBefore(seq)
}

// Sync waits for all accepted work. It returns the first failure that no
// earlier Sync has returned.
func (tl *Timeline) Sync(ctx context.Context) error {
	l := tl.Ledger
	l.mu.Lock()
	seq, report, err := tl.admitted.Load(), tl.report, tl.usable()
	if err != nil && tl.loss != nil && seq > tl.loss.done {
		err = tl.loss.err(tl.loss.done + 1)
	}
	if err == nil {
		tl.demand(seq)
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := tl.wait(ctx, seq); err != nil {
		return err
	}
	return tl.acknowledge(report, seq)
}

// Close refuses new work, waits for the actor to finish the rest and stop, and
// returns what Sync would.
func (tl *Timeline) Close(ctx context.Context) error {
	l := tl.Ledger
	l.mu.Lock()
	tl.close()
	seq, report := tl.admitted.Load(), tl.report
	l.mu.Unlock()
	select {
	case <-tl.gone:
	case <-ctx.Done():
		return &driver.Error{Err: ctx.Err(), MayHaveRun: true}
	}
	if err := tl.lostBefore(seq); err != nil {
		return err
	}
	return tl.acknowledge(report, seq)
}

func (tl *Timeline) close() {
	tl.closed.Store(true)
	tl.want(tl.admitted.Load())
	tl.unstaged.Break()
	tl.Wake()
}

// usable returns why the timeline takes no work, or nil. The caller holds the lock.
func (tl *Timeline) usable() error {
	if tl.Ledger.refusal == nil && tl.closed.Load() {
		return &driver.Error{Class: driver.ErrClosed}
	}
	return tl.Ledger.refusal
}
