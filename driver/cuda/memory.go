package cuda

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// registerPortable pins pages for every context of the process.
const registerPortable = 1

type deviceMemory struct {
	ctx  *context
	base uintptr
	// physical and size are set for memory that can be exported, or was.
	physical, size uintptr
	freed          atomic.Bool
}

func (c *context) Alloc(size int) (driver.Memory, error) {
	if size > c.device.info.Limits.MaxAlloc {
		return nil, driver.Errorf(driver.ErrOutOfMemory, "%d bytes asked of a device that has %d", size, c.device.info.Limits.Memory)
	}
	m := &deviceMemory{ctx: c}
	if err := c.do(func() error { return c.cu.memAlloc.do(uintptr(unsafe.Pointer(&m.base)), uintptr(size)) }); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *deviceMemory) Free() error {
	m.freed.Store(true)
	if m.size > 0 {
		return m.ctx.release(m.unmap)
	}
	return m.ctx.release(func() error { return m.ctx.cu.memFree.do(m.base) })
}

type hostMemory struct {
	ctx   *context
	pages []byte
	owned bool
	freed atomic.Bool
}

// AllocHost maps the pages itself and has the driver only pin them. They then
// outlive any fault, and go back to the system even if the device is lost.
func (c *context) AllocHost(size int) (driver.HostMemory, error) {
	pages, err := mapPages(size)
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Text: fmt.Sprintf("mapping %d bytes of host memory", size), Err: err}
	}
	m, err := c.pin(pages, true)
	if err != nil {
		_ = unmapPages(pages) // err says more
	}
	return m, err
}

func (c *context) ImportHost(pages []byte) (driver.HostMemory, error) { return c.pin(pages, false) }

func (c *context) pin(pages []byte, owned bool) (driver.HostMemory, error) {
	err := c.do(func() error { return c.cu.memHostRegister.do(addressOf(pages), uintptr(len(pages)), registerPortable) })
	if err != nil {
		return nil, err
	}
	return &hostMemory{ctx: c, pages: pages, owned: owned}, nil
}

func (m *hostMemory) Bytes() []byte { return m.pages }

func (m *hostMemory) Free() error {
	m.freed.Store(true)
	err := m.ctx.release(func() error { return m.ctx.cu.memHostUnregister.do(addressOf(m.pages)) })
	if m.owned {
		if cause := unmapPages(m.pages); cause != nil {
			return cmp.Or[error](err, &driver.Error{Class: driver.ErrFailed, Text: "unmapping host memory", Err: cause})
		}
	}
	return err
}

// locate returns where a span starts, which is 0 for an empty buffer.
func locate(s *driver.Span) (address uintptr, onHost bool) {
	switch m := s.Memory.(type) {
	case *deviceMemory:
		return m.base + uintptr(s.Offset), false
	case *hostMemory:
		return addressOf(m.pages) + uintptr(s.Offset), true
	}
	return 0, false
}

// addressOf is for slices that are not on a stack, and that the caller keeps alive.
func addressOf[T any](s []T) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(s))) }
