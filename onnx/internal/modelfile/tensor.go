package modelfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"unsafe"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
)

// MaxRank bounds a tensor's dimensions.
const MaxRank = 32

var elementNames = []string{
	"undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
	"float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16",
}

var types = map[int32]ir.Type{
	onnxpb.Float32: ir.Float32, onnxpb.Float16: ir.Float16, onnxpb.BFloat16: ir.BFloat16,
	onnxpb.Int64: ir.Int64, onnxpb.Int32: ir.Int32, onnxpb.Int8: ir.Int8, onnxpb.Uint8: ir.Uint8, onnxpb.Bool: ir.Bool,
}

// Type translates an element type that operators can work on.
func Type(element int32) (troupe.Type, error) {
	if t, ok := types[element]; ok {
		return troupe.Type(t), nil
	}
	name := fmt.Sprint(element)
	if element >= 0 && int(element) < len(elementNames) {
		name = elementNames[element]
	}
	return 0, unsupported("element type %s", name)
}

// Reader reads the tensors of one model.
type Reader struct {
	// Folder holds external data. With nil, a tensor that has any is refused.
	Folder fs.FS
	// taken counts the bytes read from each external file.
	taken map[string]int64
}

// Tensor returns t's contents, which are aligned for their elements and may share memory with t.
func (r *Reader) Tensor(t *onnxpb.Tensor) (ir.Tensor, error) {
	if t.Segment != nil {
		return ir.Tensor{}, unsupported("a tensor in segments")
	}
	element, errType := Type(t.GetElement())
	shape, count, errShape := measure(t.Dims)
	if err := cmp.Or(errType, errShape); err != nil {
		return ir.Tensor{}, err
	}
	result := ir.Tensor{Type: ir.Type(element), Shape: shape, Data: t.Raw}
	listed, size, external := listedIn(t, result.Type), count*result.Type.Size(), t.GetLocation() == onnxpb.External
	var err error
	switch {
	case len(listed) > 0 && (external || len(t.Raw) > 0), external && len(t.Raw) > 0:
		err = invalid("it has its data in two forms")
	case external:
		result.Data, err = r.external(t.External, int64(size))
	case len(t.Raw)+len(listed) != size:
		err = invalid("its shape %v needs %d bytes, and it has %d", shape, size, len(t.Raw)+len(listed))
	case len(listed) > 0:
		result.Data = listed
	case uintptr(unsafe.Pointer(unsafe.SliceData(t.Raw)))%uintptr(result.Type.Size()) != 0:
		// Protobuf allocates the small ones, and promises no alignment.
		result.Data = ir.NewData(size)
		copy(result.Data, t.Raw)
	}
	return result, err
}

// listedIn returns the elements that t has as a list. Narrow ones are each the low bits of an int32.
func listedIn(t *onnxpb.Tensor, element ir.Type) (data []byte) {
	switch element {
	case ir.Float32:
		return launch.Bytes(t.Floats)
	case ir.Int64:
		return launch.Bytes(t.Int64S)
	}
	data = ir.NewData(len(t.Int32S) * element.Size())[:0]
	for i := range t.Int32S {
		data = append(data, launch.Bytes(t.Int32S[i : i+1])[:element.Size()]...)
	}
	return data
}

func measure(dims []int64) (shape []int, count int, err error) {
	if len(dims) > MaxRank {
		return nil, 0, invalid("it has %d dimensions, and the limit is %d", len(dims), MaxRank)
	}
	if !slices.Contains(dims, 0) {
		count = 1
	}
	for _, dim := range dims {
		if dim < 0 || dim > ir.MaxElements || int64(count)*dim > ir.MaxElements {
			return nil, 0, invalid("its shape %v is negative or has more than %d elements", dims, ir.MaxElements)
		}
		shape, count = append(shape, int(dim)), count*int(dim)
	}
	return shape, count, nil
}
