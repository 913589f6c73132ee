package troupe

import (
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/base/half"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/messages"
)

// Type is the type of a tensor's elements.
type Type = messages.Type

// The types, one for each [Element].
const (
	Int8       = Type(ir.Int8)
	Int16      = Type(ir.Int16)
	Int32      = Type(ir.Int32)
	Int64      = Type(ir.Int64)
	Uint8      = Type(ir.Uint8)
	Uint16     = Type(ir.Uint16)
	Uint32     = Type(ir.Uint32)
	Uint64     = Type(ir.Uint64)
	Float32    = Type(ir.Float32)
	Float64    = Type(ir.Float64)
	Complex64  = Type(ir.Complex64)
	Complex128 = Type(ir.Complex128)
	Float16    = Type(ir.Float16)
	BFloat16   = Type(ir.BFloat16)
	Bool       = Type(ir.Bool)
)

// F16 is an element of the type [Float16]: the bits of an IEEE 754 half-precision number.
// Its method Float32 returns its value.
type F16 = half.F16

// ToF16 rounds x to the nearest [F16].
func ToF16(x float32) F16 { return half.ToF16(x) }

// BF16 is an element of the type [BFloat16]: the upper half of the bits of a float32.
// Its method Float32 returns its value.
type BF16 = half.BF16

// ToBF16 rounds x to the nearest [BF16].
func ToBF16(x float32) BF16 { return half.ToBF16(x) }

func typeOf[T Element]() ir.Type { return ir.TypeOf(reflect.TypeFor[T]()) }

// Tensor is a row-major array that goes into a graph or comes out of one: a slice
// or a buffer, with a shape. Its methods are Type and Shape.
type Tensor = messages.Tensor

func wrap(t ir.Tensor) Tensor { return opaque.Wrap[Tensor](t) }
func raw(t Tensor) ir.Tensor  { return opaque.Open(t) }

// Tensors holds tensors by the names of a graph's inputs and outputs.
type Tensors = messages.Tensors

// NewTensor returns data, not copied, with the given shape. With none it is a
// single number. Whether the two agree is checked where the tensor is used.
func NewTensor[T Element](data []T, shape ...int) Tensor {
	return wrap(ir.Tensor{Type: typeOf[T](), Shape: slices.Clone(shape), Data: launch.Bytes(data)})
}

// Tensor returns b with a shape. A run that is given it goes to b's device, reads or
// writes it there, and is ordered with other work on it.
func (b *Buffer[T]) Tensor(shape ...int) Tensor {
	if b.memory().check() != nil {
		return Tensor{}
	}
	return wrap(ir.Tensor{Type: typeOf[T](), Shape: slices.Clone(shape), Region: &b.v.Region})
}

// Data returns the elements of a tensor on the host, not copied. It returns nil if
// they are not of type T, or are on a device.
func Data[T Element](t Tensor) []T {
	if raw(t).Type != typeOf[T]() {
		return nil
	}
	return launch.Slice[T](raw(t).Data)
}

// checkTensor makes sure that t holds what its shape says.
func checkTensor(t ir.Tensor) error {
	if t.Type == 0 {
		return invalid("the tensor is empty: make it with NewTensor")
	}
	if t.Pinned != nil && t.Pinned.Bytes() == nil {
		return invalid("its pinned memory has been freed")
	}
	if size, ok := ir.Bytes(t.Type, t.Shape); !ok || size != t.Holds() {
		return invalid("it has %d elements, which do not fill the shape %v", t.Holds()/t.Type.Size(), t.Shape)
	}
	return nil
}

// cloneTensor copies a tensor that is on the host.
func cloneTensor(t ir.Tensor) ir.Tensor {
	if t.Pinned != nil {
		if !t.Pinned.Hold() {
			return t // which checkTensor refuses
		}
		defer t.Pinned.Release()
	}
	if t.Region == nil {
		data := ir.NewData(len(t.Data))
		copy(data, t.Data)
		t.Data, t.Pinned = data, nil
	}
	return t
}
