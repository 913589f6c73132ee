package ir

import (
	"reflect"
	"slices"

	"github.com/troupe/troupe/internal/base/half"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Type is the type of a tensor's elements.
type Type uint8

// The element types. Their numbers cross the network, so only append.
const (
	Int8 Type = iota + 1
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	Float16
	BFloat16
	Bool
)

var types = []launch.Type{
	{},
	launch.TypeFor[int8](), launch.TypeFor[int16](), launch.TypeFor[int32](), launch.TypeFor[int64](),
	launch.TypeFor[uint8](), launch.TypeFor[uint16](), launch.TypeFor[uint32](), launch.TypeFor[uint64](),
	launch.TypeFor[float32](), launch.TypeFor[float64](), launch.TypeFor[complex64](), launch.TypeFor[complex128](),
	launch.TypeFor[half.F16](), launch.TypeFor[half.BF16](), launch.TypeFor[bool](),
}

// TypeOf returns the Type of a Go type, or zero.
func TypeOf(t reflect.Type) Type {
	switch t {
	case types[Float16].Type:
		return Float16
	case types[BFloat16].Type:
		return BFloat16
	}
	return Type(1 + slices.IndexFunc(types[1:], func(known launch.Type) bool { return known.Kind() == t.Kind() }))
}

// Valid reports whether t is one of the element types.
func Valid(t Type) bool { return t > 0 && int(t) < len(types) }

// Describe returns t as launches see it.
func Describe(t Type) launch.Type { return types[t] }

// Size returns the bytes of one element.
func (t Type) Size() int {
	if !Valid(t) {
		return 0
	}
	return types[t].Size
}

func (t Type) String() string {
	switch {
	case !Valid(t):
		return "no type"
	case t == Float16:
		return "float16"
	case t == BFloat16:
		return "bfloat16"
	}
	return types[t].String()
}

// Tensor is an array on the host, or on a device if Region is set.
type Tensor struct {
	Type   Type
	Shape  []int
	Data   []byte
	Region *ledger.Region
	// Pinned, unless nil, is the memory that Data is the start of.
	Pinned *ledger.Pinned
}

// MaxBytes bounds a tensor, far above any device and below any overflow.
const MaxBytes = 1 << 46

// Bytes returns the size of a tensor, or false if a dimension is negative or the
// size is past MaxBytes.
func Bytes(t Type, shape []int) (int, bool) {
	if slices.ContainsFunc(shape, func(n int) bool { return n < 0 }) {
		return 0, false
	}
	if slices.Contains(shape, 0) {
		return 0, true
	}
	size := t.Size()
	for _, n := range shape {
		if size > MaxBytes/n {
			return 0, false
		}
		size *= n
	}
	return size, true
}

// Holds returns the bytes that t really has.
func (t *Tensor) Holds() int {
	if t.Region != nil {
		return t.Region.Size
	}
	return len(t.Data)
}

// NewData returns zeroed bytes that are aligned for any element.
func NewData(size int) []byte { return launch.Bytes(make([]uint64, (size+7)/8))[:size:size] }
