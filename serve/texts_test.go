package serve_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/testing/modeltest"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/serve"
)

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func softmax(logits []float64) (scores []float64) {
	sum := 0.0
	for _, x := range logits {
		sum += math.Exp(x)
	}
	for _, x := range logits {
		scores = append(scores, math.Exp(x)/sum)
	}
	return scores
}

var tooLong = quote(strings.Repeat("a ", modeltest.MaxTokens) + "z")

type embeddings[T any] struct {
	Object, Model string
	Data          []struct {
		Index     int
		Embedding []T
	}
	Usage struct {
		Total int `json:"total_tokens"`
	}
}

func TestOpenAIEmbeddings(t *testing.T) {
	s := start(t, folders{"e": encoder.Files(), "r": reranker.Files()}, serve.Options{})
	random, texts := rand.New(rand.NewPCG(1, 2)), make([]string, 2048)
	tokens := 0
	for i := range texts {
		texts[i], tokens = modeltest.Words(random, i%20), tokens+i%20+2
	}
	floats := parse[embeddings[float64]](t, s.want(200, "/v1/embeddings", `{"model": "owner/e", "input": `+quote(texts)+"}"))
	require.Len(t, floats.Data, len(texts))
	for i, d := range floats.Data {
		assert.Equal(t, i, d.Index)
		require.InDeltaSlice(t, encoder.Embedding(texts[i]), d.Embedding, 1e-4)
	}
	assert.Equal(t, tokens, floats.Usage.Total)
	packed := parse[embeddings[byte]](t, s.want(200, "/v1/embeddings", `{"model": "e", "input": "a b", "encoding_format": "base64", "dimensions": 4}`))
	assert.InDeltaSlice(t, modeltest.Unit(encoder.Embedding("a b")[:4]), launch.Slice[float32](packed.Data[0].Embedding), 1e-4)
	assert.Regexp(t, `^\{"object":"list","data":\[\{"id":"e","object":"model","created":\d+,"owned_by":"troupe"\}\]\}`, s.want(200, "/v1/models", ""))
	s.want(200, "/v1/models/e", "")

	for _, c := range []struct {
		status           int
		body, code, says string
	}{
		{404, `{"model": "text-embedding-3-small", "input": "a"}`, "model_not_found", "no model"},
		{400, `{"model": "r", "input": "a"}`, "", "for reranking"},
		{400, `{"input": ["a", ` + tooLong + `]}`, "context_length_exceeded", "text 1: "},
		{400, `{"input": [[101, 102]]}`, "", "token ids"},
		{400, `{"input": ["a", null]}`, "", "a list of strings"},
		{400, `{"input": []}`, "", "no texts"},
		{400, `{"input": "a", "dimensions": 17}`, "", "1 to 16"},
		{400, `{"input": "a", "dimensions": 0}`, "", "at least 1"},
		{400, `{"input": "a", "encoding_format": "int8"}`, "", "int8"},
		{413, `{"input": ` + quote(append(texts, "")) + "}", "", "2048 texts"},
	} {
		e := parse[struct {
			Error struct{ Message, Type, Code string }
		}](t, s.want(c.status, "/v1/embeddings", c.body)).Error
		assert.Equal(t, []string{"invalid_request_error", c.code}, []string{e.Type, e.Code})
		assert.Contains(t, e.Message, c.says)
	}
}

type scored struct {
	Index       int
	Text, Label string
	Score       float64
}

