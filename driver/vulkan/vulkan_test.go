package vulkan

import (
	"bytes"
	_ "embed"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/internal/backend/pages"
	"github.com/troupe/troupe/internal/backend/spirv"
	"github.com/troupe/troupe/internal/compile/kernels"
)

func TestConformance(t *testing.T) { drivertest.Run(t, Driver()) }

func TestConformanceWithoutExtensions(t *testing.T) { drivertest.Run(t, bare) }

var (
	//go:embed testdata/kernels.comp
	testCode string
	//go:embed testdata/greedy.comp
	greedyCode string
)

func TestSPIRVIsFresh(t *testing.T) {
	assert.True(t, kernels.FreshSPIRV(driver.Source{SPIRV: testModule}, testCode), "run go generate")
	assert.True(t, kernels.FreshSPIRV(driver.Source{SPIRV: greedyModule}, greedyCode), "run go generate")
}

// The numbers are a C compiler's, for the structures that have blanks between fields
// that the driver writes.
func TestLayouts(t *testing.T) {
	var p properties
	assert.Equal(t, []uintptr{292, 340, 388, 528, 548, 640, 736, 840}, []uintptr{
		unsafe.Offsetof(p.cacheUUID), unsafe.Offsetof(p.maxStorageRange), unsafe.Offsetof(p.maxStorageBuffers),
		unsafe.Offsetof(p.maxSharedMemory), unsafe.Offsetof(p.maxGroup), unsafe.Offsetof(p.storageAlign),
		unsafe.Offsetof(p.timestampPeriod), unsafe.Sizeof(p),
	})
	assert.Equal(t, []uintptr{336, 384, 632}, []uintptr{
		unsafe.Offsetof(p.maxUniformRange), unsafe.Offsetof(p.maxUniformBuffers), unsafe.Offsetof(p.uniformAlign),
	})
	var p11 properties11
	assert.Equal(t, []uintptr{72, 104, 536, 520}, []uintptr{
		unsafe.Offsetof(p11.subgroupOperations), unsafe.Offsetof(p11.maxAllocation),
		unsafe.Sizeof(driverProperties{}), unsafe.Sizeof(memoryProperties{}),
	})
}

func TestMissingLoader(t *testing.T) {
	_, err := load("libvulkan-absent.so")
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	assert.ErrorContains(t, err, "libvulkan1")
}

func TestSpecializationConstants(t *testing.T) {
	r := newRig(t, Driver(), driver.Config{})
	out := r.zeros(4)
	for want, defines := range map[float32]map[string]string{
		1.25: nil,
		-7.5: {"WHOLE": "7", "constant_id_1": "0.5", "NEGATE": "1"},
	} {
		k := must(r.compile(&driver.Source{SPIRV: testModule, Defines: defines}).Kernel("constants"))
		r.finish(&driver.Command{Op: driver.OpLaunch, Kernel: k, Threads: [3]int{1, 1, 1}, Group: k.Info().Group, Args: []driver.Arg{buffer(out)}})
		assert.Equal(t, want, math.Float32frombits(r.firstWord(out)))
	}
}

func TestRefusedModulesNeverReachTheDriver(t *testing.T) {
	r := newRig(t, Driver(), driver.Config{})
	r.c.vk.createShaderModule.Proc = 0
	_, err := r.c.Compile(&driver.Source{Name: "cut.spv", SPIRV: testModule[:len(testModule)-4]})
	var build *driver.CompileError
	assert.ErrorIs(t, err, driver.ErrInvalid)
	require.ErrorAs(t, err, &build)
	assert.Contains(t, build.Log, "cut.spv: the SPIR-V is cut short")

	for want, m := range map[string]*spirv.Module{
		"capability 6033": {Capabilities: []uint32{6033}},
		"SPV_NV_unknown":  {Extensions: []string{"SPV_NV_unknown"}},
		"shaderFloat64":   {Capabilities: []uint32{10}},
		"ballot subgroup": {Capabilities: []uint32{64}},
		"Vulkan 1.3":      {Minor: 6},
	} {
		err := new(device).supports(m)
		assert.ErrorIs(t, err, driver.ErrUnsupported)
		assert.ErrorContains(t, err, want)
	}
	if err := r.c.supports(must(spirv.Parse(greedyModule))); err != nil {
		t.Skip(err)
	}
	greedy := r.compile(&driver.Source{SPIRV: greedyModule})
	for name, want := range map[string]string{
		"values": "262144 bytes of push constants", "group": "group is [1024 1024 1]", "local": "8388608 bytes of local memory",
	} {
		_, err := greedy.Kernel(name)
		assert.ErrorIs(t, err, driver.ErrUnsupported)
		assert.ErrorContains(t, err, want)
	}
}

