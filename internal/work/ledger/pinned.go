package ledger

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/pages"
	"github.com/troupe/troupe/internal/backend/segment"
)

// Pinned is host memory that belongs to no device, and so outlives any restart. Each
// generation pins it when a run first needs that.
type Pinned struct {
	pages []byte
	// pinning is held while a generation is asked to pin the pages.
	pinning chan struct{}

	mu    sync.Mutex
	freed bool
	// users counts the owner and the runs. When it is zero the generations let go of the pages,
	// which are unmapped once pinners is zero too.
	users, pinners int
	// pinnings has nil for a generation that could not pin them.
	pinnings map[uint64]*pinning
}

// pinning is a generation's hold on a Pinned. Its device frees it as it does other memory.
type pinning struct {
	driver.HostMemory
	of     *Pinned
	ledger *Ledger
}

var (
	// pinnedLimit is checked because the system grants shared memory of any size, and kills
	// the process when it is touched.
	pinnedLimit = sync.OnceValue(func() int { return pages.Total() / 4 })
	pinnedBytes atomic.Int64
)

// NewPinned returns at least size bytes of zeros.
func NewPinned(size int) (*Pinned, error) {
	page, limit := os.Getpagesize(), pinnedLimit()
	size = max(size+page-1, page) / page * page
	if total := int(pinnedBytes.Add(int64(size))); limit > 0 && (size > limit || total > limit) {
		pinnedBytes.Add(-int64(size))
		return nil, driver.Errorf(driver.ErrOutOfMemory, "%d bytes of pinned memory requested with %d of %d in use", size, total-size, limit)
	}
	mapped, err := segment.New(size)
	if err != nil {
		pinnedBytes.Add(-int64(size))
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Err: err}
	}
	return &Pinned{pages: mapped, pinning: make(chan struct{}, 1), users: 1, pinnings: map[uint64]*pinning{}}, nil
}

// Bytes returns the memory, or nil once it has been freed.
func (p *Pinned) Bytes() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.freed {
		return nil
	}
	return p.pages
}

// Hold keeps the memory until Release. It reports false if that is too late.
func (p *Pinned) Hold() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users > 0 {
		p.users++
	}
	return p.users > 0
}

// Free ends the owner's use. It never waits, and does nothing if called again.
func (p *Pinned) Free() {
	p.mu.Lock()
	again := p.freed
	p.freed = true
	if p.mu.Unlock(); !again {
		p.Release()
	}
}

// Release ends a Hold, after which no command may use the memory.
func (p *Pinned) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users--; p.users > 0 {
		return
	}
	for _, held := range p.pinnings {
		if held != nil {
			held.ledger.discard(held)
		}
	}
	p.unmapIfUnused()
}

// unmapIfUnused is called under the lock, after a count has fallen.
func (p *Pinned) unmapIfUnused() {
	if p.users == 0 && p.pinners == 0 {
		pinnedBytes.Add(-int64(len(p.pages)))
		segment.Free(p.pages)
	}
}

// On returns the memory as l's driver sees it, or nil if that cannot pin it. The caller has a Hold.
func (p *Pinned) On(ctx context.Context, l *Ledger) (driver.Memory, error) {
	if memory, known := p.known(l); known {
		return memory, nil
	}
	select {
	case p.pinning <- struct{}{}:
		defer func() { <-p.pinning }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if memory, known := p.known(l); known {
		return memory, nil
	}
	made, err := l.supplier.Make(ctx, func(device driver.Context) (driver.Memory, error) { return p.pin(device, l) })
	if err != nil && (ctx.Err() != nil || l.Ended() || errors.Is(err, driver.ErrDeviceLost)) {
		return nil, err
	}
	p.mu.Lock()
	p.pinnings[l.id], _ = made.(*pinning)
	p.mu.Unlock()
	memory, _ := p.known(l)
	return memory, nil
}

func (p *Pinned) known(l *Ledger) (memory driver.Memory, known bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held, known := p.pinnings[l.id]
	if held != nil {
		memory = held.HostMemory
	}
	return memory, known
}

// pin may run after the caller of On has left.
func (p *Pinned) pin(device driver.Context, l *Ledger) (driver.Memory, error) {
	if !p.Hold() {
		return nil, errFreed()
	}
	defer p.Release()
	memory, err := device.ImportHost(p.pages)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pinners++
	return &pinning{memory, p, l}, nil
}

func (held *pinning) Free() error {
	defer func() {
		p := held.of
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.pinners--; p.pinnings[held.ledger.id] == held {
			delete(p.pinnings, held.ledger.id)
		}
		p.unmapIfUnused()
	}()
	return held.HostMemory.Free()
}
