package text_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/internal/testing/modeltest"
	"github.com/troupe/troupe/text"
)

func randomTexts(seed uint64, n, longest int) (texts []string) {
	random := rand.New(rand.NewPCG(seed, 2))
	for range n {
		texts = append(texts, modeltest.Words(random, random.IntN(longest+1)))
	}
	return texts
}

func TestAResultDoesNotDependOnItsBatch(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		m := load(t, s, encoder.Files(), text.Options{BatchTokens: 1000})
		var callers sync.WaitGroup
		for seed, n := range []int{1, 1, 8, 8, 70} {
			callers.Go(func() {
				texts := append(randomTexts(uint64(seed), n, 90), strings.Repeat("q ", modeltest.MaxTokens-2))
				vectors, err := m.Embed(t.Context(), texts)
				if assert.NoError(t, err) {
					for i, s := range texts {
						assert.InDeltaSlice(t, encoder.Embedding(s), vectors[i], 1e-4)
					}
				}
			})
		}
		callers.Wait()
	})
}

func TestLowerPrecisions(t *testing.T) {
	t.Run("cuda", func(t *testing.T) {
		s := openSession(t, cuda.Driver())
		for _, p := range []troupe.Precision{troupe.PrecisionF16, troupe.PrecisionBF16} {
			texts := randomTexts(1, 64, modeltest.MaxTokens-2)
			vectors, err := load(t, s, encoder.Files(), text.Options{Precision: p}).Embed(t.Context(), texts)
			require.NoError(t, err)
			for i, s := range texts {
				assert.InDeltaSlice(t, encoder.Embedding(s), vectors[i], 2e-2, p)
			}
		}
	})
}

func TestABadTextFailsAlone(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		texts := []string{"a b", "c " + modeltest.Poison, "d", strings.Repeat("e ", 299), "f \xff", ""}
		var tokens int
		vectors, err := load(t, s, encoder.Files(), text.Options{}).Embed(t.Context(), texts, text.CountTokens(&tokens))
		failures, _ := errors.AsType[troupe.BatchErrors](err)
		require.Len(t, failures, len(texts))
		assert.ErrorIs(t, err, text.ErrTooLong)
		assert.ErrorContains(t, failures[1], "text 1: ")
		assert.ErrorContains(t, failures[3], "it has 301 tokens, and the model takes 300")
		assert.ErrorIs(t, failures[4], troupe.ErrInvalid)
		for i, s := range texts {
			if assert.Equal(t, failures[i] != nil, vectors[i] == nil); i == 0 || i == 2 || i == 5 {
				near(t, encoder.Embedding(s), vectors[i])
			}
		}
		assert.Equal(t, 4+3+2, tokens)
	})
}

func TestConcurrentCallsShareBatchesByLength(t *testing.T) {
	d := drivertest.Wrap(cpu.Driver())
	m := load(t, openSession(t, d), encoder.Files(), text.Options{Parallel: 1})
	var launches atomic.Int64
	count := func(texts ...string) int64 {
		launches.Store(0)
		_, err := m.Embed(t.Context(), texts)
		require.NoError(t, err)
		return launches.Load()
	}
	d.Intercept(func(c drivertest.Call) error {
		if c.Op == driver.OpLaunch {
			launches.Add(1)
		}
		return nil
	})
	one, long := count("a"), strings.Repeat("a ", 200)
	assert.Equal(t, one, count(slices.Repeat([]string{"a", "a b c"}, 16384/32/2)...))
	assert.Equal(t, 2*one, count("a", long, "b", long))
	assert.Equal(t, 2*one, count(slices.Repeat([]string{long}, 16384/224+1)...), "a batch has a limit of tokens")
}

func TestTruncation(t *testing.T) {
	m := onCPU(t, encoder.Files().With(files{"sentence_bert_config.json": `{"max_seq_length": 5}`}))
	_, err := m.Embed(t.Context(), []string{"a b c d"})
	assert.ErrorIs(t, err, text.ErrTooLong)
	assert.ErrorIs(t, err, troupe.ErrInvalid)
	near(t, encoder.Embedding("a b c"), embed(t, m, "a b c"))
	near(t, encoder.Embedding("a b c"), embed(t, m, "a b c d", text.Truncate()))
	near(t, encoder.Embedding("b c d"), embed(t, m, "a b c d", text.TruncateLeft(), nil))
	near(t, encoder.Embedding("z z z"), embed(t, m, strings.Repeat("z ", 1<<19), text.Truncate()))
}

