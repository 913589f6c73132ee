// Package variable is the host's copy of the tensors that a service changes between runs. That
// copy is the truth: an update ends here, and devices fetch what they have missed.
package variable

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
)

// Variable is a tensor whose first dimension may change, up to a capacity.
type Variable struct {
	Name string
	Type ir.Type
	// Row is the shape without its first dimension, and Capacity the most that this can be.
	Row      []int
	Capacity int
	// Order rises with each variable that its store defines.
	Order uint64

	rowSize  int
	contents Contents // guarded by the store's lock
}

// Room returns the bytes of v at its capacity.
func (v *Variable) Room() int { return v.Capacity * v.rowSize }

// Shape returns that of contents of the given size.
func (v *Variable) Shape(size int) []int { return append([]int{size / v.rowSize}, v.Row...) }

// Store holds variables by name. Each update makes a new version of them all.
type Store struct {
	limit int
	// writing is held for the whole of an update, and mu only to publish it, so a large one holds up no run.
	writing chan struct{}
	defined uint64 // guarded by writing

	mu      sync.Mutex
	version uint64
	names   map[string]*Variable // nil once closed
}

// NewStore returns a store for up to limit variables.
func NewStore(limit int) *Store {
	return &Store{limit: limit, writing: make(chan struct{}, 1), names: map[string]*Variable{}}
}

// Close refuses later updates, and lets go of the variables.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.names = nil
}

// Version returns the latest. It is 0 before the first update.
func (s *Store) Version() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Snapshot returns the contents of some variables at one version, the latest.
func (s *Store) Snapshot(variables []*Variable) (uint64, []Contents) {
	contents := make([]Contents, len(variables))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, v := range variables {
		contents[i] = v.contents
	}
	return s.version, contents
}

// Find returns the variable of a name, or nil.
func (s *Store) Find(name string) *Variable {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.names[name]
}

func errClosed() error { return driver.Errorf(driver.ErrClosed, "the session has been closed") }

// Resolve returns the variable for each of g's inputs, with nil for those that a run gives. If
// g declares none, it returns nil.
func (s *Store) Resolve(g *ir.Graph) (variables []*Variable, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, in := range g.Inputs {
		declared, v := &g.Values[in.Value], s.names[in.Name]
		switch {
		case !declared.Variable:
			continue
		case s.names == nil:
			return nil, errClosed()
		case v == nil:
			return nil, errUnknown(in.Name)
		case !v.suits(declared):
			return nil, ir.Invalid("variable", in.Name, "the graph declares %s%v, and it holds up to %s%v", declared.Type, declared.Shape, v.Type, v.Shape(v.Room()))
		case variables == nil:
			variables = make([]*Variable, len(g.Inputs))
		}
		variables[i] = v
	}
	return variables, nil
}

// suits leaves to each run what depends on symbols or on v's length.
func (v *Variable) suits(declared *ir.Value) bool {
	if declared.Type != v.Type || len(declared.Shape) != 1+len(v.Row) {
		return false
	}
	for d, most := range v.Shape(v.Room()) {
		if n, fixed := declared.Shape[d].Constant(); fixed && (n > float64(most) || d > 0 && n != float64(most)) {
			return false
		}
	}
	return true
}

func errUnknown(name string) error {
	return ir.Invalid("variable", name, "the session has no variable of that name")
}

// Update makes the edits, in order, as one new version, and returns the first row that each has
// written. After an error nothing has changed.
func (s *Store) Update(ctx context.Context, edits []Edit) (rows []int, err error) {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.mu.Lock()
	d := draft{store: s, stamp: s.version + 1, names: s.names, changed: map[*Variable]*Contents{}}
	if s.mu.Unlock(); d.names == nil {
		return nil, errClosed()
	}
	rows = make([]int, len(edits))
	for i := range edits {
		if rows[i], err = d.apply(ctx, &edits[i]); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	} else if s.names == nil {
		return nil, errClosed()
	}
	s.version, s.names = d.stamp, d.names
	for v, contents := range d.changed {
		v.contents = *contents
	}
	return rows, nil
}

// draft is a version that nobody else can see yet.
type draft struct {
	store   *Store
	stamp   uint64
	changed map[*Variable]*Contents
	// names is the store's own map until renamed is set.
	names   map[string]*Variable
	renamed bool
}

func (d *draft) contents(v *Variable) *Contents {
	if d.changed[v] == nil {
		d.changed[v] = new(v.contents) // only the writer changes it
	}
	return d.changed[v]
}

// rename returns the names, for the draft to change.
func (d *draft) rename() map[string]*Variable {
	if !d.renamed {
		d.names, d.renamed = maps.Clone(d.names), true
	}
	return d.names
}

// write looks at ctx as it goes, since data may be gigabytes.
func (d *draft) write(ctx context.Context, c *Contents, offset int, data []byte) error {
	for piece := range slices.Chunk(data, 1<<20) {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.write(d.stamp, offset, piece)
		offset += len(piece)
	}
	return nil
}
