package opencl

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// A wait that has to poll spins for spinFor. Then it naps for a sixteenth of the
// time so far, which bounds both the added latency and the processor time.
const (
	spinFor = 100 * time.Microsecond
	maxNap  = time.Millisecond
)

// pause comes between two polls of a wait that began at start.
func pause(start time.Time) {
	if waited := time.Since(start); waited > spinFor {
		nap(min(waited/16, maxNap))
	}
}

// timeline turns a queue's events into a number that only rises.
type timeline struct {
	ctx *context

	mu      sync.Mutex // Never held while waiting.
	reached uint64
	// pending[head:] are the signals not yet seen to be reached, in order.
	pending []signal
	head    int
	// cooling are views held for launches that the pending signals cover.
	cooling []*view
	scratch frame
}

type signal struct {
	value uint64
	event handle
	time  *int64 // Where the time goes, if it is wanted.
	views int    // How many of cooling it lets go.
}

// add takes over the event that stands for cmd's signal, and the holds on views
// that only earlier commands use.
func (t *timeline) add(cmd *driver.Command, event handle, views ...*view) {
	s := signal{value: cmd.Signal, event: event, views: len(views)}
	if cmd.Timed {
		s.time = &cmd.Time
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.head > len(t.pending)/2 {
		t.pending, t.head = slices.Delete(t.pending, 0, t.head), 0
	}
	t.pending, t.cooling = append(t.pending, s), append(t.cooling, views...)
}

// retain returns a new reference to the event for a point, which thus survives
// the queue's progress and its Close. It returns 0 if the point is reached.
func (t *timeline) retain(value uint64) (handle, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pending := t.pending[t.head:]
	i, _ := slices.BinarySearchFunc(pending, value, func(s signal, v uint64) int { return cmp.Compare(s.value, v) })
	if value <= t.reached || i == len(pending) {
		return 0, nil
	}
	return pending[i].event, t.scratch.call(&t.ctx.cl.retainEvent, pending[i].event)
}

func (t *timeline) Poll() (uint64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.ctx.err(); err != nil {
		return t.reached, err
	}
	cl, fr := t.ctx.cl, &t.scratch
	for ; t.head < len(t.pending); t.head++ {
		s := &t.pending[t.head]
		ended, err := fr.ended(cl, s.event)
		if err != nil {
			return t.reached, t.ctx.lose(err)
		}
		if !ended {
			break
		}
		if s.time != nil {
			if err := fr.call(&cl.getEventProfilingInfo, s.event, clProfilingCommandEnd, unsafe.Sizeof(fr.word), address(&fr.word), 0); err != nil {
				return t.reached, t.ctx.lose(err)
			}
			*s.time = int64(fr.word)
		}
		_ = fr.call(&cl.releaseEvent, s.event)
		if s.views > 0 {
			drop(t.cooling[:s.views]...)
			t.cooling = slices.Delete(t.cooling, 0, s.views)
		}
		t.reached, *s = s.value, signal{}
	}
	return t.reached, nil
}

// Wait sleeps in the driver on a software device, whose kernels need the cores.
// Elsewhere it polls, because clWaitForEvents may spin, as NVIDIA's does.
func (t *timeline) Wait(value uint64) (uint64, error) {
	if t.ctx.info.Software {
		if err := t.block(value); err != nil {
			_ = t.ctx.lose(err) // Poll reports it.
		}
	}
	reached, err := t.Poll()
	if err != nil || reached >= value {
		return reached, err
	}
	for start := time.Now(); err == nil && reached < value; reached, err = t.Poll() {
		pause(start)
	}
	return reached, err
}

func (t *timeline) block(value uint64) error {
	event, err := t.retain(value)
	if event == 0 || err != nil {
		return err
	}
	fr := frames.Get().(*frame)
	defer frames.Put(fr)
	fr.word = uint64(event)
	return cmp.Or(fr.call(&t.ctx.cl.waitForEvents, 1, address(&fr.word)), fr.call(&t.ctx.cl.releaseEvent, event))
}

// end makes every point reached, once the queue's commands no longer run.
func (t *timeline) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.pending[t.head:] {
		_ = t.scratch.call(&t.ctx.cl.releaseEvent, s.event)
	}
	drop(t.cooling...)
	t.reached, t.pending, t.head, t.cooling = math.MaxUint64, nil, 0, nil
}
