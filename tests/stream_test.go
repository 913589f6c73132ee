package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/driver/opencl"
)

func TestLaunch(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.stream(troupe.Priority(1))
		const n = 1009
		x, y := upload(r, s, ramp[float32](n)...), alloc[float32](r, s, n)
		r.ok(y.Fill(r.ctx, s, 0.5))
		r.ok(s.Launch(r.ctx, r.kernel("saxpy"), troupe.Over(n), float32(2), x.In(), y.InOut(), int32(n)))
		for i, got := range download(r, s, y) {
			require.Equal(r.t, 2*float32(i)+0.5, got)
		}

		for _, grid := range []troupe.Grid{troupe.Over(70, 5, 3), troupe.Over(70, 5, 3).Group(8, 2, 2)} {
			out := alloc[float32](r, s, 70*5*3)
			r.ok(s.Launch(r.ctx, r.kernel("place"), grid, out.Out(), box{70, 5, 3, 2}))
			for i, got := range download(r, s, out) {
				require.Equal(r.t, float32(2*(i%70+100*(i/70%5)+10000*(i/350))), got)
			}
		}

		z := upload(r, s, ramp[int32](8)...)
		flip, args := r.kernel("flip"), []any{z.InOut(), troupe.Local(16)}
		if flip.Info().Separate { // a shader declares its local memory itself
			args = args[:1]
		}
		r.ok(s.Launch(r.ctx, flip, troupe.Over(8).Group(4), args...))
		require.Equal(r.t, []int32{3, 2, 1, 0, 7, 6, 5, 4}, download(r, s, z))
	})
}

func TestCopyFillAndViews(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.stream()
		b := upload(r, s, ramp[uint8](10)...)
		r.ok(view(r, b, 1, 3).Fill(r.ctx, s, 99))
		r.ok(view(r, view(r, b, 5, 10), 1, 4).CopyFrom(r.ctx, s, view(r, b, 0, 3)))
		r.ok(view(r, b, 9, 10).Upload(r.ctx, s, []uint8{42}))
		require.Equal(r.t, []uint8{0, 99, 99, 3, 4, 5, 0, 99, 99, 42}, download(r, s, b))

		c := alloc[complex128](r, s, 3)
		r.ok(c.Fill(r.ctx, s, 1+2i))
		require.Equal(r.t, []complex128{1 + 2i, 1 + 2i, 1 + 2i}, download(r, s, c))
	})
}

func TestEmptyWorkIsHarmless(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.stream()
		empty := upload[float32](r, s)
		r.ok(empty.Fill(r.ctx, s, 1))
		r.ok(empty.CopyFrom(r.ctx, s, alloc[float32](r, s, 0)))
		r.ok(s.Launch(r.ctx, r.kernel("saxpy"), troupe.Over(0), float32(1), empty.In(), empty.InOut(), int32(0)))
		require.Empty(r.t, download(r, s, empty))
		r.ok(s.Sync(r.ctx))
		require.Zero(r.t, r.count(func(c drivertest.Call) bool { return c.Op != driver.OpMarker }))
	})
}

func TestMarkerCoversAllEarlierWork(t *testing.T) {
	for _, opts := range [][]troupe.StreamOption{nil, {troupe.OutOfOrder()}} {
		r := cpuRig(t)
		s, first := r.stream(opts...), newGate(t)
		var finished atomic.Int32
		r.ok(s.Launch(r.ctx, r.goKernel(func(cpu.Group) { first.pass(); finished.Add(1) }), troupe.Over(1)))
		second := newGate(t)
		r.ok(s.Launch(r.ctx, r.goKernel(func(cpu.Group) { finished.Add(1); second.arrive() }), troupe.Over(1)))
		e := r.marker(s)
		if <-first.arrived; opts != nil {
			<-second.arrived // it overtakes the first
		}
		require.False(t, e.Done())
		require.ErrorIs(t, e.Wait(expired(r.ctx)), context.Canceled)
		first.open()
		r.ok(e.Wait(r.ctx))
		require.EqualValues(t, 2, finished.Load())
	}
}

