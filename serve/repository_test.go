package serve_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/internal/testing/modeltest"
	"github.com/troupe/troupe/serve"
)

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, time.Minute, time.Millisecond, what)
}

func (s *site) sessions() (count int) {
	for _, member := range s.rt.Tree() {
		if member.Kind == troupe.KindSession {
			count++
		}
	}
	return count
}

func TestVersionsAreSwappedWithNoFailedRequest(t *testing.T) {
	s := start(t, folders{"m": {"1/model.onnx": adder(1), "config.pbtxt": "max_batch_size: 8"}}, serve.Options{})
	var (
		clients sync.WaitGroup
		stop    atomic.Bool
	)
	for range 4 {
		clients.Go(func() {
			for !stop.Load() {
				a := s.try("/v2/models/m/infer", oneRow)
				if !assert.Equal(t, 200, a.status, a.body) {
					return
				}
				got := parse[inferred](t, a.body)
				assert.Equal(t, got.Version, fmt.Sprint(got.Outputs[0].Data[0]))
			}
		})
	}
	for n := 2; n <= 11; n++ {
		s.write("m", files{fmt.Sprint(n, "/model.onnx"): adder(float32(n))})
		s.reload()
		assert.EqualValues(t, n, s.adds("m"))
	}
	require.NoError(t, os.RemoveAll(filepath.Join(s.folder, "m/11")))
	s.reload()
	assert.EqualValues(t, 10, s.adds("m"), "removing a version rolls back")
	stop.Store(true)
	clients.Wait()
	eventually(t, "the old versions are released", func() bool { return s.sessions() == 1 })
}

func TestARequestFinishesOnItsVersion(t *testing.T) {
	s := start(t, folders{"m": {"1/model.onnx": adder(1)}}, serve.Options{})
	reached, release := s.hold()
	early := make(chan answer)
	go func() { early <- s.try("/v2/models/m/infer", oneRow) }()
	<-reached
	require.NoError(t, os.RemoveAll(filepath.Join(s.folder, "m")))
	s.reload()
	s.want(404, "/v2/models/m/infer", oneRow)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, s.Close(ended), context.Canceled)
	release()
	assert.Contains(t, (<-early).body, `"data":[1,1]`)
	require.NoError(t, s.Close(t.Context()))
	eventually(t, "its session has gone", func() bool { return s.sessions() == 0 })
	assert.Error(t, s.Reload(t.Context()))
}

func TestABrokenVersionLeavesTheOldOneServing(t *testing.T) {
	s, whole := start(t, folders{"m": {"1/model.onnx": adder(1), "config.pbtxt": "# none"}}, serve.Options{}), adder(2)
	for cut := range len(whole) {
		s.write("m", files{"2/model.onnx": whole[:cut]})
		s.reload()
		require.EqualValues(t, 1, s.adds("m"), "with %d bytes of %d", cut, len(whole))
		require.Regexp(t, `^m 2 UNAVAILABLE version 2: .*model.onnx`, s.index()[1])
	}
	s.want(503, "/v2/models/m/versions/2/infer", oneRow)
	assert.Contains(t, s.models()[0].Reason, "version 2: ")

	s.write("m", files{"2/model.onnx": whole})
	s.reload()
	assert.Equal(t, []string{"m 2 READY"}, s.index())
	for reason, spoil := range map[string]func(){
		"max_batch_sise": func() { s.write("m", files{"config.pbtxt": "max_batch_sise: 4"}) },
		"half copied":    func() { require.NoError(t, os.Remove(filepath.Join(s.folder, "m/config.pbtxt"))) },
		"model.onnx":     func() { s.write("m", files{"2/model.onnx": "version https://git-lfs.github.com/spec/v1\n"}) },
	} {
		spoil()
		s.reload()
		assert.EqualValues(t, 2, s.adds("m"))
		assert.Regexp(t, "^m 2 READY its new files were not taken: .*"+reason, s.index()[0])
		s.write("m", files{"2/model.onnx": whole, "config.pbtxt": "# none"})
		s.reload()
		assert.Equal(t, []string{"m 2 READY"}, s.index())
	}
	eventually(t, "what failed is released", func() bool { return s.sessions() == 1 })
}

func TestAModelThatFailsTakesNoOtherWithIt(t *testing.T) {
	s := start(t, folders{
		"good": {"1/model.onnx": adder(1)}, "bad": {"1/model.onnx": "?"}, "empty": {"README": "?"}, ".hidden": {"1/model.onnx": "?"},
		"older": {"1/model.onnx": adder(1), "2/model.onnx": "?", "03/model.onnx": adder(3)},
	}, serve.Options{})
	require.NoError(t, os.Symlink("nowhere", filepath.Join(s.folder, "link")))
	s.reload()
	var states []string
	for _, line := range s.index() {
		states = append(states, strings.Join(strings.Fields(line)[:3], " "))
	}
	assert.Equal(t, []string{"bad 1 UNAVAILABLE", "empty UNAVAILABLE invalid:", "good 1 READY", "link UNAVAILABLE lstat", "older 1 READY", "older 2 UNAVAILABLE"}, states)
	assert.Equal(t, 2, strings.Count(s.want(200, "/v2/repository/index", `{"ready": true}`), `"name"`))
	s.want(200, "/v2/health/ready", "")
	s.want(200, "/v2/models/good/ready", "")
	s.want(400, "/v2/models/bad/ready", "")
	assert.Contains(t, s.want(503, "/v2/models/bad/infer", oneRow), "is not ready")
	assert.EqualValues(t, 1, s.adds("older"))
}

