// Package resident holds a device's constants: equal ones once, and across the device's restarts where its
// back end can keep memory.
package resident

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/keep"
	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Store is the constants of one device. It lists only those that have been written in full.
type Store struct {
	// writing is held by one load that finds constants missing, so that the next finds its equals.
	writing chan struct{}

	mu    sync.Mutex
	spots map[key]spot
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{writing: make(chan struct{}, 1), spots: map[key]spot{}} }

type spot struct {
	*block
	offset int
}

// block is one allocation of constants. The store's lock guards what is below mapping.
type block struct {
	size int
	keys []key
	// mapping is held while the block is being given to a generation.
	mapping chan struct{}

	// kept is nil if the block ends with its generation.
	kept keep.Kept
	// holds counts the holds and loads that list the block, which is listed in the store until there is none.
	holds int
	view  *view
}

// view is a block's memory in one generation, until no placement uses it.
type view struct {
	ledger.Region
	users int
}

func (b *block) viewIn(l *ledger.Ledger) *view {
	if b.view != nil && b.view.Ledger() == l && b.view.users > 0 {
		return b.view
	}
	return nil
}

// Distrust has every constant written anew in the device's next generation.
func (s *Store) Distrust() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range s.spots {
		s.forget(at.block)
	}
}

func (s *Store) forget(b *block) {
	for _, k := range b.keys {
		if s.spots[k].block == b {
			delete(s.spots, k)
		}
	}
	if b.kept != nil {
		b.kept.Close()
	}
	b.keys, b.kept = nil, nil
}

func (s *Store) release(blocks map[*block]*view) {
	for b := range blocks {
		if b.holds--; b.holds == 0 {
			s.forget(b)
		}
	}
}

// Hold keeps the constants that it last placed on the device, from one generation to the next.
type Hold struct {
	store  *Store
	blocks map[*block]*view
	ended  bool
}

// Hold returns one that keeps nothing yet.
func (s *Store) Hold() *Hold { return &Hold{store: s} }

// Release does not wait, and leaves alone what a [Placement] uses.
func (h *Hold) Release() {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	h.store.release(h.blocks)
	h.blocks, h.ended = nil, true
}

// Placement is constants in one generation's memory.
type Placement struct {
	// Regions has each constant's.
	Regions []ledger.Region
	// Written counts the bytes that were not on the device yet.
	Written int

	store     *Store
	ledger    *ledger.Ledger
	constants []Constant
	blocks    map[*block]*view
}

// Close releases memory that no work uses. It does not wait.
func (p *Placement) Close() {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	for _, v := range p.blocks {
		if v == nil {
			continue
		}
		if v.users--; v.users == 0 {
			v.Free()
		}
	}
	p.blocks = nil
}

// Place finds identified constants in l's memory. It writes those that are missing through a stream that it opens.
func (h *Hold) Place(ctx context.Context, l *ledger.Ledger, constants []Constant, open func() (*ledger.Timeline, error)) (*Placement, error) {
	s := h.store
	p := &Placement{Regions: make([]ledger.Region, len(constants)), store: s, ledger: l, constants: constants, blocks: map[*block]*view{}}
	missing, err := p.find(ctx)
	if err == nil && len(missing) > 0 {
		err = locked(ctx, s.writing, func() error {
			if missing, err = p.find(ctx); err != nil || len(missing) == 0 {
				return err
			}
			return p.write(ctx, missing, open)
		})
	}
	s.mu.Lock()
	unwanted := p.blocks
	if err == nil && !h.ended {
		unwanted, h.blocks = h.blocks, p.blocks
	}
	s.release(unwanted)
	if s.mu.Unlock(); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func locked(ctx context.Context, token chan struct{}, fn func() error) error {
	select {
	case token <- struct{}{}:
		defer func() { <-token }()
		return fn()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// find sets the regions of the constants that the device has, and lists the others.
func (p *Placement) find(ctx context.Context) (missing []int, err error) {
	s, spots := p.store, make([]spot, len(p.constants))
	var unmapped []*block
	s.mu.Lock()
	for i, c := range p.constants {
		spots[i] = s.spots[c.key]
		if _, listed := p.blocks[spots[i].block]; !listed && spots[i].block != nil {
			spots[i].holds++
			if p.use(spots[i].block); p.blocks[spots[i].block] == nil && spots[i].kept != nil {
				unmapped = append(unmapped, spots[i].block)
			}
		}
	}
	s.mu.Unlock()

	var mapping errgroup.Group
	mapping.SetLimit(runtime.GOMAXPROCS(0))
	for _, b := range unmapped {
		mapping.Go(func() error { return locked(ctx, b.mapping, func() error { return p.mapBlock(ctx, b) }) })
	}
	if err := mapping.Wait(); err != nil {
		return nil, fault.At(err, "", "", "constants")
	}
	for i, c := range p.constants {
		if v := p.blocks[spots[i].block]; v != nil {
			p.Regions[i] = v.Sub(spots[i].offset, c.Size)
		} else if p.Regions[i].Allocation == nil && c.Size > 0 {
			missing = append(missing, i)
		}
	}
	return missing, nil
}

// use takes the block's view, if it has one in p's generation. The caller holds the lock.
func (p *Placement) use(b *block) bool {
	v := b.viewIn(p.ledger)
	if p.blocks[b] = v; v != nil {
		v.users++
	}
	return v != nil
}

func (p *Placement) mapBlock(ctx context.Context, b *block) error {
	s := p.store
	s.mu.Lock()
	mapped, kept := p.use(b), b.kept
	if s.mu.Unlock(); mapped || kept == nil {
		return nil
	}
	region, err := p.ledger.AllocSole(ctx, b.size, kept.Map)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		b.view = &view{region, 1}
		p.blocks[b] = b.view
	case errors.Is(err, driver.ErrStale) && !p.ledger.Ended():
		s.forget(b)
		return nil
	}
	return err
}
