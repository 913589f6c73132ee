package text_test

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/testing/modeltest"
	"github.com/troupe/troupe/text"
)

func modules(classes ...string) string {
	list := []string{`{"path": "", "type": "sentence_transformers.models.Transformer"}`}
	for i, class := range classes {
		list = append(list, fmt.Sprintf(`{"path": "%d_%s", "type": "sentence_transformers.models.%[2]s"}`, i+1, class))
	}
	return "[" + strings.Join(list, ",") + "]"
}

func pooling(config string, more ...string) files {
	return encoder.Files().With(files{"modules.json": modules(append([]string{"Pooling"}, more...)...), "1_Pooling/config.json": config})
}

func pooled(mode, s string) (result []float64) {
	states := encoder.Hidden(s)
	n := float64(len(states))
	for k := range modeltest.Width {
		sum, weighted, largest := 0.0, 0.0, math.Inf(-1)
		for i, state := range states {
			sum, weighted, largest = sum+state[k], weighted+float64(i+1)*state[k], max(largest, state[k])
		}
		result = append(result, map[string]float64{
			"cls": states[0][k], "max": largest, "mean": sum / n, "mean_sqrt_len_tokens": sum / math.Sqrt(n),
			"weightedmean": weighted / (n * (n + 1) / 2), "lasttoken": states[len(states)-1][k],
		}[mode])
	}
	return result
}

func TestEveryPooling(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		modes := []string{"lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"}
		m, texts := load(t, s, pooling(`{"pooling_mode": ["`+strings.Join(modes, `","`)+`"]}`), text.Options{}), []string{"", "a b c", "z y x w v u t s r q"}
		assert.Equal(t, text.Info{Task: text.Embedding, MaxTokens: modeltest.MaxTokens, Vocabulary: 31, TableRows: 30, Dimensions: 6 * modeltest.Width, Pooling: modes}, m.Info())
		vectors, err := m.Embed(t.Context(), texts)
		require.NoError(t, err)
		for i, s := range texts {
			for k, mode := range modes {
				near(t, pooled(mode, s), vectors[i][k*modeltest.Width:][:modeltest.Width], mode)
			}
		}
	})
}

func TestResultsFollowTheFolder(t *testing.T) {
	const s = "a b c"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`{"pooling_mode": "max"}`)
	require.NoError(t, err)
	own := encoder.Graph().Ints("at", []int64{0}).Node("Gather", "last_hidden_state at", "first", modeltest.Int("axis", 1)).
		Node("Neg", "first", "sentence_embedding").Output("sentence_embedding")
	negated := pooled("cls", s)
	for k := range negated {
		negated[k] *= -1
	}
	for name, c := range map[string]struct {
		folder files
		want   []float64
	}{
		"no files":     {encoder.Files(), modeltest.Unit(pooled("mean", s))},
		"at the top":   {encoder.Files().With(files{"onnx/model.onnx": "", "model.onnx": encoder.Graph().File()}), encoder.Embedding(s)},
		"flags":        {pooling(`{"pooling_mode_mean_tokens": true, "pooling_mode_cls_token": true}`), slices.Concat(pooled("cls", s), pooled("mean", s))},
		"normalized":   {pooling(`{"pooling_mode": "cls"}`, "Normalize"), modeltest.Unit(pooled("cls", s))},
		"no list":      {pooling(`{"pooling_mode_cls_token": true}`).With(files{"modules.json": ""}), modeltest.Unit(pooled("cls", s))},
		"mark, CRLF":   {pooling("\uFEFF{\r\n\"pooling_mode\": \"max\"\r\n}\r\n"), pooled("max", s)},
		"UTF-16":       {pooling(utf16), pooled("max", s)},
		"dense":        {pooling(`{}`, "Dense").With(files{"onnx/model.onnx": own.File()}), negated},
		"truncate_dim": {encoder.Files().With(files{"config_sentence_transformers.json": `{"truncate_dim": 4}`}), modeltest.Unit(pooled("mean", s)[:4])},
		"prompt": {
			encoder.Files().With(files{"config_sentence_transformers.json": `{"prompts": {"query": "q "}, "default_prompt_name": "query"}`}),
			encoder.Embedding("q " + s),
		},
	} {
		near(t, c.want, embed(t, onCPU(t, c.folder), s), name)
	}
}

