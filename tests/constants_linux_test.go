package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/driver/isolate"
	"github.com/troupe/troupe/driver/opencl"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/work/resident"
	"github.com/troupe/troupe/tensor"
)

// keeper is a rig whose driver is not wrapped, since a wrapper keeps no memory.
type keeper struct {
	*rig
	session *troupe.Session
}

func newKeeper(t *testing.T, d driver.Driver, opts ...troupe.Option) keeper {
	drivertest.Require(t, d)
	r := &rig{t: t, ctx: testContext(t), changes: make(chan troupe.Change, 4096)}
	var err error
	r.rt, err = troupe.Open(r.ctx, append(opts, troupe.WithDrivers(d), troupe.WithDevices(d.Name()+":0"), troupe.WithChanges(r.changes),
		troupe.WithRestart(troupe.RestartPolicy{Budget: 100, Window: time.Second, Delay: time.Microsecond, MaxDelay: time.Microsecond}))...)
	r.ok(err)
	t.Cleanup(func() { r.ok(r.rt.Close(r.ctx)) })
	r.dev = r.rt.Devices()[0]
	s, err := r.rt.NewSession(r.ctx, troupe.SessionOptions{})
	r.ok(err)
	return keeper{r, s}
}

// The tables have one block, and the zeros that clear a run's flags another.
const tableRows, tableBlocks = 3<<20 + 5, 2

// tables looks up rows of constants, each of which counts up from a number.
func tables(firsts ...int32) *troupe.Graph {
	g := new(troupe.Graph)
	at := tensor.Of(g.Input("at", troupe.Int32, troupe.Const(3)))
	for k, first := range firsts {
		rows := ramp[int32](tableRows)
		for i := range rows {
			rows[i] += first
		}
		g.Output(fmt.Sprint(k), tensor.Of(g.Constant(fmt.Sprint("table", k), troupe.NewTensor(rows, tableRows))).Take(0, at).Value())
	}
	g.Repeatable()
	return g
}

func (k keeper) build(firsts ...int32) *troupe.Model {
	m, err := k.session.Build(k.ctx, tables(firsts...))
	k.ok(err)
	return m
}

func (k keeper) looksUp(m *troupe.Model, firsts ...int32) {
	k.t.Helper()
	out, err := m.Run(k.ctx, troupe.Tensors{"at": troupe.NewTensor([]int32{0, 1 << 19, tableRows - 1}, 3)})
	k.ok(err)
	for i, first := range firsts {
		require.Equal(k.t, []int32{first, first + 1<<19, first + tableRows - 1}, troupe.Data[int32](out[fmt.Sprint(i)]))
	}
}

func (k keeper) worker() int {
	members := k.rt.Tree()
	return members[slices.IndexFunc(members, func(c troupe.Change) bool { return c.Kind == troupe.KindDevice })].PID
}

func (k keeper) restart() {
	pid := k.worker()
	for len(k.changes) > 0 {
		<-k.changes
	}
	k.ok(syscall.Kill(pid, syscall.SIGKILL))
	k.await(troupe.KindDevice, troupe.Ready)
}

// tablesHeld leaves out the little that rounding and runs take.
func (k keeper) tablesHeld() int { return k.dev.MemoryStats().Requested / (4 * tableRows) }

// counted has the graph's first constant made by a function, which tells of each piece.
func counted(g *troupe.Graph, made func(offset int)) *troupe.Graph {
	v := &opaque.Inside(g).Values[1]
	v.Derived = &resident.Content{Size: len(v.Data), From: [][]byte{v.Data}, Fill: func(dst []byte, offset int) error {
		made(offset)
		copy(dst, v.Data[offset:])
		return nil
	}}
	return g
}

// superstitious blames the hardware for every loss.
type superstitious struct{ driver.Driver }

func (superstitious) Damages(*driver.Error) bool { return true }

func TestConstantsOutliveTheirWorker(t *testing.T) {
	for _, c := range []struct {
		backEnd
		writes int
	}{
		{backEnd{"isolated-cpu", isolate.Driver(cpu.Driver())}, 1},
		{backEnd{"standby-cpu", isolate.Driver(cpu.Driver(), isolate.Standby())}, 1},
		{backEnd{"isolated-cuda", isolate.Driver(cuda.Driver())}, 1},
		{backEnd{"standby-cuda", isolate.Driver(cuda.Driver(), isolate.Standby())}, 1},
		{backEnd{"damaged-cpu", isolate.Driver(superstitious{cpu.Driver()}, isolate.Standby())}, 3},
		{backEnd{"isolated-opencl", isolate.Driver(opencl.Driver())}, 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			k, writes := newKeeper(t, c.driver), make(chan struct{}, 16)
			m, err := k.session.Build(k.ctx, counted(tables(7, 8), func(offset int) {
				if offset == 0 {
					writes <- struct{}{}
				}
			}))
			k.ok(err)
			for range 2 {
				k.looksUp(m, 7, 8)
				k.restart()
			}
			k.looksUp(m, 7, 8)
			require.Len(t, writes, c.writes)
			require.Equal(t, 2, k.tablesHeld())
		})
	}
}

