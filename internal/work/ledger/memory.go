package ledger

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/work/alloc"
)

const maxHost = math.MaxInt / 2

// heap is one kind of memory.
type heap struct {
	cache           *alloc.Cache
	limit, maxAlloc int
	host            bool
	// growing is held while the heap asks the driver for more or gives some back.
	growing chan struct{}
	grown   atomic.Uint64 // how often it has been
	stall   stall
	// lent is the part of the memory in use that runs and transfers give back when they end.
	lent int
}

func newHeap(cfg alloc.Config, maxAlloc int, host bool) heap {
	return heap{cache: alloc.New(cfg), limit: cfg.Limit, maxAlloc: maxAlloc, host: host, growing: make(chan struct{}, 1)}
}

func (h *heap) poolOf(tl *Timeline) *alloc.Pool {
	if h.host {
		return tl.hostPool
	}
	return tl.pool
}

// Allocation is a buffer's memory, and the work that touches it.
type Allocation struct {
	ledger *Ledger
	heap   *heap
	memory driver.Memory
	base   int

	// These are guarded by the ledger's lock.
	block  *alloc.Block // nil if the allocation is empty or released
	sole   int          // the size, in place of a block, of what [Ledger.AllocSole] returned
	uses   []use
	claims int
	freed  bool
	lent   bool // to a run or a transfer; it is set before the allocation is shared
}

// Region is a range of an allocation, in bytes.
type Region struct {
	*Allocation
	Offset, Size int
}

// Ledger returns the generation that the allocation belongs to.
func (a *Allocation) Ledger() *Ledger { return a.ledger }

// Host reports whether the allocation is pinned host memory.
func (a *Allocation) Host() bool { return a.heap.host }

// Overlaps reports whether two regions share a byte.
func (r *Region) Overlaps(other *Region) bool {
	return r.Allocation == other.Allocation &&
		max(r.Offset, other.Offset) < min(r.Offset+r.Size, other.Offset+other.Size)
}

// Sub returns size bytes of r from offset on.
func (r *Region) Sub(offset, size int) Region { return Region{r.Allocation, r.Offset + offset, size} }

// Span returns r as the driver sees it.
func (r *Region) Span() driver.Span {
	if r.Size == 0 {
		return driver.Span{}
	}
	return driver.Span{Memory: r.memory, Offset: r.base + r.Offset, Size: r.Size}
}

// Bytes returns host memory. The caller holds a pin.
func (r *Region) Bytes() []byte {
	host, ok := r.memory.(driver.HostMemory)
	if !ok {
		return nil
	}
	lo := r.base + r.Offset
	return host.Bytes()[lo : lo+r.Size : lo+r.Size]
}

// Alloc returns device memory from the timeline's cache.
func (tl *Timeline) Alloc(ctx context.Context, size int) (Region, error) {
	return tl.AllocIn(ctx, new(Allocation), size, false)
}

// AllocIn is Alloc that keeps its books in a, which the caller can make part of its
// handle and so save a cache miss at each use. If the device is out of memory and
// wait is set, it waits its turn for more to be freed.
func (tl *Timeline) AllocIn(ctx context.Context, a *Allocation, size int, wait bool) (Region, error) {
	l := tl.Ledger
	return l.alloc(ctx, request{heap: &l.device, timeline: tl, size: size, into: a}, wait)
}

// AllocHost returns pinned host memory, which no work is using.
func (l *Ledger) AllocHost(ctx context.Context, size int) (Region, error) {
	return l.alloc(ctx, request{heap: &l.host, size: size, into: new(Allocation)}, false)
}

// request is one allocation. One for host memory may have no timeline.
type request struct {
	*heap
	timeline *Timeline
	size     int
	into     *Allocation
	turn     *Turn // unless nil, what it is made in
	// sole, unless nil, makes memory that bypasses the cache.
	sole func(driver.Context) (driver.Memory, error)
}

