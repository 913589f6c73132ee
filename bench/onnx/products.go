package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/compile/lower"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/tensor"
)

// product multiplies m×k half-precision inputs by k×n constant weights.
type product struct {
	on      *device
	folder  string
	m, n, k int
}

// productCases has the products of a BERT-base layer, at batch 1 and 32.
func productCases(d *device, folder string) (cases []benchCase) {
	if d.is("cpu") {
		return nil
	}
	for _, size := range [][3]int{{128, 2304, 768}, {128, 768, 3072}, {4096, 2304, 768}, {4096, 3072, 768}, {4096, 768, 3072}} {
		p := product{d, folder, size[0], size[1], size[2]}
		cases = append(cases, benchCase{d, "product " + p.name(), p.run})
	}
	return cases
}

func (p product) name() string { return fmt.Sprintf("%dx%dx%d", p.m, p.n, p.k) }

func normal(random *rand.Rand, count int, deviation float64) []troupe.F16 {
	xs := make([]troupe.F16, count)
	for i := range xs {
		xs[i] = troupe.ToF16(float32(random.NormFloat64() * deviation))
	}
	return xs
}

func (p product) run(ctx context.Context) (string, error) {
	twins, err := readTwins(p.folder)
	if err != nil {
		return "", err
	}
	random := rand.New(rand.NewPCG(1, 2))
	xs, ws := normal(random, p.m*p.k, 1), normal(random, p.k*p.n, 1/math.Sqrt(float64(p.k)))
	compiled, err := p.compile(ws)
	if err != nil {
		return "", err
	}
	stream, err := p.on.own.Devices()[0].NewStream(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close(ctx)
	x, err := troupe.Upload(ctx, stream, xs)
	if err != nil {
		return "", err
	}
	defer x.Free()
	y, err := troupe.Alloc[troupe.F16](ctx, stream, p.m*p.n)
	if err != nil {
		return "", err
	}
	defer y.Free()
	us, err := p.time(ctx, compiled, troupe.Tensors{"x": x.Tensor(p.m, p.k), "y": y.Tensor(p.m, p.n)})
	if err != nil {
		return "", err
	}
	ys := make([]troupe.F16, y.Len())
	if err := y.Download(ctx, stream, ys); err != nil {
		return "", err
	}
	target := 0.0
	if p.on.is("cuda") {
		target = 1.15
	}
	return fmt.Sprintf("%s  %.0f TFLOP/s", twins[p.name()].beside(us, target), 2*float64(p.m*p.n*p.k)/us/1e6), p.check(random, xs, ws, ys)
}

func (p product) compile(weights []troupe.F16) (*ir.Graph, error) {
	var g troupe.Graph
	g.SetPrecision(troupe.PrecisionF16)
	x, w := g.Input("x", troupe.Float16, troupe.Dims(p.m, p.k)...), g.Constant("w", troupe.NewTensor(weights, p.k, p.n))
	g.Output("y", tensor.Of(x).MatMul(tensor.Of(w)).Value())
	sealed, err := opaque.Inside(&g).Sealed()
	if err != nil {
		return nil, err
	}
	return lower.Graph(sealed, new(p.on.own.Devices()[0].Info()), ops.Passes)
}

// time returns the microseconds of one product. The difference between two replays of many
// leaves out what each run costs once.
func (p product) time(ctx context.Context, compiled *ir.Graph, in troupe.Tensors) (float64, error) {
	one, err := p.replay(ctx, compiled, in, 1)
	if err != nil {
		return 0, err
	}
	repeats := min(max(int(20e3/one), 1), 200)
	short, err := p.replay(ctx, compiled, in, repeats)
	if err != nil {
		return 0, err
	}
	long, err := p.replay(ctx, compiled, in, 2*repeats)
	return (long - short) / float64(repeats), err
}

// replay times a run that repeats the compiled kernels. The compiler would merge equal
// products, and these follow one another since they write the same result.
func (p product) replay(ctx context.Context, compiled *ir.Graph, in troupe.Tensors, repeats int) (float64, error) {
	var g troupe.Graph
	repeated := &opaque.Inside(&g).Graph
	kernels := slices.DeleteFunc(slices.Clone(compiled.Nodes), func(n ir.Node) bool { return n.Kind != ir.Device })
	*repeated = *compiled
	repeated.Nodes = slices.Concat(compiled.Nodes, slices.Repeat(kernels, repeats-1))
	m, err := build(ctx, p.on.own, &g, false)
	if err != nil {
		return 0, err
	}
	defer m.close(ctx)
	return m.median(ctx, in, *period/4)
}

// check compares a sample of the results with sums in float64.
func (p product) check(random *rand.Rand, xs, ws, ys []troupe.F16) error {
	for range 1000 {
		row, column, want := random.IntN(p.m), random.IntN(p.n), 0.0
		for i := range p.k {
			want += float64(xs[row*p.k+i].Float32()) * float64(ws[i*p.n+column].Float32())
		}
		if got := float64(ys[row*p.n+column].Float32()); !(math.Abs(got-want) <= 1e-3*(1+math.Abs(want))) {
			return fmt.Errorf("element %d, %d is %g, and should be %g", row, column, got, want)
		}
	}
	return nil
}