func TestPromptsAndCase(t *testing.T) {
	m := onCPU(t, encoder.Files().With(files{
		"config_sentence_transformers.json": `{"prompts": {"query": "q "}, "default_prompt_name": null}`,
		"sentence_bert_config.json":         `{"do_lower_case": true}`,
	}))
	near(t, encoder.Embedding("a b"), embed(t, m, "A B"))
	near(t, encoder.Embedding("q a"), embed(t, m, "a", text.Prompt("query")))
	_, err := m.Embed(t.Context(), []string{"a"}, text.Prompt("passage"))
	assert.ErrorContains(t, err, `no prompt "passage", only ["query"]`)
}

func TestARerankersPromptGoesBeforeTheQuery(t *testing.T) {
	reranker := modeltest.NewEncoder(2, 1)
	m := onCPU(t, reranker.Files().With(files{"config_sentence_transformers.json": `{"prompts": {"ask": "q "}, "default_prompt_name": "ask"}`}))
	ranks, err := m.Rerank(t.Context(), "a", []string{"b"}, text.RawScores())
	require.NoError(t, err)
	near(t, reranker.Logits("q a", "b"), []float32{ranks[0].Score})
}

func TestPositionsStartWhereTheModelsKindHasThem(t *testing.T) {
	g := modeltest.Graph{}.Input("input_ids", modeltest.Int64, -1, -2).Input("position_ids", modeltest.Int64, -1, -2).
		Node("Cast", "position_ids", "sentence_embedding", modeltest.Int("to", modeltest.Float32)).Output("sentence_embedding")
	for kind, want := range map[string][]float32{"bert": {0, 1, 2}, "roberta": {2, 3, 4}} {
		config := fmt.Sprintf(`{"model_type": %q, "max_position_embeddings": 9, "pad_token_id": 1}`, kind)
		m := onCPU(t, encoder.Files().With(files{"onnx/model.onnx": g.File(), "config.json": config}))
		assert.Equal(t, want, embed(t, m, "a", text.Normalize(false)), kind)
	}
}

func TestTheLongestLength(t *testing.T) {
	for want, folder := range map[int]files{
		300: {"tokenizer_config.json": `{"model_max_length": 1000000000000000019884624838656}`},
		200: {"tokenizer_config.json": `{"model_max_length": 200}`},
		250: {"tokenizer_config.json": `{"model_max_length": 200}`, "sentence_bert_config.json": `{"max_seq_length": 250}`},
		100: {"config.json": `{"max_position_embeddings": 100}`, "sentence_bert_config.json": `{"max_seq_length": 250}`},
		98:  {"config.json": `{"max_position_embeddings": 100, "model_type": "xlm-roberta", "pad_token_id": 1}`},
		64:  {"config.json": `{"n_positions": 64, "pad_token_id": null}`, "tokenizer_config.json": `{"model_max_length": Infinity}`},
	} {
		assert.Equal(t, want, onCPU(t, encoder.Files().With(folder)).Info().MaxTokens)
	}
}

func TestAModelWithoutAMaskIsNotPadded(t *testing.T) {
	// Each state is the sum of the text's ids, which padding would change.
	g := modeltest.Graph{}.Input("input_ids", modeltest.Int32, -1, -2).Ints("last", []int64{1}, 1).Floats("one", []float32{1}).
		Node("Cast", "input_ids", "x", modeltest.Int("to", modeltest.Float32)).Node("Add", "x one", "y").
		Node("ReduceSum", "y last", "sentence_embedding").Output("sentence_embedding")
	m := onCPU(t, encoder.Files().With(files{"onnx/model.onnx": g.File()}))
	vectors, err := m.Embed(t.Context(), []string{"a", "a b"}, text.Normalize(false))
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{3 + 5 + 4}, {3 + 5 + 6 + 4}}, vectors)
}

