package serve_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/testing/modeltest"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/serve"
)

const headLength = "Inference-Header-Content-Length"

// samples has two elements of each type, as JSON and as raw contents.
var samples = []struct {
	datatype  string
	element   int
	text, raw string
}{
	{"BOOL", modeltest.Bool, "true,false", "\x01\x00"},
	{"UINT8", modeltest.Uint8, "0,255", "\x00\xff"},
	{"INT8", modeltest.Int8, "-128,127", "\x80\x7f"},
	{"INT32", modeltest.Int32, "-2147483648,1", "\x00\x00\x00\x80\x01\x00\x00\x00"},
	{"INT64", modeltest.Int64, "9223372036854775807,-1", "\xff\xff\xff\xff\xff\xff\xff\x7f\xff\xff\xff\xff\xff\xff\xff\xff"},
	{"FP16", modeltest.Float16, "1.5,-2", "\x00\x3e\x00\xc0"},
	{"BF16", modeltest.BFloat16, "1.5,-2", "\xc0\x3f\x00\xc0"},
	{"FP32", modeltest.Float32, "0.1,-2", "\xcd\xcc\xcc\x3d\x00\x00\x00\xc0"},
}

// everyType gives each input back, under its name with a prime.
func everyType() files {
	var g graph
	for _, s := range samples {
		g = g.Input(s.datatype, s.element, -1).Node("Identity", s.datatype, s.datatype+"'").Output(s.datatype + "'")
	}
	return files{"1/model.onnx": g.File()}
}

func TestEveryTypeOverHTTP(t *testing.T) {
	s := start(t, folders{"m": everyType()}, serve.Options{})
	var text, binary, textOut, binaryOut []string
	var raw string
	for _, sample := range samples {
		head := fmt.Sprintf(`{"name":"%s%%s","datatype":"%[1]s","shape":[2],`, sample.datatype)
		data, size := `"data":[`+sample.text+`]}`, fmt.Sprintf(`"parameters":{"binary_data_size":%d}}`, len(sample.raw))
		text, textOut = append(text, fmt.Sprintf(head, "")+data), append(textOut, fmt.Sprintf(head, "'")+data)
		binary, binaryOut = append(binary, fmt.Sprintf(head, "")+size), append(binaryOut, fmt.Sprintf(head, "'")+size)
		raw += sample.raw
	}
	answerOf := func(outputs ...string) string {
		return `{"model_name":"m","model_version":"1","id":"7\"","outputs":[` + strings.Join(outputs, ",") + "]}"
	}
	a := s.try("/v2/models/m/infer", `{"id": "7\"", "parameters": {"binary_data_output": true}, "inputs": [`+strings.Join(text, ",")+"]}")
	assert.Equal(t, answerOf(binaryOut...)+raw, a.body)
	assert.Equal(t, strconv.Itoa(len(a.body)-len(raw)), a.header.Get(headLength))

	head := `{"id": "7\"", "inputs": [` + strings.Join(binary, ",") + "]}"
	assert.Equal(t, answerOf(textOut...), s.want(200, "/v2/models/m/infer", head+raw, headLength, strconv.Itoa(len(head))))

	head = head[:len(head)-1] + `, "outputs": [{"name": "FP32'", "parameters": {"binary_data": true}}, {"name": "BOOL'"}]}`
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	fmt.Fprint(zipper, head, raw)
	require.NoError(t, zipper.Close())
	assert.Equal(t, answerOf(binaryOut[7], textOut[0])+samples[7].raw,
		s.want(200, "/v2/models/m/infer", packed.String(), headLength, strconv.Itoa(len(head)), "Content-Encoding", "gzip"))
}

func TestScalarsEmptiesAndWhatJSONLacks(t *testing.T) {
	g := graph{}.Input("x", modeltest.Float32, -1).Input("by", modeltest.Float32).Node("Div", "x by", "y").Output("y").Node("Neg", "by", "z").Output("z")
	s := start(t, folders{"m": {"1/model.onnx": g.File()}}, serve.Options{})
	const by = `{"inputs": [{"name": "by", "datatype": "FP32", "shape": [], "data": [0]}, {"name": "x", "datatype": "FP32", `
	assert.Contains(t, s.want(200, "/v2/models/m/infer", by+`"shape": [3], "data": [1, -1, 0]}]}`), `[Infinity,-Infinity,NaN]`)
	assert.Contains(t, s.want(200, "/v2/models/m/infer", by+`"shape": [0], "data": []}]}`), `"shape":[0],"data":[]},{"name":"z","datatype":"FP32","shape":[],"data":[-0]}`)
}