func TestTooLargeArgument(t *testing.T) {
	r := newRig(t, altered{change: func(d *device) { d.props.maxStorageRange = 1024 }}, driver.Config{})
	large, zero := r.zeros(1028), r.zeros(1024)
	n, err := r.q.Submit([]*driver.Command{r.adding(part(large, 0, 1024), zero, 1), r.adding(large, zero, 2)})
	assert.Equal(t, 1, n)
	assert.ErrorIs(t, err, driver.ErrUnsupported)
	assert.ErrorContains(t, err, "argument 3 has 1028 bytes")
	assert.EqualValues(t, 1, r.firstWord(large))
}

func TestFillsAtEveryOffset(t *testing.T) {
	r := newRig(t, Driver(), driver.Config{})
	const cell = 128
	for _, text := range []string{"a", "ab", "abcd", "abcdabcd", "abcdefgh", "0123456789abcdef"} {
		pattern, n := []byte(text), len(text)
		s, want := r.zeros(20*cell), make([]byte, 20*cell)
		var cmds []*driver.Command
		for i := range 20 {
			offset, count := i*cell+i%4*n, 1+i/4
			cmds = append(cmds, fill(part(s, offset, count*n), pattern...))
			copy(want[offset:], bytes.Repeat(pattern, count))
		}
		r.finish(cmds...)
		assert.Equal(t, want, r.read(s), text)
	}
}

// The pages are written by one queue and read by another before the host has seen
// either finish.
func TestPagesAsAWaypoint(t *testing.T) {
	for name, d := range map[string]driver.Driver{"Imported": Driver(), "Bounced": bare} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, d, driver.Config{})
			mapped := must(pages.Map(os.Getpagesize()))
			r.atEnd(func() error { return pages.Unmap(mapped) })
			host := driver.Span{Memory: must(r.c.ImportHost(mapped)), Size: 8}
			r.atEnd(host.Memory.Free)
			t.Log("bounced:", memoryOf(host).pages != nil)
			copy(mapped, "abcdefgh")
			from, to, other := r.zeros(3), r.zeros(8), r.queue()

			must(other.Submit([]*driver.Command{fill(from, '-'), transfer(part(host, 2, 3), from), {Signal: 1}}))
			r.finish(&driver.Command{After: []driver.Point{{Queue: other, Value: 1}}}, transfer(to, host))
			assert.Equal(t, "ab---fgh", string(mapped[:8]))
			assert.Equal(t, "ab---fgh", string(r.read(to)))
		})
	}
}

func TestManyDifferentLaunches(t *testing.T) {
	for _, d := range []driver.Driver{Driver(), bare} {
		r := newRig(t, d, driver.Config{})
		sum, zeros := r.zeros(4), []driver.Span{r.zeros(4), r.zeros(4)}
		var cmds []*driver.Command
		for i := range 1000 {
			cmds = append(cmds, r.adding(sum, zeros[i%2], uint32(i)))
		}
		r.finish(cmds...)
		r.finish(cmds...)
		assert.EqualValues(t, 999*1000, r.firstWord(sum))
	}
}

func TestLaunchesDoNotAllocate(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("pools drop items under the race detector")
	}
	for _, d := range []driver.Driver{Driver(), bare} {
		r := newRig(t, d, driver.Config{})
		sum, last := r.zeros(4), new(driver.Command)
		cmds := append(slices.Repeat([]*driver.Command{r.adding(sum, r.zeros(4), 1), r.adding(sum, r.zeros(4), 2)}, 50), last)
		allocs := testing.AllocsPerRun(20, func() {
			r.signal++
			last.Signal = r.signal
			must(r.q.Submit(cmds))
			for must(r.q.Poll()) < r.signal {
				runtime.Gosched()
			}
		})
		assert.Zero(t, allocs)
	}
}

func TestPipelineCacheIsKeptWithoutClose(t *testing.T) {
	cfg := driver.Config{CacheDir: t.TempDir()}
	first := newRig(t, Driver(), cfg)
	assert.Zero(t, first.add.(*kernel).program.saved)
	first.finish(first.adding(first.zeros(4), first.zeros(4), 1))
	second := newRig(t, Driver(), cfg)
	assert.NotZero(t, second.add.(*kernel).program.saved)
	sum := second.zeros(4)
	second.finish(second.adding(sum, second.zeros(4), 5))
	assert.EqualValues(t, 5, second.firstWord(sum))
}
