package serve

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/text"
)

// loadTimeout keeps a device that never comes back from holding up every other model's changes.
const loadTimeout = 10 * time.Minute

// version is a model that has been loaded and warmed, in a session of its own. It has either
// a network or a text model.
type version struct {
	listing
	// label is its number or, for a text model, when its files were last changed.
	label    string
	modified time.Time
	folder   string
	files    []string
	users    sync.WaitGroup

	session *troupe.Session
	network *network
	text    *text.Model
	info    text.Info
	// batchTokens is the size of a text model's batches.
	batchTokens int
}

func (v *version) name() string { return strconv.FormatInt(v.number, 10) }

// kind is what clients rely on across versions.
func (v *version) kind() string {
	if v.text == nil {
		return "tensors"
	}
	return string(v.info.Task)
}

// optionalFiles change results, and a model loads without them. So their absence is how a
// copy that has stalled may look.
var optionalFiles = []string{
	"config.pbtxt", "modules.json", "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json", "tokenizer_config.json",
}

// halfReplaces reports whether v is old's folder with a new vocabulary in only one of its tokenizer and its network,
// and one that does not match the other's.
func (v *version) halfReplaces(old *version) bool {
	newTokens, newTable := v.info.Vocabulary != old.info.Vocabulary, v.info.TableRows != old.info.TableRows
	return v.folder == old.folder && newTokens != newTable && v.info.Vocabulary != v.info.TableRows
}

func (m *model) loadVersion(ctx context.Context, l *layout, listed listing, c *config) (*version, error) {
	const remedy = "if that is meant, remove the model first"
	if listed.arriving != "" {
		return nil, invalid("it looks half copied, since it has %s; if no copy is under way, remove that", listed.arriving)
	}
	serving := m.latest()
	for _, name := range optionalFiles {
		if serving != nil && slices.Contains(serving.files, name) && !slices.Contains(l.files, name) {
			return nil, invalid("it looks half copied, since it no longer has %s; %s", name, remedy)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	v := &version{listing: listed, modified: l.modified, folder: l.folder, files: l.files}
	var err error
	// The session's name is what its runs are counted under.
	if v.session, err = m.repo.rt.NewSession(ctx, troupe.SessionOptions{Name: m.name}); err != nil {
		return nil, err
	}
	err = fault.Guard(troupe.ErrFailed, func() error { return v.load(ctx, m.repo, l, c) })
	if err == nil && serving != nil && serving.kind() != v.kind() {
		err = invalid("it is for %s, and the version that serves is for %s; %s", v.kind(), serving.kind(), remedy)
	} else if err == nil && serving != nil && v.halfReplaces(serving) {
		err = invalid("it looks half copied, since its tokenizer has %d tokens and its network %d; %s", v.info.Vocabulary, v.info.TableRows, remedy)
	}
	if err != nil {
		m.repo.retire(v)
		return nil, err
	}
	if len(v.info.Pooling) > 0 && !slices.Contains(l.files, "modules.json") && !slices.Contains(l.files, "1_Pooling/config.json") {
		m.repo.log.Warn("the model names no pooling, so it gets the mean; for another, add 1_Pooling/config.json", zap.String("model", m.name))
	}
	return v, nil
}

func (v *version) load(ctx context.Context, p *repository, l *layout, c *config) (err error) {
	// A device has one batch to run and the next at hand. More would only make the batches smaller.
	devices := p.rt.Devices()
	parallel := 2 * max(len(devices), 1)
	if l.numbered {
		v.label = v.name()
		v.network, err = loadNetwork(ctx, v.session, l.folder, filepath.Join(l.folder, v.name()), c, p.opts, parallel)
		return err
	}
	// A processor gains nothing from a larger batch, and its callers would wait longer.
	v.label, v.batchTokens = l.modified.UTC().Format(time.RFC3339), 2048
	if slices.ContainsFunc(devices, func(d *troupe.Device) bool { return !d.Info().Software }) {
		v.batchTokens = 16384
	}
	v.text, err = text.Load(ctx, v.session, l.folder, text.Options{Precision: p.opts.Precision, BatchTokens: v.batchTokens, Parallel: parallel})
	if err == nil {
		v.info = v.text.Info()
	}
	return err
}
