//go:build linux

package isolate

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate/internal/wire"
	"github.com/troupe/troupe/internal/backend/pages"
	"github.com/troupe/troupe/internal/backend/segment"
)

type memory struct {
	wire.ID
	device *device
}

func (d *device) Alloc(size int) (driver.Memory, error) {
	return orNil[driver.Memory](obtain(d, item{kind: memoryItem, size: size}, func() (*memory, error) { return d.alloc(size) }))
}

func (d *device) alloc(size int) (*memory, error) {
	m := &memory{newID(), d}
	_, err := d.call(&wire.Request{Verb: wire.Alloc, ID: m.ID, Size: size})
	return m, err
}

func (m *memory) Free() error {
	p := m.device.platform
	p.releasing.Add(1)
	defer p.released.Tick()
	return m.device.release(wire.Free, m.ID)
}

func (*memory) abandon() {}

// hostMemory is pages that both processes map, and that the worker pins.
type hostMemory struct {
	memory
	pages []byte
	size  int
}

// hostLimit is checked here, because the system grants shared memory of any size and
// kills a process when it is touched.
var hostLimit = sync.OnceValue(pages.Total)

func (d *device) AllocHost(size int) (driver.HostMemory, error) {
	return orNil[driver.HostMemory](d.obtainHost(size))
}

func (d *device) obtainHost(size int) (*hostMemory, error) {
	return obtain(d, item{kind: hostItem, size: size}, func() (*hostMemory, error) { return d.allocHost(size) })
}

func (d *device) allocHost(size int) (*hostMemory, error) {
	if limit, used := hostLimit(), int(d.hostBytes.Load()); limit > 0 && size > limit-used {
		return nil, driver.Errorf(driver.ErrOutOfMemory, "%d bytes of host memory requested with %d of %d in use", size, used, limit)
	}
	page := os.Getpagesize()
	shared, fd, err := segment.Create("troupe-host", (size+page-1)/page*page)
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Err: err}
	}
	defer unix.Close(fd)
	d.hostBytes.Add(int64(size))
	m := &hostMemory{memory{newID(), d}, shared, size}
	if _, err := d.call(&wire.Request{Verb: wire.ImportHost, ID: m.ID, Size: len(shared), Files: []int{fd}}); err != nil {
		m.abandon()
		return nil, err
	}
	return m, nil
}

func (m *hostMemory) Bytes() []byte { return m.pages[:m.size:m.size] }

func (m *hostMemory) Free() error {
	defer m.abandon()
	return m.memory.Free()
}

func (m *hostMemory) abandon() {
	d := m.device
	d.hostBytes.Add(-int64(m.size))
	// Unmapping takes time in proportion to the size, and would hold up a restart.
	if unmap := func() { segment.Unmap(m.pages) }; d.life.Err() == nil || !d.platform.start(unmap) {
		unmap()
	}
}

// sharedMemory is the caller's pages, where they are a segment that the worker can map too.
type sharedMemory struct {
	memory
	pages []byte
}

func (m *sharedMemory) Bytes() []byte { return m.pages }

// importedMemory is any other pages of the caller's, which the worker cannot reach.
// Copies pass through a twin that it can.
type importedMemory struct {
	*hostMemory
	own []byte
}

func (d *device) ImportHost(own []byte) (driver.HostMemory, error) {
	if fd, ok := segment.Descriptor(own); ok {
		m := &sharedMemory{memory{newID(), d}, own}
		_, err := d.call(&wire.Request{Verb: wire.ImportHost, ID: m.ID, Size: len(own), Files: []int{fd}})
		return orNil[driver.HostMemory](m, err)
	}
	twin, err := d.obtainHost(len(own))
	return orNil[driver.HostMemory](&importedMemory{twin, own}, err)
}

func (m *importedMemory) Bytes() []byte { return m.own }

// imported returns a span's bytes and their twins, or nil unless it is imported.
func imported(s driver.Span) (own, twin []byte) {
	if m, ok := s.Memory.(*importedMemory); ok {
		return m.own[s.Offset:][:s.Size], m.pages[s.Offset:][:s.Size]
	}
	return nil, nil
}
