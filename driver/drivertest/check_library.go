package drivertest

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/testing/gemmtest"
)

func (r *rig) libraries() driver.Libraries {
	libraries, ok := r.ctx.(driver.Libraries)
	if !ok {
		r.Skip("the back end has no libraries")
	}
	return libraries
}

// gemm returns the library's product, or skips the check.
func (r *rig) gemm() driver.Kernel {
	r.Helper()
	k, err := r.libraries().Library(driver.GEMM)
	if errors.Is(err, driver.ErrUnsupported) {
		r.Skip(err)
	}
	require.NoError(r, err)
	return k
}

func gemmCmd(k driver.Kernel, p gemmtest.Case, a, b, c driver.Span) *driver.Command {
	return &driver.Command{Op: driver.OpCall, Kernel: k, Args: []driver.Arg{
		buffer(a), buffer(b), buffer(c), value(p.M), value(p.N), value(p.K),
		value(p.TransposeA), value(p.TransposeB), value(p.Alpha), value(p.Beta), value(int32(0)),
	}}
}

// matrix uploads cells at the least offset that the device allows.
func (r *rig) matrix(cells []float32) driver.Span {
	r.Helper()
	if len(cells) == 0 {
		return driver.Span{}
	}
	offset := r.aligned(1)
	s := part(r.alloc(offset+4*len(cells)), offset, 4*len(cells))
	r.write(s, encode(cells))
	return s
}

func (r *rig) floats(src driver.Span) []float32 {
	r.Helper()
	cells := make([]float32, src.Size/4)
	_, err := binary.Decode(r.read(src), binary.NativeEndian, cells)
	require.NoError(r, err)
	return cells
}

func checkUnknownLibrary(r *rig) {
	_, err := r.libraries().Library("suite_absent")
	r.class(err, driver.ErrUnsupported)
	assert.ErrorContains(r, err, "suite_absent")
}

func checkGEMM(r *rig) {
	k := r.gemm()
	for _, p := range gemmtest.Cases() {
		c := r.matrix(p.C)
		r.finish(r.transfers, gemmCmd(k, p, r.matrix(p.A), r.matrix(p.B), c))
		assert.NoError(r, p.Check(r.floats(c)))
	}
}

func checkSignalCoversCall(r *rig) {
	k := r.gemm()
	// Square a matrix of ones that is large enough to be overtaken.
	var (
		side    int32
		ones, c driver.Span
	)
	square := func() *driver.Command {
		return gemmCmd(k, gemmtest.Case{M: side, N: side, K: side, Alpha: 1}, ones, ones, c)
	}
	for took := time.Duration(0); took < 20*time.Millisecond && side < 4096; {
		side = max(2*side, 32)
		ones, c = r.alloc(int(4*side*side)), r.alloc(int(4*side*side))
		r.finish(r.transfers, fillCmd(ones, encode(float32(1))), square())
		start := time.Now()
		r.finish(r.transfers, square())
		took = time.Since(start)
	}
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		q := r.queue(opts)
		r.finish(r.transfers, fillCmd(c, []byte{0}))
		r.finish(q, square())
		r.expect(part(c, c.Size-4*jobWords, 4*jobWords), slices.Repeat([]uint32{math.Float32bits(float32(side))}, jobWords), "a call before a marker")
	})
}

func checkCallWaits(r *rig) {
	k := r.gemm()
	r.bothOrders(func(r *rig, opts driver.QueueOptions) {
		q, other := r.queue(opts), r.queue(opts)
		// try has a call square a number that a producer writes late.
		try := func(what string, producer *lane, hold func(*driver.Command, []driver.Point) *driver.Command) {
			x, c, j := r.matrix([]float32{2}), r.matrix([]float32{0}), r.job(r.slow())
			square := func() *driver.Command { return gemmCmd(k, gemmtest.Case{M: 1, N: 1, K: 1, Alpha: 1}, x, x, c) }
			r.finish(q, square())
			r.submit(producer, j.cmd, barrier(fillCmd(x, encode(float32(3)))), marker(producer.signal+1))
			r.finish(q, hold(square(), producer.at(producer.signal)))
			r.finish(producer)
			r.expect(c, []uint32{math.Float32bits(9)}, what)
		}
		try("a call that waits for another queue", other, after)
		try("a call that waits for its own queue", q, after)
		try("a call with a barrier", q, func(cmd *driver.Command, _ []driver.Point) *driver.Command { return barrier(cmd) })
	})
}
