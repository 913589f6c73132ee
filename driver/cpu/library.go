package cpu

import (
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/funcid"
)

func (d *device) Library(name string) (driver.Kernel, error) {
	if err := d.err(); err != nil {
		return nil, err
	}
	if len(d.registered[name]) == 0 {
		return nil, driver.Errorf(driver.ErrUnsupported, "no library function %q: pass one to cpu.Driver", name)
	}
	return d.registered.kernel(name, funcid.ID{})
}