func TestHalfWrittenConstantsAreWrittenAgain(t *testing.T) {
	k := newKeeper(t, isolate.Driver(cpu.Driver()))
	kill := sync.OnceFunc(func() { _ = syscall.Kill(k.worker(), syscall.SIGKILL) })
	m, err := k.session.Build(k.ctx, counted(tables(7), func(offset int) {
		if offset == 2*resident.Piece {
			kill()
		}
	}))
	k.ok(err)
	k.await(troupe.KindDevice, troupe.Failed)
	k.looksUp(m, 7)
	k.eventually(func() bool { return descriptors() == tableBlocks })
}

func TestEqualConstantsAreHeldOnce(t *testing.T) {
	for _, b := range backEnds() {
		t.Run(b.name, func(t *testing.T) {
			k := newKeeper(t, b.driver)
			first := k.build(1, 1, 2)
			require.Equal(t, 2, k.tablesHeld())
			second := k.build(2, 1)
			require.Equal(t, 2, k.tablesHeld())
			k.ok(first.Close(k.ctx))
			k.ok(second.Replace(k.ctx, tables(1, 2)))
			require.Equal(t, 2, k.tablesHeld())
			k.looksUp(second, 1, 2)
			k.ok(second.Close(k.ctx))
			require.Zero(t, k.tablesHeld())
		})
	}
}

func TestALongLoadHoldsUpNoOther(t *testing.T) {
	k, gate := newKeeper(t, isolate.Driver(cpu.Driver())), newGate(t)
	var builds errgroup.Group
	builds.Go(func() error {
		_, err := k.session.Build(k.ctx, counted(tables(1), func(int) { gate.pass() }))
		return err
	})
	<-gate.arrived
	k.looksUp(k.build(2), 2)
	builds.Go(func() error {
		_, err := k.session.Build(k.ctx, tables(1))
		return err
	})
	gate.open()
	k.ok(builds.Wait())
	require.Equal(t, 2, k.tablesHeld(), "a load waits for its equal")
}

func TestReplacementsDoNotPileUpDeadConstants(t *testing.T) {
	const layers, size = 16, 1 << 17
	version := func(n int) *troupe.Graph {
		g := new(troupe.Graph)
		x := tensor.Of(g.Input("x", troupe.Int32, troupe.Const(size)))
		for i := range layers {
			// Each version leaves one more layer as it is.
			x = x.Add(tensor.Of(g.Constant("", troupe.NewTensor(slices.Repeat([]int32{int32(100*min(i, n) + i)}, size), size))))
		}
		g.Output("y", x.Value())
		return g
	}
	k := newKeeper(t, isolate.Driver(cpu.Driver()))
	m, err := k.session.Build(k.ctx, version(0))
	k.ok(err)
	for n := 1; n < layers; n++ {
		k.ok(m.Replace(k.ctx, version(n)))
		require.Less(t, k.dev.MemoryStats().Requested, 3*layers*4*size)
	}
	out, err := m.Run(k.ctx, troupe.Tensors{"x": troupe.NewTensor(make([]int32, size), size)})
	k.ok(err)
	require.Equal(t, slices.Repeat([]int32{101 * layers * (layers - 1) / 2}, size), troupe.Data[int32](out["y"]))
}

func (k keeper) eventually(holds func() bool) {
	k.t.Helper()
	for !holds() {
		k.ok(k.ctx.Err())
		time.Sleep(time.Millisecond)
	}
}

const sharedName = "memfd:troupe-constants"

func descriptors() (count int) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, sharedName) {
			count++
		}
	}
	return count
}

// mappings returns the permissions with which this process's children map constants.
func mappings() (modes []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		if status, _ := os.ReadFile(file); !strings.Contains(string(status), fmt.Sprintf("PPid:\t%d\n", os.Getpid())) {
			continue
		}
		maps, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "maps"))
		for line := range strings.Lines(string(maps)) {
			if strings.Contains(line, sharedName) {
				modes = append(modes, strings.Fields(line)[1])
			}
		}
	}
	return modes
}

func TestKeptConstantsAreReadOnlyCountedOnceAndGivenBack(t *testing.T) {
	k := newKeeper(t, isolate.Driver(cpu.Driver(), isolate.Standby()), troupe.WithMemory(troupe.MemoryPolicy{Limit: 11 * tableRows}))
	m := k.build(1, 2)
	for range 2 {
		k.eventually(func() bool { return len(mappings()) == 2*tableBlocks })
		require.Equal(t, slices.Repeat([]string{"r--s"}, 2*tableBlocks), mappings(), "the worker's and the standby's")
		k.looksUp(m, 1, 2)
		_, err := k.session.Build(k.ctx, tables(3))
		require.ErrorIs(t, err, troupe.ErrOutOfMemory)
		k.restart()
	}
	k.ok(m.Close(k.ctx))
	k.eventually(func() bool { return len(mappings())+descriptors() == 0 })
	k.looksUp(k.build(3, 4), 3, 4)
	k.ok(k.rt.Close(k.ctx))
	require.Zero(t, descriptors())
}