func TestAModelThatQuantizesItsBatchRunsEachTextAlone(t *testing.T) {
	// Each state is its id, rounded to a 255th of the largest in the run. Padding has the largest of all.
	g := modeltest.Graph{}.Input("input_ids", modeltest.Int32, -1, -2).Input("attention_mask", modeltest.Int32, -1, -2).Ints("last", []int64{1}, 1).
		Node("Cast", "input_ids", "x", modeltest.Int("to", modeltest.Float32)).
		Node("DynamicQuantizeLinear", "x", "q scale zero").Node("DequantizeLinear", "q scale zero", "y").
		Node("ReduceSum", "y last", "sentence_embedding").Output("sentence_embedding")
	m := onCPU(t, encoder.Files().With(files{"onnx/model.onnx": g.File(), "config.json": `{"pad_token_id": 1000, "n_positions": 99}`}))
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			vectors, err := m.Embed(t.Context(), []string{"d", "z", "a b"}, text.Normalize(false))
			if assert.NoError(t, err) {
				want := []float64{(73 + 255 + 109) * 7.0 / 255, (18 + 255 + 26) * 29.0 / 255, (102 + 204 + 255 + 153) * 5.0 / 255}
				assert.InDeltaSlice(t, want, slices.Concat(vectors...), 1e-4)
			}
		})
	}
	callers.Wait()
}

func TestBadFoldersAreRefused(t *testing.T) {
	s, good := openSession(t, cpu.Driver()), encoder.Files()
	model := func(g modeltest.Graph) files { return files{"onnx/model.onnx": g.File()} }
	ids := modeltest.Graph{}.Input("input_ids", modeltest.Int64, -1, -2).Floats("table", make([]float32, 40*7), 40, 7)
	for want, folder := range map[string]files{
		"no config.json":               {"config.json": ""},
		"tokenizer.json: no such file": {"tokenizer.json": ""},
		"neither model.onnx":           {"onnx/model.onnx": ""},
		"model.onnx":                   {"onnx/model.onnx": good["onnx/model.onnx"][:500]},
		"config.json: unexpected end":  {"config.json": `{"a":`},
		"Mystery":                      {"tokenizer.json": `{"normalizer": {"type": "Mystery"},` + good["tokenizer.json"][1:]},
		"set max_seq_length":           {"config.json": `{}`},
		"processing_kwargs":            {"sentence_bert_config.json": `{"processing_kwargs": {"text": {"add_special_tokens": false}}}`},
		"for each token":               {"config.json": `{"architectures": ["BertForTokenClassification"]}`},
		"gives logits":                 {"config.json": `{"architectures": ["BertForSequenceClassification"], "n_positions": 9}`},
		"has 2 labels":                 modeltest.NewEncoder(1, 2).Files().With(model(modeltest.NewEncoder(1, 3).Graph())),
		`"1_Pooling", which has no`:    {"modules.json": modules("Pooling")},
		"lists no Pooling":             {"modules.json": modules()},
		"not in the model's folder":    {"modules.json": `[{"type": "Pooling", "path": "../other"}]`},
		`pooling mode "median"`:        pooling(`{"pooling_mode": "median"}`),
		"models.Dense":                 pooling(`{}`, "Dense"),
		"include_prompt": pooling(`{"include_prompt": false}`).With(files{
			"config_sentence_transformers.json": `{"prompts": {"q": "q "}, "default_prompt_name": "q"}`,
		}),
		`takes "pixels"`:     model(encoder.Graph().Input("pixels", modeltest.Float32, -1, -2)),
		"the length dynamic": model(encoder.Graph().Input("position_ids", modeltest.Int64, -1, 8)),
		"feature extraction": model(ids.Node("Gather", "table input_ids", "word_scores").Output("word_scores")),
	} {
		_, err := text.Load(t.Context(), s, good.With(folder).Write(t, t.TempDir()), text.Options{})
		assert.ErrorContains(t, err, want)
	}

	_, err := text.Load(t.Context(), s, "Xenova/all-MiniLM-L6-v2", text.Options{})
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "hf download")

	folder := good.Write(t, t.TempDir())
	require.NoError(t, os.Symlink("blob", filepath.Join(folder, "modules.json")))
	_, err = text.Load(t.Context(), s, folder, text.Options{})
	assert.ErrorContains(t, err, "modules.json", "a link to a file that has not come yet is not the lack of one")
}