func TestABatchOf64Pictures(t *testing.T) {
	g := graph{}.Input("x", modeltest.Float32, -1, 3, 224, 224).Node("Relu", "x", "y").Output("y")
	s, pixels := start(t, folders{"m": {"1/model.onnx": g.File(), "config.pbtxt": "max_batch_size: 64"}}, serve.Options{}), make([]float32, 64*3*224*224)
	for i := range pixels {
		pixels[i] = float32(i)
	}
	raw := string(launch.Bytes(pixels))
	head := fmt.Sprintf(`{"parameters": {"binary_data_output": true},
		"inputs": [{"name": "x", "datatype": "FP32", "shape": [64, 3, 224, 224], "parameters": {"binary_data_size": %d}}]}`, len(raw))
	assert.True(t, strings.HasSuffix(s.want(200, "/v2/models/m/infer", head+raw, headLength, strconv.Itoa(len(head))), "]}"+raw))
}

func TestBadInferenceRequests(t *testing.T) {
	s := start(t, folders{"m": {"1/model.onnx": adder(1), "config.pbtxt": "max_batch_size: 2"}, "all": everyType()}, serve.Options{})
	with := func(old, replacement string) string { return strings.Replace(oneRow, old, replacement, 1) }
	for want, body := range map[string]string{
		"not the JSON":              `{"inputs": `,
		"not UTF-8":                 with(`"x"`, "\"\xff\""),
		"lacks the input x":         `{}`,
		`no input "z", only ["x"]`:  with(`"x"`, `"z"`),
		"given twice":               with(`[{`, `[`+oneRow[12:len(oneRow)-2]+`, {`),
		`"FP64", and the model`:     with("FP32", "FP64"),
		"the shape [1 3]":           with("[1, 2]", "[1, 3]"),
		"the shape [-1 2], and":     with("[1, 2]", "[-1, 2]"),
		"a batch of 3":              with("[1, 2]", "[3, 2]"),
		"a batch of 0":              with("[1, 2]", "[0, 2]"),
		"12 bytes of data":          with("[0, 0]", "[0, 0, 0]"),
		`the element "0"`:           with("[0, 0]", `["0", 0]`),
		"the element null":          with("[0, 0]", `[null, 0]`),
		"the element 1e39":          with("[0, 0]", `[1e39, 0]`),
		"neither a list of data":    with(`"data"`, `"contents"`),
		"and 0 bytes are left":      with(`"data": [0, 0]`, `"parameters": {"binary_data_size": 8}`),
		"shares no memory":          with(`"data": [0, 0]`, `"parameters": {"shared_memory_region": "a"}`),
		"no sequence_id":            with(`{"inputs"`, `{"parameters": {"sequence_id": 1}, "inputs"`),
		`no output "z", only ["y"]`: with(`{"inputs"`, `{"outputs": [{"name": "z"}], "inputs"`),
	} {
		assert.Contains(t, parse[struct{ Error string }](t, s.want(400, "/v2/models/m/infer", body)).Error, want)
	}
	for _, c := range [][2]string{{"UINT8", "256"}, {"INT8", "-129"}, {"INT32", "1.5"}, {"INT64", "9223372036854775808"}, {"BOOL", "2"}, {"FP16", "70000"}} {
		assert.Contains(t, s.want(400, "/v2/models/all/infer", fmt.Sprintf(`{"inputs": [{"datatype": %q, "data": [%s]}]}`, c[0], c[1])), "which is no "+c[0])
	}
	assert.Contains(t, s.want(400, "/v2/models/m/infer", oneRow, headLength, "999"), "the body has")
	assert.Contains(t, s.want(400, "/v2/models/m/infer", oneRow+"?", headLength, strconv.Itoa(len(oneRow))), "1 bytes more")
	assert.Contains(t, s.want(400, "/v2/models/m/infer", oneRow, "Content-Encoding", "gzip"), "decompressing")
	assert.Contains(t, s.want(404, "/v2/models/m/stats", ""), `"error"`)
	assert.Zero(t, s.Held())
}

// together sends requests that all wait for the device at once, and returns their answers.
func (s *site) together(model string, bodies ...string) []answer {
	_, release := s.hold()
	answers := make([]answer, len(bodies))
	var clients sync.WaitGroup
	for i, body := range bodies {
		clients.Go(func() { answers[i] = s.try("/v2/models/"+model+"/infer", body) })
		eventually(s.t, "it is queued", func() bool { return s.Queued(model) == i+1 })
	}
	release()
	clients.Wait()
	return answers
}

