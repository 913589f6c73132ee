// Package cpu is the back end that runs Go functions as kernels. It needs
// nothing installed, and behaves like a GPU: one device, cpu:0, whose queues
// run in the background and whose large launches, copies and fills use every
// core.
//
// # Kernels
//
// A kernel takes a [Group] and then the launch's arguments. It returns nothing
// or an error:
//
//	func saxpy(g cpu.Group, a float32, x, y []float32) {
//		for i := range g.X() {
//			y[i] += a * x[i]
//		}
//	}
//
// Numbers, bools, and arrays and structs of those are passed by value. A buffer
// is a slice of such a type, with the buffer's exact length and capacity, and
// local memory is a [Local]. A kernel must not keep a slice after it returns.
// [driver.Source.Defines] do not apply.
//
// The function is called once per group. Groups may run in any order or at
// once, so one must not wait for another. A launch without a group is cut into
// a few pieces of a thousand threads or more; give a group to spread fewer,
// heavier threads over the cores.
//
// # Libraries
//
// A library function has the form of a kernel, and is given to [Driver]. It is
// called once, as a launch of one thread.
//
// # Failures
//
// A kernel that panics, calls [runtime.Goexit] or returns an error fails its
// launch with [driver.ErrFailed]. The launch's remaining groups do not start,
// and later commands still run.
//
// A kernel that returns, or panics with, an error that is
// [driver.ErrDeviceLost] loses the whole device instead, as a fault on a GPU
// does: nothing more starts, and every queue reports the loss until the device
// is opened again. That is the way to rehearse recovery without a GPU.
package cpu

import (
	"math"
	"runtime"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/funcid"
	"github.com/troupe/troupe/internal/backend/pages"
)

const (
	maxGroupThreads = 1 << 16
	maxLocalMemory  = 1 << 20
)

// Driver returns the back end.
//
// A program finds the given kernels by name wherever [driver.Source.Go] has no
// function for that name. Functions cannot be sent to another process, so this
// is how a worker process comes by them; there, one that is not known to be the
// source's own is [driver.ErrInvalid]. They are also the device's [driver.Libraries].
func Driver(kernels ...driver.Funcs) driver.Driver {
	return &backend{registered: register(kernels)}
}

type backend struct{ registered registry }

func (*backend) Name() string { return "cpu" }

// Holds lets package isolate vouch for a closure.
func (b *backend) Holds(name string, fn any) bool {
	funcs := b.registered[name]
	return len(funcs) == 1 && funcid.Identical(funcs[0], fn)
}

func (b *backend) Open(driver.Config) (driver.Platform, error) {
	memory := pages.Total()
	if memory == 0 {
		// The system's refusal to map is then the only limit.
		memory = math.MaxInt
	}
	return &platform{registered: b.registered, info: driver.Info{
		ID:       "cpu:0",
		Name:     "Go on " + runtime.GOOS + "/" + runtime.GOARCH,
		Version:  runtime.Version(),
		Software: true,
		Language: driver.Go,
		Limits: driver.Limits{
			Memory:       memory,
			MaxAlloc:     memory,
			ArgAlign:     1,
			LocalMemory:  maxLocalMemory,
			ComputeUnits: runtime.GOMAXPROCS(0),
			GroupThreads: maxGroupThreads,
			Group:        [3]int{maxGroupThreads, maxGroupThreads, maxGroupThreads},
			// The product must fit the counter that hands out groups.
			Groups:       [3]int{math.MaxInt32, 1 << 16, 1 << 16},
			ExactThreads: true,
			OutOfOrder:   true,
		},
	}}, nil
}

type platform struct {
	registered registry
	info       driver.Info
}

func (p *platform) Devices() []driver.Info { return []driver.Info{p.info} }

func (p *platform) Open(index int) (driver.Context, error) {
	if index != 0 {
		return nil, driver.Errorf(driver.ErrInvalid, "there is no device cpu:%d, only cpu:0", index)
	}
	return newDevice(p.registered, p.info.Limits.Memory), nil
}

func (*platform) Close() error { return nil }
