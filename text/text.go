// Package text embeds, reranks and classifies texts with a model from Hugging Face.
//
//	model, err := text.Load(ctx, session, "all-MiniLM-L6-v2", text.Options{})
//	vectors, err := model.Embed(ctx, []string{"The kettle is boiling.", "Tea is ready."})
//
// A model is a folder with tokenizer.json, config.json, and model.onnx or onnx/model.onnx. Token
// ids are those of the tokenizers package, and pooling, normalization, prompts and the longest
// length follow the folder's sentence-transformers files.
//
// Concurrent calls share batches, in which texts are grouped by length. A text's result does not
// depend on its batch beyond rounding. If only some texts of a call fail, it returns the results
// of the others beside a [troupe.BatchErrors].
package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/text/internal/tokenizer"
)

// ErrTooLong is the cause of the [troupe.ErrInvalid] of a text that has more tokens than its
// model takes. See [Truncate].
var ErrTooLong = errors.New("too long")

// Options configure a model. A zero field takes its default.
type Options struct {
	// Precision is that of a float32 model's operations.
	Precision troupe.Precision
	// BatchTokens bounds the tokens in a batch, padding included: 16,384. A batch has room
	// for at least one text of any length.
	BatchTokens int
	// Parallel bounds the batches at once: 2, which keeps one GPU busy.
	Parallel int
}

// Task is what a model does.
type Task string

// The tasks. A model that classifies with a single label is a reranker, and can also [Model.Classify].
const (
	Embedding      Task = "embedding"
	Reranking      Task = "reranking"
	Classification Task = "classification"
)

// Info describes a model.
type Info struct {
	Task Task
	// MaxTokens is the length of the longest text or pair, with its special tokens.
	MaxTokens int
	// Vocabulary is how many tokens the tokenizer has, and TableRows how many rows the network's tallest
	// matrix has. That is its table of tokens, unless they are very few.
	Vocabulary, TableRows int
	// Dimensions is the length of an embedding.
	Dimensions int
	// Pooling has sentence-transformers' names of the modes whose results are joined, such as
	// "mean". It is empty if the ONNX file does the pooling.
	Pooling []string
	// Normalized is whether embeddings have a length of 1 unless a call says otherwise.
	Normalized bool
	// Labels names a classifier's classes.
	Labels []string
}

// Model is a loaded model. It is safe for concurrent use, and refers to no file.
type Model struct {
	settings  *settings
	tokenizer *tokenizer.Tokenizer
	network   *network
	batches   *batches
}

// Load reads a model's folder, builds it on the session's devices, and runs it once. A folder
// that asks for something which this package lacks is [troupe.ErrUnsupported].
func Load(ctx context.Context, session *troupe.Session, folder string, opts Options) (*Model, error) {
	if session == nil || min(opts.BatchTokens, opts.Parallel) < 0 {
		return nil, invalid("a text model needs a session, and limits that are not negative")
	}
	m, err := load(ctx, session, folder, opts)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	return m, nil
}

func load(ctx context.Context, session *troupe.Session, folder string, opts Options) (m *Model, err error) {
	if _, err := os.ReadDir(folder); err != nil {
		return nil, &troupe.Error{Class: troupe.ErrInvalid, Text: "a model is a folder, which `hf download --local-dir` fetches", Err: err}
	}
	m = new(Model)
	if m.settings, err = readSettings(folder); err != nil {
		return nil, err
	}
	if m.tokenizer, err = readTokenizer(folder, m.settings.lowercase); err != nil {
		return nil, err
	}
	m.settings.Vocabulary = m.tokenizer.Size()
	if m.network, err = buildNetwork(ctx, session, folder, m.settings, opts.Precision); err != nil {
		return nil, err
	}
	tokens := max(cmp.Or(opts.BatchTokens, 16384), m.settings.MaxTokens)
	m.batches = newBatches(m.network, m.settings.MaxTokens, tokens, cmp.Or(opts.Parallel, 2))
	if err := m.rehearse(ctx); err != nil {
		return nil, errors.Join(err, m.Close(context.WithoutCancel(ctx)))
	}
	return m, nil
}

// rehearse finds out at load what would fail every call, and the width of a result.
func (m *Model) rehearse(ctx context.Context) error {
	s := m.settings
	results, err := m.run(ctx, []input{{first: "a"}}, call{truncate: true})
	if err != nil {
		return err
	}
	width := len(results[0])
	if s.Task == Embedding {
		s.Dimensions = min(width, cmp.Or(s.truncateDim, width))
		return nil
	}
	if width == 1 {
		s.Task = Reranking
	}
	if len(s.Labels) == 0 {
		for i := range width {
			s.Labels = append(s.Labels, fmt.Sprint("LABEL_", i))
		}
	}
	if len(s.Labels) != width {
		return invalid("config.json has %d labels, and the model gives %d scores", len(s.Labels), width)
	}
	return nil
}

// Info describes m.
func (m *Model) Info() Info {
	info := m.settings.Info
	info.Pooling, info.Labels = slices.Clone(info.Pooling), slices.Clone(info.Labels)
	return info
}

// Close is [troupe.Model.Close].
func (m *Model) Close(ctx context.Context) error {
	if m == nil {
		return nil
	}
	return m.network.model.Close(ctx)
}

func invalid(format string, args ...any) error {
	return driver.Errorf(troupe.ErrInvalid, format, args...)
}

func unsupported(format string, args ...any) error {
	return driver.Errorf(troupe.ErrUnsupported, format, args...)
}
