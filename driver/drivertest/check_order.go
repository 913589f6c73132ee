package drivertest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
)

// pollFor reaches a signal with no call but Poll.
func (r *rig) pollFor(l *lane, value uint64) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Microsecond) {
		reached, err := l.q.Poll()
		require.NoError(r, err)
		if reached >= value {
			return
		}
		require.True(r, time.Now().Before(deadline), "signal %d is not reached unless someone waits for it", value)
	}
}

func checkSignals(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		const far = 1<<40 + 1
		q, j := r.queue(opts), r.job(r.slow())
		reached := func(n uint64, err error) uint64 {
			require.NoError(r, err)
			return n
		}
		assert.Zero(r, reached(q.q.Poll()))
		r.submit(q)
		r.submit(q, marker(0), marker(3), signalled(j.cmd, 10), marker(0))
		assert.Contains(r, []uint64{3, 10}, reached(q.q.Wait(3)))
		assert.EqualValues(r, 10, reached(q.q.Wait(10)))
		assert.EqualValues(r, 10, reached(q.q.Wait(3)), "Wait returns the highest signal")
		assert.EqualValues(r, 10, reached(q.q.Poll()))

		// There are more than a back end would keep events for at first.
		for i := range uint64(300) {
			r.submit(q, marker(11+2*i))
		}
		r.submit(q, marker(far))
		r.pollFor(q, far)
		assert.Equal(r, uint64(far), reached(q.q.Wait(far)))
	})
}

func checkSignalCovers(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		for name, tail := range map[string]func() *driver.Command{
			"a marker":       func() *driver.Command { return marker(0) },
			"a quick fill":   func() *driver.Command { return fillCmd(r.alloc(4), []byte{1}) },
			"a quick launch": func() *driver.Command { return r.job(0).cmd },
		} {
			q, j, last := r.queue(opts), r.job(r.slow()), tail()
			r.submit(q, j.cmd, signalled(last, 1))
			r.wait(q, 1)
			r.expect(j.dst, j.want, "work before the signal of "+name)
		}
		q, j := r.queue(opts), r.job(r.slow())
		r.submit(q, signalled(j.cmd, 1))
		r.pollFor(q, 1)
		r.expect(j.dst, j.want, "work whose own signal was polled")
	})
}

// follower is a quick command whose result shows whether it ran after a job.
type follower struct {
	cmd    *driver.Command
	verify func(what string)
}

// followers returns a maker of each kind of follower, since a back end may run
// each kind on another engine.
func (r *rig) followers() map[string]func(job) follower {
	return map[string]func(job) follower{
		"launch": func(j job) follower {
			words := noise(jobWords, 99)
			out := r.upload(words)
			return follower{mixCmd(r.kernel("suite_mix"), out, j.dst, 1, 0), func(what string) { r.expect(out, mixed(words, j.want, 1), what) }}
		},
		"download": func(j job) follower {
			out := r.host(j.dst.Size)
			return follower{copyCmd(whole(out), j.dst), func(what string) { r.same(encode(j.want), out.Bytes(), what) }}
		},
		"fill": func(j job) follower {
			return follower{fillCmd(j.dst, encode(uint32(9))), func(what string) { r.expect(j.dst, slices.Repeat([]uint32{9}, jobWords), what) }}
		},
	}
}

func checkInOrder(r *rig) {
	for name, follow := range r.followers() {
		q, j := r.queue(driver.QueueOptions{}), r.job(r.slow())
		f := follow(j)
		r.finish(q, j.cmd, f.cmd)
		f.verify("a " + name + " after a launch")
	}
}

func checkBarrier(r *rig) {
	q := r.queue(driver.QueueOptions{OutOfOrder: true})
	for name, follow := range r.followers() {
		j := r.job(r.slow())
		f := follow(j)
		r.finish(q, j.cmd, barrier(f.cmd))
		f.verify("a " + name + " with a barrier")
	}
	for _, between := range []*driver.Command{marker(0), fillCmd(r.alloc(4), []byte{1})} {
		j := r.job(r.slow())
		f := r.followers()["launch"](j)
		r.finish(q, j.cmd, barrier(between), f.cmd)
		f.verify("a launch behind the barrier of a " + between.Op.String())
	}
}

func checkAfter(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		// try has a consumer follow a slow job, whose signal is 5 and not the first.
		try := func(what, kind string, consume func(producer *lane, cmd *driver.Command) []*driver.Command) {
			producer, consumer, j := r.queue(opts), r.queue(opts), r.job(r.slow())
			f := r.followers()[kind](j)
			cmds := consume(producer, f.cmd)
			r.submit(producer, marker(2), j.cmd, marker(5))
			r.finish(consumer, cmds...)
			r.finish(producer)
			f.verify(what)
		}
		for kind := range r.followers() {
			try("a "+kind+" that waits", kind, func(p *lane, cmd *driver.Command) []*driver.Command {
				return []*driver.Command{after(cmd, p.at(5))}
			})
		}
		try("a wait for a value between signals", "launch", func(p *lane, cmd *driver.Command) []*driver.Command {
			return []*driver.Command{after(cmd, p.at(3))}
		})
		try("a launch behind a barrier that waits", "launch", func(p *lane, cmd *driver.Command) []*driver.Command {
			return []*driver.Command{barrier(after(marker(0), p.at(5))), cmd}
		})
		try("a barrier behind a marker that waits", "launch", func(p *lane, cmd *driver.Command) []*driver.Command {
			return []*driver.Command{after(marker(0), p.at(5)), barrier(cmd)}
		})
		quick := r.queue(opts)
		r.submit(quick, marker(1))
		try("a wait for several points", "launch", func(p *lane, cmd *driver.Command) []*driver.Command {
			return []*driver.Command{after(cmd, slices.Concat(quick.at(1), p.at(5), quick.at(1)))}
		})
	})
}

