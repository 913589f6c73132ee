package serve

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"runtime"
	"strings"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/text"
)

// teiDialect is that of Hugging Face's Text Embeddings Inference.
var teiDialect = dialect{send: sendHTTP, refuse: func(w http.ResponseWriter, status int, err error) {
	kind := "Validation"
	switch {
	case errors.Is(err, text.ErrTooLong):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, errNoTexts):
		kind = "Empty"
	case errors.Is(err, troupe.ErrUnsupported), status == http.StatusInternalServerError:
		status, kind = http.StatusFailedDependency, "Backend"
	case status == http.StatusTooManyRequests:
		kind = "Overloaded"
	case status == http.StatusServiceUnavailable:
		kind = "Unhealthy"
	case status == http.StatusBadRequest:
		status = http.StatusUnprocessableEntity
	}
	refuseJSON(w, status, map[string]string{"error": describe(err), "error_type": kind})
}}

// routeTEI gives each model a base address of its own, since the protocol has one model to a server.
func (s *Server) routeTEI() {
	s.handleHealth("GET /health", s.ready, http.StatusServiceUnavailable)
	for _, base := range []string{"", "/models/{model}"} {
		s.handle("POST "+base+"/embed", teiDialect.doing(text.Embedding), (*request).teiEmbed)
		s.handle("POST "+base+"/rerank", teiDialect.doing(text.Reranking), (*request).teiRerank)
		s.handle("POST "+base+"/predict", teiDialect.doing(text.Classification, text.Reranking), (*request).teiPredict)
		s.handle("GET "+base+"/info", teiDialect, (*request).teiInfo)
	}
	s.handle("POST /models/{model}", teiDialect, (*request).teiAny)
	s.handle("GET /models/{model}/health", teiDialect, func(r *request) error {
		_, _, err := s.look(r.named())
		return err
	})
}

// teiCommon is what all of its requests may have.
type teiCommon struct {
	// Model is no part of the protocol, but a client that sends it must not get another model's answer.
	Model     string
	Truncate  bool
	Direction string `json:"truncation_direction"`
	Raw       bool   `json:"raw_scores"`
}

func (q *teiCommon) options() (opts []text.CallOption, err error) {
	switch direction := strings.ToLower(q.Direction); {
	case direction != "" && direction != "left" && direction != "right":
		return nil, invalid("truncation_direction is %.30q, and not Left or Right", q.Direction)
	case q.Truncate && direction == "left":
		opts = append(opts, text.TruncateLeft())
	case q.Truncate:
		opts = append(opts, text.Truncate())
	}
	if q.Raw {
		opts = append(opts, text.RawScores())
	}
	return opts, nil
}

// teiAny does what a model is for, which is where huggingface_hub's client posts.
func (r *request) teiAny() error {
	_, v, err := r.server.look(r.named())
	switch {
	case err != nil:
		return err
	case v.info.Task == text.Reranking:
		return r.teiRerank()
	case v.info.Task == text.Classification:
		return r.teiPredict()
	}
	return r.teiEmbed()
}

func (r *request) teiEmbed() error {
	var q struct {
		teiCommon
		Inputs     texts
		Normalize  *bool
		Prompt     string `json:"prompt_name"`
		Dimensions int
	}
	if err := r.decode(r.body, &q); err != nil {
		return err
	}
	opts, err := q.options()
	if err != nil {
		return err
	}
	opts = append(opts, text.Normalize(q.Normalize == nil || *q.Normalize), text.Prompt(q.Prompt), text.Dimensions(q.Dimensions))
	vectors, err := r.embed(cmp.Or(r.PathValue("model"), q.Model), q.Inputs, opts...)
	if err != nil {
		return err
	}
	return r.answer(vectors)
}

func (r *request) teiRerank() error {
	var q struct {
		teiCommon
		Query      *string
		Texts      texts
		ReturnText bool `json:"return_text"`
	}
	if err := r.decode(r.body, &q); err != nil {
		return err
	} else if q.Query == nil {
		return invalid("the request has no query")
	}
	opts, err := q.options()
	if err != nil {
		return err
	}
	v, err := r.useText(cmp.Or(r.PathValue("model"), q.Model), text.Reranking)
	if err != nil {
		return err
	}
	done, err := r.admitTexts(q.Texts, *q.Query)
	if err != nil {
		return err
	}
	defer done()
	ranks, err := v.text.Rerank(r.Context(), *q.Query, q.Texts, opts...)
	if err != nil {
		return err
	}
	answer := make([]struct {
		Index int     `json:"index"`
		Text  *string `json:"text,omitempty"`
		Score float32 `json:"score"`
	}, len(ranks))
	for i, rank := range ranks {
		if answer[i].Index, answer[i].Score = rank.Index, rank.Score; q.ReturnText {
			answer[i].Text = &q.Texts[rank.Index]
		}
	}
	return r.answer(answer)
}

