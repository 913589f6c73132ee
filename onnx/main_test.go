package onnx_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/driver/isolate"
	"github.com/troupe/troupe/driver/opencl"
	"github.com/troupe/troupe/driver/vulkan"
	"github.com/troupe/troupe/internal/testing/compare"
	_ "github.com/troupe/troupe/internal/testing/seeded"
	"github.com/troupe/troupe/onnx"
)

func backEnds() []driver.Driver {
	return []driver.Driver{cpu.Driver(), cuda.Driver(), opencl.Driver(), vulkan.Driver()}
}

func TestMain(m *testing.M) {
	isolate.Main(backEnds()...)
	goleak.VerifyTestMain(m)
}

func openSession(t testing.TB, d driver.Driver) *troupe.Session {
	t.Helper()
	drivertest.Require(t, d)
	rt, err := troupe.Open(t.Context(), troupe.WithDrivers(d), troupe.WithDevices(d.Name()+":0"), troupe.WithCacheDir(""))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rt.Close(context.Background())) })
	s, err := rt.NewSession(t.Context(), troupe.SessionOptions{Slots: 2})
	require.NoError(t, err)
	return s
}

func onEachBackEnd(t *testing.T, test func(*testing.T, *troupe.Session)) {
	for _, d := range backEnds() {
		t.Run(d.Name(), func(t *testing.T) { test(t, openSession(t, d)) })
	}
}

func inEachWorker(t *testing.T, test func(*testing.T, *troupe.Session)) {
	for _, d := range backEnds() {
		t.Run("isolated-"+d.Name(), func(t *testing.T) { test(t, openSession(t, isolate.Driver(d))) })
	}
}

// tester is a *testing.T or a *rapid.T.
type tester interface {
	require.TestingT
	Helper()
	Context() context.Context
	Cleanup(func())
}

// runner takes and returns tensors in the order of a model's ports.
type runner func(inputs ...troupe.Tensor) ([]troupe.Tensor, error)

func build(t tester, s *troupe.Session, net *onnx.Model) runner {
	t.Helper()
	m, err := s.Build(t.Context(), net.Graph)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close(context.Background())) })
	return func(inputs ...troupe.Tensor) (outputs []troupe.Tensor, err error) {
		require.Len(t, inputs, len(net.Inputs))
		in := troupe.Tensors{}
		for i, port := range net.Inputs {
			in[port.Name] = inputs[i]
		}
		out, err := m.Run(t.Context(), in)
		for _, port := range net.Outputs {
			outputs = append(outputs, out[port.Name])
		}
		return outputs, err
	}
}

// gives runs twice, since a device that can replays from the second run on.
func (run runner) gives(t tester, inputs, want []troupe.Tensor, atol float64) {
	t.Helper()
	for range 2 {
		got, err := run(inputs...)
		require.NoError(t, err)
		require.Len(t, got, len(want))
		for i := range want {
			requireClose(t, want[i], got[i], atol, "output %d", i)
		}
	}
}

func requireClose(t tester, want, got troupe.Tensor, atol float64, about ...any) {
	t.Helper()
	require.NoError(t, compare.Tensors(want, got, 1e-3, atol), about...)
}
