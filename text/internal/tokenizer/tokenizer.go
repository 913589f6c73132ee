// Package tokenizer turns text into token ids as a Hugging Face tokenizer.json describes. The ids equal
// those of the Python package tokenizers 0.23.3, oddities included, since models were trained on them.
//
// A text is cut at its added tokens, normalized, and split into words by the pre-tokenizers. The model
// (WordPiece, BPE or Unigram) gives each word's ids, and a template puts special tokens around them.
package tokenizer

import (
	"sync"
	"unicode/utf8"

	"github.com/troupe/troupe/driver"
)

const (
	maxText = 64 << 20
	// maxKept is the longest text whose buffers are kept for another call.
	maxKept = 256 << 10
)

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	lower      bool
	added      addedTokens
	normalizer normalizers
	// words is the first pre-tokenizer, or the model if there is none.
	words stage
	// needsLead is set if a stage reads its lead.
	needsLead    bool
	model        model
	single, pair template
	scratches    *sync.Pool
}

// Limit bounds the length of an encoding.
type Limit struct {
	// Tokens is the most tokens, special ones included. 0 is no limit.
	Tokens int
	// Left cuts tokens from the start of a text rather than from its end.
	Left bool
}

// Encoding is a model's input for one text or pair. Its slices are the caller's.
type Encoding struct {
	// IDs and Types hold each token's id and type id.
	IDs, Types []int32
	// Dropped is how many tokens the limit cut off.
	Dropped int
}

// A stage takes a piece of normalized text, never empty, and passes its parts to the next stage.
// The last one appends ids to the scratch. lead is how many of the piece's first bytes stem from the
// first character of the caller's text, and may be negative.
type stage interface {
	take(s *scratch, text []byte, lead int)
}

// scratch is the state of one call.
type scratch struct {
	ids []int32
	err error

	input      []byte
	normalized [2][]byte
	// steps has an entry for each pre-tokenizer, and a last one for the normalizers.
	steps   [maxSteps + 1]stepScratch
	runes   []classedRune
	key     []byte
	symbols []symbol
	queue   mergeQueue
	lattice []latticeNode
	cache   *wordCache
}

type stepScratch struct {
	text   []byte
	search search
}

// Encode returns the tokens of a text, with the special tokens around them. It fails with
// [driver.ErrInvalid] for a text that is not UTF-8 or is above 64 MiB, and for a limit
// below the number of special tokens.
func (t *Tokenizer) Encode(text string, limit Limit) (Encoding, error) {
	room, err := limit.room(t.single.specials)
	if err != nil {
		return Encoding{}, err
	}
	s := t.borrow()
	defer t.giveBack(s, len(text))
	if t.tokenize(s, text); s.err != nil {
		return Encoding{}, s.err
	}
	kept := limit.cut(s.ids, room)
	return t.single.fill(kept, nil, len(s.ids)-len(kept)), nil
}

// EncodePair is [Tokenizer.Encode] for two texts. The limit cuts the longer one first.
func (t *Tokenizer) EncodePair(first, second string, limit Limit) (Encoding, error) {
	room, err := limit.room(t.pair.specials)
	if err != nil {
		return Encoding{}, err
	}
	s := t.borrow()
	defer t.giveBack(s, len(first)+len(second))
	t.tokenize(s, first)
	middle := len(s.ids)
	if t.tokenize(s, second); s.err != nil {
		return Encoding{}, s.err
	}
	roomA, roomB := share(room, middle, len(s.ids)-middle)
	a, b := limit.cut(s.ids[:middle], roomA), limit.cut(s.ids[middle:], roomB)
	return t.pair.fill(a, b, len(s.ids)-len(a)-len(b)), nil
}

// ID returns the id of an added token or of an entry of the vocabulary.
func (t *Tokenizer) ID(token string) (int32, bool) {
	if id, ok := t.added.ids[token]; ok {
		return id, true
	}
	return t.model.id(token)
}

// Size returns the number of ids, those of added tokens included.
func (t *Tokenizer) Size() int {
	size := t.model.size()
	for _, id := range t.added.ids {
		size = max(size, int(id)+1)
	}
	return size
}

// Lowercased returns a tokenizer that first applies Python's str.lower() to each text, as
// sentence-transformers does for do_lower_case.
func (t *Tokenizer) Lowercased() *Tokenizer {
	lowercased := *t
	lowercased.lower = true
	return &lowercased
}

func (t *Tokenizer) borrow() *scratch {
	s, ok := t.scratches.Get().(*scratch)
	if !ok {
		s = new(scratch)
	}
	s.ids, s.err = s.ids[:0], nil
	return s
}

func (t *Tokenizer) giveBack(s *scratch, textSize int) {
	if textSize > maxKept {
		*s = scratch{cache: s.cache}
	}
	t.scratches.Put(s)
}

// tokenize appends a text's ids to s.ids, or sets s.err.
func (t *Tokenizer) tokenize(s *scratch, text string) {
	switch {
	case len(text) > maxText:
		s.err = driver.Errorf(driver.ErrInvalid, "the text has %d bytes; the most is %d", len(text), maxText)
		return
	case !utf8.ValidString(text):
		s.err = driver.Errorf(driver.ErrInvalid, "the text is not UTF-8")
		return
	case t.lower:
		s.input = appendPythonLower(s.input[:0], text)
	default:
		s.input = append(s.input[:0], text...)
	}
	t.added.raw.split(s, s.input, func(piece []byte, at int) {
		lead := 0
		if t.needsLead && at == 0 {
			_, lead = utf8.DecodeRune(piece)
		}
		piece, lead = t.normalizer.run(s, piece, lead)
		t.added.normalized.split(s, piece, func(piece []byte, at int) { t.words.take(s, piece, lead-at) })
	})
}
