package segment

import (
	"sync"

	"golang.org/x/sys/unix"
)

// descriptors holds those of the segments from New, by the address of their first byte.
var descriptors sync.Map

// New returns size > 0 bytes of zeroed memory whose descriptor stays open until [Free], so
// that a worker that starts at any time can map it.
func New(size int) ([]byte, error) {
	mem, fd, err := Create("troupe-pinned", size)
	if err == nil {
		descriptors.Store(&mem[0], fd)
	}
	return mem, err
}

// Descriptor returns that of a slice exactly as [New] returned it.
func Descriptor(mem []byte) (fd int, ok bool) {
	found, _ := descriptors.Load(&mem[0])
	fd, ok = found.(int)
	return fd, ok
}

// Free releases a slice exactly as [New] returned it.
func Free(mem []byte) {
	fd, _ := Descriptor(mem)
	descriptors.Delete(&mem[0])
	Unmap(mem)
	_ = unix.Close(fd) // nothing was written through it
}