func TestTEI(t *testing.T) {
	s := start(t, folders{"e": encoder.Files(), "r": reranker.Files(), "c": classifier.Files()}, serve.Options{})
	embed := func(body string) []float64 { return parse[[][]float64](t, s.want(200, "/embed", body))[0] }
	kept := strings.Repeat("a ", modeltest.MaxTokens-3)
	assert.InDeltaSlice(t, encoder.Embedding("a"), embed("\uFEFF"+`{"inputs": ["a"], "truncate": null}`), 1e-4)
	assert.InDeltaSlice(t, encoder.Embedding(kept+"a"), embed(`{"inputs": `+tooLong+`, "truncate": true}`), 1e-4)
	assert.InDeltaSlice(t, encoder.Embedding(kept+"z"), embed(`{"inputs": `+tooLong+`, "truncate": true, "truncation_direction": "Left"}`), 1e-4)
	raw := embed(`{"inputs": "a", "normalize": false}`)
	assert.InDeltaSlice(t, encoder.Embedding("a"), modeltest.Unit(raw), 1e-4)
	assert.Greater(t, math.Abs(raw[0]/modeltest.Unit(raw)[0]), 1.5)

	ranks := parse[[]scored](t, s.want(200, "/rerank", `{"query": "q", "texts": ["a", "b", "c d"], "return_text": true}`))
	require.Len(t, ranks, 3)
	for i, rank := range ranks {
		assert.Equal(t, []string{"a", "b", "c d"}[rank.Index], rank.Text)
		assert.InDelta(t, sigmoid(reranker.Logits("q", rank.Text)[0]), rank.Score, 1e-4)
		assert.GreaterOrEqual(t, ranks[max(i-1, 0)].Score, rank.Score)
	}
	assert.NotContains(t, s.want(200, "/models/r", `{"query": "q", "texts": ["a"]}`), "text")

	assert.InDelta(t, slices.Max(softmax(classifier.Logits("a"))), parse[[]scored](t, s.want(200, "/predict", `{"inputs": "a"}`))[0].Score, 1e-4)
	assert.InDelta(t, slices.Max(softmax(classifier.Logits("a", "b"))), parse[[]scored](t, s.want(200, "/predict", `{"inputs": ["a", "b"]}`))[0].Score, 1e-4)
	batch := parse[[][]scored](t, s.want(200, "/predict", `{"inputs": [["a", "b"], ["c"], ["d", "e"]], "raw_scores": true}`))
	for i, logits := range [][]float64{classifier.Logits("a", "b"), classifier.Logits("c"), classifier.Logits("d", "e")} {
		assert.InDelta(t, slices.Max(logits), batch[i][0].Score, 1e-4)
		assert.Equal(t, "label "+quote(slices.Index(logits, slices.Max(logits))), batch[i][0].Label)
	}

	assert.Contains(t, s.want(200, "/info", ""), `"model_type":{"embedding":{"pooling":"mean"}},"max_concurrent_requests":512,"max_input_length":300`)
	assert.Contains(t, s.want(200, "/models/r/info", ""), `{"reranker":{"id2label":{"0":"label 0"},"label2id":{"label 0":0}}}`)
	s.want(200, "/health", "")
	for _, c := range []struct {
		status           int
		path, body, kind string
	}{
		{413, "/embed", `{"inputs": ` + tooLong + "}", "Validation"},
		{400, "/embed", `{"inputs": []}`, "Empty"},
		{422, "/embed", `{"inputs": 1}`, "Validation"},
		{422, "/embed", `{"inputs": "a", "prompt_name": "query"}`, "Validation"},
		{422, "/rerank", `{"texts": ["a"]}`, "Validation"},
		{422, "/predict", `{"inputs": ["a", "b", "c"]}`, "Validation"},
		{400, "/predict", `{}`, "Empty"},
		{424, "/models/e/rerank", `{"query": "q", "texts": ["a"]}`, "Backend"},
		{404, "/models/none/embed", `{"inputs": "a"}`, "Validation"},
	} {
		assert.Contains(t, s.want(c.status, c.path, c.body), `"error_type":"`+c.kind+`"`)
	}
}

func TestARequestThatNamesNoModel(t *testing.T) {
	other, body := modeltest.NewEncoder(9, 0), `{"inputs": "a"}`
	models := folders{"a": encoder.Files(), "b": other.Files(), "broken": {"tokenizer.json": "?"}}
	assert.Contains(t, start(t, models, serve.Options{}).want(422, "/embed", body), `[\"a\" \"b\"]`)
	assert.InDeltaSlice(t, other.Embedding("a"), parse[[][]float64](t, start(t, models, serve.Options{Default: "b"}).want(200, "/embed", body))[0], 1e-4)
	named := start(t, models, serve.Options{Default: "a"})
	assert.InDeltaSlice(t, other.Embedding("a"), parse[[][]float64](t, named.want(200, "/embed", `{"inputs": "a", "model": "b"}`))[0], 1e-4)
	for _, route := range []string{"/embed", "/rerank", "/predict"} {
		named.want(404, route, `{"inputs": "a", "query": "q", "texts": ["a"], "model": "c"}`)
	}
	delete(models, "b")
	start(t, models, serve.Options{Default: "broken"}).want(503, "/embed", body)
	start(t, models, serve.Options{Default: "b"}).want(404, "/embed", body)
}
