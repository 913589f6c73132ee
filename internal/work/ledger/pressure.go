package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/work/alloc"
)

func (l *Ledger) outOfMemory(r request, text string, cause error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.host {
		text = strings.TrimSuffix("of pinned host memory, "+text, ", ")
	}
	s := r.cache.Stats()
	short := &driver.MemoryError{Requested: r.size, InUse: s.InUse, Cached: s.Cached, LargestFree: s.LargestFree, Err: cause}
	if r.limit < maxHost {
		short.Limit = r.limit
	}
	return &driver.Error{Class: driver.ErrOutOfMemory, Text: text, Err: short}
}

// impossible returns an error if r could not be served even by an empty device.
func (l *Ledger) impossible(r request) error {
	unit := r.cache.Round(1)
	if most := min(r.maxAlloc, r.limit) / unit * unit; r.size > most {
		return l.outOfMemory(r, fmt.Sprintf("no buffer here can be larger than %d bytes", most), nil)
	}
	return nil
}

// miss serves a request that the cache could not.
func (l *Ledger) miss(ctx context.Context, r request, wait bool) (a *Allocation, err error) {
	if err := l.impossible(r); err != nil {
		return nil, err
	}
	if !wait {
		return l.press(ctx, r)
	}
	err = l.whenRoom(ctx, &r, func() (_ int, err error) {
		a, err = l.press(ctx, r)
		return 0, err
	})
	return a, err
}

// whenRoom calls try, after the callers that came earlier, until it finds the room that r
// still needs. try says how many buffers it holds itself.
func (l *Ledger) whenRoom(ctx context.Context, r *request, try func() (held int, err error)) error {
	if err := acquire(ctx, l.waiter); err != nil {
		return l.outOfMemory(*r, "", err)
	}
	defer func() { <-l.waiter }()
	for {
		if err := ctx.Err(); err != nil {
			return l.outOfMemory(*r, "", err)
		}
		seen, held := l.freed.Load(), 0
		// If runs have the memory, those that come later wait until the caller has had it.
		turn := new(Turn)
		r.turn = turn
		err := turn.Take(ctx, l, Past{}, func() (err error) {
			held, err = try()
			turn.want = *r
			return err
		})
		switch {
		case err == nil:
			turn.Leave(false)
			return nil
		case errors.Is(err, driver.ErrOverloaded):
			return l.outOfMemory(*r, "", ctx.Err())
		// With nothing left to be freed, waiting cannot help. The clock is read last, since
		// the last buffer may be freed between the two readings.
		case !errors.Is(err, driver.ErrOutOfMemory) || l.Stats().Buffers == held && l.freed.Load() == seen:
			return err
		}
		if err := l.freed.Wait(ctx, seen+1); err != nil {
			return l.outOfMemory(*r, "", err)
		}
	}
}

func acquire(ctx context.Context, token chan<- struct{}) error {
	select {
	case token <- struct{}{}:
		return nil
	default:
	}
	select {
	case token <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// press tries ever harder: a new segment; then with the idle cache given back;
// then the same after waiting for the work that holds freed memory.
func (l *Ledger) press(ctx context.Context, r request) (*Allocation, error) {
	a, err := l.grow(ctx, r, false)
	if !errors.Is(err, driver.ErrOutOfMemory) {
		return a, err
	}
	// Only the work that holds memory now is waited for: a busy device always has more.
	holders := l.holders(r.heap)
	if r.turn != nil {
		// That work may be behind a host function that waits for a run.
		_, end := r.turn.OnHost(ctx)
		defer end()
	}
	for {
		// Taken first: what finishes or is freed during the attempt is reason for another.
		seen, next := l.freed.Load(), l.nextHolders(r.heap, holders)
		if a, err = l.grow(ctx, r, true); !errors.Is(err, driver.ErrOutOfMemory) || len(next) == 0 {
			return a, err
		}
		if err := l.awaitAny(ctx, next, seen); err != nil {
			return nil, l.outOfMemory(r, "", err)
		}
	}
}

// nextHolders returns, for each of holders that has not finished, the first op on
// its timeline whose end frees memory.
func (l *Ledger) nextHolders(h *heap, holders []Point) (points []Point) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, last := range holders {
		done := last.Timeline.Done.Load()
		if seq := h.cache.NextAwaited(h.poolOf(last.Timeline), done); done < last.Seq && seq != 0 {
			points = append(points, last.Timeline.demand(min(seq, last.Seq)))
		}
	}
	return points
}

// holders returns the unfinished work that keeps freed memory of h from reuse.
func (l *Ledger) holders(h *heap) (points []Point) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tl := range l.timelines {
		if seq := h.cache.Awaited(h.poolOf(tl)); seq > tl.Done.Load() {
			points = append(points, tl.demand(seq))
		}
	}
	return points
}

