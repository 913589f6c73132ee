package cuda

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// streamNonBlocking keeps a stream from waiting for the legacy default stream,
// which other libraries use.
const streamNonBlocking = 1

// queue is a stream. It runs in order, so barriers cost nothing.
type queue struct {
	ctx      *context
	stream   uintptr
	timeline timeline

	// These belong to the goroutine that submits, or that records while the queue
	// is idle. blas and the stream for captures are made when first needed.
	submitter caller
	params    params
	config    launchConfig
	callArgs  []Arg
	blas      *blas
	capture   uintptr
	chains    queueChains
	tail      uint64 // the signal of the last command, if it has one
	prints    bool   // for the next signal

	// polling guards poller, and lets one goroutine pop the timeline.
	polling sync.Mutex
	poller  caller
}

func (c *context) NewQueue(opts driver.QueueOptions) (driver.Queue, error) {
	// The driver's default is its lowest priority, so ordinary queues take the
	// next one, to leave room for background work below.
	priority := max(c.lowest-1, c.highest)
	switch {
	case opts.Priority > 0:
		priority = c.highest
	case opts.Priority < 0:
		priority = c.lowest
	}
	q := &queue{ctx: c, submitter: caller{ctx: c}, poller: caller{ctx: c}}
	err := c.do(func() error {
		return c.cu.streamCreate.do(uintptr(unsafe.Pointer(&q.stream)), streamNonBlocking, uintptr(priority))
	})
	if err != nil {
		return nil, err
	}
	c.chains.add(&q.chains)
	return q, nil
}

// Submit takes no lock that queues share. The driver launches on several
// streams in parallel, and making eight of them take turns was three times slower.
func (q *queue) Submit(cmds []*driver.Command) (int, error) {
	if err := q.ctx.lost(); err != nil {
		return 0, err
	}
	defer q.submitter.unbind()
	for i, singly := 0, 0; i < len(cmds); {
		c, n := (*chain)(nil), 1
		if i >= singly {
			c, n = q.chains.pick(cmds[i:], q.tail != 0 && q.tail == q.timeline.reached.Load())
		}
		switch err := q.ctx.note(q.submit(c, cmds[i:i+n])); {
		case err == nil:
			i += n
			q.tail = cmds[i-1].Signal
		case c == nil || q.ctx.lost() != nil:
			return i, err
		default:
			singly = i + n
		}
	}
	return len(cmds), nil
}

// submit takes the launches of c, or else one command of any kind.
func (q *queue) submit(c *chain, cmds []*driver.Command) error {
	cmd := cmds[len(cmds)-1]
	if cmd.Signal == 0 {
		return q.enqueue(c, cmds)
	}
	s, pool := signal{value: cmd.Signal}, &q.ctx.plain
	if cmd.Timed {
		s.timed, pool = cmd, &q.ctx.timed
	}
	// The event comes first, while the command can still be refused.
	var err error
	if s.event, err = pool.get(&q.submitter); err != nil {
		return err
	}
	if err := q.enqueue(c, cmds); err != nil {
		s.event.drop()
		return err
	}
	record := &q.ctx.cu.eventRecord
	if r := q.submitter.byHandle(record, s.event.handle, q.stream); r != success {
		s.event.drop()
		return q.ctx.lose(record.failure(r)) // the work runs, and nothing would tell when it ends
	}
	s.prints, q.prints = q.prints, false
	q.timeline.push(s)
	return nil
}

func (q *queue) enqueue(c *chain, cmds []*driver.Command) error {
	cmd := cmds[0]
	for _, p := range cmd.After {
		if err := q.after(p); err != nil {
			return err
		}
	}
	q.prints = q.prints || slices.ContainsFunc(cmds, mayPrint)
	if c != nil {
		return q.launchChain(c, cmds)
	}
	switch cmd.Op {
	case driver.OpMarker:
		return nil
	case driver.OpLaunch:
		return q.launch(cmd)
	case driver.OpCopy:
		return q.copy(cmd)
	case driver.OpFill:
		return q.fill(cmd)
	case driver.OpCall:
		return q.call(cmd)
	case driver.OpReplay:
		return q.replay(cmd)
	}
	return driver.Errorf(driver.ErrUnsupported, "%v", cmd.Op)
}

func (q *queue) after(p driver.Point) error {
	other := p.Queue.(*queue)
	if other == q { // a stream runs in order
		return nil
	}
	e := other.timeline.find(p.Value)
	if e == nil {
		return nil
	}
	// This queue's signal may be the first to be polled.
	q.prints = q.prints || other.timeline.printed.Load() > other.timeline.reached.Load()
	// The driver takes a snapshot of the event, so it may be reused at once.
	defer e.drop()
	wait := &q.ctx.cu.streamWaitEvent
	return wait.check(q.submitter.byHandle(wait, q.stream, e.handle, 0))
}

func (q *queue) Poll() (uint64, error) {
	q.polling.Lock()
	defer q.polling.Unlock()
	defer q.poller.unbind()
	if err := q.ctx.lost(); err != nil {
		return q.timeline.reached.Load(), err
	}
	err := q.advance()
	if err != nil {
		err = q.ctx.lose(err)
	}
	return q.timeline.reached.Load(), err
}

// advance pops the signals that the device has reached.
func (q *queue) advance() error {
	query := &q.ctx.cu.eventQuery
	for {
		s, ok := q.timeline.oldest()
		if !ok {
			return nil
		}
		q.poller.hold(captureRelaxed)
		r := q.poller.byHandle(query, s.event.handle)
		if r == notReady {
			return nil
		}
		err := query.check(r)
		if s.prints || err != nil { // a failed assert has left its text too
			err = cmp.Or(err, writeOut(&q.poller, s.event))
		}
		if err == nil && s.timed != nil {
			s.timed.Time, err = q.ctx.clock.read(&q.poller, s.event)
		}
		if err != nil {
			return err
		}
		q.timeline.pop()
	}
}

// Wait polls. The driver's own waits either spin for as long as they last, or
// add an interrupt's latency to every short one.
func (q *queue) Wait(value uint64) (uint64, error) {
	var b backoff
	for {
		if reached, err := q.Poll(); err != nil || reached >= value {
			return reached, err
		}
		b.pause()
	}
}

func (q *queue) Close() error {
	cu := q.ctx.cu
	err := q.ctx.release(func() error {
		var b backoff
		for result(cu.streamQuery.Call(q.stream)) == notReady {
			b.pause()
		}
		if q.blas != nil {
			q.ctx.blas.put(q.blas)
		}
		err := cmp.Or(q.ctx.chains.remove(cu, &q.chains), cu.streamDestroy.do(q.stream))
		if q.capture != 0 {
			err = cmp.Or(err, cu.streamDestroy.do(q.capture))
		}
		return err
	})
	// Whatever is left is over or lost, and either way holds no other queue back.
	for _, ok := q.timeline.oldest(); ok; _, ok = q.timeline.oldest() {
		q.timeline.pop()
	}
	return err
}