// sequences are /predict's inputs: a text, a pair, or a batch of lists of one or two texts.
type sequences struct {
	list  []texts
	batch bool
}

func (s *sequences) UnmarshalJSON(data []byte) error {
	var one texts
	if s.batch = json.Unmarshal(data, &one) != nil; !s.batch && len(one) > 0 {
		s.list = []texts{one}
	} else if err := json.Unmarshal(data, &s.list); err != nil {
		return err
	}
	for _, sequence := range s.list {
		if len(sequence) != 1 && len(sequence) != 2 {
			return errors.New(`inputs is a text, a pair ["a", "b"], or a batch of either, as in [["a"], ["b", "c"]]`)
		}
	}
	return nil
}

type teiPrediction struct {
	Score float32 `json:"score"`
	Label string  `json:"label"`
}

func (r *request) teiPredict() error {
	var q struct {
		teiCommon
		Inputs sequences
	}
	if err := r.decode(r.body, &q); err != nil {
		return err
	}
	opts, err := q.options()
	if err != nil {
		return err
	}
	v, err := r.useText(cmp.Or(r.PathValue("model"), q.Model), text.Classification, text.Reranking)
	if err != nil {
		return err
	}
	var (
		joined, singles []string
		pairs           [][2]string
	)
	for _, sequence := range q.Inputs.list {
		if joined = append(joined, strings.Join(sequence, "")); len(sequence) == 1 {
			singles = append(singles, sequence[0])
		} else {
			pairs = append(pairs, [2]string(sequence))
		}
	}
	done, err := r.admitTexts(joined, "")
	if err != nil {
		return err
	}
	defer done()
	ofSingles, err := v.text.Classify(r.Context(), singles, opts...)
	ofPairs, pairErr := v.text.ClassifyPairs(r.Context(), pairs, opts...)
	if err = cmp.Or(err, pairErr); err != nil {
		return err
	}
	answer := make([][]teiPrediction, len(joined))
	for i, sequence := range q.Inputs.list {
		from := &ofSingles
		if len(sequence) == 2 {
			from = &ofPairs
		}
		for _, class := range (*from)[0] {
			answer[i] = append(answer[i], teiPrediction{class.Score, class.Label})
		}
		*from = (*from)[1:]
	}
	if q.Inputs.batch {
		return r.answer(answer)
	}
	return r.answer(answer[0])
}

type teiKind struct {
	Pooling string         `json:"pooling,omitempty"`
	Labels  map[int]string `json:"id2label,omitempty"`
	IDs     map[string]int `json:"label2id,omitempty"`
}

func (r *request) teiInfo() error {
	tasks, s := []text.Task{text.Embedding, text.Reranking, text.Classification}, r.server
	m, err := s.findText(r.PathValue("model"), tasks)
	if err != nil {
		return err
	}
	v, err := m.look("")
	if err != nil {
		return err
	} else if !v.does(tasks) {
		return unsupported("the model %q is for tensors, not text", m.name)
	}
	kind := teiKind{strings.ReplaceAll(strings.Join(v.info.Pooling, "+"), "lasttoken", "last_token"), map[int]string{}, map[string]int{}}
	for id, label := range v.info.Labels {
		kind.Labels[id], kind.IDs[label] = label, id
	}
	kindName := map[text.Task]string{text.Embedding: "embedding", text.Reranking: "reranker", text.Classification: "classifier"}[v.info.Task]
	return r.answer(struct {
		ID          string             `json:"model_id"`
		SHA         *string            `json:"model_sha"`
		Type        string             `json:"model_dtype"`
		Kind        map[string]teiKind `json:"model_type"`
		Requests    int                `json:"max_concurrent_requests"`
		Length      int                `json:"max_input_length"`
		BatchTokens int                `json:"max_batch_tokens"`
		Texts       int                `json:"max_client_batch_size"`
		Truncates   bool               `json:"auto_truncate"`
		Workers     int                `json:"tokenization_workers"`
		Version     string             `json:"version"`
	}{
		ID: m.name, Type: cmp.Or(map[troupe.Precision]string{troupe.PrecisionF16: "float16", troupe.PrecisionBF16: "bfloat16"}[s.opts.Precision], "float32"),
		Kind: map[string]teiKind{kindName: kind}, Requests: s.opts.Queue, Length: v.info.MaxTokens, BatchTokens: max(v.batchTokens, v.info.MaxTokens),
		Texts: maxTexts, Workers: runtime.GOMAXPROCS(0), Version: serverMetadata().Version,
	})
}
