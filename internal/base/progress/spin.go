package progress

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"
)

// minProcs is the fewest processors on which spinning pays. With fewer, the
// spinner takes the processor from the goroutine that it waits for.
const minProcs = 4

// RunSpin is how long all who wait for a model's run on a card spin. Waking them one after another,
// from a worker to the caller, takes 200 µs, which is under 5% only of a run that is longer.
const RunSpin = 5 * time.Millisecond

// PlanSpin is how long they stay awake after a run, which covers the planning of a new shape.
const PlanSpin = 500 * time.Microsecond

var (
	epoch = time.Now()
	// Each permit has a cache line of its own. One count would move between the two ends
	// of a stream several times in each round trip.
	permits [64]struct {
		taken atomic.Bool
		_     cpu.CacheLinePad
	}
)

// Spinners returns how many goroutines of this process may spin at once.
func Spinners() int {
	if procs := runtime.GOMAXPROCS(0); procs >= minProcs {
		return min(procs/2, len(permits))
	}
	return 0
}

// Spinner bounds a busy wait. A sleep and wake-up cost more than a small kernel
// does, so both ends of a stream spin for a moment before they sleep.
type Spinner struct {
	// Spinners is the result of [Spinners], which is too slow to call for each wait.
	Spinners int
	// Usual picks the permit that is tried first. It is quickest if others pick another.
	Usual uint64

	since  time.Duration
	permit *atomic.Bool
}

// Spin reports whether to look again rather than sleep: yes until limit has
// passed since the first call after a Stop, if there is a permit.
func (s *Spinner) Spin(limit time.Duration) bool {
	if s.permit != nil {
		if time.Since(epoch)-s.since < limit {
			return true
		}
		s.Stop()
		return false
	}
	for i := range uint64(s.Spinners) {
		if permit := &permits[(s.Usual+i)%uint64(s.Spinners)].taken; !permit.Load() && !permit.Swap(true) {
			s.permit, s.since = permit, time.Since(epoch)
			return true
		}
	}
	return false
}

// Stop gives up the permit.
func (s *Spinner) Stop() {
	if s.permit != nil {
		s.permit.Store(false)
		s.permit = nil
	}
}
