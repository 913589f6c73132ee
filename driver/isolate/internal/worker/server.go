//go:build linux

package worker

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate/internal/wire"
	"github.com/troupe/troupe/internal/backend/keep"
)

// server answers the control socket.
type server struct {
	socket  *wire.Socket
	drivers []driver.Driver
	lost    atomic.Bool

	// mu is held to write by the requests that set or end the platform and the
	// context, and to read by the others.
	mu       sync.RWMutex
	platform driver.Platform
	context  driver.Context
	// software is set if the device needs the processor for itself.
	software bool
	objects
}

func newServer(socket *wire.Socket, drivers []driver.Driver) *server {
	return &server{socket: socket, drivers: drivers}
}

// serve returns when the service has gone.
func (s *server) serve() error {
	hello := wire.Hello{Version: wire.Version}
	for _, d := range s.drivers {
		hello.Drivers = append(hello.Drivers, d.Name())
	}
	if err := wire.Write(s.socket, &hello); err != nil {
		return err
	}
	for requests := wire.NewReceiver(s.socket); ; {
		req, err := requests.Receive()
		if err != nil {
			return err
		}
		go s.answer(req)
	}
}

func (s *server) answer(req *wire.Request) {
	reply := &wire.Reply{Call: req.Call}
	reply.Err = wire.NewError(s.handle(req, reply))
	for _, fd := range req.Files {
		_ = unix.Close(fd)
	}
	_ = wire.Write(s.socket, reply) // serve notices a broken socket
}

// lose tells the service that the device is lost.
func (s *server) lose(cause error) {
	if !errors.Is(cause, driver.ErrDeviceLost) {
		cause = &driver.Error{Class: driver.ErrDeviceLost, Err: cause}
	}
	if !s.lost.Swap(true) {
		_ = wire.Write(s.socket, &wire.Reply{Err: wire.NewError(cause)})
	}
}

func (s *server) handle(req *wire.Request, reply *wire.Reply) error {
	switch req.Verb {
	case wire.Ping:
		return nil
	case wire.Load, wire.Open, wire.Close:
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.handleDevice(req, reply)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.context == nil {
		return driver.Errorf(driver.ErrClosed, "no device is open")
	}
	s.catchUp()
	return s.handleObject(req, reply)
}

func (s *server) handleDevice(req *wire.Request, reply *wire.Reply) (err error) {
	switch req.Verb {
	case wire.Load:
		// The service has checked the name against the hello.
		d := s.drivers[slices.IndexFunc(s.drivers, func(d driver.Driver) bool { return d.Name() == req.Name })]
		if s.platform, err = d.Open(driver.Config{CacheDir: req.Config.CacheDir}); err == nil {
			reply.Devices = s.platform.Devices()
		}
	case wire.Open:
		if s.context, err = s.platform.Open(req.Index); err == nil {
			s.software = s.platform.Devices()[req.Index].Software
		}
		if exporter, ok := s.context.(keep.Exporter); ok && err == nil {
			reply.ExportUnit = uint32(exporter.ExportUnit())
		}
	default:
		err = errors.Join(s.releaseAll(), s.context.Close(), s.platform.Close())
		s.context = nil
	}
	return err
}

func (s *server) handleObject(req *wire.Request, reply *wire.Reply) (err error) {
	switch req.Verb {
	case wire.Alloc:
		return s.alloc(req)
	case wire.ImportHost:
		return s.importHost(req)
	case wire.AllocExportable, wire.Export, wire.Import:
		return s.handleExport(req)
	case wire.Free:
		return s.memory.release(req.ID)
	case wire.Compile:
		return s.compile(req)
	case wire.FindKernel:
		reply.Kernel, err = s.findKernel(req)
		return err
	case wire.FindLibrary:
		reply.Kernel, err = s.findLibrary(req)
		return err
	case wire.CloseProgram:
		return s.programs.release(req.ID)
	case wire.NewQueue:
		return s.newQueue(req)
	case wire.CloseQueue:
		return s.queues.release(req.ID)
	case wire.Record:
		return s.record(req)
	case wire.Rebind:
		return s.rebind(req)
	case wire.CloseRecording:
		return s.recordings.release(req.ID)
	}
	return driver.Errorf(driver.ErrUnsupported, "the worker cannot %s", req.Verb)
}
