// Package ptxsim is a slow NVIDIA card for the PTX that our compiler emits, so that machines with no
// card can test it. It checks bounds and alignment, and finishes asynchronous work as late as the
// kernel's waits allow. It knows nothing of speed, of registers, or of races between groups.
package ptxsim

import (
	"fmt"
	"sync/atomic"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
)

// Card is a driver with one device, of an architecture and with so much shared memory for a group.
type Card struct{ Arch, SharedBytes, Units int }

// Name returns "sim".
func (Card) Name() string { return "sim" }

// Open returns the platform.
func (c Card) Open(driver.Config) (driver.Platform, error) { return platform{card: c}, nil }

// Info describes the device.
func (c Card) Info() driver.Info {
	return driver.Info{ID: "sim:0", Name: fmt.Sprint("simulated sm_", c.Arch), Language: driver.CUDA, Limits: driver.Limits{
		Memory: 8 << 30, MaxAlloc: 8 << 30, ArgAlign: 1, LocalMemory: c.SharedBytes, ComputeUnits: c.Units, CUDAArch: c.Arch,
		GroupThreads: 1024, Group: [3]int{1024, 1, 1}, Groups: [3]int{1<<31 - 1, 1<<16 - 1, 1},
	}}
}

type closer struct{}

func (closer) Close() error { return nil }

type platform struct {
	closer
	card Card
}

func (p platform) Devices() []driver.Info         { return []driver.Info{p.card.Info()} }
func (platform) Open(int) (driver.Context, error) { return device{}, nil }

type device struct{ closer }

type memory struct{ data []byte }

func (*memory) Free() error     { return nil }
func (m *memory) Bytes() []byte { return m.data }

func bytesOf(s driver.Span) []byte {
	if s.Memory == nil {
		return nil
	}
	return s.Memory.(*memory).data[s.Offset:][:s.Size]
}

func (device) Alloc(size int) (driver.Memory, error)              { return &memory{ir.NewData(size)}, nil }
func (device) AllocHost(size int) (driver.HostMemory, error)      { return &memory{ir.NewData(size)}, nil }
func (device) ImportHost(pages []byte) (driver.HostMemory, error) { return &memory{pages}, nil }
func (device) NewQueue(driver.QueueOptions) (driver.Queue, error) { return new(queue), nil }

func (device) Compile(src *driver.Source) (driver.Program, error) {
	if len(src.CUDAModule) == 0 {
		return nil, driver.Errorf(driver.ErrUnsupported, "the source has no PTX")
	}
	return parse(string(src.CUDAModule))
}

func (p *program) Kernel(string) (driver.Kernel, error) { return p, nil }

func (p *program) Info() driver.KernelInfo {
	return driver.KernelInfo{Opaque: true, PooledLocal: true, GroupThreads: 1024, LocalMemory: p.shared}
}

// queue has finished each command when Submit returns.
type queue struct {
	closer
	reached atomic.Uint64
}

func (q *queue) Poll() (uint64, error)       { return q.reached.Load(), nil }
func (q *queue) Wait(uint64) (uint64, error) { return q.Poll() }

func (q *queue) Submit(cmds []*driver.Command) (int, error) {
	for _, cmd := range cmds {
		switch cmd.Op {
		case driver.OpLaunch:
			cmd.Err = cmd.Kernel.(*program).launch(cmd)
		case driver.OpCopy:
			copy(bytesOf(cmd.Dst), bytesOf(cmd.Src))
		case driver.OpFill:
			for rest := bytesOf(cmd.Dst); len(rest) > 0; {
				rest = rest[copy(rest, cmd.Pattern):]
			}
		}
		if cmd.Signal != 0 {
			q.reached.Store(cmd.Signal)
		}
	}
	return len(cmds), nil
}