func TestAChangeIsTakenOnceItHasStoodStill(t *testing.T) {
	s := start(t, folders{"m": {"1/model.onnx": adder(1)}}, serve.Options{})
	poll := func() { require.NoError(t, s.Poll(t.Context())) }
	s.write("m", files{"2/model.onnx": adder(2)})
	poll()
	s.write("m", files{"2/more": "?"})
	poll()
	assert.EqualValues(t, 1, s.adds("m"))
	poll()
	assert.EqualValues(t, 2, s.adds("m"))

	require.NoError(t, os.Rename(filepath.Join(s.folder, "m"), filepath.Join(s.folder, ".m")))
	poll()
	assert.EqualValues(t, 2, s.adds("m"))
	poll()
	assert.Empty(t, s.index())
	s.want(400, "/v2/health/ready", "")
}

func TestAFileOnItsWayHoldsTheOthersBack(t *testing.T) {
	next := modeltest.NewEncoder(9, 0)
	for _, hidden := range []string{"onnx/.model.onnx.Xa3f9Q", ".cache/huggingface/download/onnx/1f.incomplete"} {
		s := start(t, folders{"e": encoder.Files()}, serve.Options{})
		poll := func() { require.NoError(t, s.Poll(t.Context())) }
		embedding := func() []float64 { return parse[[][]float64](t, s.want(200, "/embed", `{"inputs": "a"}`))[0] }
		weights := next.Graph().File()
		s.write("e", files{"1_Pooling/config.json": `{"pooling_mode": "cls"}`})
		for _, size := range []int{10, 20, len(weights)} {
			s.write("e", files{hidden: weights[:size]})
			poll()
		}
		if !strings.HasSuffix(hidden, ".incomplete") {
			poll()
			assert.Contains(t, s.index()[0], "half copied, since it has "+hidden)
		}
		assert.InDeltaSlice(t, encoder.Embedding("a"), embedding(), 1e-4, hidden)
		require.NoError(t, os.Rename(filepath.Join(s.folder, "e", hidden), filepath.Join(s.folder, "e/onnx/model.onnx")))
		poll()
		poll()
		assert.InDeltaSlice(t, modeltest.Unit(next.Hidden("a")[0]), embedding(), 1e-4, hidden)
	}

	s := start(t, folders{"m": {"1/model.onnx": adder(1), "2/model.onnx": adder(2), "2/.model.onnx.Xa3f9Q": "?", ".config.pbtxt.swp": "?"}}, serve.Options{})
	assert.EqualValues(t, 1, s.adds("m"), "only its own version waits")
}

// vocabulary is a text model that gives the word "e" the state {rows, tokens − 4}.
type vocabulary struct{ tokens, rows int }

func (v vocabulary) files() files {
	table, words := make([]float32, 2*v.rows), make([]string, v.tokens)
	for i := range v.rows {
		table[2*i], table[2*i+1] = float32(v.rows), float32(i)
	}
	for i := range words {
		words[i] = fmt.Sprintf(`"%c": %d`, 'a'+(v.tokens-i)%v.tokens, i)
	}
	g := graph{}.Input("input_ids", modeltest.Int64, -1, -2).Floats("table", table, v.rows, 2).Node("Gather", "table input_ids", "last_hidden_state")
	return files{
		"config.json": `{"n_positions": 9}`, "model.onnx": g.Output("last_hidden_state").File(),
		"tokenizer.json": `{"model": {"type": "BPE", "merges": [], "vocab": {` + strings.Join(words, ", ") + "}}}",
	}
}

func (s *site) serves(v vocabulary) {
	s.t.Helper()
	s.reload()
	assert.JSONEq(s.t, fmt.Sprintf("[[%d, %d]]", v.rows, v.tokens-4), s.want(200, "/embed", `{"inputs": "e", "normalize": false}`))
}

func TestACopyThatPausesBetweenTheTokenizerAndTheNetworkIsHeldBack(t *testing.T) {
	for _, order := range [][2]string{{"tokenizer.json", "model.onnx"}, {"model.onnx", "tokenizer.json"}} {
		for _, c := range [][2]vocabulary{{{10, 10}, {5, 5}}, {{10, 10}, {20, 20}}, {{10, 16}, {15, 32}}} {
			s := start(t, folders{"e": c[0].files()}, serve.Options{})
			s.write("e", files{order[0]: c[1].files()[order[0]]})
			s.serves(c[0])
			assert.Contains(t, s.index()[0], "half copied, since its tokenizer has")
			s.write("e", files{order[1]: c[1].files()[order[1]]})
			s.serves(c[1])
		}
	}

	s := start(t, folders{"e": vocabulary{10, 20}.files()}, serve.Options{})
	s.write("e", vocabulary{20, 20}.files())
	s.serves(vocabulary{20, 20}) // the copy was under way when the server started
}