func TestBarrierOrdersAnOutOfOrderStream(t *testing.T) {
	r := cpuRig(t)
	s, first := r.stream(troupe.OutOfOrder()), newGate(t)
	var order []int
	r.ok(s.Launch(r.ctx, r.goKernel(func(cpu.Group) { first.pass(); order = append(order, 1) }), troupe.Over(1)))
	r.ok(s.Barrier(r.ctx))
	r.ok(s.Launch(r.ctx, r.goKernel(func(cpu.Group) { order = append(order, 2) }), troupe.Over(1)))
	require.ErrorIs(t, s.Sync(expired(r.ctx)), context.Canceled)
	first.open()
	r.ok(s.Sync(r.ctx))
	require.Equal(t, []int{1, 2}, order)
	require.Equal(t, 1, r.count(func(c drivertest.Call) bool { return c.Barrier }))
}

func TestWaitForEvents(t *testing.T) {
	everywhere(t, func(r *rig) {
		other := newRig(r.t, several{"sim", 1})
		for name, producer := range map[string]*troupe.Stream{"stream": r.stream(), "device": other.stream()} {
			consumer, release := r.stream(troupe.OutOfOrder()), r.hold(producer)
			var produced, consumed atomic.Bool
			r.ok(producer.Call(r.ctx, func(context.Context) error { produced.Store(true); return nil }))
			joined, err := consumer.Marker(r.ctx, nil, r.marker(producer), r.marker(consumer))
			r.ok(err)
			r.ok(consumer.Wait(r.ctx, joined, nil))
			r.ok(consumer.Call(r.ctx, func(context.Context) error { consumed.Store(produced.Load()); return nil }))
			after := r.marker(consumer)
			require.False(r.t, after.Done(), name)
			release()
			r.ok(after.Wait(r.ctx))
			require.True(r.t, consumed.Load(), name)
			r.ok(producer.Close(r.ctx))
			r.ok(consumer.Wait(r.ctx, joined))
			r.ok(consumer.Sync(r.ctx))
		}
	})
}

func TestEventOfAnotherStreamIsAwaitedOnTheDevice(t *testing.T) {
	r := cpuRig(t)
	producer, consumer, running, submitted := r.stream(), r.stream(), newGate(t), newGate(t)
	r.calls.Intercept(func(c drivertest.Call) error {
		if waits(c) {
			submitted.arrive()
		}
		return nil
	})
	r.ok(producer.Launch(r.ctx, r.goKernel(func(cpu.Group) { running.pass() }), troupe.Over(1)))
	r.ok(consumer.Wait(r.ctx, r.marker(producer)))
	<-submitted.arrived
	running.open()
	r.ok(consumer.Sync(r.ctx))
}

func TestNilEvent(t *testing.T) {
	var e *troupe.Event
	require.NoError(t, e.Wait(t.Context()))
	require.True(t, e.Done())
	_, err := e.Since(t.Context(), e)
	require.ErrorIs(t, err, troupe.ErrInvalid)
}

func TestTiming(t *testing.T) {
	everywhere(t, func(r *rig) {
		s, k := r.stream(troupe.Timed()), r.kernel("blend")
		x, y := upload[uint32](r, s, 1), alloc[uint32](r, s, 1)
		start := r.marker(s)
		r.blend(s, k, x, y, 1, slow)
		middle := r.marker(s)
		r.blend(s, k, x, y, 1, slow)
		end := r.marker(s)
		part, err := middle.Since(r.ctx, start)
		r.ok(err)
		whole, err := end.Since(r.ctx, start)
		r.ok(err)
		require.Positive(r.t, part)
		require.Greater(r.t, whole, part)
		_, err = r.marker(r.stream()).Since(r.ctx, start)
		require.ErrorContains(r.t, err, "Timed")
	})
}

