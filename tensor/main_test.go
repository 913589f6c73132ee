package tensor_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/compile/oracle"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/testing/compare"
	"github.com/troupe/troupe/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type array = tensor.Array

func onCPU(t *testing.T) *troupe.Session {
	rt, err := troupe.Open(t.Context(), troupe.WithDrivers(cpu.Driver()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, rt.Close(context.Background())) })
	s, err := rt.NewSession(t.Context(), troupe.SessionOptions{})
	require.NoError(t, err)
	return s
}

// program is a graph that is being made, with what to run it on.
type program struct {
	*troupe.Graph
	// symbolic makes a symbol of each size above 1, and one symbol of equal sizes.
	symbolic bool
	in       troupe.Tensors
	order    []ir.Tensor
	outputs  []string
}

func newProgram(symbolic bool) *program {
	return &program{Graph: new(troupe.Graph), symbolic: symbolic, in: troupe.Tensors{}}
}

func name(kind string, i int) string { return kind + ir.Int(i).String() }

func (p *program) input(t troupe.Tensor) array {
	shape := troupe.Dims(t.Shape()...)
	for d, size := range t.Shape() {
		if p.symbolic && size != 1 {
			shape[d] = troupe.Symbol(name("n", size))
		}
	}
	return p.declare(t, shape)
}

func (p *program) declare(t troupe.Tensor, shape []troupe.Expr) array {
	key := name("x", len(p.order))
	p.in[key], p.order = t, append(p.order, opaque.Open(t))
	return tensor.Of(p.Input(key, t.Type(), shape...))
}

func (p *program) constant(t troupe.Tensor) array { return tensor.Of(p.Constant("", t)) }

func (p *program) output(arrays ...array) *program {
	for _, y := range arrays {
		p.outputs = append(p.outputs, name("y", len(p.outputs)))
		p.Output(p.outputs[len(p.outputs)-1], y.Value())
	}
	return p
}

func (p *program) run(t *testing.T, s *troupe.Session) (outputs []troupe.Tensor, err error) {
	m, err := s.Build(t.Context(), p.Graph)
	if err != nil {
		return nil, err
	}
	defer func() { require.NoError(t, m.Close(context.Background())) }()
	out, err := m.Run(t.Context(), p.in)
	for _, key := range p.outputs {
		outputs = append(outputs, out[key])
	}
	return outputs, err
}

func (p *program) sealed(t *testing.T) *ir.Graph {
	g, err := opaque.Inside(p.Graph).Sealed()
	require.NoError(t, err)
	return g
}

func (p *program) oracle(t *testing.T) (outputs []troupe.Tensor) {
	results, err := oracle.Run(p.sealed(t), p.order)
	require.NoError(t, err)
	for _, y := range results {
		outputs = append(outputs, opaque.Wrap[troupe.Tensor](y))
	}
	return outputs
}

func (p *program) gives(t *testing.T, s *troupe.Session, rtol, atol float64, want ...troupe.Tensor) {
	t.Helper()
	got, err := p.run(t, s)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for i := range want {
		require.NoError(t, compare.Tensors(want[i], got[i], rtol, atol), "output %d", i)
	}
}

func size(shape []int) int {
	n := 1
	for _, dim := range shape {
		n *= dim
	}
	return n
}

func tabulate[T troupe.Element](element func(i int) T, shape ...int) troupe.Tensor {
	values := make([]T, size(shape))
	for i := range values {
		values[i] = element(i)
	}
	return troupe.NewTensor(values, shape...)
}

// noise returns numbers between −1 and 1.
func noise(seed uint64, shape ...int) troupe.Tensor {
	r := rand.New(rand.NewPCG(seed, 0))
	return tabulate(func(int) float32 { return 2*r.Float32() - 1 }, shape...)
}

// below returns integers from 0 up to n.
func below(seed uint64, n int, shape ...int) troupe.Tensor {
	r := rand.New(rand.NewPCG(seed, 0))
	return tabulate(func(int) int32 { return int32(r.IntN(n)) }, shape...)
}

func vector[T troupe.Element](values ...T) troupe.Tensor {
	return troupe.NewTensor(values, len(values))
}

func unwrap(e troupe.Expr) *ir.Expr { return opaque.Open(e) }
