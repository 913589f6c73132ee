// Package supervised gives a device an identity that outlives its generations.
package supervised

import (
	"context"
	"sync/atomic"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/progress"
	"github.com/troupe/troupe/internal/tree/mailbox"
	"github.com/troupe/troupe/internal/work/resident"
)

// Device is a device across its generations, and says which is current. The supervisor writes it and
// anyone reads it.
type Device struct {
	Info      driver.Info
	Constants *resident.Store

	gen     atomic.Pointer[Generation]
	away    atomic.Bool
	changes progress.Counter
	// Untried is set when a suspect has left without its retry, until the supervisor has seen it.
	Untried atomic.Bool
	life    context.Context
	end     context.CancelCauseFunc
}

// New returns a device that has no generation yet.
func New(info driver.Info) *Device {
	s := &Device{Info: info, Constants: resident.NewStore()}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

// Life ends when the device has been given up or closed, with that as its cause.
func (s *Device) Life() context.Context { return s.life }

// End says that there will be no other generation.
func (s *Device) End(reason error) {
	s.Set(&Generation{Err: reason})
	s.Constants.Distrust()
	s.end(reason)
}

// Set makes h current.
func (s *Device) Set(h *Generation) {
	s.away.Store(false)
	s.gen.Store(h)
	s.changes.Tick()
}

// SetAway notes, until the next Set, that a restart could not reach the device.
func (s *Device) SetAway() {
	s.away.Store(true)
	s.changes.Tick()
}

// Away reports whether the device is restarting and out of reach.
func (s *Device) Away() bool { return s.away.Load() }

// Current returns the latest generation, which may have been lost since, or nil.
func (s *Device) Current() *Generation { return s.gen.Load() }

// Watch is Current, and wakes waker at the next change, unless Forget comes first.
func (s *Device) Watch(waker progress.Waker) *Generation {
	for {
		seen, h := s.changes.Load(), s.gen.Load()
		if !s.changes.Notify(seen+1, waker) {
			return h
		}
	}
}

// Forget undoes Watch.
func (s *Device) Forget(waker progress.Waker) { s.changes.Forget(waker) }

// Await returns the working generation, waiting under ctx through a restart.
func (s *Device) Await(ctx context.Context) (*Generation, error) {
	for {
		seen, h := s.changes.Load(), s.gen.Load()
		switch {
		case h == nil:
		case h.Err != nil:
			return nil, h.Err
		case !h.Ledger.Lost():
			return h, h.Ledger.Err()
		}
		if err := s.changes.Wait(ctx, seen+1); err != nil {
			return nil, &driver.Error{Class: driver.ErrUnavailable, Device: s.Info.ID, Text: "it is restarting", Err: err}
		}
	}
}

// Kill ends the current generation's work by force, if it has a worker or a node.
func (s *Device) Kill(cause error) {
	if h := s.Current(); h != nil && h.Err == nil && h.Ledger.Kill != nil {
		h.Ledger.Kill(cause)
	}
}

// Add asks the supervisor to open a device while it runs.
type Add struct {
	*mailbox.Reply[*Device]
	ID string
}

// Remove asks the supervisor to drain and close a device.
type Remove struct {
	*mailbox.Reply[struct{}]
	Device *Device
}
