package cpu

import (
	"os"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/pages"
)

// memory is device memory. It has no Bytes method, so that it cannot pass for
// host memory here and then fail on a GPU.
type memory struct {
	data []byte
	// owner is nil for imported pages, which the caller unmaps.
	owner *device
	// file is that of memory that can be exported, until it has been.
	file *os.File
}

type hostMemory struct{ *memory }

func (h hostMemory) Bytes() []byte { return h.data }

func (d *device) Alloc(size int) (driver.Memory, error) {
	m, err := d.alloc(size)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (d *device) AllocHost(size int) (driver.HostMemory, error) {
	m, err := d.alloc(size)
	if err != nil {
		return nil, err
	}
	return hostMemory{m}, nil
}

func (d *device) ImportHost(mapped []byte) (driver.HostMemory, error) {
	if err := d.err(); err != nil {
		return nil, err
	}
	return hostMemory{&memory{data: mapped}}, nil
}

func (d *device) alloc(size int) (*memory, error) {
	if err := d.err(); err != nil {
		return nil, err
	}
	if err := d.reserve(size); err != nil {
		return nil, err
	}
	data, err := pages.Map(size)
	if err != nil {
		d.unreserve(size)
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Err: err}
	}
	return &memory{data: data, owner: d}, nil
}

// reserve keeps the books, because a system that overcommits would grant the
// mapping and kill the process when it is touched.
func (d *device) reserve(size int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if size > d.capacity-d.used {
		return driver.Errorf(driver.ErrOutOfMemory, "%d bytes requested with %d of %d in use", size, d.used, d.capacity)
	}
	d.used += size
	return nil
}

func (d *device) unreserve(size int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.used -= size
}

func (m *memory) Free() error {
	data := m.data
	m.data = nil
	if m.owner == nil {
		return nil
	}
	if m.file != nil {
		_ = m.file.Close() // nothing was written through it
	}
	m.owner.unreserve(len(data))
	if err := pages.Unmap(data); err != nil {
		return &driver.Error{Class: driver.ErrFailed, Err: err}
	}
	return nil
}

// bytesOf returns the bytes of a span, or nil for the zero Span.
func bytesOf(s driver.Span) []byte {
	switch m := s.Memory.(type) {
	case *memory:
		return m.data[s.Offset:][:s.Size]
	case hostMemory:
		return m.data[s.Offset:][:s.Size]
	}
	return nil
}
