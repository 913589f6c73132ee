// Package resident holds a device's constants: equal ones once, and across the device's restarts where its
// back end can keep memory.
package resident

import (
	"sync"

	"github.com/troupe/troupe/internal/backend/keep"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Store is the constants of one device. It lists only those that have been written in full.
type Store struct {
	mu    sync.Mutex
	spots map[key]spot
	// writing has the constants that loads are writing, with a channel that closes when they have ended.
	writing map[claim]chan struct{}
	// keptBlocks counts descriptors.
	keptBlocks int
}

type claim struct {
	ledger *ledger.Ledger
	key    key
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{spots: map[key]spot{}, writing: map[claim]chan struct{}{}} }

type spot struct {
	*block
	offset int
}

// block is one allocation of constants. The store's lock guards what is below mapping.
type block struct {
	// filled is size without the gaps.
	size, filled int
	keys         []key
	// mapping is held while the block is being given to a generation.
	mapping chan struct{}

	// kept is nil if the block ends with its generation.
	kept keep.Kept
	// holds counts the holds and loads that list the block, which is listed in the store until there is none.
	// live sums the bytes that they use.
	holds, live int
	view        *view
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
		s.keptBlocks--
	}
	b.keys, b.kept = nil, nil
}

func (s *Store) release(held map[*block]int) {
	for b, bytes := range held {
		if b.holds, b.live = b.holds-1, b.live-bytes; b.holds == 0 {
			s.forget(b)
		}
	}
}

// Hold keeps the constants that it last placed on the device, from one generation to the next.
type Hold struct {
	store *Store
	held  map[*block]int // with the bytes that it uses of each
	ended bool
}

// Hold returns one that keeps nothing yet.
func (s *Store) Hold() *Hold { return &Hold{store: s} }

// Release does not wait, and leaves alone what a [Placement] uses.
func (h *Hold) Release() {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	h.store.release(h.held)
	h.held, h.ended = nil, true
}
