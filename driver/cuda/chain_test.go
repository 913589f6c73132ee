package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
)

func (s *stream) chained() bool { return s.Queue.(*queue).chain.exec != 0 }

func ticks(k driver.Kernel, x driver.Span, n int) []*driver.Command {
	return slices.Repeat([]*driver.Command{oneGroup(k, 1, buffer(x), value(int32(1)))}, n)
}

func TestOnlyPlainLaunchesAreChained(t *testing.T) {
	plain := &driver.Command{Op: driver.OpLaunch, Kernel: new(kernel)}
	cmds := slices.Repeat([]*driver.Command{plain}, chainLength)
	assert.True(t, chainable(append(cmds, &driver.Command{Signal: 1})))
	assert.False(t, chainable(cmds[1:]))
	for _, odd := range []*driver.Command{
		{Op: driver.OpCopy},
		{Op: driver.OpLaunch, Kernel: plain.Kernel, Signal: 1},
		{Op: driver.OpLaunch, Kernel: plain.Kernel, After: []driver.Point{{}}},
		{Op: driver.OpLaunch, Kernel: &kernel{alone: true}},
	} {
		assert.False(t, chainable(append(slices.Clone(cmds[1:]), odd)), "%+v", odd)
	}
}

// The kernels do not commute, and each node is set again while its last launch still waits.
func TestChainedLaunchesKeepTheirOrderKernelsAndArguments(t *testing.T) {
	r := newRig(t)
	p, s := r.program(testSource), r.stream()
	tick, apply, pooled := r.kernel(p, "tick"), r.kernel(p, "apply"), r.kernel(p, "pooled")
	x, sum := r.zeros(4*1024), r.zeros(4)
	want, wantSum := make([]float32, 1024), uint32(0)
	random := rand.New(rand.NewPCG(1, 2))
	cmds := []*driver.Command{oneGroup(r.kernel(p, "linger"), 1, value(int64(50*time.Millisecond)))}
	for range 40*chainLength + 5 {
		n := 1 + random.IntN(len(want))
		var cmd *driver.Command
		switch random.IntN(3) {
		case 0:
			cmd = oneGroup(tick, 32<<random.IntN(4), buffer(x), value(int32(n)))
			for i := range n {
				want[i]++
			}
		case 1:
			cmd = oneGroup(apply, 128, buffer(x), value(uint8(3)), value(affine{Scale: -1}), value(int64(n)), value(1.0))
			for i := range n {
				want[i] = 3 - want[i]
			}
		default:
			n *= r.device.info.Limits.LocalMemory / 4 / len(want)
			cmd = oneGroup(pooled, 256, buffer(sum), value(int32(n)), local(4*n))
			wantSum, n = wantSum+uint32(n*(n+1)/2), 256
		}
		cmd.Threads[0] = n
		cmds = append(cmds, cmd)
	}
	s.run(cmds...)
	assert.True(t, s.chained())
	assert.Equal(t, want, read[float32](s, x))
	assert.Equal(t, []uint32{wantSum}, read[uint32](s, sum))
}

func TestALaunchRefusedInAChainIsTheOneReported(t *testing.T) {
	r := newRig(t)
	k, x, s := r.kernel(r.program(testSource), "tick"), r.zeros(4), r.stream()
	ran := 0
	for _, bad := range []int{3, chainLength + 5} { // while the chain is built, and once it is
		cmds := ticks(k, x, 2*chainLength)
		cmds[bad] = oneGroup(k, 1, buffer(x), value(int32(1)), local(r.device.info.Limits.LocalMemory+4))
		n, err := s.Submit(cmds)
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.Equal(t, bad, n)
		ran += bad
		assert.Equal(t, []float32{float32(ran)}, read[float32](s, x))
	}
	s.run(ticks(k, x, chainLength)...)
	assert.Equal(t, []float32{float32(ran + chainLength)}, read[float32](s, x))
}

func TestAChainOutlivesNoModule(t *testing.T) {
	r := newRig(t)
	x, s := r.zeros(4), r.stream()
	const rounds = 5
	for range rounds {
		p, err := r.Compile(&testSource)
		require.NoError(t, err)
		s.run(ticks(r.kernel(p, "tick"), x, chainLength)...)
		require.True(t, s.chained())
		require.NoError(t, p.Close())
		require.False(t, s.chained())
	}
	assert.Equal(t, []float32{rounds * chainLength}, read[float32](s, x))
}
