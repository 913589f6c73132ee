package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// linger is how long a helper waits for another job before it ends. It spans the gap between
	// the nodes of a run, and mostly that between two runs.
	linger = time.Millisecond
	// A core that waits lets other goroutines run after yieldIdle, and one that is kept busy after yieldBusy.
	yieldIdle = 20 * time.Microsecond
	yieldBusy = 2 * time.Millisecond
	// spareSeats are given up as soon as a queue is empty. Go's scheduler takes a helper for busy, and
	// the next run's caller and stream each need a processor beside its queue's.
	spareSeats = 2
)

// crew shares the runtime's own work, which never blocks, among the cores. Its helpers spin between
// jobs, since waking one takes longer than most nodes of a network do, and an idle crew has none.
type crew struct {
	latest atomic.Pointer[job]
	// resting is set if a queue has run dry since that job.
	resting atomic.Bool
	// awake says which seats have a helper. The first is that of whoever has the job.
	awake   []atomic.Bool
	helpers sync.WaitGroup
}

// job is tasks that may run in any order. Each seat has a range of them, so that a core finds
// in its cache what it wrote in the job before, and goes on to the others' when that is done.
type job struct {
	do      func(task int)
	ranges  []taskRange
	left    atomic.Int64
	done    sync.WaitGroup
	failure atomic.Pointer[any]
}

type taskRange struct {
	next atomic.Int64
	end  int64
	_    [112]byte // processors fetch cache lines in pairs
}

// cores returns how many may share a job.
func (c *crew) cores() int { return min(runtime.GOMAXPROCS(0), len(c.awake)) }

// share returns when all the tasks have run, with what one of them panicked with, if any did.
func (c *crew) share(tasks, cores int, do func(task int)) (failure any) {
	seats := min(tasks, cores)
	if seats == 0 {
		return nil
	}
	j := &job{do: do, ranges: make([]taskRange, seats)}
	for i := range j.ranges {
		j.ranges[i].next.Store(int64(tasks) * int64(i) / int64(seats))
		j.ranges[i].end = int64(tasks) * int64(i+1) / int64(seats)
	}
	j.left.Store(int64(tasks))
	j.done.Add(1)
	var before *job
	if seats > 1 {
		c.resting.Store(false)
		before = c.latest.Swap(j)
	}
	for seat := 1; seat < seats; seat++ {
		if !c.awake[seat].Load() && c.awake[seat].CompareAndSwap(false, true) {
			c.helpers.Go(func() { c.help(seat, seat >= cores-spareSeats) })
		}
	}
	// Another queue's job may have been replaced before any helper was free for it.
	if j.work(0); before != nil && before.left.Load() > 0 {
		c.latest.CompareAndSwap(j, before)
	}
	spin(func() bool { return j.left.Load() == 0 })
	j.done.Wait()
	if j.do = nil; j.failure.Load() != nil {
		return *j.failure.Load()
	}
	return nil
}

func (c *crew) help(seat int, spare bool) {
	defer c.awake[seat].Store(false)
	var j *job
	dismissed := func() bool { return spare && c.resting.Load() }
	news := func() bool { return c.latest.Load() != j || dismissed() }
	// Jobs that have no room for this seat keep it awake only for a while.
	for yielded, worked := time.Now(), time.Now(); time.Since(worked) < linger && spin(news) && !dismissed(); {
		if j = c.latest.Load(); seat < len(j.ranges) {
			j.work(seat)
			worked = time.Now()
		}
		if worked.Sub(yielded) > yieldBusy {
			runtime.Gosched()
			yielded = worked
		}
	}
}

// spin reports whether ready came true within linger.
func spin(ready func() bool) bool {
	if ready() {
		return true
	}
	start, nextYield := time.Now(), yieldIdle
	for turn := 1; !ready(); turn++ {
		if pause(); turn%32 != 0 {
			continue
		}
		if waited := time.Since(start); waited > linger {
			return false
		} else if waited > nextYield {
			runtime.Gosched()
			yieldCore()
			nextYield = waited + yieldIdle
		}
	}
	return true
}

func (j *job) work(seat int) {
	for i := 0; i < len(j.ranges) && j.left.Load() > 0; i++ {
		r, done := &j.ranges[(seat+i)%len(j.ranges)], int64(0)
		for r.next.Load() < r.end {
			if task := r.next.Add(1) - 1; task < r.end {
				j.run(int(task))
				done++
			}
		}
		if done > 0 && j.left.Add(-done) == 0 {
			j.done.Done()
		}
	}
}

func (j *job) run(task int) {
	defer func() {
		if failure := recover(); failure != nil {
			j.failure.CompareAndSwap(nil, new(failure))
		}
	}()
	if j.failure.Load() == nil {
		j.do(task)
	}
}