func TestHostFunctionHoldsOnlyItsStream(t *testing.T) {
	everywhere(t, func(r *rig) {
		s, other, calling := r.stream(), r.stream(), newGate(r.t)
		x := upload[uint32](r, s, 1)
		r.ok(s.Call(r.ctx, func(context.Context) error { calling.pass(); return nil }))
		r.ok(alloc[uint32](r, s, 1).Fill(r.ctx, s, 2))
		<-calling.arrived
		require.Equal(r.t, []uint32{1}, download(r, other, x))
		require.Zero(r.t, r.count(func(c drivertest.Call) bool { return c.Op == driver.OpFill }))
		calling.open()
		r.ok(s.Sync(r.ctx))
	})
}

func TestStuckDriverCallStallsOneStream(t *testing.T) {
	r := cpuRig(t)
	s, other, stuck := r.stream(), r.stream(), newGate(t)
	r.calls.Intercept(func(c drivertest.Call) error {
		if c.Op == driver.OpFill {
			stuck.pass()
		}
		return nil
	})
	r.ok(alloc[uint32](r, s, 1).Fill(r.ctx, s, 1))
	<-stuck.arrived
	require.ErrorIs(t, s.Sync(expired(r.ctx)), context.Canceled)
	require.Equal(t, []uint32{3}, download(r, other, upload[uint32](r, other, 3)))
}

func TestFailedFenceFailsLaterWorkUntilSync(t *testing.T) {
	for name, fence := range map[string]func(*rig, *troupe.Stream) error{
		"error": func(r *rig, s *troupe.Stream) error {
			return s.Call(r.ctx, func(context.Context) error { return errBoom })
		},
		"panic": func(r *rig, s *troupe.Stream) error {
			return s.Call(r.ctx, func(context.Context) error { panic(errBoom) })
		},
		"user event": func(r *rig, s *troupe.Stream) error {
			e, set := troupe.NewUserEvent()
			defer set(errBoom)
			return s.Wait(r.ctx, e)
		},
		"another stream": func(r *rig, s *troupe.Stream) error {
			other := r.stream()
			r.ok(other.Call(r.ctx, func(context.Context) error { return errBoom }))
			return s.Wait(r.ctx, r.marker(other))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := cpuRig(t)
			s := r.stream()
			x, y := upload[uint32](r, s, 1), upload[uint32](r, s, 1)
			r.ok(fence(r, s))
			r.ok(x.Fill(r.ctx, s, 2))
			require.ErrorIs(t, r.marker(s).Wait(r.ctx), errBoom)
			require.ErrorIs(t, y.Download(r.ctx, s, []uint32{0}), errBoom)
			require.ErrorIs(t, s.Sync(r.ctx), errBoom)
			require.Zero(t, r.count(func(c drivertest.Call) bool { return c.Op == driver.OpFill }))

			r.ok(s.Sync(r.ctx))
			require.Equal(t, []uint32{1}, download(r, s, y))
			require.ErrorIs(t, x.Download(r.ctx, s, []uint32{0}), errBoom, "what failed work should have written stays failed")
		})
	}
}

func TestHostFunctionThatExitsItsGoroutine(t *testing.T) {
	r := cpuRig(t)
	s := r.stream()
	r.ok(s.Call(r.ctx, func(context.Context) error { runtime.Goexit(); return nil }))
	require.ErrorIs(t, s.Close(r.ctx), troupe.ErrFailed)
}

func TestCallersSlicesAreLeftAlone(t *testing.T) {
	everywhere(t, func(r *rig) {
		s := r.stream()
		release := r.hold(s)
		xs := []uint32{1, 2}
		x := upload(r, s, xs...)
		clear(xs)
		require.ErrorIs(r.t, x.Download(expired(r.ctx), s, xs), context.Canceled)
		release()
		r.ok(s.Sync(r.ctx))
		require.Equal(r.t, []uint32{0, 0}, xs)
		require.Equal(r.t, []uint32{1, 2}, download(r, s, x))
	})
}