// checkAfterInTurn has a queue with no work of its own pass a wait on.
func checkAfterInTurn(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		for kind, follow := range r.followers() {
			producer, between, consumer, j := r.queue(opts), r.queue(opts), r.queue(opts), r.job(r.slow())
			f := follow(j)
			r.submit(producer, signalled(j.cmd, 1))
			r.submit(between, after(marker(1), producer.at(1)))
			r.finish(consumer, after(f.cmd, between.at(1)))
			f.verify("a " + kind + " that waits for another queue's wait")
		}
		producer, between, j := r.queue(opts), r.queue(opts), r.job(r.slow())
		r.submit(producer, signalled(j.cmd, 1))
		r.finish(between, after(marker(0), producer.at(1)))
		r.expect(j.dst, j.want, "work that a finished marker waited for")
	})
}

func checkAfterOwnQueue(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		for kind, follow := range r.followers() {
			q, j := r.queue(opts), r.job(r.slow())
			f := follow(j)
			r.finish(q, marker(2), signalled(j.cmd, 5), after(f.cmd, q.at(3)))
			f.verify("a " + kind + " that waits for its own batch")
		}
		q, j, late := r.queue(opts), r.job(r.slow()), r.job(0)
		f := r.followers()["launch"](j)
		r.submit(q, j.cmd, marker(1))
		r.finish(q, after(marker(2), q.at(1)), after(f.cmd, q.at(2)))
		f.verify("a launch that waits for a marker that waits")
		r.finish(q, barrier(after(late.cmd, q.at(1))))
		r.expect(late.dst, late.want, "a wait for a point of its own queue that is long reached")
	})
}

func checkAfterReached(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		producer, consumer := r.queue(opts), r.queue(opts)
		first, second, third, slow := r.job(0), r.job(0), r.job(0), r.job(r.slow())
		r.finish(producer, marker(4), marker(8))
		r.finish(consumer, after(first.cmd, producer.at(3)))
		r.expect(first.dst, first.want, "a wait for a point long reached")

		r.submit(producer, slow.cmd, marker(20))
		r.submit(consumer, after(second.cmd, producer.at(20)))
		require.NoError(r, producer.close())
		r.finish(consumer, after(third.cmd, producer.at(20)))
		r.expect(second.dst, second.want, "a wait for a queue that then closed")
		r.expect(third.dst, third.want, "a wait for a closed queue")
	})
}

func checkTimed(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		opts.Timed = true
		timed := func(signal uint64) *driver.Command { return &driver.Command{Timed: true, Signal: signal} }
		q, j := r.queue(opts), r.job(r.slow())
		start, end, elsewhere := timed(1), timed(2), timed(1)
		began := time.Now()
		r.finish(q, start, barrier(j.cmd), end)
		// A queue this young would give an earlier time if it had its own clock.
		r.finish(r.queue(opts), after(elsewhere, q.at(2)))
		elapsed := time.Since(began)

		// Both bounds hold however busy the machine is, and catch a wrong unit: a
		// round is a chain of four instructions.
		assert.Greater(r, end.Time-start.Time, int64(r.slow()/10), "a launch took too few nanoseconds")
		assert.Less(r, time.Duration(elsewhere.Time-start.Time), 2*elapsed, "the device's clock ran fast")
		assert.GreaterOrEqual(r, elsewhere.Time, end.Time, "two queues disagree on the time")

		// This wait is made while the launch still runs.
		q, waiter := r.queue(opts), r.queue(opts)
		start, waited := timed(1), timed(1)
		r.submit(q, start, signalled(barrier(r.job(r.slow()).cmd), 2))
		r.finish(waiter, after(waited, q.at(2)))
		r.finish(q)
		assert.Greater(r, waited.Time-start.Time, int64(r.slow()/10), "a marker read the clock before its wait was over")
	})
}

// checkPriorities shows that any priority is accepted and overrides no wait.
func checkPriorities(r *rig) {
	for _, priority := range []int{1, 1000} {
		low, high := r.queue(driver.QueueOptions{Priority: -priority}), r.queue(driver.QueueOptions{Priority: priority})
		j := r.job(r.slow())
		f := r.followers()["launch"](j)
		r.submit(low, signalled(j.cmd, 1))
		r.finish(high, after(f.cmd, low.at(1)))
		f.verify("urgent work that waits for background work")
	}
}

func checkCloseInFlight(r *rig) {
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		q, j, delay := r.queue(opts), r.job(r.slow()), r.job(r.slow())
		r.submit(q, marker(1), j.cmd)
		r.wait(q, 1)
		require.NoError(r, q.close())

		closed := r.read(j.dst)
		assert.Contains(r, [][]byte{encode(j.before), encode(j.want)}, closed, "a launch was cut short")
		r.finish(r.transfers, delay.cmd)
		r.same(closed, r.read(j.dst), "memory changed after Close")
	})
}
