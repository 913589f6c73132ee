//go:build linux

package worker

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/progress"
)

const (
	// maxBatch bounds how long a finished signal goes unnoticed.
	maxBatch = 32
	// How long the pump stays awake with nothing to do: for the next command, and
	// for a software device to reach a signal. Both outlast the service's own spinning.
	idleSpin     = 100 * time.Microsecond
	softwareSpin = 500 * time.Microsecond
)

// pump moves commands from a queue's channel to the back end. It also polls, since
// a second thread that did would compete with it for the driver's locks.
type pump struct {
	*queue
	watched, software bool
	objects           recentObjects

	seq, naps uint64
	wasBusy   bool
	spinner   progress.Spinner
	free      []*slot
	batch     []*slot
	commands  []*driver.Command
	bell      [16]byte
}

// errStopped ends a pump whose queue is closing, or whose service has gone.
var errStopped = errors.New("stopped")

func newPump(q *queue, watched bool) *pump {
	p := &pump{queue: q, watched: watched, software: q.server.software}
	p.objects.objects, p.spinner.Spinners = &q.server.objects, progress.Spinners()
	return p
}

func (p *pump) run() {
	defer close(p.changed)
	defer p.spinner.Stop()
	var err error
	for err == nil {
		err = p.step()
	}
	if !errors.Is(err, errStopped) {
		p.server.lose(err)
	}
}

func (p *pump) step() error {
	if err := p.poll(); err != nil {
		return err
	}
	if p.channel.Ready() {
		p.spinner.Stop()
		return p.issue()
	}
	limit, busy := idleSpin, p.busy()
	if p.wasBusy && !busy {
		p.spinner.Stop() // the wait for the next command starts now, however long the last one took
	}
	switch p.wasBusy = busy; {
	case busy && p.software:
		limit = softwareSpin
	case busy:
		limit = progress.RunSpin
	case !p.software:
		limit = progress.PlanSpin
	}
	if p.spinner.Spin(limit) {
		return nil
	}
	return p.sleep()
}

func (p *pump) sleep() error {
	if p.signalled.Load() < p.seq {
		// Otherwise a fault in this work would go unnoticed, and so would its end.
		p.addMarker()
		return p.flush()
	}
	p.naps++
	p.channel.Worker.Nap.Store(p.naps)
	if p.channel.Ready() {
		return nil
	}
	p.setAsleep(true)
	if _, err := p.socket.Read(p.bell[:]); err != nil {
		return errStopped
	}
	p.setAsleep(false)
	return nil
}

func (p *pump) setAsleep(asleep bool) {
	p.asleep.Store(asleep)
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// issue submits a batch of the commands that are ready.
func (p *pump) issue() error {
	for n := 0; n < maxBatch && p.channel.Ready(); n++ {
		if err := p.take(); err != nil {
			return err
		}
	}
	p.channel.Release()
	return p.flush()
}

// take adds the next command to the batch.
func (p *pump) take() (err error) {
	s := p.newSlot()
	if s.record, err = p.channel.Read(s.record); err != nil {
		return err
	}
	if err := s.Decode(s.record, &p.objects); err != nil {
		return err
	}
	if err := p.resolve(s); err != nil {
		return err
	}
	if s.Op == driver.OpCopy && (onHost(s.Src) || onHost(s.Dst)) {
		// The back end may hold this one in Submit. The end of those before it
		// must still be told, to the service's deadline and to other queues.
		if err := p.flush(); err != nil {
			return err
		}
	}
	p.seq++
	s.seq = p.seq
	p.batch = append(p.batch, s)
	switch {
	case !s.Signalled && !p.watched:
	case s.Op == driver.OpCall:
		p.addMarker()
	default:
		s.Signal = s.seq
	}
	return nil
}

func onHost(s driver.Span) bool {
	_, ok := s.Memory.(driver.HostMemory)
	return ok
}

// resolve gives a command its waits. The back end must have each one's signal first,
// which is in its queue's channel at least, since the service submitted it earlier.
func (p *pump) resolve(s *slot) error {
	for _, point := range s.Points {
		other := p.server.queues.get(point.Queue)
		if other == nil {
			continue // closed, and so done
		}
		if other.submitted.Load() < point.Seq {
			if err := p.flush(); err != nil {
				return err
			}
			for !other.submitted.Settled(point.Seq) && p.spinner.Spin(idleSpin) {
				continue
			}
			p.spinner.Stop()
			_ = other.submitted.Wait(context.Background(), point.Seq)
		}
		s.After = append(s.After, driver.Point{Queue: other.inner, Value: point.Seq})
	}
	return nil
}

func (p *pump) newSlot() *slot {
	n := len(p.free)
	if n == 0 {
		return new(slot)
	}
	s := p.free[n-1]
	p.free, s.refusal = p.free[:n-1], nil
	return s
}

// addMarker adds a signal that covers the last command.
func (p *pump) addMarker() {
	s := p.newSlot()
	s.Command.Command = driver.Command{Signal: p.seq, Args: s.Args[:0], After: s.After[:0]}
	s.seq = p.seq
	p.batch = append(p.batch, s)
}

// flush submits the batch.
func (p *pump) flush() error {
	batch := p.batch
	if len(batch) == 0 {
		return nil
	}
	p.batch, p.commands = p.batch[:0], p.commands[:0]
	signalled := p.signalled.Load()
	p.mu.Lock()
	for _, s := range batch {
		p.running.Push(s)
		p.commands, signalled = append(p.commands, &s.Command.Command), max(signalled, s.Signal)
	}
	p.free, p.spare = append(p.free, p.spare...), p.spare[:0]
	err := p.wake() // the service may be waiting for room
	p.mu.Unlock()
	if err != nil {
		return err
	}
	if err := p.submit(batch); err != nil {
		return err
	}
	p.signalled.Store(signalled)
	p.submitted.Advance(p.seq)
	return nil
}

// submit turns a command that the back end refuses into a marker, because the
// service has counted on its waits and its signal.
func (p *pump) submit(batch []*slot) error {
	p.submitting.Lock()
	defer p.submitting.Unlock()
	for at := 0; ; {
		n, err := p.inner.Submit(p.commands[at:])
		if at += n; err == nil || errors.Is(err, driver.ErrDeviceLost) || batch[at].Op == driver.OpMarker {
			return err
		}
		batch[at].Op, batch[at].refusal = driver.OpMarker, err
	}
}
