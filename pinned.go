package troupe

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Pinned is host memory for a run's inputs and destinations, which devices copy to and from
// directly. Unlike a [HostBuffer] it belongs to no device: it suits any run, isolated or not,
// and outlives restarts. Each device pins it when it is first used there, so keep it for many runs.
type Pinned[T Element] struct {
	memory *ledger.Pinned
	size   int
}

// AllocPinned returns n zeros, which the caller must [Pinned.Free]. A process may have a
// quarter of the machine's memory in them, and then gets [ErrOutOfMemory].
func AllocPinned[T Element](n int) (*Pinned[T], error) {
	size, err := sizeOf(launch.TypeFor[T](), n)
	if err != nil {
		return nil, err
	}
	memory, err := ledger.NewPinned(size)
	if err != nil {
		return nil, err
	}
	return &Pinned[T]{memory, size}, nil
}

// Data returns the elements, or nil after Free. Go's garbage collector does not keep them:
// touching a slice of them after Free ends the process.
func (p *Pinned[T]) Data() []T { return launch.Slice[T](p.bytes()) }

func (p *Pinned[T]) bytes() []byte {
	if p == nil || p.memory == nil {
		return nil
	}
	all := p.memory.Bytes()
	return all[:min(p.size, len(all))]
}

// Tensor returns as many of p's first elements as the shape has, not copied. Whether there
// are that many is checked where the tensor is used.
func (p *Pinned[T]) Tensor(shape ...int) Tensor {
	if p == nil || p.memory == nil {
		return Tensor{}
	}
	t := ir.Tensor{Type: typeOf[T](), Shape: slices.Clone(shape), Data: p.bytes(), Pinned: p.memory}
	if size, ok := ir.Bytes(t.Type, shape); ok && size < len(t.Data) {
		t.Data = t.Data[:size]
	}
	return wrap(t)
}

// Free gives the memory back once no run is using it. It never waits, and does nothing if called
// again. A run with a tensor of p that has yet to start is [ErrInvalid].
func (p *Pinned[T]) Free() {
	if p != nil && p.memory != nil {
		p.memory.Free()
	}
}

// holdPinned keeps the tensors' pinned memory until release is called. What has been freed
// already is left for checkTensor to refuse.
func holdPinned(in Tensors) (release func()) {
	var held []*ledger.Pinned
	for _, t := range in {
		if memory := raw(t).Pinned; memory != nil && memory.Hold() {
			held = append(held, memory)
		}
	}
	return func() {
		for _, memory := range held {
			memory.Release()
		}
	}
}
