package cpu

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/troupe/troupe/driver"
	described "github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/compile/vector"
)

// compiled is a kernel of the runtime's own compiler, and its program. Each of a launch's threads
// is one of that kernel's groups.
type compiled struct {
	vector *vector.Program
	params []driver.Param
}

func newCompiled(data []byte) (driver.Program, error) {
	p, err := vector.Decode(data)
	if err != nil {
		return nil, &driver.Error{Class: driver.ErrInvalid, Text: "Source.Vector is not what the runtime makes", Err: err}
	}
	return &compiled{p, slices.Concat(
		slices.Repeat([]driver.Param{{Kind: driver.ArgBuffer}}, len(p.Buffers)),
		slices.Repeat([]driver.Param{{Kind: driver.ArgValue, Size: 4}}, len(p.Scalars)))}, nil
}

func (k *compiled) Kernel(name string) (driver.Kernel, error) {
	if name != described.Name {
		return nil, driver.Errorf(driver.ErrInvalid, "no kernel %q; the only one is %q", name, described.Name)
	}
	return k, nil
}

func (*compiled) Close() error { return nil }

func (k *compiled) Info() driver.KernelInfo {
	return driver.KernelInfo{Params: k.params, GroupThreads: maxGroupThreads}
}

// launch runs cmd and sets its Err.
func (k *compiled) launch(d *device, cmd *driver.Command) {
	buffers, scalars := make([][]byte, len(k.vector.Buffers)), make([]uint32, len(k.vector.Scalars))
	// Once they are unmapped the Go heap may grow into their addresses, and a helper may still have the job.
	defer clear(buffers)
	for i := range buffers {
		buffers[i] = bytesOf(cmd.Args[i].Span)
	}
	for i := range scalars {
		scalars[i] = binary.NativeEndian.Uint32(cmd.Args[len(buffers)+i].Value)
	}
	cores := d.crew.cores()
	tasks, run := k.vector.Tasks(cmd.Threads[0], cores, scalars)
	if failure := d.crew.share(tasks, cores, func(task int) {
		if !d.lost() {
			run(task, buffers)
		}
	}); failure != nil {
		cmd.Err = &driver.Error{Class: driver.ErrFailed, Text: fmt.Sprintf("kernel %q panicked: %v", described.Name, failure), MayHaveRun: true}
	}
}