func TestALinkMayChangeHalfOfAVocabulary(t *testing.T) {
	s := start(t, nil, serve.Options{})
	for _, v := range []vocabulary{{10, 16}, {10, 10}, {10, 16}} {
		s.link("e", v.files())
		s.serves(v)
	}
}

func (s *site) link(name string, to files) {
	require.NoError(s.t, os.Symlink(to.Write(s.t, s.t.TempDir()), filepath.Join(s.folder, ".new")))
	require.NoError(s.t, os.Rename(filepath.Join(s.folder, ".new"), filepath.Join(s.folder, name)))
}

func TestTheFolderIsFollowed(t *testing.T) {
	s := start(t, nil, serve.Options{Poll: time.Millisecond})
	s.write("m", files{"1/model.onnx": adder(1)})
	eventually(t, "it serves", func() bool { return slices.Equal(s.index(), []string{"m 1 READY"}) })
}

func TestModelsOutliveTheirFolder(t *testing.T) {
	s := start(t, folders{"m": {"1/model.onnx": adder(1)}}, serve.Options{})
	require.NoError(t, os.RemoveAll(s.folder))
	assert.ErrorContains(t, s.Reload(t.Context()), "reading the folder")
	assert.EqualValues(t, 1, s.adds("m"))
	_, err := serve.New(t.Context(), s.rt, encoder.Files().Write(t, t.TempDir()), serve.Options{})
	assert.ErrorContains(t, err, "is one model")
}

func TestATextModelIsSwappedByItsLink(t *testing.T) {
	s, next := start(t, nil, serve.Options{}), modeltest.NewEncoder(9, 0)
	length := files{"sentence_bert_config.json": `{"max_seq_length": 64}`}
	link := func(to files) {
		s.link("e", to)
		s.reload()
	}
	gives := func(e *modeltest.Encoder) {
		assert.InDeltaSlice(t, e.Embedding("a b"), parse[[][]float64](t, s.want(200, "/embed", `{"inputs": "a b"}`))[0], 1e-4)
	}
	link(encoder.Files().With(length))
	gives(encoder)
	link(next.Files())
	gives(encoder)
	assert.Contains(t, s.index()[0], "no longer has sentence_bert_config.json")
	link(reranker.Files().With(length))
	gives(encoder)
	assert.Contains(t, s.index()[0], "it is for reranking")
	link(next.Files().With(length))
	gives(next)
}

func TestVersionPolicies(t *testing.T) {
	for policy, want := range map[string][]string{
		"latest {num_versions: 2}":     {"2", "10"},
		"all {}":                       {"1", "2", "10"},
		"specific {versions: [1, 10]}": {"1", "10"},
	} {
		s := start(t, folders{"m": {
			"1/model.onnx": adder(1), "2/model.onnx": adder(2), "10/model.onnx": adder(10), "config.pbtxt": "version_policy {" + policy + "}",
		}}, serve.Options{})
		assert.Equal(t, want, parse[struct{ Versions []string }](t, s.want(200, "/v2/models/m", "")).Versions)
		assert.EqualValues(t, 10, s.adds("m"))
		assert.Equal(t, want[0], fmt.Sprint(s.adds("m/versions/"+want[0])))
		s.want(404, "/v2/models/m/versions/3/infer", oneRow)
	}
}

func TestANameIsNeverAPath(t *testing.T) {
	const odd = `a b%é<i>"`
	s := start(t, folders{odd: {"1/model.onnx": adder(1)}, "../outside": {"1/model.onnx": adder(2)}}, serve.Options{})
	assert.EqualValues(t, 1, s.adds("a%20b%25%C3%A9%3Ci%3E%22"))
	s.want(404, "/v2/models/..%2Foutside/infer", oneRow)
	s.want(404, "/v2/models/a%20b%25%C3%A9%3Ci%3E%22/versions/..%2F1/infer", oneRow)
	s.want(404, "/v1/embeddings", `{"model": "../outside", "input": "a"}`)
}

func TestReloadTakesInAVersionThatComesWhileItLoads(t *testing.T) {
	s := start(t, nil, serve.Options{})
	s.write("m", files{"1/model.onnx": adder(1)})
	overtake := sync.OnceFunc(func() { s.write("m", files{"2/model.onnx": adder(2)}) })
	s.device.Intercept(func(c drivertest.Call) error {
		if c.Method == "Context.Compile" {
			overtake()
		}
		return nil
	})
	s.reload()
	assert.Equal(t, 2.0, s.adds("m"))
}

func TestAClosedServerDoesNotDenyItsModels(t *testing.T) {
	s := start(t, folders{"e": encoder.Files(), "m": {"1/model.onnx": adder(1)}}, serve.Options{})
	require.NoError(t, s.Close(t.Context()))
	s.want(503, "/embed", `{"inputs": "a"}`)
}
