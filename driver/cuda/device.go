package cuda

import (
	"bytes"
	"cmp"
	"fmt"
	"unsafe"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/cards"
)

// Values of CUdevice_attribute. Those for Y and Z follow the one for X.
const (
	attrMaxThreadsPerBlock = 1
	attrMaxBlockDimX       = 2
	attrMaxGridDimX        = 5
	attrMaxShared          = 8
	attrMultiprocessors    = 16
	attrPCIBus             = 33
	attrPCIDevice          = 34
	attrPCIDomain          = 50
	attrCapabilityMajor    = 75
	attrCapabilityMinor    = 76
	attrStreamPriorities   = 78
	attrMaxSharedOptIn     = 97
)

type device struct {
	handle uintptr
	// arch is 90 for compute capability 9.0.
	arch int
	info driver.Info
}

func listDevices(cu *api) ([]device, error) {
	var n int32
	if err := cu.deviceGetCount.do(uintptr(unsafe.Pointer(&n))); err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, driver.Errorf(driver.ErrUnavailable, "the NVIDIA driver shows no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES")
	}
	devices := make([]device, n)
	for i := range devices {
		var err error
		if devices[i], err = describeDevice(cu, i); err != nil {
			return nil, err
		}
	}
	return devices, nil
}

func describeDevice(cu *api, index int) (device, error) {
	var ordinal int32
	if err := cu.deviceGet.do(uintptr(unsafe.Pointer(&ordinal)), uintptr(index)); err != nil {
		return device{}, err
	}
	var (
		handle = uintptr(ordinal)
		name   [256]byte
		uuid   [16]byte
		memory uintptr
	)
	err := cmp.Or(
		cu.deviceGetName.do(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), handle),
		cu.deviceGetUUID.do(uintptr(unsafe.Pointer(&uuid)), handle),
		cu.deviceTotalMem.do(uintptr(unsafe.Pointer(&memory)), handle),
	)
	attr := func(id uintptr) int {
		var v int32
		err = cmp.Or(err, cu.deviceGetAttribute.do(uintptr(unsafe.Pointer(&v)), id, handle))
		return int(v)
	}
	xyz := func(x uintptr) [3]int { return [3]int{attr(x), attr(x + 1), attr(x + 2)} }
	text, _, _ := bytes.Cut(name[:], []byte{0})
	arch := 10*attr(attrCapabilityMajor) + attr(attrCapabilityMinor)
	d := device{
		handle: handle,
		arch:   arch,
		info: driver.Info{
			ID:       fmt.Sprintf("cuda:%d", index),
			Name:     string(text),
			UUID:     cards.UUID(uuid),
			PCI:      cards.PCI(uint32(attr(attrPCIDomain)), uint32(attr(attrPCIBus)), uint32(attr(attrPCIDevice)), 0),
			Version:  cu.versionName(),
			Language: driver.CUDA,
			Limits: driver.Limits{
				Memory:   int(memory),
				MaxAlloc: int(memory),
				// A buffer is a plain pointer, which needs only its element's alignment.
				ArgAlign:     1,
				LocalMemory:  max(attr(attrMaxShared), attr(attrMaxSharedOptIn)),
				ComputeUnits: attr(attrMultiprocessors),
				GroupThreads: attr(attrMaxThreadsPerBlock),
				Group:        xyz(attrMaxBlockDimX),
				Groups:       xyz(attrMaxGridDimX),
				Priorities:   attr(attrStreamPriorities) != 0,
				Replay:       true,
				CUDAArch:     arch,
			},
		},
	}
	return d, err
}

func (cu *api) versionName() string {
	return fmt.Sprintf("CUDA %d.%d", cu.version/1000, cu.version%1000/10)
}
