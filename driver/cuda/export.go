package cuda

import (
	"cmp"
	"os"
	"unsafe"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/keep"
)

var (
	_ keep.Exporter = (*context)(nil)
	_ keep.Judge    = (*backend)(nil)
)

const (
	pinnedAllocation, asDescriptor, onDevice = 1, 1, 1
	readOnly, readWrite                      = 1, 3
	// exportsDescriptors is CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED.
	exportsDescriptors = 103
)

// allocationProperties is a CUmemAllocationProp.
type allocationProperties struct {
	kind, handleTypes, locationType, ordinal int32
	_                                        uintptr
	_                                        [8]byte
}

func (c *context) exportable() *allocationProperties {
	return &allocationProperties{kind: pinnedAllocation, handleTypes: asDescriptor, locationType: onDevice, ordinal: int32(c.device.handle)}
}

// Damages picks out ECC_UNCORRECTABLE, NVLINK_UNCORRECTABLE and CONTAINED.
func (*backend) Damages(loss *driver.Error) bool {
	return loss.Call != "" && (loss.Code == 214 || loss.Code == 220 || loss.Code == 226)
}

func (c *context) ExportUnit() int {
	var able int32
	var unit uintptr
	err := c.do(func() error {
		return cmp.Or(
			c.cu.deviceGetAttribute.do(uintptr(unsafe.Pointer(&able)), exportsDescriptors, c.device.handle),
			c.cu.memGranularity.do(uintptr(unsafe.Pointer(&unit)), uintptr(unsafe.Pointer(c.exportable())), 0),
		)
	})
	if err != nil || able == 0 {
		return 0
	}
	return int(unit)
}

func (c *context) AllocExportable(size int) (driver.Memory, error) {
	return c.mapNew(size, readWrite, func(m *deviceMemory) error {
		return c.cu.memCreate.do(uintptr(unsafe.Pointer(&m.physical)), m.size, uintptr(unsafe.Pointer(c.exportable())), 0)
	})
}

func (c *context) Import(file *os.File, size int) (driver.Memory, error) {
	return c.mapNew(size, readOnly, func(m *deviceMemory) error {
		return c.cu.memImport.do(uintptr(unsafe.Pointer(&m.physical)), file.Fd(), asDescriptor)
	})
}

// mapNew maps the physical memory that obtain finds at an address of its own.
func (c *context) mapNew(size int, access int32, obtain func(*deviceMemory) error) (driver.Memory, error) {
	m := &deviceMemory{ctx: c, size: uintptr(size)}
	err := c.do(func() (err error) {
		if err := obtain(m); err != nil {
			return err
		}
		if err = c.cu.memReserve.do(uintptr(unsafe.Pointer(&m.base)), m.size, 0, 0, 0); err == nil {
			err = c.cu.memMap.do(m.base, m.size, 0, m.physical, 0)
		}
		if err == nil {
			err = m.allow(access)
		}
		if err != nil {
			_ = m.unmap() // it undoes as much as was done
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *deviceMemory) allow(access int32) error {
	description := &[3]int32{onDevice, int32(m.ctx.device.handle), access}
	return m.ctx.cu.memSetAccess.do(m.base, m.size, uintptr(unsafe.Pointer(description)), 1)
}

func (m *deviceMemory) unmap() error {
	cu := m.ctx.cu
	return cmp.Or(cu.memUnmap.do(m.base, m.size), cu.memUnreserve.do(m.base, m.size), cu.memRelease.do(m.physical))
}

func (c *context) Export(memory driver.Memory) (*os.File, error) {
	m, _ := memory.(*deviceMemory)
	var fd int32
	err := c.do(func() error {
		if err := m.allow(readOnly); err != nil {
			return err
		}
		return c.cu.memExport.do(uintptr(unsafe.Pointer(&fd)), m.physical, asDescriptor, 0)
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "constants"), nil
}