// fitsWithoutLoans reports whether there could be room for r once all that is lent has
// come back. The caller holds the lock.
func (r request) fitsWithoutLoans() bool { return r.size <= r.limit-r.cache.InUse()+r.lent }

func (l *Ledger) alloc(ctx context.Context, r request, wait bool) (Region, error) {
	if err := ctx.Err(); err != nil {
		return Region{}, err
	}
	// Those who are willing to wait do not overtake those who are waiting.
	if !wait || len(l.waiter) == 0 {
		if a, err := l.take(r, nil, 0); a != nil || err != nil {
			return Region{a, 0, r.size}, err
		}
	}
	a, err := l.miss(ctx, r, wait)
	return Region{a, 0, r.size}, err
}

// take serves r from the cache, or from a new segment if one is given. It
// returns nil on a miss.
func (l *Ledger) take(r request, segment driver.Memory, segmentSize int) (*Allocation, error) {
	a := r.into
	a.ledger, a.heap = l, r.heap
	l.mu.Lock()
	defer l.mu.Unlock()
	pool, err := r.cache.Shared(), l.refusal
	if r.timeline != nil {
		pool, err = r.poolOf(r.timeline), r.timeline.usable()
	}
	switch {
	case err != nil:
		return nil, err
	case r.size == 0:
		return a, nil
	case r.sole != nil:
		return nil, nil
	case segment != nil:
		a.block = r.cache.Grow(pool, segment, segmentSize, r.size)
	case r.size <= r.maxAlloc:
		a.block = r.cache.Take(pool, r.size)
	}
	if a.block == nil {
		return nil, nil
	}
	if a.memory, a.base = a.block.Segment.Memory, a.block.Offset; a.lent {
		r.lent += a.block.Size
	}
	if last := (Point{r.timeline, a.block.LastUse}); !last.done() {
		a.uses = append(a.uses, use{Point: last, hi: r.size, mode: inherited})
	}
	return a, nil
}

// Free gives the memory back for reuse once the work that touches it has
// finished. It never waits, and does nothing if called again.
func (a *Allocation) Free() {
	l := a.ledger
	l.mu.Lock()
	a.freed = true
	a.release()
	sole := a.disown()
	l.mu.Unlock()
	l.discard(sole...)
}

func (a *Allocation) release() {
	if a.block == nil || !a.freed || a.claims > 0 {
		return
	}
	l := a.ledger
	if a.lent {
		a.heap.lent -= a.block.Size
	}
	if !l.lost.Load() {
		var buffer [4]Point
		last := buffer[:0]
		for _, u := range a.uses {
			if !u.done() {
				last = addPoint(last, u.Point)
			}
		}
		l.uses = l.uses[:0]
		for _, p := range last {
			pool := a.heap.poolOf(p.Timeline)
			if pool != a.block.Pool() {
				p.Timeline.demand(p.Seq)
			}
			l.uses = append(l.uses, alloc.Use{Pool: pool, Seq: p.Seq})
		}
		a.heap.cache.Free(a.block, l.uses)
		l.freed.Tick()
	}
	a.block, a.uses = nil, nil
}

// MemoryStats are a device's books. Sizes are in bytes, and
// Reserved = InUse + Pending + Cached.
type MemoryStats struct {
	alloc.Stats
	// Limit bounds Reserved.
	Limit int
	// HostReserved is the pinned host memory held, and HostLimit bounds it.
	HostReserved, HostLimit int
}

// Stats returns the books.
func (l *Ledger) Stats() MemoryStats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return MemoryStats{Stats: l.device.cache.Stats(), Limit: l.device.limit, HostReserved: l.host.cache.Reserved(), HostLimit: l.host.limit}
}

// Unfreed returns the size of every buffer that has not been freed.
func (l *Ledger) Unfreed() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append(l.device.cache.LiveSizes(), l.host.cache.LiveSizes()...)
}
