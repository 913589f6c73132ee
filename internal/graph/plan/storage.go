package plan

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// whereabouts says which sides hold the current contents of some bytes.
type whereabouts uint8

const (
	onDevice whereabouts = 1 << iota
	onHost
)

// contents is what lowering knows of a storage on the device.
type contents struct {
	where ranges[whereabouts]
	// mirror is the storage's twin in pinned memory, plus one, once it has one.
	mirror int
}

func (l *lowering) newStorage(space Space, index, size int) Ref {
	l.Storages, l.contents = append(l.Storages, Storage{Space: space, Index: index, Size: size}), append(l.contents, contents{})
	return Ref{len(l.Storages) - 1, 0, size}
}

// mirror returns the pinned twin of ref.
func (l *lowering) mirror(ref Ref) Ref {
	if l.contents[ref.Storage].mirror == 0 {
		twin := l.newStorage(Pinned, 0, l.Storages[ref.Storage].Size)
		l.contents[ref.Storage].mirror = twin.Storage + 1
	}
	return Ref{l.contents[ref.Storage].mirror - 1, ref.Offset, ref.Size}
}

func (l *lowering) wrote(ref Ref, side whereabouts) {
	l.contents[ref.Storage].where.each(ref, func(_ Ref, w *whereabouts) { *w = side })
}

// fetch adds the transfers that bring ref to a side. It reports false if part of
// ref has never been written.
func (l *lowering) fetch(ref Ref, side whereabouts, name string) bool {
	var missing []Ref
	written := true
	l.contents[ref.Storage].where.each(ref, func(part Ref, w *whereabouts) {
		written = written && *w != 0
		if n := len(missing) - 1; *w&side != 0 {
			return
		} else if n >= 0 && missing[n].Offset+missing[n].Size == part.Offset {
			missing[n].Size += part.Size
		} else {
			missing = append(missing, part)
		}
		*w |= side
	})
	for _, part := range missing {
		switch {
		case side == onDevice:
			l.move(Upload, -1, name, l.mirror(part), part)
		case l.unbroken:
			l.move(Return, -1, name, part, l.mirror(part))
		default:
			l.move(Download, -1, name, part, l.mirror(part))
		}
	}
	return written
}

func (l *lowering) move(kind Kind, node int, name string, src, dst Ref) {
	if src.Size > 0 {
		l.Steps = append(l.Steps, Step{Kind: kind, Node: node, Name: name, Uses: []Use{{src, ledger.Read}, {dst, ledger.Write}}})
	}
}

// place gives every value its storage.
func (l *lowering) place() error {
	g := l.graph
	placed := make([]bool, len(g.Values))
	l.Storages = make([]Storage, 0, len(g.Values)+len(g.Inputs)+len(g.Outputs)+1)
	own := func(v int, space Space, index int) {
		l.Refs[v], placed[v] = l.newStorage(space, index, l.Refs[v].Size), true
	}
	if l.unbroken {
		l.packParcel(placed)
	}
	l.Inputs = make([]Ref, len(g.Inputs))
	for i, in := range g.Inputs {
		ref := &l.Refs[in.Value]
		switch {
		case l.request.DeviceInputs[i]:
			own(in.Value, DeviceInput, i)
			l.wrote(*ref, onDevice)
			continue
		case !placed[in.Value]:
			own(in.Value, Arena, 0)
		}
		if l.wrote(*ref, onHost); marked(l.request.PinnedInputs, i) {
			// It goes first, so that no recording holds the caller's memory.
			caller := l.newStorage(PinnedInput, i, ref.Size)
			l.contents[ref.Storage].mirror = caller.Storage + 1
			l.fetch(*ref, onDevice, in.Name)
		} else {
			l.Inputs[i] = l.mirror(*ref)
		}
	}
	l.sendParcel()
	l.nestConcats(placed, func(v int) { own(v, Arena, 0) })
	for i := range g.Values {
		switch v := &g.Values[i]; {
		case placed[i]:
		case v.Role == ir.Constant:
			own(i, Constant, i)
			l.wrote(l.Refs[i], onDevice)
		case v.Role == ir.Temp:
			own(i, Arena, 0)
		default:
			root := l.Refs[v.Root]
			offset, ok := l.count(v.Offset)
			if offset *= v.Type.Size(); !ok || offset+l.Refs[i].Size > root.Size {
				return ir.Invalid("node", v.Name, "the view is out of bounds")
			}
			l.Refs[i].Storage, l.Refs[i].Offset = root.Storage, root.Offset+offset
		}
	}
	return nil
}

// nestConcats places the parts of each concatenation inside its result, where
// nobody could tell: the part is a whole value and final by then, and nothing else writes the result.
func (l *lowering) nestConcats(placed []bool, own func(value int)) {
	g := l.graph
	if !g.Has(ir.Concat) {
		return
	}
	lastWrite, writes := make([]int, len(g.Values)), make([]int, len(g.Values))
	for position, i := range g.Order {
		for _, u := range g.Nodes[i].Uses {
			if u.Mode&ledger.Write != 0 && g.Nodes[i].Kind != ir.View {
				lastWrite[g.Values[u.Value].Root] = position
				writes[g.Values[u.Value].Root]++
			}
		}
	}
	for position, i := range slices.Backward(g.Order) {
		n := &g.Nodes[i]
		if n.Kind != ir.Concat || g.Values[n.Uses[len(n.Uses)-1].Value].Role != ir.Temp {
			continue
		}
		parts, result := n.Uses[:len(n.Uses)-1], n.Uses[len(n.Uses)-1].Value
		if !placed[result] {
			own(result)
		}
		if writes[result] != 1 || l.rows(n) != 1 || l.Refs[result].Size == 0 || l.env.Eval(n.Absent) != 0 {
			continue
		}
		at := l.Refs[result]
		for _, part := range parts {
			root := g.Values[part.Value].Root
			at.Size = l.Refs[part.Value].Size
			if g.Values[root].Role == ir.Temp && !placed[root] && l.Refs[root].Size == at.Size && lastWrite[root] < position {
				l.Refs[root], placed[root] = at, true
			}
			at.Offset += at.Size
		}
	}
}

// rows returns how many separate stretches each part of a concatenation fills.
func (l *lowering) rows(n *ir.Node) int {
	rows := 1
	for _, dim := range l.Shapes[n.Uses[len(n.Uses)-1].Value][:n.Axis] {
		rows *= dim
	}
	return rows
}
