package onnx_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/onnx"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
	"github.com/troupe/troupe/tensor"
)

// rotations is a chain of products with square matrices, of which the nth rotates each row by n places.
// So no two weights are equal, and the result is exact.
type rotations struct{ layers, width int }

func (r rotations) weightBytes() float64 { return float64(4 * r.layers * r.width * r.width) }

// write puts the model in dir, with its weights in the given form, and returns its path.
func (r rotations) write(t testing.TB, dir, form string) string {
	m := newModel(13).input("x0", "N", r.width).output(fmt.Sprint("x", r.layers))
	var external []byte
	for n := 1; n <= r.layers; n++ {
		name, values := fmt.Sprint("w", n), make([]float32, r.width*r.width)
		for i := range r.width {
			values[i*r.width+(i+n)%r.width] = 1
		}
		w := encode(name, troupe.NewTensor(values, r.width, r.width))
		switch form {
		case "embedded", "nodes":
			w.Floats, w.Raw = nil, launch.Bytes(values)
		case "external":
			external = append(external, 0) // so that most offsets are not aligned
			w.Floats, w.Location = nil, new(int32(onnxpb.External))
			w.External = []*onnxpb.Entry{{Key: new("location"), Value: new("weights")}, {Key: new("offset"), Value: new(fmt.Sprint(len(external)))}}
			external = append(external, launch.Bytes(values)...)
		}
		if form == "nodes" {
			m.node("Constant", "", name, attrs{"value": floats()})
			m.Graph.Nodes[len(m.Graph.Nodes)-1].Attributes[0].T = w
		} else {
			m.Graph.Initializers = append(m.Graph.Initializers, w)
		}
		m.node("MatMul", fmt.Sprint("x", n-1, " ", name), fmt.Sprint("x", n))
	}
	path := filepath.Join(dir, "model.onnx")
	require.NoError(t, os.WriteFile(path, m.bytes(t), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "weights"), external, 0o644))
	return path
}

func (r rotations) check(t testing.TB, run runner) {
	const rows = 8
	x, cut := count(rows, r.width), r.width-r.layers*(r.layers+1)/2%r.width
	var want []float32
	for row := range slices.Chunk(troupe.Data[float32](x), r.width) {
		want = slices.Concat(want, row[cut:], row[:cut])
	}
	got, err := run(x)
	require.NoError(t, err)
	require.Equal(t, want, troupe.Data[float32](got[0]))
}

func allocatedBy(f func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func applyAndSeal(t *testing.T, net *onnx.Model) {
	var g troupe.Graph
	in := net.Inputs[0]
	g.Output("y", net.Apply(&g, tensor.Of(g.Input("x", in.Type, in.Shape...)))[0].Value())
	_, err := opaque.Inside(&g).Sealed()
	require.NoError(t, err)
}

func TestWeightsAreAllocatedOnceAndOutliveTheirSource(t *testing.T) {
	r := rotations{layers: 24, width: 512}
	// The three graphs take about 0.04. A list of floats passes through a buffer as large as one tensor.
	for form, most := range map[string]float64{"embedded": 1.1, "external": 1.1, "nodes": 1.1, "listed": 1.15} {
		for _, entry := range []string{"Load", "Decode"} {
			t.Run(form+"/"+entry, func(t *testing.T) {
				dir := t.TempDir()
				path := r.write(t, dir, form)
				data, err := os.ReadFile(path)
				require.NoError(t, err)
				var net *onnx.Model
				allocated := allocatedBy(func() {
					if entry == "Load" {
						net, err = onnx.Load(path)
					} else {
						net, err = onnx.Decode(data, os.DirFS(dir))
					}
					require.NoError(t, err)
					applyAndSeal(t, net)
					applyAndSeal(t, net)
				})
				assert.Less(t, allocated/r.weightBytes(), most)

				clear(data)
				require.NoError(t, os.WriteFile(path, data, 0o644))
				require.NoError(t, os.Truncate(filepath.Join(dir, "weights"), 0))
				require.NoError(t, os.RemoveAll(dir))
				r.check(t, build(t, openSession(t, cpu.Driver()), net))
			})
		}
	}
}

func TestGraphsShareAConstantsListOfFloats(t *testing.T) {
	const n = 1 << 20
	net := newModel(13).input("x", n).node("Constant", "", "w", attrs{"value_floats": make([]float32, n)}).
		node("Add", "x w", "y").output("y").load(t)
	assert.Less(t, allocatedBy(func() { applyAndSeal(t, net) })/(4*n), 0.1)
}
