// Package keep is what back ends do for device memory that outlives a worker process. The worker exports
// the memory as a descriptor, the service merely holds that, and the next worker maps it.
package keep

import (
	"os"

	"github.com/troupe/troupe/driver"
)

// Exporter is a [driver.Context] in a worker.
type Exporter interface {
	// ExportUnit divides the size of memory that can be exported. It is zero if none can.
	ExportUnit() int
	AllocExportable(size int) (driver.Memory, error)
	// Export makes such memory read-only. No command is using it.
	Export(driver.Memory) (*os.File, error)
	// Import maps exported memory read-only, and leaves the file to the caller.
	Import(file *os.File, size int) (driver.Memory, error)
}

// Judge is a [driver.Driver] that knows which of its errors point at the hardware.
type Judge interface {
	Damages(loss *driver.Error) bool
}

// Keeper is a [driver.Context] in the service, whose worker may be an [Exporter].
type Keeper interface {
	ExportUnit() int
	AllocExportable(size int) (driver.Memory, error)
	// Keep exports memory that has been written in full.
	Keep(driver.Memory) (Kept, error)
}

// Kept is memory that stays on its device until it is closed and no worker maps it.
type Kept interface {
	// Map gives it to a later context of the device. The error is [driver.ErrStale] if the hardware may have spoilt it.
	Map(driver.Context) (driver.Memory, error)
	// Close does not wait.
	Close()
}
