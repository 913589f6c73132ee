package vector

import (
	"math"
	"slices"
	"unsafe"

	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/graph/ir"
)

// chain is what a nest does at each row and column, as one call of a routine for each step and tile.
type chain struct {
	steps []step
	// views has the constants. A step's result is the view of its number.
	views []view
	// origins has one for each load, store, guard and coordinate, and the axes their steps.
	origins       []int32
	rows, columns axes
	folds         []int
	// A slot holds a tile's worth of a step's results, in so many lanes.
	slots, lanes int
}

type step struct {
	// op is Load, Store, Coordinate, Total or Fold, or else zero for a routine that works lane by lane.
	op      kernel.Op
	routine routine
	// gathers stands in for the routine of a load whose index and mask are its operands.
	gathers bool
	// result and args are the numbers of views.
	result    int
	args      [3]int
	low, high float32
	// narrow is set if the result is the same in every column, and so is one block in each row.
	narrow bool
	// flat is set if it is the same in every row.
	flat bool
	slot int
	// place numbers the index of a load or a store. A routine has its store's, if it may write there, or -1.
	place, buffer, width int
	// limits are those of a load's guards, whose places follow its own.
	limits []int32
}

const (
	// tileLanes keeps the few slots that are live at a time in the first-level cache.
	tileLanes = 1536
	// longestRow is the most that a fold keeps. A longer row is computed again for each.
	longestRow = 1 << 13
)

var infinity = float32(math.Inf(1))

type chainBuilder struct {
	*scope
	chain
	// viewOf has the instructions that have been added, and readers how many want each instruction.
	viewOf  map[kernel.ID]int
	readers []int
	splats  map[uint32]int
	places  []linear
}

// newChain makes the steps that a nest's stores need. If it is free, any axes may be its rows and columns.
func newChain(s *scope, free bool) *chain {
	b := &chainBuilder{scope: s, viewOf: map[kernel.ID]int{}, readers: make([]int, len(s.Instrs)), splats: map[uint32]int{}}
	for _, in := range s.Instrs {
		for _, arg := range in.Args {
			b.readers[arg]++
		}
	}
	for _, in := range s.Instrs {
		if in.Op == kernel.Store {
			store := b.access(&in)
			store.args = [3]int{b.value(in.Args[2])}
			b.add(store)
		}
	}
	if free && b.folds == nil {
		b.rows, b.columns = s.axes(b.places, kernel.Rows, kernel.Columns).split()
	} else {
		b.rows, b.columns = s.axes(b.places, kernel.Batch, kernel.Rows), s.axes(b.places, kernel.Columns)
	}
	for _, l := range b.places {
		b.origins = append(b.origins, l.origin)
	}
	if b.lanes = tileLanes; b.allocate() <= 2 {
		b.lanes *= 2
	}
	if b.folds != nil {
		b.lanes = min(max(b.lanes, whole(b.columns[0].size)), longestRow)
	}
	return &b.chain
}

// whole rounds lanes up to whole blocks.
func whole(lanes int) int { return ceilDiv(lanes, block) * block }

func (b *chainBuilder) place(id kernel.ID) int {
	b.places = append(b.places, b.linears[id])
	return len(b.places) - 1
}

func (b *chainBuilder) access(in *kernel.Instr) step {
	guards, limits, _ := b.guards(in.Args[1])
	s := step{op: in.Op, place: b.place(in.Args[0]), buffer: int(in.Imm), width: b.Buffers[in.Imm].Width, limits: limits}
	b.places = append(b.places, guards...)
	return s
}

func (b *chainBuilder) add(s step) int {
	if s.result = len(b.views); s.op == kernel.Fold {
		b.folds = append(b.folds, len(b.steps))
	}
	b.steps, b.views = append(b.steps, s), append(b.views, view{})
	return s.result
}

func (b *chainBuilder) splat(bits uint32) int {
	if _, ok := b.splats[bits]; !ok {
		lanes := new([block]uint32)
		portableCount(lanes[:], bits, 0)
		b.splats[bits], b.views = len(b.views), append(b.views, view{at: unsafe.Pointer(lanes)})
	}
	return b.splats[bits]
}

func (b *chainBuilder) float(x float32) int { return b.splat(math.Float32bits(x)) }

// value returns the view of an instruction, after adding the steps that it needs.
func (b *chainBuilder) value(id kernel.ID) int {
	if _, ok := b.viewOf[id]; !ok {
		b.viewOf[id] = b.compute(id)
	}
	return b.viewOf[id]
}

func (b *chainBuilder) compute(id kernel.ID) int {
	in := &b.Instrs[id]
	switch in.Op {
	case kernel.Const, kernel.Scalar:
		if in.Type == kernel.Bool {
			return b.splat(truth(in.Imm != 0))
		}
		return b.splat(uint32(b.linears[id].origin))
	case kernel.Bitcast:
		return b.value(in.Args[0])
	case kernel.Load:
		if _, _, guarded := b.guards(in.Args[1]); guarded && !b.linears[in.Args[0]].uneven {
			return b.add(b.access(in))
		}
		index, mask := b.value(in.Args[0]), b.value(in.Args[1])
		return b.add(step{gathers: true, args: [3]int{index, mask, mask}, buffer: int(in.Imm), width: b.Buffers[in.Imm].Width})
	case kernel.Coordinate:
		return b.add(step{op: in.Op, place: b.place(id)})
	case kernel.Total:
		return b.add(step{op: in.Op})
	case kernel.Fold:
		which, identity := foldSum, float32(0)
		switch ir.Fn(in.Imm) {
		case ir.FnMax:
			which, identity = foldMax, -infinity
		case ir.FnMin:
			which, identity = foldMin, infinity
		}
		x := b.value(in.Args[0])
		return b.add(step{op: in.Op, routine: which, args: [3]int{x, x, b.float(identity)}})
	}
	if s, ok := b.asAffine(id); ok {
		return b.add(s)
	}
	s := step{routine: routineFor[b.Instrs[in.Args[0]].Type][in.Op]}
	for i, arg := range in.Args {
		if s.args[i] = s.args[0]; arg != 0 {
			s.args[i] = b.value(arg)
		}
	}
	return b.add(s)
}

