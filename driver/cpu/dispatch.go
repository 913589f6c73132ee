package cpu

import (
	"sync"

	"github.com/troupe/troupe/driver"
)

// dispatcher starts a queue's commands. Its place in the batch is kept here and
// not on a stack, because a kernel can end the goroutine with runtime.Goexit.
type dispatcher struct {
	q     *queue
	batch []*driver.Command
	done  int
}

// next blocks for the next command, and returns nil once the queue has stopped.
func (d *dispatcher) next() *driver.Command {
	if d.done == len(d.batch) {
		d.batch, d.done = d.q.take(d.batch[:0]), 0
	}
	if d.q.stopped() {
		return nil
	}
	cmd := d.batch[d.done]
	d.batch[d.done] = nil
	d.done++
	return cmd
}

// inOrder runs each command itself.
func (d *dispatcher) inOrder() {
	var running *driver.Command
	defer func() {
		if running != nil { // a kernel called Goexit
			d.q.retire(running)
			d.q.goroutines.Go(d.inOrder)
		}
	}()
	for cmd := d.next(); cmd != nil && d.q.hold(cmd); cmd = d.next() {
		running = cmd
		d.q.dev.execute(cmd)
		running = nil
		d.q.retire(cmd)
	}
}

// outOfOrder gives each command a goroutine, so that none can hold up another
// unless a barrier says so.
func (d *dispatcher) outOfOrder() {
	q := d.q
	w := &window{q: q}
	var running sync.WaitGroup
	defer running.Wait()
	for cmd := d.next(); cmd != nil; cmd = d.next() {
		if cmd.Barrier {
			running.Wait()
			if !q.hold(cmd) {
				return
			}
		}
		s := w.add(cmd)
		if cmd.Op == driver.OpMarker && (cmd.Barrier || len(cmd.After) == 0) {
			w.finish(s)
			continue
		}
		running.Go(func() {
			if q.hold(cmd) {
				defer w.finish(s)
				q.dev.execute(cmd)
			}
		})
	}
}

// hold blocks until the points that cmd waits for are reached, and reports
// whether it may still start.
func (q *queue) hold(cmd *driver.Command) bool {
	for _, p := range cmd.After {
		p.Queue.(*queue).await(p.Value, q)
	}
	return !q.stopped()
}

func (d *device) execute(cmd *driver.Command) {
	switch cmd.Op {
	case driver.OpLaunch:
		if k, ok := cmd.Kernel.(*compiled); ok {
			k.launch(d, cmd)
		} else {
			d.launch(cmd, newGrid(cmd.Threads, cmd.Group))
		}
	case driver.OpCall:
		one := [3]int{1, 1, 1}
		d.launch(cmd, newGrid(one, one))
	case driver.OpCopy:
		d.copyBytes(bytesOf(cmd.Dst), bytesOf(cmd.Src))
	case driver.OpFill:
		d.fillBytes(bytesOf(cmd.Dst), cmd.Pattern)
	case driver.OpMarker:
	default:
		cmd.Err = driver.Errorf(driver.ErrUnsupported, "the CPU cannot run %v", cmd.Op)
	}
}

// window retires commands in the order of their submission, whatever the order
// in which they finish.
type window struct {
	q *queue

	mu             sync.Mutex
	oldest, newest *step
}

type step struct {
	cmd      *driver.Command
	finished bool
	next     *step
}

func (w *window) add(cmd *driver.Command) *step {
	s := &step{cmd: cmd}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.oldest == nil {
		w.oldest = s
	} else {
		w.newest.next = s
	}
	w.newest = s
	return s
}

func (w *window) finish(s *step) {
	w.mu.Lock()
	defer w.mu.Unlock()
	s.finished = true
	for ; w.oldest != nil && w.oldest.finished; w.oldest = w.oldest.next {
		w.q.retire(w.oldest.cmd)
	}
}
