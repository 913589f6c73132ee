package ledger

import (
	"context"

	"github.com/troupe/troupe/driver"
)

// AllocSole returns the device memory that a call makes. It counts against the limit like any
// other, but is never cached: Free, which must follow all work that touches it, returns it to the driver.
func (l *Ledger) AllocSole(ctx context.Context, size int, call func(driver.Context) (driver.Memory, error)) (Region, error) {
	a, err := l.miss(ctx, request{heap: &l.device, size: size, into: &Allocation{ledger: l, heap: &l.device}, sole: call}, false)
	return Region{a, 0, size}, err
}

func (l *Ledger) adopt(r request, memory driver.Memory) *Allocation {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.into.memory, r.into.sole = memory, r.size
	r.cache.Adopt(r.size)
	return r.into
}

// disown is called under the lock.
func (a *Allocation) disown() (memory []driver.Memory) {
	if a.sole > 0 {
		a.heap.cache.Disown(a.sole)
		a.sole, memory = 0, []driver.Memory{a.memory}
		a.ledger.freed.Tick()
	}
	return memory
}

// discard has the driver free memory, and does not wait. A device that is ending frees it anyway.
func (l *Ledger) discard(memory ...driver.Memory) {
	if len(memory) > 0 {
		ended, cancel := context.WithCancel(context.Background())
		cancel()
		_ = l.supplier.Free(ended, memory)
	}
}
