package messages

import (
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/variable"
)

// Type is the type of a tensor's elements. Package troupe has the constants.
type Type uint8

// Size returns the bytes of one element.
func (t Type) Size() int { return ir.Type(t).Size() }

// String returns the name of the Go type.
func (t Type) String() string { return ir.Type(t).String() }

// Tensor is a row-major array that goes into a graph or comes out of one: a slice or a
// buffer, with a shape. troupe.NewTensor makes one, and troupe.Data reads one.
type Tensor opaque.Box[ir.Tensor]

// Type returns the type of the elements.
func (t Tensor) Type() Type { return Type(opaque.Open(t).Type) }

// Shape returns the dimensions, which the caller must not change.
func (t Tensor) Shape() []int { return opaque.Open(t).Shape }

// Edit is one change to a session's variable. troupe.DefineVariable, WriteRows, AppendRows,
// SwapRows and DropVariable make one.
type Edit opaque.Box[variable.Edit]

// Tensors holds tensors by the names of a graph's inputs and outputs.
type Tensors map[string]Tensor
