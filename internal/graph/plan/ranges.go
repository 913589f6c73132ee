package plan

import (
	"math"

	"github.com/google/btree"
)

// ranges maps the bytes of a storage to a T, in pieces. Its zero value maps all of
// them to the zero T.
type ranges[T comparable] struct {
	// Most storages are only ever used whole, and get by with one piece and no tree.
	only   piece[T]
	pieces *btree.BTreeG[*piece[T]]
	// recent saves a search where step after step uses one part, as they do the fault flags.
	recent *piece[T]
}

type piece[T any] struct {
	start, end int
	value      T
}

// parts returns the pieces that make up ref, in order, cutting those at its ends.
func (r *ranges[T]) parts(ref Ref, parts []*piece[T]) []*piece[T] {
	start, end := ref.Offset, ref.Offset+ref.Size
	switch {
	case start == end:
		return parts
	case r.only.end == 0:
		r.only.start, r.only.end = start, end
		return append(parts, &r.only)
	case r.pieces == nil && r.only.start == start && r.only.end == end:
		return append(parts, &r.only)
	case r.recent != nil && r.recent.start == start && r.recent.end == end:
		return append(parts, r.recent)
	case r.pieces == nil:
		r.pieces = btree.NewG(16, func(a, b *piece[T]) bool { return a.start < b.start })
		r.pieces.ReplaceOrInsert(&piece[T]{end: math.MaxInt})
		r.cut(r.only.end)
		r.cut(r.only.start).value = r.only.value
	}
	parts = append(parts, r.between(start, end)...)
	r.recent = parts[0]
	return parts
}

func (r *ranges[T]) between(start, end int) (parts []*piece[T]) {
	r.pieces.AscendRange(r.cut(start), r.cut(end), func(p *piece[T]) bool {
		parts = append(parts, p)
		return true
	})
	return parts
}

// cut makes a piece start at offset, and returns it.
func (r *ranges[T]) cut(offset int) *piece[T] {
	var before *piece[T]
	after := &piece[T]{start: offset}
	r.pieces.DescendLessOrEqual(after, func(p *piece[T]) bool {
		before = p
		return false
	})
	if before.start == offset {
		return before
	}
	after.end, after.value, before.end = before.end, before.value, offset
	r.pieces.ReplaceOrInsert(after)
	return after
}

// each calls fn for the pieces that make up ref, in order, and joins those that are
// then equal, so that one step's many parts do not slow every later step.
func (r *ranges[T]) each(ref Ref, fn func(part Ref, value *T)) {
	var last *piece[T]
	for _, p := range r.parts(ref, make([]*piece[T], 0, 1)) {
		if fn(Ref{ref.Storage, p.start, p.end - p.start}, &p.value); last == nil || last.value != p.value {
			last = p
			continue
		}
		last.end = p.end
		r.pieces.Delete(p)
	}
}

// count returns the number of pieces that make up ref.
func (r *ranges[T]) count(ref Ref) int { return len(r.parts(ref, make([]*piece[T], 0, 1))) }
