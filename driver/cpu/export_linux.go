package cpu

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/keep"
	"github.com/troupe/troupe/internal/backend/segment"
)

var _ keep.Exporter = (*device)(nil)

func (*device) ExportUnit() int { return os.Getpagesize() }

func (d *device) AllocExportable(size int) (driver.Memory, error) {
	return d.mapShared(size, func(m *memory) (err error) {
		var fd int
		if m.data, fd, err = segment.Create("troupe-constants", size); err == nil {
			m.file = os.NewFile(uintptr(fd), "constants")
		}
		return err
	})
}

func (d *device) Import(file *os.File, size int) (driver.Memory, error) {
	return d.mapShared(size, func(m *memory) (err error) {
		m.data, err = unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
		return os.NewSyscallError("mmap", err)
	})
}

func (d *device) mapShared(size int, obtain func(*memory) error) (driver.Memory, error) {
	if err := d.reserve(size); err != nil {
		return nil, err
	}
	m := &memory{owner: d}
	if err := obtain(m); err != nil {
		d.unreserve(size)
		return nil, &driver.Error{Class: driver.ErrOutOfMemory, Err: err}
	}
	return m, nil
}

func (*device) Export(exportable driver.Memory) (file *os.File, err error) {
	m, _ := exportable.(*memory)
	if err := unix.Mprotect(m.data, unix.PROT_READ); err != nil {
		return nil, &driver.Error{Class: driver.ErrFailed, Err: os.NewSyscallError("mprotect", err)}
	}
	file, m.file = m.file, nil
	return file, nil
}
