package cuda

import (
	"encoding/binary"

	"github.com/troupe/troupe/driver"
)

func (q *queue) launch(cmd *driver.Command) error {
	k := cmd.Kernel.(*kernel)
	if k.early {
		return q.launchEarly(cmd)
	}
	shared := q.params.pack(cmd.Args, k.info.Opaque)
	launch := &q.ctx.cu.launchKernel
	return launch.check(q.submitter.byHandle(launch, k.handle,
		groups(cmd, 0), groups(cmd, 1), groups(cmd, 2),
		uintptr(cmd.Group[0]), uintptr(cmd.Group[1]), uintptr(cmd.Group[2]),
		uintptr(shared), q.stream, addressOf(q.params.pointers), 0))
}

// groups is the number of a launch's groups in one dimension.
func groups(cmd *driver.Command, dim int) uintptr {
	return uintptr((cmd.Threads[dim] + cmd.Group[dim] - 1) / cmd.Group[dim])
}

// params is a launch's arguments as the driver takes them: a pointer to each.
// The driver copies them during the call, so one set serves every launch.
type params struct {
	values   []byte
	pointers []uintptr
}

// opaqueLimit is the most bytes, and so the most parameters, that a kernel could
// take before CUDA 12.1.
const opaqueLimit = 4096

// pack lays args out and returns the sum of their local memory.
func (p *params) pack(args []driver.Arg, opaque bool) (shared int) {
	values, pointers := p.values[:0], p.pointers[:0]
	for i := range args {
		arg := &args[i]
		if arg.Kind == driver.ArgLocal {
			shared += arg.Span.Size
			continue
		}
		pointers = append(pointers, uintptr(len(values)))
		if arg.Kind == driver.ArgBuffer {
			address, _ := locate(&arg.Span)
			values = binary.NativeEndian.AppendUint64(values, uint64(address))
			continue
		}
		values = append(values, arg.Value...)
		for len(values)%8 != 0 {
			values = append(values, 0)
		}
	}
	if opaque {
		// Nobody has checked args, and the driver reads what the kernel declares.
		// Let it find zeros rather than crash.
		for len(pointers) < opaqueLimit {
			pointers = append(pointers, uintptr(len(values)))
		}
		values = append(values, make([]byte, opaqueLimit)...)
	}
	for i := range pointers {
		pointers[i] += addressOf(values)
	}
	p.values, p.pointers = values, pointers
	return shared
}
