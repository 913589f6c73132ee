//go:build linux

package shm

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/backend/segment"
)

const (
	// MaxRecord is the size of the largest record.
	MaxRecord = 128 << 10

	ringSize   = 256 << 10
	lengthSize = 4
	cacheLine  = 64
)

// ErrCorrupt is a channel in a state that the other side never leaves it in.
var ErrCorrupt = errors.New("the positions in a queue's shared memory are impossible")

// Word is a number that one side writes and the other reads. It is stored masked,
// so that a stray write of zeros, ones or a small integer reads as an absurd
// value, not as plausible progress.
type Word struct {
	bits atomic.Uint64
	_    [cacheLine - 8]byte
}

const mask = 0xa5c3_96e1_5a3c_691e

// Load returns the number.
func (w *Word) Load() uint64 { return w.bits.Load() ^ mask }

// Store sets the number, after all earlier writes.
func (w *Word) Store(value uint64) { w.bits.Store(value ^ mask) }

// ServiceState is what the service writes. Commands are numbered from 1.
type ServiceState struct {
	head Word
	// Nap changes when the service goes to sleep. The worker wakes it once for each
	// value, as soon as Wanted commands are done; or if Wanted is zero, as soon as
	// anything happens.
	Nap, Wanted Word
}

// WorkerState is what the worker writes.
type WorkerState struct {
	tail Word
	// Nap changes when the worker goes to sleep. The service wakes it once for each
	// value, when it publishes records.
	Nap Word
	// Done counts the commands that have finished. LastResult, stored before it, is
	// the last of them whose result was sent over the socket.
	Done, LastResult Word
}

// Channel is one side's view of a ring of records that the service writes and the
// worker reads, and of the words by which each follows the other. Records are
// written by one goroutine at a time, and read by one.
type Channel struct {
	Service *ServiceState
	Worker  *WorkerState

	mem, ring []byte
	// head and tail are the bytes written and read, as far as this side knows.
	head, tail uint64
}

func channelSize() int { return 2*os.Getpagesize() + ringSize }

func layOut(mem []byte) *Channel {
	page := os.Getpagesize()
	return &Channel{
		Worker:  (*WorkerState)(unsafe.Pointer(&mem[0])),
		Service: (*ServiceState)(unsafe.Pointer(&mem[page])),
		mem:     mem, ring: mem[2*page:],
	}
}

// NewChannel returns the service's side, and a descriptor for [JoinChannel] that
// the caller closes.
func NewChannel() (*Channel, int, error) {
	mem, fd, err := segment.Create("troupe-queue", channelSize())
	if err != nil {
		return nil, -1, err
	}
	c := layOut(mem)
	s, w := c.Service, c.Worker
	for _, word := range []*Word{&s.head, &s.Nap, &s.Wanted, &w.tail, &w.Nap, &w.Done, &w.LastResult} {
		word.Store(0)
	}
	return c, fd, nil
}

// JoinChannel returns the worker's side. All but its own state is read-only, so
// that a wild write ends the worker rather than change a command.
func JoinChannel(fd int) (*Channel, error) {
	mem, err := segment.Map(fd, channelSize())
	if err != nil {
		return nil, err
	}
	if err := unix.Mprotect(mem[os.Getpagesize():], unix.PROT_READ); err != nil {
		segment.Unmap(mem)
		return nil, os.NewSyscallError("mprotect", err)
	}
	return layOut(mem), nil
}

// Close unmaps this side.
func (c *Channel) Close() { segment.Unmap(c.mem) }

// Fits reports whether there is room for a record of the given size.
func (c *Channel) Fits(size int) (bool, error) {
	end := c.head + lengthSize + uint64(size)
	if end-c.tail > ringSize {
		tail := c.Worker.tail.Load()
		if tail < c.tail || tail > c.head {
			return false, ErrCorrupt
		}
		c.tail = tail
	}
	return end-c.tail <= ringSize, nil
}

// Write adds a record that fits. The worker sees it after Publish.
func (c *Channel) Write(record []byte) {
	var length [lengthSize]byte
	binary.NativeEndian.PutUint32(length[:], uint32(len(record)))
	c.put(length[:])
	c.put(record)
}

func (c *Channel) put(p []byte) {
	n := copy(c.ring[c.head%ringSize:], p)
	copy(c.ring, p[n:])
	c.head += uint64(len(p))
}

// Publish shows the worker what has been written.
func (c *Channel) Publish() { c.Service.head.Store(c.head) }

// Ready reports whether there is a record to read.
func (c *Channel) Ready() bool {
	if c.head == c.tail {
		c.head = c.Service.head.Load()
	}
	return c.head != c.tail
}

// Read returns a copy of the record that is ready, in buf if that is large enough.
// Its room is the service's again after Release.
func (c *Channel) Read(buf []byte) ([]byte, error) {
	var length [lengthSize]byte
	c.get(length[:])
	size := binary.NativeEndian.Uint32(length[:])
	if size > MaxRecord || c.tail+uint64(size) > c.head {
		return nil, ErrCorrupt
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	c.get(buf)
	return buf, nil
}

func (c *Channel) get(p []byte) {
	n := copy(p, c.ring[c.tail%ringSize:])
	copy(p[n:], c.ring)
	c.tail += uint64(len(p))
}

// Release gives back the room of what has been read.
func (c *Channel) Release() { c.Worker.tail.Store(c.tail) }
