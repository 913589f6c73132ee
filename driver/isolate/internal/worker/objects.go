//go:build linux

package worker

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate/internal/wire"
	"github.com/troupe/troupe/internal/backend/segment"
)

// table holds the objects of one kind, and how to release each.
type table[T any] struct {
	mu      sync.RWMutex
	entries map[wire.ID]entry[T]
}

type entry[T any] struct {
	object  T
	release func() error
}

func (t *table[T]) put(id wire.ID, object T, release func() error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[wire.ID]entry[T]{}
	}
	t.entries[id] = entry[T]{object, release}
}

// get returns the zero T for an unknown id.
func (t *table[T]) get(id wire.ID) T {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.entries[id].object
}

func (t *table[T]) release(id wire.ID) error {
	t.mu.Lock()
	release := t.entries[id].release
	delete(t.entries, id)
	t.mu.Unlock()
	if release == nil {
		return nil
	}
	return release()
}

// releaseAll releases the newest first.
func (t *table[T]) releaseAll() (err error) {
	t.mu.RLock()
	ids := slices.Sorted(maps.Keys(t.entries))
	t.mu.RUnlock()
	for _, id := range slices.Backward(ids) {
		err = errors.Join(err, t.release(id))
	}
	return err
}

// objects is what the service has made on the device.
type objects struct {
	memory     table[driver.Memory]
	programs   table[*program]
	kernels    table[driver.Kernel]
	queues     table[*queue]
	recordings table[*recording]
}

func (o *objects) Memory(id wire.ID) driver.Memory { return o.memory.get(id) }

func (o *objects) Kernel(id wire.ID) driver.Kernel { return o.kernels.get(id) }

func (o *objects) Recording(id wire.ID) driver.Recording {
	if r := o.recordings.get(id); r != nil {
		return r.inner
	}
	return nil
}

// recentObjects spares one goroutine the tables' locks. No id is used twice, so
// what it remembers is never wrong.
type recentObjects struct {
	*objects
	recentMemory  recent[driver.Memory]
	recentKernels recent[driver.Kernel]
}

func (o *recentObjects) Memory(id wire.ID) driver.Memory { return o.recentMemory.get(id, &o.memory) }

func (o *recentObjects) Kernel(id wire.ID) driver.Kernel { return o.recentKernels.get(id, &o.kernels) }

type recent[T any] [64]struct {
	id     wire.ID
	object T
}

func (r *recent[T]) get(id wire.ID, from *table[T]) T {
	e := &r[id%wire.ID(len(r))]
	if e.id != id {
		e.id, e.object = id, from.get(id)
	}
	return e.object
}

// releaseAll releases what a standby made in advance and nobody asked for.
func (o *objects) releaseAll() error {
	return errors.Join(o.recordings.releaseAll(), o.queues.releaseAll(), o.memory.releaseAll(), o.programs.releaseAll())
}

// catchUp orders the caller after every command that is reported done. It is so
// already, but by way of the service, where the race detector cannot follow.
func (o *objects) catchUp() {
	o.queues.mu.RLock()
	defer o.queues.mu.RUnlock()
	for _, e := range o.queues.entries {
		e.object.done.Load()
	}
}

func released(what string) error { return driver.Errorf(driver.ErrClosed, "the %s is closed", what) }

func (s *server) alloc(req *wire.Request) error {
	m, err := s.context.Alloc(req.Size)
	if err == nil {
		s.memory.put(req.ID, m, m.Free)
	}
	return err
}

func (s *server) importHost(req *wire.Request) error {
	pages, err := segment.Map(req.Files[0], req.Size)
	if err != nil {
		return &driver.Error{Class: driver.ErrOutOfMemory, Err: err}
	}
	m, err := s.context.ImportHost(pages)
	if err != nil {
		segment.Unmap(pages)
		return err
	}
	s.memory.put(req.ID, m, func() error {
		defer segment.Unmap(pages)
		return m.Free()
	})
	return nil
}

type program struct {
	inner driver.Program
	// kernels releases the program's entries in the table of all kernels.
	kernels table[struct{}]
}

func (s *server) compile(req *wire.Request) error {
	src := req.Source
	for name, id := range req.Funcs {
		if src.Go == nil {
			src.Go = driver.Funcs{}
		}
		src.Go[name] = id
	}
	inner, err := s.context.Compile(&src)
	if err != nil {
		return err
	}
	p := &program{inner: inner}
	s.programs.put(req.ID, p, func() error { return errors.Join(p.kernels.releaseAll(), inner.Close()) })
	return nil
}

func (s *server) findKernel(req *wire.Request) (*driver.KernelInfo, error) {
	p, id := s.programs.get(req.Parent), req.ID
	if p == nil {
		return nil, released("program")
	}
	k, err := p.inner.Kernel(req.Name)
	if err != nil {
		return nil, err
	}
	s.kernels.put(id, k, nil)
	p.kernels.put(id, struct{}{}, func() error { return s.kernels.release(id) })
	return new(k.Info()), nil
}

func (s *server) findLibrary(req *wire.Request) (*driver.KernelInfo, error) {
	libraries, ok := s.context.(driver.Libraries)
	if !ok {
		return nil, driver.Errorf(driver.ErrUnsupported, "no library call %q: the back end has none", req.Name)
	}
	k, err := libraries.Library(req.Name)
	if err != nil {
		return nil, err
	}
	s.kernels.put(req.ID, k, nil)
	return new(k.Info()), nil
}
