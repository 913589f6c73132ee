package opencl

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// downloads are the copies into some unpinned pages that may not have ended.
//
// A driver may read such pages as soon as an upload is enqueued, whatever the upload
// waits for, and NVIDIA's does. So a copy that uses what a download writes is held
// back on the host.
type downloads struct {
	mu      sync.Mutex
	pending []download
	spared  int // How many the last look at all of them left.
}

type download struct {
	region region
	event  handle // Retained.
}

// add takes over a reference to event.
func (d *downloads) add(r region, event handle) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = append(d.pending, download{r, event})
}

// await returns once no download writes to r. Only q's submitter calls it.
func (d *downloads) await(q *queue, r region) error {
	c, fr := q.ctx, &q.frame
	busy, err := d.writing(c, fr, r)
	if busy && err == nil {
		err = fr.call(&c.cl.flush, q.handle) // It may be in the batch that is being submitted.
	}
	for start := time.Now(); busy && err == nil; busy, err = d.writing(c, fr, r) {
		pause(start)
	}
	return err
}

// writing reports whether a download still writes to r. It forgets those of r that have
// ended, and the others' whenever their number has doubled.
func (d *downloads) writing(c *context, fr *frame, r region) (busy bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	all := len(d.pending) > 2*d.spared
	d.pending = slices.DeleteFunc(d.pending, func(p download) bool {
		overlaps := p.region.overlaps(r)
		if !overlaps && !all {
			return false
		}
		ended, failure := fr.ended(c.cl, p.event)
		if ended {
			_ = fr.call(&c.cl.releaseEvent, p.event)
		}
		busy, err = busy || overlaps && !ended, cmp.Or(err, failure)
		return ended
	})
	if all {
		d.spared = len(d.pending)
	}
	if err != nil {
		return busy, c.lose(err)
	}
	return busy, c.err()
}

// release is for when no queue uses the pages.
func (d *downloads) release(cl *api) (err error) {
	for _, p := range d.pending {
		err = cmp.Or(err, cl.releaseEvent.call(p.event))
	}
	d.pending = nil
	return err
}