func TestQueueIsBounded(t *testing.T) {
	r := cpuRig(t)
	patient, hasty := r.stream(troupe.QueueLimit(4, 4096)), r.stream(troupe.QueueLimit(4, 4096), troupe.FailWhenFull())
	for _, s := range []*troupe.Stream{patient, hasty} {
		x, y := alloc[uint8](r, s, 4096), upload[uint8](r, s, 7)
		r.ok(s.Sync(r.ctx))
		release := r.hold(s)
		r.ok(x.Upload(r.ctx, s, make([]uint8, 4096)))
		bytesErr := y.Upload(expired(r.ctx), s, []uint8{8})
		r.ok(s.Barrier(r.ctx))
		r.ok(s.Barrier(r.ctx))
		for _, err := range []error{bytesErr, s.Barrier(expired(r.ctx))} {
			require.ErrorIs(t, err, troupe.ErrOverloaded)
			require.Equal(t, s == patient, errorOf(t, err).Err != nil)
		}
		release()
		r.ok(s.Sync(r.ctx))
		require.Equal(t, []uint8{7}, download(r, s, y), "what was refused had no effect")
	}
	big := ramp[uint32](100_000)
	for _, s := range []*troupe.Stream{patient, hasty} {
		b := upload(r, s, big...)
		r.ok(s.Sync(r.ctx))
		require.True(t, slices.Equal(big, download(r, s, b)), "a transfer may be larger than the queue")
	}
}

func TestGoroutinesShareStreams(t *testing.T) {
	everywhere(t, func(r *rig) {
		const streams, goroutines, launches = 4, 16, 100
		k := r.kernel("saxpy")
		var all []*troupe.Stream
		for i := range streams {
			all = append(all, r.stream(troupe.QueueLimit(1<<(2*i), 0)))
		}
		one, sum := upload[float32](r, all[0], 1), upload[float32](r, all[0], 0)
		var wg sync.WaitGroup
		for g := range goroutines {
			wg.Go(func() {
				for range launches {
					assert.NoError(r.t, all[g%streams].Launch(r.ctx, k, troupe.Over(1), float32(1), one.In(), sum.InOut(), int32(1)))
				}
			})
		}
		wg.Wait()
		require.Equal(r.t, []float32{goroutines * launches}, download(r, all[1], sum))
	})
}

func TestKernelsShareABuildUntilClosed(t *testing.T) {
	everywhere(t, func(r *rig) {
		s, a, b := r.stream(), r.kernel("blend"), r.kernel("saxpy")
		if r.dev.Info().Language != driver.Go {
			require.Equal(r.t, 1, r.count(method("Context.Compile")))
		}
		x, y := upload[uint32](r, s, 1), alloc[uint32](r, s, 1)
		release := r.hold(s)
		r.blend(s, a, x, y, 1, 0)
		require.ErrorIs(r.t, a.Close(expired(r.ctx)), context.Canceled)
		require.ErrorIs(r.t, s.Launch(r.ctx, a, troupe.Over(1), x.In(), y.Out(), uint32(0), int32(0), int32(0), int32(1)), troupe.ErrClosed)
		closed := newGate(r.t)
		r.calls.Intercept(func(c drivertest.Call) error {
			if c.Method == "Program.Close" {
				closed.arrive()
			}
			return nil
		})
		release()
		r.ok(a.Close(r.ctx))
		r.ok(b.Close(r.ctx))
		<-closed.arrived
		require.Equal(r.t, []uint32{4}, download(r, s, y))
	})
}

func TestAnOpenBuildIsNotSharedOnceItsHeaderChanges(t *testing.T) {
	drivertest.Require(t, opencl.Driver())
	r := newRig(t, opencl.Driver())
	s, header := r.stream(), filepath.Join(t.TempDir(), "n.h")
	x := alloc[int32](r, s, 1)
	src := troupe.Source{OpenCL: fmt.Sprintf("#import %q\nkernel void k(global int *x) { *x = N; }", filepath.ToSlash(header))}
	for n := range int32(2) {
		r.ok(os.WriteFile(header, fmt.Appendf(nil, "#define N %d\n", n), 0o600))
		k, err := r.dev.Compile(r.ctx, src, "k")
		r.ok(err)
		r.ok(s.Launch(r.ctx, k, troupe.Over(1), x.Out()))
		require.Equal(t, []int32{n}, download(r, s, x))
	}
}
