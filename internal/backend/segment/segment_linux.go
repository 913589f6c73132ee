package segment

import (
	"os"

	"golang.org/x/sys/unix"
)

// Create returns size > 0 bytes of zeroed memory, and a descriptor for it that the
// caller closes. The size is sealed, so whatever another process does with the
// descriptor, touching the memory never faults.
func Create(name string, size int) (mem []byte, fd int, err error) {
	if fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return nil, -1, os.NewSyscallError("memfd_create", err)
	}
	if err = seal(fd, size); err == nil {
		mem, err = Map(fd, size)
	}
	if err != nil {
		_ = unix.Close(fd) // err says more
		return nil, -1, err
	}
	return mem, fd, nil
}

func seal(fd, size int) error {
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return os.NewSyscallError("ftruncate", err)
	}
	_, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	return os.NewSyscallError("fcntl", err)
}

// Map maps memory that [Create] made. The mapping outlives the descriptor.
func Map(fd, size int) ([]byte, error) {
	mem, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	_ = unix.Madvise(mem, unix.MADV_HUGEPAGE) // only a hint: fewer pages are quicker to pin
	return mem, nil
}

// Unmap releases a slice exactly as [Create] or [Map] returned it.
func Unmap(mem []byte) {
	_ = unix.Munmap(mem) // fails only for another slice
}
