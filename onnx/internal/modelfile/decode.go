// Package modelfile reads ONNX files and their tensors. It allocates in proportion
// to the bytes that exist, whatever sizes they declare.
package modelfile

import (
	"bytes"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
)

const (
	// MaxBytes is protobuf's own bound on a message.
	MaxBytes = 1<<31 - 1
	// maxItems bounds a file's messages and strings: two bytes in a file can stand
	// for two hundred in memory.
	maxItems = 1 << 19
	// maxNesting bounds messages within messages, of which a branch of If takes three.
	maxNesting = 100
	// windowBytes is how much of a file is parsed at once.
	windowBytes = 32 << 10
)

func invalid(format string, args ...any) error {
	return driver.Errorf(driver.ErrInvalid, format, args...)
}

func unsupported(format string, args ...any) error {
	return driver.Errorf(driver.ErrUnsupported, format, args...)
}

// Decode parses a model. The result shares no memory with data.
func Decode(data []byte) (*onnxpb.Model, error) {
	return decode(bytes.NewReader(data), len(data), windowBytes)
}

func decode(file io.ReaderAt, size, window int) (*onnxpb.Model, error) {
	if size > MaxBytes {
		return nil, invalid("an ONNX file has less than 2 GiB")
	}
	const pointer = "version https://git-lfs"
	p := &parser{file: file, window: window, countOnly: true}
	if start, err := p.read(0, min(size, len(pointer))); err != nil {
		return nil, err
	} else if string(start) == pointer {
		return nil, invalid("it is a Git LFS pointer, not the model: run git lfs pull")
	}
	if err := p.message(new(onnxpb.Model).ProtoReflect(), 0, size, maxNesting); err != nil {
		return nil, err
	}
	model := new(onnxpb.Model)
	p.countOnly, p.items = false, 0
	if err := p.message(model.ProtoReflect(), 0, size, maxNesting); err != nil {
		return nil, err
	}
	if model.Graph == nil || len(model.Opsets) == 0 {
		return nil, invalid("it is cut short, or not an ONNX model: it lacks a graph or an opset")
	}
	return model, nil
}

// countItems counts what decoding would allocate, up to the first fault in data.
func countItems(data []byte, message protoreflect.MessageDescriptor, depth int) (items int) {
	if depth == 0 {
		return maxItems + 1
	}
	for len(data) > 0 && items <= maxItems {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := message.Fields().ByNumber(number); field != nil && kind == protowire.BytesType {
			if items++; field.Message() != nil {
				_, _, tag := protowire.ConsumeTag(data)
				body, _ := protowire.ConsumeBytes(data[tag:])
				items += countItems(body, field.Message(), depth-1)
			}
		}
		data = data[size:]
	}
	return items
}