func TestOnlyAConfigurationMakesABatchAndOnlyOfIndependentRows(t *testing.T) {
	// In one each element gains the number of rows, and in the other the sum of all.
	x := func() graph { return graph{}.Input("x", modeltest.Float32, -1, 2) }
	counts := x().Node("Shape", "x", "rows", modeltest.Int("end", 1)).Node("Cast", "rows", "n", modeltest.Int("to", modeltest.Float32)).Node("Add", "x n", "y").Output("y").File()
	sums := x().Node("ReduceSum", "x", "sum").Node("Add", "x sum", "y").Output("y").File()
	s := start(t, folders{
		"plain":   {"1/model.onnx": counts},
		"batched": {"1/model.onnx": counts, "config.pbtxt": "max_batch_size: 4"},
		"mixing":  {"1/model.onnx": sums, "config.pbtxt": "max_batch_size: 4"},
	}, serve.Options{})
	bodies := strings.Split(strings.Repeat("\n"+strings.Replace(oneRow, "[0, 0]", "[0, 1]", 1), 20)[1:], "\n")
	for model, want := range map[string]float64{"plain": 1, "batched": 4, "mixing": 1} {
		largest := 0.0
		for _, a := range s.together(model, bodies...) {
			largest = max(largest, parse[inferred](t, a.body).Outputs[0].Data[0])
		}
		assert.Equal(t, want, largest, model)
	}
}

func TestABatchIsPartedAndABadRequestFailsAlone(t *testing.T) {
	g := graph{}.Input("at", modeltest.Int32, -1, -2).Floats("table", []float32{0, 10, 20, 30, 40, 50, 60, 70, 80, 90}, 10).Node("Gather", "table at", "y").Output("y")
	s := start(t, folders{"m": {"1/model.onnx": g.File(), "config.pbtxt": "max_batch_size: 16"}}, serve.Options{})
	var bodies []string
	var want [][]float64
	for i := range 24 {
		rows, columns := 1+i%3, 1+i%2
		at, values := make([]int, rows*columns), make([]float64, rows*columns)
		for k := range at {
			at[k], values[k] = (i+k)%10, float64((i+k)%10*10)
		}
		if i%7 == 6 {
			at[0], values = 99, nil
		}
		bodies = append(bodies, fmt.Sprintf(`{"inputs": [{"name": "at", "datatype": "INT32", "shape": [%d, %d], "data": %s}]}`, rows, columns, quote(at)))
		want = append(want, values)
	}
	for i, a := range s.together("m", bodies...) {
		if want[i] == nil {
			assert.Equal(t, 400, a.status, a.body)
		} else if out := parse[inferred](t, a.body).Outputs; assert.Len(t, out, 1, a.body) {
			assert.Equal(t, want[i], out[0].Data)
			assert.Equal(t, []int{1 + i%3, 1 + i%2}, out[0].Shape)
		}
	}
}

func TestTextModelsTakeStrings(t *testing.T) {
	s := start(t, folders{"e": encoder.Files(), "r": reranker.Files(), "c": classifier.Files()}, serve.Options{})
	const texts = `{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [2], "data": ["a", "b c"]}`
	assert.Contains(t, s.want(200, "/v2/models/e", ""), `{"datatype":"FP32","name":"embedding","shape":[-1,16]}`)
	assert.InDeltaSlice(t, encoder.Embedding("b c"), parse[inferred](t, s.want(200, "/v2/models/e/infer", texts+"]}")).Outputs[0].Data[16:], 1e-4)
	scores := parse[inferred](t, s.want(200, "/v2/models/r/infer", texts+`, {"name": "query", "datatype": "BYTES", "shape": [1], "data": ["q"]}]}`))
	assert.InDeltaSlice(t, []float64{sigmoid(reranker.Logits("q", "a")[0]), sigmoid(reranker.Logits("q", "b c")[0])}, scores.Outputs[0].Data, 1e-4)
	assert.InDeltaSlice(t, softmax(classifier.Logits("b c")), parse[inferred](t, s.want(200, "/v2/models/c/infer", texts+"]}")).Outputs[0].Data[3:], 1e-4)
	assert.Contains(t, s.want(400, "/v2/models/e/infer", strings.Replace(texts, "[2]", "[3]", 1)+"]}"), "not 3 strings")
}