func TestDimensions(t *testing.T) {
	m := onCPU(t, encoder.Files())
	near(t, modeltest.Unit(encoder.Embedding("a b")[:5]), embed(t, m, "a b", text.Dimensions(5)))
	assert.Equal(t, embed(t, m, "a b", text.Normalize(false))[:5], embed(t, m, "a b", text.Normalize(false), text.Dimensions(5)))
	_, err := m.Embed(t.Context(), []string{"a"}, text.Dimensions(modeltest.Width+1))
	assert.ErrorContains(t, err, "1 to 16 dimensions")
}

func TestRerank(t *testing.T) {
	reranker := modeltest.NewEncoder(2, 1)
	onEachBackEnd(t, func(t *testing.T, s *troupe.Session) {
		m, texts := load(t, s, reranker.Files(), text.Options{}), randomTexts(3, 20, 40)
		assert.Equal(t, text.Info{Task: text.Reranking, MaxTokens: modeltest.MaxTokens, Vocabulary: 31, TableRows: 30, Labels: []string{"label 0"}}, m.Info())
		ranks, err := m.Rerank(t.Context(), "q r", texts)
		require.NoError(t, err)
		raw, err := m.Rerank(t.Context(), "q r", append(texts, modeltest.Poison), text.RawScores())
		require.Error(t, err)
		require.Len(t, raw, len(texts))
		for i, rank := range ranks {
			logit := reranker.Logits("q r", texts[rank.Index])[0]
			assert.InDelta(t, 1/(1+math.Exp(-logit)), rank.Score, 1e-4)
			assert.InDelta(t, logit, raw[i].Score, 1e-3)
			assert.GreaterOrEqual(t, ranks[max(i-1, 0)].Score, rank.Score)
		}
	})
}

func TestClassify(t *testing.T) {
	classifier := modeltest.NewEncoder(3, 3)
	for problem, activate := range map[string]func(x float64, all []float64) float64{
		"": func(x float64, all []float64) float64 {
			return math.Exp(x) / (math.Exp(all[0]) + math.Exp(all[1]) + math.Exp(all[2]))
		},
		"multi_label_classification": func(x float64, _ []float64) float64 { return 1 / (1 + math.Exp(-x)) },
		"regression":                 func(x float64, _ []float64) float64 { return x },
	} {
		folder := classifier.Files()
		folder["config.json"] = `{"problem_type": "` + problem + `",` + folder["config.json"][1:]
		m := onCPU(t, folder)
		single, err := m.Classify(t.Context(), []string{"a b c"})
		require.NoError(t, err)
		pair, err := m.ClassifyPairs(t.Context(), [][2]string{{"a b", "c"}})
		require.NoError(t, err)
		for i, logits := range [][]float64{classifier.Logits("a b c"), classifier.Logits("a b", "c")} {
			classes := slices.Concat(single, pair)[i]
			require.Len(t, classes, 3)
			for k, c := range classes {
				assert.Equal(t, m.Info().Labels[c.Index], c.Label)
				assert.InDelta(t, activate(logits[c.Index], logits), c.Score, 1e-4, problem)
				assert.GreaterOrEqual(t, classes[max(k-1, 0)].Score, c.Score)
			}
		}
	}
}

func TestAModelDoesOnlyItsTask(t *testing.T) {
	embedder, classifier := onCPU(t, encoder.Files()), onCPU(t, modeltest.NewEncoder(1, 2).Files())
	_, err := classifier.Embed(t.Context(), []string{"a"})
	assert.ErrorIs(t, err, troupe.ErrUnsupported)
	_, err = classifier.Rerank(t.Context(), "a", []string{"a"})
	assert.ErrorIs(t, err, troupe.ErrUnsupported)
	_, err = embedder.Classify(t.Context(), []string{"a"})
	assert.ErrorIs(t, err, troupe.ErrUnsupported)
}

func TestCallsThatDoNotRun(t *testing.T) {
	m := onCPU(t, encoder.Files())
	vectors, err := m.Embed(t.Context(), nil)
	assert.NoError(t, err)
	assert.Empty(t, vectors)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = m.Embed(ended, randomTexts(1, 100, 5))
	assert.ErrorIs(t, err, context.Canceled)
	require.NoError(t, m.Close(t.Context()))
	_, err = m.Embed(t.Context(), []string{"a"})
	assert.ErrorIs(t, err, troupe.ErrClosed)
}
