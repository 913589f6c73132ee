package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/driver"
)

// device is an open context.
type device struct {
	registered registry
	capacity   int
	epoch      time.Time
	fault      atomic.Pointer[driver.Error]
	crew       crew

	mu     sync.Mutex
	used   int
	queues map[*queue]struct{}
}

func newDevice(registered registry, capacity int) *device {
	return &device{
		registered: registered, capacity: capacity, epoch: time.Now(), queues: map[*queue]struct{}{},
		crew: crew{awake: make([]atomic.Bool, max(runtime.GOMAXPROCS(0), runtime.NumCPU()))},
	}
}

func (d *device) Close() error {
	d.crew.helpers.Wait()
	return nil
}

// now reads the clock that all queues share.
func (d *device) now() time.Duration { return time.Since(d.epoch) }

func (d *device) lost() bool { return d.fault.Load() != nil }

// err returns the fault that lost the device, or nil. Each caller gets its own
// copy, since the runtime writes to the errors it receives.
func (d *device) err() error {
	fault := d.fault.Load()
	if fault == nil {
		return nil
	}
	own := *fault
	return &own
}

// lose ends the device. The first fault is the one reported.
func (d *device) lose(fault *driver.Error) {
	if d.fault.CompareAndSwap(nil, fault) {
		d.wakeAll()
	}
}

// wakeAll makes everything that waits for any queue look at its condition again.
func (d *device) wakeAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for q := range d.queues {
		q.wake()
	}
}
