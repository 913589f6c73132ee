package resident

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/internal/work/ledger"
)

const (
	// Fewer bytes than minKept are quicker to upload again than to map, and are not worth a descriptor.
	minKept = 256 << 10
	// A kept block takes constants until it has minBlock bytes, or a share of those being written.
	minBlock, blocks = 32 << 20, 16
	// Those below small have blocks of their own, since other models are likelier to have their equals, and hold the block.
	small = 64 << 10
	// maxWriters are enough to fill the bus.
	maxWriters = 8
)

// draft is a block that is being written.
type draft struct {
	*block
	region           ledger.Region
	members, offsets []int
}

// drafts lays out the first of each kind among the missing constants.
func (p *Placement) drafts(missing []int) (drafts []*draft, keeps bool) {
	seen := map[key]bool{}
	missing = slices.DeleteFunc(slices.Clone(missing), func(i int) bool {
		c := p.constants[i]
		again := seen[c.key]
		if seen[c.key] = true; !again {
			p.Written += c.Size
		}
		return again
	})
	limits := p.ledger.Info.Limits
	keeps = p.ledger.Keeper != nil && p.Written >= minKept
	most := min(max(minBlock, p.Written/blocks), limits.MaxAlloc)
	open := map[bool]*draft{}
	for _, i := range missing {
		c := p.constants[i]
		d := open[c.Size < small]
		if !keeps || d == nil || d.size+c.Size > most {
			d = &draft{block: &block{mapping: make(chan struct{}, 1)}}
			open[c.Size < small], drafts = d, append(drafts, d)
		}
		offset := roundUp(d.size, max(limits.ArgAlign, 512))
		d.members, d.offsets, d.keys, d.size = append(d.members, i), append(d.offsets, offset), append(d.keys, c.key), offset+c.Size
	}
	return drafts, keeps
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (p *Placement) write(ctx context.Context, missing []int, open func() (*ledger.Timeline, error)) error {
	timeline, err := open()
	if err != nil {
		return err
	}
	drafts, keeps := p.drafts(missing)
	if err = p.upload(ctx, timeline, drafts, keeps); keeps {
		// Such memory goes straight back to the driver, so its copies must have ended.
		ctx = context.WithoutCancel(ctx)
	}
	err = cmp.Or(err, timeline.Close(ctx))
	for i := 0; i < len(drafts) && keeps && err == nil; i++ {
		drafts[i].kept, err = p.ledger.Keeper.Keep(drafts[i].region.Span().Memory)
	}
	p.commit(drafts, err == nil)
	if err == nil {
		_, err = p.find(ctx)
	}
	return err
}

// commit gives the drafts to p, and lists them in the store if they are complete.
func (p *Placement) commit(drafts []*draft, complete bool) {
	s := p.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range drafts {
		if d.region.Allocation == nil {
			continue
		}
		d.holds, d.view = 1, &view{d.region, 1}
		if p.blocks[d.block] = d.view; !complete {
			continue
		}
		for k, i := range d.members {
			s.spots[d.keys[k]], p.Regions[i] = spot{d.block, d.offsets[k]}, d.region.Sub(d.offsets[k], p.constants[i].Size)
		}
	}
}

func (p *Placement) upload(ctx context.Context, timeline *ledger.Timeline, drafts []*draft, keeps bool) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(min(runtime.GOMAXPROCS(0), maxWriters))
	for _, d := range drafts {
		if err := p.allocate(ctx, timeline, d, keeps); err != nil {
			return cmp.Or(writers.Wait(), blame(err, p.constants[d.members[0]]))
		}
		for k, i := range d.members {
			c := p.constants[i]
			for offset := 0; offset < c.Size; offset += Piece {
				dst := d.region.Sub(d.offsets[k]+offset, min(Piece, c.Size-offset))
				writers.Go(func() error { return blame(c.upload(ctx, timeline, &dst, offset), c) })
			}
		}
	}
	return writers.Wait()
}

func (p *Placement) allocate(ctx context.Context, timeline *ledger.Timeline, d *draft, keeps bool) (err error) {
	if !keeps {
		d.region, err = timeline.Alloc(ctx, d.size)
		return err
	}
	keeper := p.ledger.Keeper
	d.size = roundUp(d.size, keeper.ExportUnit())
	d.region, err = p.ledger.AllocSole(ctx, d.size, func(driver.Context) (driver.Memory, error) { return keeper.AllocExportable(d.size) })
	return err
}

var pieces = sync.Pool{New: func() any { return new([Piece / 8]uint64) }}

func (c *Content) upload(ctx context.Context, timeline *ledger.Timeline, dst *ledger.Region, offset int) error {
	if err := ctx.Err(); err != nil {
		return err
	} else if c.Fill == nil {
		return timeline.Upload(ctx, dst, c.From[0][offset:][:dst.Size])
	}
	words, _ := pieces.Get().(*[Piece / 8]uint64)
	defer pieces.Put(words)
	piece := launch.Bytes(words[:])[:dst.Size]
	clear(piece)
	if err := c.Fill(piece, offset); err != nil {
		return err
	}
	return timeline.Upload(ctx, dst, piece)
}

func blame(err error, c Constant) error {
	if err == nil {
		return nil
	}
	e := fault.Place(err, "", "", "")
	e.Op = c.Label
	return e
}
