package tensor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/tensor"
)

// Constant weights are packed when the graph is built, and read before earlier kernels have ended.
func TestTensorCoresSeeUpdatesOfVariableWeights(t *testing.T) {
	const rows, inner, columns = 20, 64, 72
	onEachCard(t, func(t *testing.T, s *troupe.Session, _ *driver.Info, precision troupe.Precision) {
		g, ctx, name := new(troupe.Graph), t.Context(), precision.String()
		_, err := s.Update(ctx, troupe.DefineVariable(name, quarters(0, inner, columns), inner))
		require.NoError(t, err)
		weights := tensor.Of(g.Variable(name, troupe.Float32, troupe.Dims(inner, columns)...))
		g.Output("y", tensor.Of(g.Input("x", troupe.Float32, troupe.Dims(rows, inner)...)).MatMul(weights).Value())
		g.SetPrecision(precision)
		m, err := s.Build(ctx, g)
		require.NoError(t, err)
		x := quarters(9, rows, inner)
		for seed := range uint64(3) {
			w, want := quarters(1+seed, inner, columns), make([]float32, rows*columns)
			for i := range want {
				for k := range inner {
					want[i] += troupe.Data[float32](x)[i/columns*inner+k] * troupe.Data[float32](w)[k*columns+i%columns]
				}
			}
			_, err := s.Update(ctx, troupe.WriteRows(name, 0, w))
			require.NoError(t, err)
			out, err := m.Run(ctx, troupe.Tensors{"x": x})
			require.NoError(t, err)
			require.Equal(t, want, troupe.Data[float32](out["y"]))
		}
	})
}
