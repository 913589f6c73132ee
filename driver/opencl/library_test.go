package opencl

import (
	"cmp"
	"encoding/binary"
	"errors"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
)

// foreignBLAS does what a library such as CLBlast would, with nothing but the
// handles of its calls. It gives the conformance suite a function to order.
type foreignBLAS struct {
	cl *api
	// program is kept for the latest context, since a build at every call would
	// outlast the work that the call must wait for.
	context, program handle
}

const foreignGEMM = `kernel void gemm(global float *a, global float *b, global float *c,
    int m, int n, int k, int ta, int tb, float alpha, float beta, int tf32) {
  int i = get_global_id(0) / n, j = get_global_id(0) % n;
  float sum = 0;
  for (int d = 0; d < k; d++) sum += a[ta ? d * m + i : i * k + d] * b[tb ? j * k + d : d * n + j];
  c[i * n + j] = alpha * sum + (beta != 0 ? beta * c[i * n + j] : 0);
}`

func (f *foreignBLAS) build(c Call) (err error) {
	f.close()
	if f.cl, err = load(); err != nil {
		return err
	}
	text := []*byte{cString(foreignGEMM)}
	if f.program, err = f.cl.createProgramWithSource.create(c.Context, 1, uintptr(unsafe.Pointer(&text[0])), 0); err != nil {
		return err
	}
	f.context = c.Context
	return f.cl.buildProgram.call(f.program, 1, uintptr(unsafe.Pointer(&c.Device)), 0, 0, 0)
}

func (f *foreignBLAS) close() {
	if f.program != 0 {
		_ = f.cl.releaseProgram.call(f.program)
	}
}

func (f *foreignBLAS) gemm(c Call) error {
	if c.Context != f.context {
		if err := f.build(c); err != nil {
			return err
		}
	}
	cl := f.cl
	k, err := cl.createKernel.create(f.program, uintptr(unsafe.Pointer(cString("gemm"))))
	if err != nil {
		return err
	}
	defer func() { _ = cl.releaseKernel.call(k) }()
	for i, arg := range c.Args {
		if arg.Kind == driver.ArgBuffer {
			arg.Value = value(arg.Mem).Value
		}
		err = cmp.Or(err, cl.setKernelArg.call(k, uintptr(i), uintptr(len(arg.Value)), uintptr(unsafe.Pointer(&arg.Value[0]))))
	}
	threads := int(binary.NativeEndian.Uint32(c.Args[3].Value) * binary.NativeEndian.Uint32(c.Args[4].Value))
	return cmp.Or(err, cl.enqueueNDRangeKernel.call(c.Queue, k, 1, 0, uintptr(unsafe.Pointer(&threads)), 0, 0, 0, 0))
}

func (r rig) library(fn func(Call) error, args ...driver.Arg) *driver.Command {
	r.ctx.libraries = driver.Funcs{"f": fn}
	k, err := r.ctx.Library("f")
	require.NoError(r, err)
	return &driver.Command{Op: driver.OpCall, Kernel: k, Args: args}
}

func TestLibraryGetsExactlyItsBuffer(t *testing.T) {
	eachDevice(t, func(r rig) {
		align, s := r.ctx.info.Limits.ArgAlign, r.stream()
		x := r.alloc(align + 12)
		set := r.library(func(c Call) error {
			assert.False(r, c.OutOfOrder)
			assert.Equal(r, Arg{Kind: driver.ArgBuffer}, c.Args[2])
			return r.ctx.cl.enqueueFillBuffer.call(c.Queue, c.Args[0].Mem,
				uintptr(unsafe.Pointer(&c.Args[1].Value[0])), uintptr(c.Args[1].Size), 0, uintptr(c.Args[0].Size), 0, 0, 0)
		}, buffer(part(x, align, 8)), value(int32(7)), buffer(driver.Span{}))
		assert.Equal(r, []int32{1, 7, 7, 1}, r.read(s, part(x, align-4, 16), fill(x, 1), set))
	})
}

func TestLibraryFailureSparesTheQueue(t *testing.T) {
	eachDevice(t, func(r rig) {
		x, s, cause := r.alloc(4), r.stream(), errors.New("on purpose")
		for _, fn := range []func(Call) error{
			func(Call) error { return cause },
			func(Call) error { panic(cause) },
			func(Call) error { panic("on purpose") },
		} {
			n, err := s.Submit([]*driver.Command{fill(x, 3), r.library(fn), fill(x, 4)})
			assert.Equal(r, 1, n)
			var e *driver.Error
			require.ErrorAs(r, err, &e)
			assert.True(r, errors.Is(e, driver.ErrFailed) && e.MayHaveRun, e)
			assert.ErrorContains(r, err, "on purpose")
			assert.Equal(r, []int32{3}, r.read(s, x))
		}
	})
}

func TestLibraryLookup(t *testing.T) {
	eachDevice(t, func(r rig) {
		_, err := r.ctx.Library(driver.GEMM)
		assert.ErrorIs(r, err, driver.ErrUnsupported)
		r.ctx.libraries = driver.Funcs{"wrong": func(Call) {}}
		_, err = r.ctx.Library("wrong")
		assert.ErrorIs(r, err, driver.ErrInvalid)
		assert.ErrorContains(r, err, "func(opencl.Call) error")
	})
}
