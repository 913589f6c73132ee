// Package opencl is the back end for OpenCL 1.2 and later. It loads the system's
// OpenCL loader at run time, without cgo.
//
// The devices of all installed platforms are numbered together: GPUs first,
// then by platform name, then in the platform's own order.
//
// The environment variable TROUPE_OPENCL_LIBRARY names a library to load in
// place of the loader, such as Oclgrind's liboclgrind-rt.so.
//
// Kernels take buffers, local memory and values; one with an image or sampler
// parameter is [driver.ErrUnsupported]. A source with an #include is compiled
// afresh each time, since the files that it reads may have changed.
package opencl

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/diskcache"
	"github.com/troupe/troupe/internal/backend/libfunc"
	"github.com/troupe/troupe/internal/backend/native"
	"github.com/troupe/troupe/internal/backend/sigguard"
)

const (
	driverName      = "opencl"
	libraryVariable = "TROUPE_OPENCL_LIBRARY"

	installLoader = "install an OpenCL loader (ocl-icd-libopencl1 on Debian and Ubuntu) " +
		"and your GPU's OpenCL driver, or PoCL (pocl-opencl-icd) to run on the CPU"
	installPlatform = "install your GPU's OpenCL driver, or PoCL (pocl-opencl-icd on Debian and Ubuntu) to run on the CPU"
)

// Driver returns the back end named "opencl".
//
// Each of the library functions is a func([Call]) error. Of two with one name the
// later counts. There is no [driver.GEMM] unless it is among them, and the
// runtime then compiles a kernel of its own.
func Driver(libraries ...driver.Funcs) driver.Driver { return &backend{libfunc.Merge(libraries)} }

type backend struct{ libraries driver.Funcs }

func (*backend) Name() string { return driverName }

// starting serializes Open: PoCL shows no devices to a second thread while the
// first is still starting it.
var starting sync.Mutex

func (b *backend) Open(cfg driver.Config) (driver.Platform, error) {
	starting.Lock()
	defer starting.Unlock()
	var devices []*device
	var err error
	sigguard.Do(func() {
		var cl *api
		if cl, err = load(); err == nil {
			devices, err = discover(cl)
		}
	})
	if err != nil {
		return nil, err
	}
	return &platform{devices: devices, cache: diskcache.New(cfg.CacheDir), libraries: b.libraries}, nil
}

func load() (*api, error) {
	advice := installLoader
	if os.Getenv(libraryVariable) != "" {
		advice = "set " + libraryVariable + " to an OpenCL 1.2 library, or unset it"
	}
	var cl *api
	lib, err := native.Open(libraryNames()...)
	if err == nil {
		cl, err = bind(lib)
	}
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrUnavailable, Text: "cannot load OpenCL; " + advice, Err: err}
	}
	return cl, nil
}

func libraryNames() []string {
	if path := os.Getenv(libraryVariable); path != "" {
		return []string{path}
	}
	if runtime.GOOS == "darwin" {
		return []string{"/System/Library/Frameworks/OpenCL.framework/OpenCL"}
	}
	return []string{"libOpenCL.so.1", "libOpenCL.so"}
}

// discover lists the usable devices. A broken platform does not hide the others.
func discover(cl *api) ([]*device, error) {
	platforms, err := listIDs(&cl.getPlatformIDs)
	if len(platforms) == 0 {
		return nil, &driver.Error{Class: driver.ErrUnavailable, Text: "no OpenCL platform; " + installPlatform, Err: err}
	}
	var devices []*device
	var reasons []string
	advice := []string{installPlatform}
	for _, p := range platforms {
		var err error
		name := queryString(&err, &cl.getPlatformInfo, p, clPlatformName)
		ids, listErr := listIDs(&cl.getDeviceIDs, p, clDeviceTypeAll)
		if err == nil && name == pocl {
			err, advice = checkPoCLCache(), nil
		}
		if err = cmp.Or(err, listErr); err != nil {
			reasons = append(reasons, name+": "+err.Error())
			continue
		}
		for _, id := range ids {
			if d, err := describe(cl, p, name, id); err != nil {
				reasons = append(reasons, name+": "+err.Error())
			} else {
				devices = append(devices, d)
			}
		}
	}
	if len(devices) == 0 {
		return nil, driver.Errorf(driver.ErrUnavailable, "no usable OpenCL device; %s",
			strings.Join(append(reasons, advice...), "; "))
	}
	number(devices)
	return devices, nil
}

// number sorts devices and gives them their ids. The loader's own order of
// platforms follows a directory listing, which differs between machines.
func number(devices []*device) {
	slices.SortStableFunc(devices, func(a, b *device) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.platformName, b.platformName))
	})
	for i, d := range devices {
		d.info.ID = driverName + ":" + strconv.Itoa(i)
	}
}

type platform struct {
	devices   []*device
	cache     diskcache.Cache
	libraries driver.Funcs
}

func (p *platform) Devices() []driver.Info {
	infos := make([]driver.Info, len(p.devices))
	for i, d := range p.devices {
		infos[i] = d.info
	}
	return infos
}

func (p *platform) Open(index int) (driver.Context, error) {
	if index < 0 || index >= len(p.devices) {
		return nil, driver.Errorf(driver.ErrInvalid, "no OpenCL device %d among %d", index, len(p.devices))
	}
	c := &context{device: p.devices[index], cache: p.cache, libraries: p.libraries, queues: make(map[*queue]struct{})}
	c.growth.records = make(map[string]handle)
	var err error
	sigguard.Do(func() { err = c.open() })
	if err != nil {
		_ = c.Close()
		if fault, ok := ruined.Load(c.id); ok {
			return nil, detail(fault.(*driver.Error))
		}
		return nil, err
	}
	return c, nil
}

// Close leaves the library loaded: implementations keep threads running in it.
func (p *platform) Close() error { return nil }
