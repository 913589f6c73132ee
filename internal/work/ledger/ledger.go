// Package ledger keeps the books of one device, for one generation, in front of
// its actors: what each stream has accepted, which work touches which memory,
// and what has failed.
//
// Callers enter work here on their own goroutines, under one short lock, which
// gives all work on the device a single order and bounds each queue before its
// actor sees it. A stream's actor then takes the work without locking. The
// ledger never calls a driver and never waits while it holds the lock.
package ledger

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/keep"
	"github.com/troupe/troupe/internal/backend/pages"
	"github.com/troupe/troupe/internal/base/progress"
	"github.com/troupe/troupe/internal/tree/remote"
	"github.com/troupe/troupe/internal/tree/restart"
	"github.com/troupe/troupe/internal/work/alloc"
)

// Supplier gets and returns a device's memory, by asking the device's actor.
type Supplier interface {
	Alloc(ctx context.Context, size int, host bool) (driver.Memory, error)
	// Make is Alloc for memory that a call of the caller's own makes.
	Make(ctx context.Context, call func(driver.Context) (driver.Memory, error)) (driver.Memory, error)
	// Free gives the memory back even if ctx ends the wait for that.
	Free(ctx context.Context, memory []driver.Memory) error
}

// MemoryPolicy is documented as troupe.MemoryPolicy.
type MemoryPolicy struct {
	Limit, MaxSplit int
	EagerReclaim    bool
	HostLimit       int
}

// Ledger is the books of one generation of a device.
type Ledger struct {
	Info driver.Info
	id   uint64
	// Remote is set, before the ledger is shared, if the device is on another machine.
	Remote remote.Device
	// Keeper is set, likewise, if its memory can outlive the generation.
	Keeper   keep.Keeper
	supplier Supplier
	// Sampler, unless nil, picks ops to be timed. It is set before the first timeline opens.
	Sampler *Sampler
	// Patience is how long abandoned work may keep others waiting. Kill, unless nil, then
	// ends all that the device is running. Both are set before the ledger is shared.
	Patience time.Duration
	Kill     func(cause error)
	// DebugSync is troupe.WithDebugSync. It is set before the ledger is shared.
	DebugSync bool

	ended, lost atomic.Bool
	// Actors read what is above for every batch, and callers write what is below.
	_ cpu.CacheLinePad
	// pins counts the goroutines that are touching the device's host memory.
	pins sync.WaitGroup
	// freed ticks when memory may have become available.
	freed progress.Counter
	// waiter is held by the first of the callers that wait for memory.
	waiter chan struct{}

	mu           sync.Mutex
	refusal      error // set when the generation ends
	cause        error // set when it is lost
	timelines    []*Timeline
	claims       []*Claim
	own          *Timeline // the device's own
	users        int       // timelines that users opened
	device, host heap
	uses         []alloc.Use // scratch
	turns        turns
	solo         solo
	evidence     restart.Evidence // set when it is lost
	// watching is set while a look at stragglers is due, and wedged is its last verdict.
	watching, wedged bool
}

// New returns empty books.
func New(info driver.Info, policy MemoryPolicy, supplier Supplier) *Ledger {
	if policy.Limit == 0 || policy.Limit > info.Limits.Memory {
		policy.Limit = info.Limits.Memory
	}
	// Pinned pages cannot be swapped out, and the machine's other devices want some too.
	policy.HostLimit = cmp.Or(policy.HostLimit, pages.Total()/4, maxHost)
	cfg := alloc.Config{Align: info.Limits.ArgAlign, Limit: policy.Limit, MaxSplit: policy.MaxSplit, Eager: policy.EagerReclaim}
	return &Ledger{
		Info: info, Patience: DefaultPatience, id: ids.Add(1), supplier: supplier, waiter: make(chan struct{}, 1),
		device: newHeap(cfg, info.Limits.MaxAlloc, false),
		host:   newHeap(alloc.Config{Limit: min(policy.HostLimit, maxHost), Eager: true}, info.Limits.MaxAlloc, true),
	}
}

// Err is nil while the generation takes new work, and then says why it does not.
func (l *Ledger) Err() error {
	if !l.ended.Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refusal
}

// Own returns the device's own timeline.
func (l *Ledger) Own() *Timeline {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.own
}

// Ended reports whether the generation is closing or lost.
func (l *Ledger) Ended() bool { return l.ended.Load() }

// Lost reports whether the device has failed.
func (l *Ledger) Lost() bool { return l.lost.Load() }

// Close refuses new work. Each timeline's actor finishes what it has accepted.
func (l *Ledger) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal == nil {
		l.end(&driver.Error{Class: driver.ErrClosed, Device: l.Info.ID})
	}
	for _, timeline := range l.timelines {
		timeline.close()
	}
}

func (l *Ledger) end(refusal error) {
	l.refusal = refusal
	l.ended.Store(true)
	l.freed.Break()
	l.turns.moved.Break()
}

// Pin keeps the device's host memory mapped until Unpin.
func (l *Ledger) Pin() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refusal == nil {
		l.pins.Add(1)
	}
	return l.refusal
}

// Unpin ends a Pin.
func (l *Ledger) Unpin() { l.pins.Done() }

// AwaitPins waits, after Close or Lose, until host memory may be unmapped.
func (l *Ledger) AwaitPins() { l.pins.Wait() }

// Handle is the ledger's view of a kernel: whose it is, and whether it may run.
type Handle struct {
	Ledger *Ledger
	closed bool
}

// Close refuses new launches of the kernel, and waits for those accepted.
func (h *Handle) Close(ctx context.Context) error {
	l := h.Ledger
	l.mu.Lock()
	h.closed = true
	var last []Point
	for _, timeline := range l.timelines {
		for seq := timeline.admitted.Load(); seq > timeline.Done.Load(); seq-- {
			if timeline.Op(seq).Kernel == h {
				last = append(last, timeline.demand(seq))
				break
			}
		}
	}
	l.mu.Unlock()
	return await(ctx, last)
}

// mismatch explains why a handle from other cannot be used with l.
func (l *Ledger) mismatch(other *Ledger, what string) error {
	if other.Info.ID != l.Info.ID {
		return driver.Errorf(driver.ErrInvalid, "the %s belongs to %s", what, other.Info.ID)
	}
	if err := cmp.Or(other.Err(), l.Err()); err != nil {
		return err
	}
	return driver.Errorf(driver.ErrInvalid, "the %s belongs to another runtime", what)
}