// awaitAny waits until one of the timelines moves on or memory is freed, so that one
// stalled stream does not keep a caller from memory that others give back.
func (l *Ledger) awaitAny(ctx context.Context, points []Point, seen uint64) error {
	waker := &ticker{l}
	defer func() {
		for _, p := range points {
			p.Timeline.Done.Forget(waker)
		}
	}()
	if slices.ContainsFunc(points, func(p Point) bool { return p.Timeline.Done.Notify(p.Seq, waker) }) {
		return nil
	}
	return l.freed.Wait(ctx, seen+1)
}

type ticker struct{ ledger *Ledger }

func (t *ticker) Wake() { t.ledger.freed.Tick() }

// grow serves r from the cache or from a new segment. If tight, it first gives
// back the idle cache, and asks for no more than r needs.
func (l *Ledger) grow(ctx context.Context, r request, tight bool) (*Allocation, error) {
	if err := acquire(ctx, r.growing); err != nil {
		return nil, err
	}
	defer r.doneGrowing()
	if a, err := l.take(r, nil, 0); a != nil || err != nil {
		return a, err
	}
	need := r.cache.Round(r.size)
	size := max(need, min(r.cache.SegmentSize(r.size), r.maxAlloc))
	if r.sole != nil {
		size = need
	}

	l.mu.Lock()
	var evicted []*alloc.Segment
	if tight {
		evicted, size = r.cache.Evict(), need
	} else {
		// A driver may wait for the whole device before it frees anything.
		evicted = r.cache.EvictOutgrown(size, l.idle())
	}
	room, bloated := r.limit-r.cache.Reserved(), r.cache.Bloated(size)
	if l.mu.Unlock(); bloated {
		l.holders(r.heap) // so that the next miss knows what work has finished with
	}

	if err := l.giveBack(ctx, evicted); err != nil {
		return nil, err
	}
	if size > room {
		return nil, l.outOfMemory(r, "", nil)
	}
	var segment driver.Memory
	var err error
	if r.sole == nil {
		segment, err = l.supplier.Alloc(ctx, size, r.host)
	} else if segment, err = l.supplier.Make(ctx, r.sole); err == nil {
		return l.adopt(r, segment), nil
	}
	if errors.Is(err, driver.ErrOutOfMemory) {
		return nil, l.outOfMemory(r, "", err)
	} else if err != nil {
		return nil, err
	}
	a, err := l.take(r, segment, size)
	if err != nil {
		_ = l.supplier.Free(ctx, []driver.Memory{segment}) // err says more
	}
	return a, err
}

func (h *heap) doneGrowing() {
	h.grown.Add(1)
	<-h.growing
}

func (l *Ledger) idle() bool {
	return !slices.ContainsFunc(l.timelines, func(tl *Timeline) bool { return tl.Done.Load() != tl.admitted.Load() })
}

func (l *Ledger) giveBack(ctx context.Context, segments []*alloc.Segment) error {
	if len(segments) == 0 {
		return nil
	}
	return l.supplier.Free(ctx, memoryOf(segments))
}

func memoryOf(segments []*alloc.Segment) (memory []driver.Memory) {
	for _, s := range segments {
		memory = append(memory, s.Memory)
	}
	return memory
}

// Trim waits for the work that holds freed memory, and gives the driver back
// every segment that holds no buffer.
func (l *Ledger) Trim(ctx context.Context) error {
	for _, h := range []*heap{&l.device, &l.host} {
		if err := await(ctx, l.holders(h)); err != nil {
			return err
		}
		if err := l.trim(ctx, h); err != nil {
			return err
		}
	}
	return l.Err()
}

func (l *Ledger) trim(ctx context.Context, h *heap) error {
	if err := acquire(ctx, h.growing); err != nil {
		return err
	}
	defer h.doneGrowing()
	l.mu.Lock()
	h.cache.Reclaim()
	evicted := h.cache.Evict()
	l.mu.Unlock()
	return l.giveBack(ctx, evicted)
}

// ShedHost gives the driver back the large segments of pinned memory that are idle. It
// does not wait.
func (l *Ledger) ShedHost() {
	l.mu.Lock()
	evicted := l.host.cache.EvictLarge()
	l.mu.Unlock()
	l.discard(memoryOf(evicted)...)
}
