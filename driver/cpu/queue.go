package cpu

import (
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/driver"
)

// queue hands commands to a goroutine of its own, the dispatcher, and counts
// their progress.
type queue struct {
	dev     *device
	reached atomic.Uint64
	closing atomic.Bool
	// goroutines counts the dispatcher, which outlasts every command it starts.
	goroutines sync.WaitGroup

	mu        sync.Mutex
	inbox     []*driver.Command
	submitted sync.Cond // inbox has grown, or the queue has stopped
	progress  sync.Cond // reached has risen, or any queue has stopped
	closed    bool
}

func (d *device) NewQueue(opts driver.QueueOptions) (driver.Queue, error) {
	if err := d.err(); err != nil {
		return nil, err
	}
	q := &queue{dev: d}
	q.submitted.L, q.progress.L = &q.mu, &q.mu
	d.mu.Lock()
	d.queues[q] = struct{}{}
	d.mu.Unlock()

	next := &dispatcher{q: q}
	if opts.OutOfOrder {
		q.goroutines.Go(next.outOfOrder)
	} else {
		q.goroutines.Go(next.inOrder)
	}
	return q, nil
}

func (q *queue) Submit(cmds []*driver.Command) (int, error) {
	if err := q.dev.err(); err != nil {
		return 0, err
	}
	q.mu.Lock()
	q.inbox = append(q.inbox, cmds...)
	q.mu.Unlock()
	q.submitted.Signal()
	return len(cmds), nil
}

func (q *queue) Poll() (uint64, error) { return q.reached.Load(), q.dev.err() }

func (q *queue) Wait(value uint64) (uint64, error) {
	q.await(value, q)
	return q.Poll()
}

func (q *queue) Close() error {
	q.closing.Store(true)
	// A command may be waiting for any other queue.
	q.dev.wakeAll()
	q.goroutines.Wait()

	q.mu.Lock()
	q.closed, q.inbox = true, nil
	q.mu.Unlock()
	q.progress.Broadcast()

	q.dev.mu.Lock()
	delete(q.dev.queues, q)
	q.dev.mu.Unlock()
	return nil
}

// stopped reports whether the queue may start no more commands.
func (q *queue) stopped() bool { return q.closing.Load() || q.dev.lost() }

func (q *queue) wake() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.submitted.Signal()
	q.progress.Broadcast()
}

// await blocks until q has reached value or closed, or the waiter has stopped.
func (q *queue) await(value uint64, waiter *queue) {
	if q.reached.Load() >= value {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.reached.Load() < value && !q.closed && !waiter.stopped() {
		q.progress.Wait()
	}
}

// take blocks for submitted commands and returns them all, or nil once the
// queue has stopped. The empty slice spare becomes the next inbox.
func (q *queue) take(spare []*driver.Command) []*driver.Command {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.stopped() {
		if batch := q.inbox; len(batch) > 0 {
			q.inbox = spare
			return batch
		}
		q.dev.crew.resting.Store(true)
		q.submitted.Wait()
	}
	return nil
}

// retire reports that cmd and all before it have finished. After that they are
// the caller's again. A lost device makes no more progress, since its commands
// may have been cut short.
func (q *queue) retire(cmd *driver.Command) {
	if cmd.Signal == 0 || q.dev.lost() {
		return
	}
	if cmd.Timed {
		cmd.Time = int64(q.dev.now())
	}
	q.mu.Lock()
	q.reached.Store(cmd.Signal)
	q.mu.Unlock()
	q.progress.Broadcast()
}
