package tensor_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/tensor"
)

func TestOperationsThatMixRows(t *testing.T) {
	for name, c := range map[string]struct {
		fn    func(array) array
		mixes bool
	}{
		"the largest of all":       {func(x array) array { return x.Max() }, true},
		"of a long row's end":      {func(x array) array { return x.Pad(1, -40_000, 0, 0).Max() }, true},
		"a softmax down the batch": {func(x array) array { return x.Softmax(0) }, true},
		"a product over the batch": {func(x array) array { return x.Permute(1, 0).MatMul(x) }, true},
		"a scan down the batch":    {func(x array) array { return x.CumSum(0) }, true},
		"each row's sum":           {func(x array) array { return x.Sum(1) }, false},
		"each row's scan":          {func(x array) array { return x.CumSum(1) }, false},
		"each row's product":       {func(x array) array { return x.Unsqueeze(1).MatMul(x.Unsqueeze(2)) }, false},
		"rows that were reshaped":  {func(x array) array { return x.Reshape(-1).Reshape(x.Dim(0), -1).Softmax(1) }, false},
		"a whole mask":             {func(x array) array { return x.Greater(0).Min() }, false},
	} {
		var g troupe.Graph
		g.Output("y", c.fn(tensor.Of(g.Input("x", troupe.Float32, troupe.Symbol("batch"), troupe.Symbol("length")))).Value())
		require.Empty(t, opaque.Inside(&g).Mistakes, name)
		assert.Equal(t, c.mixes, opaque.Inside(&g).MixesRows(), name)
	}
}