// asAffine returns one step for two or more instructions that scale, shift and clamp, in that order.
func (b *chainBuilder) asAffine(id kernel.ID) (s step, ok bool) {
	s = step{routine: affine, low: -infinity, high: infinity}
	// Only the readers that have been taken in may want an instruction.
	taken, readers := 0, b.readers[id]
	for _, high := range []bool{true, false} {
		if x, bound, is := b.asClamp(id, high); is && b.readers[id] == readers {
			if id, taken, readers = x, taken+2, 2; high {
				s.high = bound
			} else {
				s.low = bound
			}
		}
	}
	is := func(id kernel.ID, op kernel.Op, readers int) bool {
		return b.Instrs[id].Op == op && b.Instrs[id].Type == kernel.Float && b.readers[id] == readers
	}
	var scale, shift kernel.ID
	if args := b.Instrs[id].Args; is(id, kernel.Add, readers) {
		if id, shift, taken, readers = args[0], args[1], taken+1, 1; !is(id, kernel.Mul, 1) {
			id, shift = shift, id
		}
	}
	if args := b.Instrs[id].Args; is(id, kernel.Mul, readers) {
		id, scale, taken = args[0], args[1], taken+1
	}
	if taken < 2 {
		return s, false
	}
	// Only a negative zero leaves every number as it is.
	s.args = [3]int{b.value(id), b.float(1), b.splat(1 << 31)}
	for i, arg := range []kernel.ID{scale, shift} {
		if arg != 0 {
			s.args[1+i] = b.value(arg)
		}
	}
	return s, true
}

// asClamp reports whether an instruction is x, but no higher or no lower than a constant.
func (b *chainBuilder) asClamp(id kernel.ID, high bool) (x kernel.ID, bound float32, ok bool) {
	in := &b.Instrs[id]
	test, limit, x := &b.Instrs[in.Args[0]], &b.Instrs[in.Args[1]], in.Args[2]
	order := [3]kernel.ID{x, in.Args[1]}
	if high {
		order[0], order[1] = order[1], order[0]
	}
	bound = number(limit.Imm)
	return x, bound, in.Op == kernel.Select && in.Type == kernel.Float && limit.Op == kernel.Const && !math.IsNaN(float64(bound)) &&
		test.Op == kernel.Less && test.Args == order
}

// operands returns the views that a step reads.
func (s *step) operands() []int {
	switch s.op {
	case kernel.Store:
		return s.args[:1]
	case kernel.Fold, 0:
		return s.args[:]
	}
	return nil
}

// allocate finds the narrow and the flat steps, and gives each step a slot. It returns how many slots hold whole tiles.
func (b *chainBuilder) allocate() (full int) {
	makers, lastRead := make([]*step, len(b.views)), make([]int, len(b.views))
	for i := range b.steps {
		makers[b.steps[i].result] = &b.steps[i]
		for _, arg := range b.steps[i].operands() {
			lastRead[arg] = i
		}
	}
	down, across := b.rows.innermost().steps, b.columns.innermost().steps
	// A step may write over its operand only if they have one form, so slots stay with their forms.
	free := map[[2]bool][]int{}
	for i := range b.steps {
		s := &b.steps[i]
		still := func(steps []int32) bool {
			return s.op == 0 || s.op != kernel.Total && s.op != kernel.Fold && !slices.ContainsFunc(steps[s.place:][:1+len(s.limits)], moves)
		}
		s.narrow, s.flat = still(across) || s.op == kernel.Fold, still(down)
		for _, arg := range s.operands() {
			from := makers[arg]
			if from == nil {
				continue
			}
			if s.op == 0 {
				s.narrow, s.flat = s.narrow && from.narrow, s.flat && from.flat
			}
			// A long row's steps run again after its folds.
			if form := [2]bool{from.narrow, from.flat}; lastRead[arg] == i && from.op != kernel.Fold {
				free[form], lastRead[arg] = append(free[form], from.slot), -1
			}
		}
		if form := [2]bool{s.narrow, s.flat}; len(free[form]) > 0 && s.op != kernel.Fold {
			s.slot, free[form] = free[form][len(free[form])-1], free[form][:len(free[form])-1]
		} else {
			s.slot, b.slots = b.slots, b.slots+1
			if !s.narrow && !s.flat {
				full++
			}
		}
		if s.op == 0 {
			s.place = -1
		} else if from := makers[s.args[0]]; s.op == kernel.Store && s.width == 4 && from != nil && from.op == 0 && !from.gathers && !from.narrow && !from.flat {
			from.place, from.buffer = s.place, s.buffer
		}
	}
	return full
}

func moves(step int32) bool { return step != 0 }
