package resident

import (
	"context"
	"errors"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Placement is constants in one generation's memory.
type Placement struct {
	// Regions has each constant's.
	Regions []ledger.Region
	// Written counts the bytes that were not on the device yet.
	Written int

	store     *Store
	hold      *Hold
	ledger    *ledger.Ledger
	constants []Constant
	found     map[key]ledger.Region
	// The store's lock guards these. held passes to the hold.
	views map[*block]*view
	held  map[*block]int
}

// Close releases memory that no work uses. It does not wait.
func (p *Placement) Close() {
	p.store.mu.Lock()
	defer p.store.mu.Unlock()
	for _, v := range p.views {
		if v.users--; v.users == 0 {
			v.Free()
		}
	}
	p.views = nil
}

// Place finds identified constants in l's memory. It writes those that are missing through a stream that it opens.
func (h *Hold) Place(ctx context.Context, l *ledger.Ledger, constants []Constant, open func() (*ledger.Timeline, error)) (*Placement, error) {
	s := h.store
	p := &Placement{
		store: s, hold: h, ledger: l, constants: constants, found: map[key]ledger.Region{}, views: map[*block]*view{}, held: map[*block]int{},
	}
	err := p.complete(ctx, open)
	s.mu.Lock()
	if err == nil && !h.ended && !l.Ended() {
		p.held, h.held = h.held, p.held
	}
	s.release(p.held)
	if s.mu.Unlock(); err != nil {
		p.Close()
		return nil, err
	}
	for _, c := range constants {
		p.Regions = append(p.Regions, p.found[c.key])
	}
	return p, nil
}

func (p *Placement) complete(ctx context.Context, open func() (*ledger.Timeline, error)) error {
	for {
		if err := p.find(ctx); err != nil {
			return err
		}
		missing := p.missing()
		if len(missing) == 0 {
			return nil
		}
		others, unclaim := p.claim(missing)
		if others == nil {
			defer unclaim()
			return p.write(ctx, missing, open)
		}
		select {
		case <-others:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// missing returns the first of each kind among the constants that have not been found.
func (p *Placement) missing() (missing []Constant) {
	seen := map[key]bool{}
	for _, c := range p.constants {
		if _, found := p.found[c.key]; !found && !seen[c.key] && c.Size > 0 {
			seen[c.key], missing = true, append(missing, c)
		}
	}
	return missing
}

// claim returns a channel to wait on if another load has or is writing some of the constants. Small ones are not worth a wait.
func (p *Placement) claim(missing []Constant) (others chan struct{}, unclaim func()) {
	s, done := p.store, make(chan struct{})
	var claims []claim
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range missing {
		if c.Size < small {
			continue
		}
		if claims = append(claims, claim{p.ledger, c.key}); s.writing[claim{p.ledger, c.key}] != nil {
			return s.writing[claim{p.ledger, c.key}], nil
		}
		if p.usable(s.spots[c.key].block) {
			close(done)
			return done, nil
		}
	}
	for _, c := range claims {
		s.writing[c] = done
	}
	return nil, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, c := range claims {
			delete(s.writing, c)
		}
		close(done)
	}
}

// usable leaves out a block of which most is dead, or replacements would pile such blocks up. The caller holds the lock.
func (p *Placement) usable(b *block) bool {
	if b == nil || b.kept == nil && b.viewIn(p.ledger) == nil {
		return false
	}
	return 2*b.live >= b.filled || p.held[b] > 0 || p.hold.held[b] > 0
}

// take counts bytes of a block as p's. The caller holds the lock.
func (p *Placement) take(b *block, bytes int) {
	if p.held[b] == 0 {
		b.holds++
	}
	p.held[b], b.live = p.held[b]+bytes, b.live+bytes
}

// see reports whether p has the block's view, after taking it if there is one. The caller holds the lock.
func (p *Placement) see(b *block) bool {
	if v := b.viewIn(p.ledger); v != nil && p.views[b] == nil {
		p.views[b] = v
		v.users++
	}
	return p.views[b] != nil
}

// find looks for the constants that are missing, and maps the blocks that earlier generations have left.
func (p *Placement) find(ctx context.Context) error {
	s, missing := p.store, p.missing()
	spots, unmapped := make([]spot, len(missing)), map[*block]bool{}
	s.mu.Lock()
	for i, c := range missing {
		if at := s.spots[c.key]; p.usable(at.block) {
			spots[i] = at
			if p.take(at.block, c.Size); !p.see(at.block) {
				unmapped[at.block] = true
			}
		}
	}
	s.mu.Unlock()

	var mapping errgroup.Group
	mapping.SetLimit(runtime.GOMAXPROCS(0))
	for b := range unmapped {
		mapping.Go(func() error { return p.mapBlock(ctx, b) })
	}
	if err := mapping.Wait(); err != nil {
		return fault.At(err, "", "", "constants")
	}
	for i, c := range missing {
		if v := p.views[spots[i].block]; v != nil {
			p.found[c.key] = v.Sub(spots[i].offset, c.Size)
		}
	}
	return nil
}

// mapBlock forgets a block that a working device refuses, so that its constants are written anew.
func (p *Placement) mapBlock(ctx context.Context, b *block) error {
	select {
	case b.mapping <- struct{}{}:
		defer func() { <-b.mapping }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s := p.store
	s.mu.Lock()
	seen, kept := p.see(b), b.kept
	if s.mu.Unlock(); seen || kept == nil {
		return nil
	}
	region, err := p.ledger.AllocSole(ctx, b.size, kept.Map)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == nil:
		b.view = &view{region, 1}
		p.views[b] = b.view
	case p.refused(ctx, err) && !errors.Is(err, driver.ErrOutOfMemory):
		s.forget(b)
		return nil
	}
	return err
}

// refused reports whether err leaves the load able to go on in another way.
func (p *Placement) refused(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() == nil && !p.ledger.Ended() && !errors.Is(err, driver.ErrDeviceLost)
}
