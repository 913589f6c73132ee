package onnx_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/npy"
	"github.com/troupe/troupe/internal/testing/need"
	"github.com/troupe/troupe/internal/testing/ptxsim"
	"github.com/troupe/troupe/onnx"
	"github.com/troupe/troupe/onnx/internal/modelfile"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
)

func published(t *testing.T, name string) string {
	dir := os.Getenv("TROUPE_TESTDATA")
	if dir == "" {
		t.Skip("TROUPE_TESTDATA does not name the folder of outside test data")
	}
	return filepath.Join(dir, "onnx", name)
}

// readTensors reads dir/KIND_0, dir/KIND_1 and so on, as .pb or .npy files.
func readTensors(t *testing.T, dir, kind string) (list []troupe.Tensor) {
	for {
		stem := filepath.Join(dir, fmt.Sprintf("%s_%d", kind, len(list)))
		if a, err := npy.ReadFile(stem + ".npy"); err == nil {
			list = append(list, opaque.Wrap[troupe.Tensor](a.Tensor()))
			continue
		}
		data, err := os.ReadFile(stem + ".pb")
		if err != nil {
			return list
		}
		var pb onnxpb.Tensor
		require.NoError(t, proto.Unmarshal(data, &pb))
		tensor, err := new(modelfile.Reader).Tensor(&pb)
		require.NoError(t, err)
		list = append(list, opaque.Wrap[troupe.Tensor](tensor))
	}
}

// runCase returns why a folder's model is refused, at load or by a run. A wrong answer fails the test.
func runCase(t *testing.T, s *troupe.Session, dir string, atol float64) error {
	net, err := onnx.Load(filepath.Join(dir, "model.onnx"))
	if err != nil {
		return err
	}
	sets, err := filepath.Glob(filepath.Join(dir, "test_data_set_*"))
	if require.NoError(t, err); sets == nil {
		sets = []string{dir}
	}
	run := build(t, s, net)
	for _, set := range sets {
		inputs := readTensors(t, set, "input")
		if _, err := run(inputs...); err != nil {
			return err
		}
		want := readTensors(t, set, "output")
		// Where the exact result is known, ours may be as far from it as the other runtime's is.
		if exact := readTensors(t, set, "exact"); exact != nil {
			for i, x := range troupe.Data[float32](exact[0]) {
				atol = max(atol, math.Abs(float64(x-troupe.Data[float32](want[0])[i])))
			}
			want = exact
		}
		run.gives(t, inputs, want, atol)
	}
	return nil
}

// runCases runs the folders that match a pattern, side by side.
func runCases(t *testing.T, s *troupe.Session, pattern string, atol float64) {
	dirs, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			require.NoError(t, runCase(t, s, dir, atol))
		})
	}
}

func TestPublishedOperators(t *testing.T) {
	pattern := published(t, "node/*")
	inEachWorker(t, func(t *testing.T, s *troupe.Session) { runCases(t, s, pattern, 1e-7) })
}

func TestPublishedNetworks(t *testing.T) {
	small, zoo := published(t, "[msu]*"), published(t, "zoo")
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		runCases(t, s, small, 1e-4)
		runCases(t, s, zoo+"/*", 1e-4)
	})
	inEachWorker(t, func(t *testing.T, s *troupe.Session) { runCases(t, s, zoo+"/minilm-*", 1e-4) })
}

// A false alarm would have the server run each request alone.
func TestNoNetworkOfTheZooMixesItsRows(t *testing.T) {
	files, err := filepath.Glob(published(t, "zoo/*/model.onnx"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		net, err := onnx.Load(file)
		require.NoError(t, err)
		require.False(t, opaque.Inside(net.Graph).MixesRows(), file)
	}
}

var hopper = ptxsim.Card{Arch: 90, SharedBytes: 227 << 10, Units: 132}

func TestTheZooInHalfPrecision(t *testing.T) {
	dirs, err := filepath.Glob(published(t, "zoo/*-dynamo"))
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, d := range []driver.Driver{cuda.Driver(), hopper} {
		t.Run(d.Name(), func(t *testing.T) {
			s := openSession(t, d)
			for _, dir := range dirs {
				net, err := onnx.Load(filepath.Join(dir, "model.onnx"))
				require.NoError(t, err)
				net.Graph.SetPrecision(troupe.PrecisionF16)
				out, err := build(t, s, net)(readTensors(t, dir, "input")...)
				require.NoError(t, err, dir)
				var wrong, all float64
				for i, want := range troupe.Data[float32](readTensors(t, dir, "output")[0]) {
					wrong, all = math.Hypot(wrong, float64(troupe.Data[float32](out[0])[i]-want)), math.Hypot(all, float64(want))
				}
				require.Less(t, wrong, 0.01*all, dir)
			}
		})
	}
}

// testdata/trained.py writes such folders.
func TestMoreNetworks(t *testing.T) {
	dir := need.Folder(t, "onnx-networks", "TROUPE_ONNX_NETWORKS")
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) { runCases(t, s, dir+"/*", 1e-4) })
}

func TestMiniLMKeepsItsEmbeddingsInHalves(t *testing.T) {
	dir := filepath.Join(need.Folder(t, "onnx-networks", "TROUPE_ONNX_NETWORKS"), "minilm")
	net, err := onnx.Load(filepath.Join(dir, "model.onnx"))
	require.NoError(t, err)
	in, exact := readTensors(t, dir, "input"), readTensors(t, dir, "output")[0]
	width := exact.Shape()[2]
	for d, precisions := range map[driver.Driver][]troupe.Precision{
		cuda.Driver(): {troupe.PrecisionF16, troupe.PrecisionBF16, troupe.PrecisionTF32},
		hopper:        {troupe.PrecisionF16},
	} {
		t.Run(d.Name(), func(t *testing.T) {
			s := openSession(t, d)
			for _, precision := range precisions {
				net.Graph.SetPrecision(precision)
				out, err := build(t, s, net)(in...)
				require.NoError(t, err)
				got, want, least := troupe.Data[float32](out[0]), troupe.Data[float32](exact), 1.0
				for token := 0; token < len(want); token += width {
					var both, gots, wants float64
					for i := token; i < token+width; i++ {
						both, gots, wants = both+float64(got[i]*want[i]), gots+float64(got[i]*got[i]), wants+float64(want[i]*want[i])
					}
					least = min(least, both/math.Sqrt(gots*wants))
				}
				t.Logf("in %v the least cosine of a token is %.6f", precision, least)
				require.Greater(t, least, 0.999)
			}
		})
	}
}
