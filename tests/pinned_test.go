package tests

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/drivertest"
)

// direct is enough elements to be copied without staging.
const direct = 40_000

func pinned(r *rig, data []uint32) *troupe.Pinned[uint32] {
	p, err := troupe.AllocPinned[uint32](len(data))
	r.ok(err)
	r.t.Cleanup(p.Free)
	copy(p.Data(), data)
	return p
}

func (r *rig) holdsMultiples(got []uint32, factor uint32) {
	r.t.Helper()
	for i, x := range got {
		if x != factor*uint32(i) {
			require.FailNow(r.t, "wrong element", "%d is %d, and should be %d", i, x, factor*uint32(i))
		}
	}
}

// timesTwo is a repeatable graph whose kernel then calls fn, and fails as that does.
func timesTwo(fn func(uint32) error) *troupe.Graph {
	g, n := new(troupe.Graph), troupe.Const(direct)
	x, y := g.Input("x", troupe.Uint32, n), g.Temp("y", troupe.Uint32, n)
	src := &troupe.Source{Go: troupe.Funcs{"k": func(_ cpu.Group, x, y []uint32) error {
		for i := range y {
			y[i] = 2 * x[i]
		}
		return fn(0)
	}}}
	g.Node("double", troupe.Impl{Source: src, Kernel: "k", Threads: troupe.Dims(1), Args: []any{x.In(), y.Out()}})
	g.Output("y", y)
	g.Repeatable()
	return g
}

func TestPinnedTensorsAreNotStaged(t *testing.T) {
	everywhere(t, func(r *rig) {
		m, staging := r.model(chain(0, "kernel", "kernel")), r.dev.MemoryStats().HostReserved
		x, other, y := pinned(r, ramp[uint32](direct+1)), pinned(r, ramp[uint32](direct)), pinned(r, make([]uint32, direct))
		for _, in := range []*troupe.Pinned[uint32]{x, x, other, x} {
			clear(y.Data())
			r.run(m, troupe.Tensors{"x": in.Tensor(direct), "y": y.Tensor(direct)})
			r.holdsMultiples(y.Data(), 9)
		}
		require.Equal(r.t, staging, r.dev.MemoryStats().HostReserved)
		require.Equal(r.t, 3, r.count(method("Context.ImportHost")))
		require.Zero(r.t, r.count(method("Recording.Rebind")))
	})
}

func TestPinnedTensorsSuitAnyRun(t *testing.T) {
	everywhere(t, func(r *rig) {
		for _, kinds := range [][]string{{}, {"host"}, {"host", "kernel"}, {"kernel", "host"}} {
			m, factor := r.model(chain(0, kinds...)), uint32(math.Pow(3, float64(len(kinds))))
			x, y := pinned(r, ramp[uint32](direct)), pinned(r, make([]uint32, direct))
			for _, in := range []troupe.Tensors{
				{"x": x.Tensor(5), "y": y.Tensor(5)}, {"x": x.Tensor(direct)},
				{"x": x.Tensor(direct), "y": y.Tensor(direct)}, {"x": x.Tensor(direct), "y": x.Tensor(direct)},
			} {
				r.holdsMultiples(r.run(m, in), factor)
			}
		}
	})
}

func TestPinnedMemoryOutlivesALoss(t *testing.T) {
	for name, r := range map[string]*rig{"restart": cpuRig(t), "another device": twoDevices(t)} {
		x, y := pinned(r, ramp[uint32](direct)), pinned(r, make([]uint32, direct))
		trace := r.trace(r.model(timesTwo(meltsOnce())), troupe.Tensors{"x": x.Tensor(direct), "y": y.Tensor(direct)})
		require.Equal(t, 1, trace.Retries, name)
		require.Equal(t, 4, r.count(method("Context.ImportHost")), name)
		r.holdsMultiples(y.Data(), 2)
	}
}

func TestACancelledRunLeavesPinnedMemoryAlone(t *testing.T) {
	r, kernel := cpuRig(t), newGate(t)
	m := r.build(r.session(troupe.SessionOptions{Slots: 1}), timesTwo(func(uint32) error { kernel.pass(); return nil }))
	x, y := pinned(r, ramp[uint32](direct)), pinned(r, make([]uint32, direct))
	ctx, cancel := context.WithCancel(r.ctx)
	go func() {
		<-kernel.arrived
		cancel()
	}()
	_, err := m.Run(ctx, troupe.Tensors{"x": x.Tensor(direct), "y": y.Tensor(direct)})
	require.ErrorIs(t, err, context.Canceled)
	x.Free()
	kernel.open()
	r.holdsMultiples(r.run(m, xs(ramp[uint32](direct)...)), 2)
	require.Zero(t, slices.Max(y.Data()))
}

func TestFreedPinnedMemoryIsUnpinned(t *testing.T) {
	r, freed := cpuRig(t), newGate(t)
	x := pinned(r, ramp[uint32](direct))
	r.run(r.model(chain(0, "kernel")), troupe.Tensors{"x": x.Tensor(direct)})
	r.calls.Intercept(func(c drivertest.Call) error {
		if c.Method == "Memory.Free" {
			freed.arrive()
		}
		return nil
	})
	x.Free()
	<-freed.arrived
}

func TestMemoryThatADeviceCannotPinIsStaged(t *testing.T) {
	r := cpuRig(t)
	r.calls.Intercept(func(c drivertest.Call) error {
		if c.Method == "Context.ImportHost" {
			return driver.Errorf(driver.ErrFailed, "it is pinned already")
		}
		return nil
	})
	m, x := r.model(chain(0, "kernel")), pinned(r, ramp[uint32](direct))
	for range 2 {
		r.holdsMultiples(r.run(m, troupe.Tensors{"x": x.Tensor(direct)}), 3)
	}
	require.Equal(t, 1, r.count(method("Context.ImportHost")))
}

func TestBadPinnedTensors(t *testing.T) {
	r := cpuRig(t)
	_, err := troupe.AllocPinned[uint32](-1)
	require.ErrorIs(t, err, troupe.ErrInvalid)
	_, err = troupe.AllocPinned[uint32](math.MaxInt)
	require.ErrorIs(t, err, troupe.ErrOutOfMemory)

	m, x := r.model(chain(0, "kernel")), pinned(r, ramp[uint32](4))
	_, err = m.Run(r.ctx, troupe.Tensors{"x": x.Tensor(5)})
	require.ErrorContains(t, err, "4 elements, which do not fill the shape [5]")

	in, pipeline := troupe.Tensors{"x": x.Tensor(4)}, m.Pipeline(1)
	x.Free()
	require.Nil(t, x.Data())
	_, err = m.Run(r.ctx, in)
	require.ErrorContains(t, err, "has been freed")
	r.ok(pipeline.Feed(r.ctx, 0, in))
	result, err := pipeline.Fetch(r.ctx)
	r.ok(err)
	require.ErrorContains(t, result.Err, "has been freed")
	g := new(troupe.Graph)
	g.Constant("c", in["x"])
	_, err = r.session(troupe.SessionOptions{}).Build(r.ctx, g)
	require.ErrorContains(t, err, "has been freed")
}
