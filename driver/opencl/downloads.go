package opencl

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"
)

// downloads are the copies into some unpinned pages that may not have ended.
//
// A driver may read such pages as soon as an upload is enqueued, whatever the upload
// waits for, and NVIDIA's does. So a copy that uses what a download writes is held
// back on the host.
type downloads struct {
	mu      sync.Mutex
	pending []download // Oldest first.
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
	cl, fr := q.ctx.cl, &q.frame
	events, err := d.retain(cl, fr, r)
	if err == nil && len(events) > 0 {
		// Some may be from the batch that is being submitted.
		err = cmp.Or(fr.call(&cl.flush, q.handle), cl.waitForEvents.call(uintptr(len(events)), uintptr(unsafe.Pointer(&events[0]))))
	}
	for _, event := range events {
		_ = fr.call(&cl.releaseEvent, event)
	}
	return err
}

// retain returns new references to the events of the downloads that overlap r.
func (d *downloads) retain(cl *api, fr *frame, r region) (events []handle, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ended := 0
	for _, oldest := range d.pending {
		if s, err := fr.statusOf(cl, oldest.event); err != nil || s != success {
			break // A failure is the timeline's to report.
		}
		_ = fr.call(&cl.releaseEvent, oldest.event)
		ended++
	}
	d.pending = slices.Delete(d.pending, 0, ended)
	for _, p := range d.pending {
		if !p.region.overlaps(r) {
			continue
		}
		if err := fr.call(&cl.retainEvent, p.event); err != nil {
			return events, err
		}
		events = append(events, p.event)
	}
	return events, nil
}

// release is for when no queue uses the pages.
func (d *downloads) release(cl *api) (err error) {
	for _, p := range d.pending {
		err = cmp.Or(err, cl.releaseEvent.call(p.event))
	}
	d.pending = nil
	return err
}
