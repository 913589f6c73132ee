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

// built tells which of the long, the short and the lone chain exist.
func (s *stream) built() [3]bool {
	c := &s.Queue.(*queue).chains
	return [3]bool{c.long.exec != 0, c.short.exec != 0, c.lone.exec != 0}
}

func ticks(k driver.Kernel, x driver.Span, n int) []*driver.Command {
	return slices.Repeat([]*driver.Command{oneGroup(k, 1, buffer(x), value(int32(1)))}, n)
}

func TestWhichLaunchesAreChained(t *testing.T) {
	k := new(kernel)
	kinds := map[rune]*driver.Command{
		'.': {Op: driver.OpLaunch, Kernel: k},
		's': {Op: driver.OpLaunch, Kernel: k, Signal: 1},
		'w': {Op: driver.OpLaunch, Kernel: k, After: []driver.Point{{}}},
		'a': {Op: driver.OpLaunch, Kernel: &kernel{alone: true}},
		'c': {Op: driver.OpCopy},
	}
	var s queueChains
	for _, c := range []struct {
		cmds string
		idle bool
		want *chain
		n    int
	}{
		{"....................", false, &s.long, 16},
		{"w..............s.", true, &s.long, 16},
		{"...............", false, &s.short, 4},
		{"...............w", false, &s.short, 4},
		{"...s................", false, &s.short, 4},
		{"..s.", false, nil, 1},
		{"...w", false, nil, 1},
		{"...a", false, nil, 1},
		{"...c", false, nil, 1},
		{"...", true, &s.lone, 1},
		{"s", true, &s.lone, 1},
		{"a....", true, nil, 1},
		{"c....", true, nil, 1},
	} {
		var cmds []*driver.Command
		for _, kind := range c.cmds {
			cmds = append(cmds, kinds[kind])
		}
		got, n := s.pick(cmds, c.idle)
		assert.True(t, got == c.want, c.cmds)
		assert.Equal(t, c.n, n, c.cmds)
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
	for range 40*longChain + 5 {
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
	s.run(cmds[:len(cmds)-longChain]...)
	for _, cmd := range cmds[len(cmds)-longChain:] {
		s.run(cmd)
	}
	assert.Equal(t, [3]bool{true, true, true}, s.built())
	assert.Equal(t, want, read[float32](s, x))
	assert.Equal(t, []uint32{wantSum}, read[uint32](s, sum))
}

func TestALaunchRefusedInAChainIsTheOneReported(t *testing.T) {
	r := newRig(t)
	k, x, s := r.kernel(r.program(testSource), "tick"), r.zeros(4), r.stream()
	ran := 0
	for _, bad := range []int{3, longChain + 5} { // while the chain is built, and once it is
		cmds := ticks(k, x, 2*longChain)
		cmds[bad] = oneGroup(k, 1, buffer(x), value(int32(1)), local(r.device.info.Limits.LocalMemory+4))
		n, err := s.Submit(cmds)
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.Equal(t, bad, n)
		ran += bad
		assert.Equal(t, []float32{float32(ran)}, read[float32](s, x))
	}
	s.run(ticks(k, x, longChain)...)
	assert.Equal(t, []float32{float32(ran + longChain)}, read[float32](s, x))
}

func TestAChainOutlivesNoModule(t *testing.T) {
	r := newRig(t)
	x, s := r.zeros(4), r.stream()
	const rounds = 5
	for range rounds {
		p, err := r.Compile(&testSource)
		require.NoError(t, err)
		s.run(ticks(r.kernel(p, "tick"), x, longChain)...)
		require.True(t, s.built()[0])
		require.NoError(t, p.Close())
		require.Zero(t, s.built())
	}
	assert.Equal(t, []float32{rounds * longChain}, read[float32](s, x))
}

// demanding has kernels that need more of a launch than a shape and arguments.
const demanding = `
extern "C" __global__ void deep(int *x) {
	volatile int stack[2048];
	for (int i = 0; i < 2048; i++) stack[i] = i;
	*x += stack[*x % 2 + 2046] / 2046;
}
extern "C" __global__ void heap(int *x) {
	volatile int *p = (int *)malloc(4);
	if (p) { *p = 1; *x += *p; free((void *)p); }
}
__device__ int groupsInCluster() {
	int n = 1;
#if __CUDA_ARCH__ >= 900
	asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(n));
#endif
	return n;
}
extern "C" __global__ void single(int *x) { if (blockIdx.x == 0) *x += groupsInCluster() == 1; }
#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2, 1, 1) paired(int *x) { if (blockIdx.x == 0) *x += groupsInCluster() == 2; }
#endif`

func TestAChainServesKernelsUnlikeItsFirst(t *testing.T) {
	r := newRig(t)
	needNVRTC(t, r.builder.compiler)
	p, x, s := r.program(driver.Source{CUDA: demanding}), r.zeros(4), r.stream()
	names := []string{"single", "deep", "heap", "single"}
	if r.device.arch >= 90 {
		names = append(names, "paired", "single")
	}
	for i, name := range names {
		cmd := oneGroup(r.kernel(p, name), 1, buffer(x))
		if name == "single" || name == "paired" {
			cmd.Threads[0] = 2
		}
		s.run(slices.Repeat([]*driver.Command{cmd}, longChain+shortChain)...)
		s.run(cmd)
		assert.Equal(t, []int32{int32(i+1) * (longChain + shortChain + 1)}, read[int32](s, x), name)
	}
	assert.Equal(t, [3]bool{true, true, true}, s.built())
}
