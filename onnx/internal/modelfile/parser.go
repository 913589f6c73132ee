package modelfile

import (
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
)

// parser unmarshals a file a window at a time, so that the file is never in memory beside its tensors.
// It relies on protobuf's rule that parsing a message's fields in pieces and merging them gives the whole.
type parser struct {
	file io.ReaderAt
	// window has room for a tag and a varint at least.
	window int
	// countOnly leaves out all that would allocate much, so that a file past the limits is refused cheaply.
	countOnly bool

	items  int
	buffer []byte
}

// message merges into m the fields that lie between two offsets.
func (p *parser) message(m protoreflect.Message, at, end, depth int) error {
	for at < end {
		data, err := p.read(at, min(end-at, p.window))
		if err != nil {
			return err
		}
		size := wholeFields(data)
		if size > 0 {
			err = p.merge(m, data[:size], depth)
		} else {
			size, err = p.longField(m, data, at, end, depth)
		}
		if err != nil {
			return err
		}
		at += size
	}
	return nil
}

// wholeFields returns the size of the fields that end within data.
func wholeFields(data []byte) (size int) {
	for {
		_, _, n := protowire.ConsumeField(data[size:])
		if n < 0 {
			return size
		}
		size += n
	}
}

// longField parses a field that starts with head and does not end there. It returns how many bytes it has dealt with.
func (p *parser) longField(m protoreflect.Message, head []byte, at, end, depth int) (int, error) {
	number, kind, tag := protowire.ConsumeTag(head)
	if kind == protowire.StartGroupType { // which declares no length
		return end - at, p.readAndMerge(m, at, end-at, depth)
	}
	length, prefix := protowire.ConsumeVarint(head[max(tag, 0):])
	body := at + tag + prefix
	if kind != protowire.BytesType || prefix < 0 || length > uint64(end-body) {
		return end - at, p.merge(m, head, depth) // which reports the damage
	}
	size := tag + prefix + int(length)
	switch field := m.Descriptor().Fields().ByNumber(number); {
	case field == rawData():
		if err := p.count(1); err != nil || p.countOnly {
			return size, err
		}
		data := ir.NewData(int(length))
		m.Set(field, protoreflect.ValueOfBytes(data))
		return size, p.fill(data, body)
	case field == nil || field.Message() == nil:
		return size, p.readAndMerge(m, at, size, depth)
	case depth == 1 || p.count(1) != nil:
		return 0, tooManyItems()
	case field.IsList():
		return size, p.message(m.Mutable(field).List().AppendMutable().Message(), body, at+size, depth-1)
	default:
		return size, p.message(m.Mutable(field).Message(), body, at+size, depth-1)
	}
}

func rawData() protoreflect.FieldDescriptor {
	return (*onnxpb.Tensor)(nil).ProtoReflect().Descriptor().Fields().ByName("raw")
}

func (p *parser) readAndMerge(m protoreflect.Message, at, size, depth int) error {
	data, err := p.read(at, size)
	if err != nil {
		return err
	}
	return p.merge(m, data, depth)
}

func (p *parser) merge(m protoreflect.Message, fields []byte, depth int) error {
	if err := p.count(countItems(fields, m.Descriptor(), depth)); err != nil || p.countOnly {
		return err
	}
	if err := (proto.UnmarshalOptions{Merge: true, DiscardUnknown: true}).Unmarshal(fields, m.Interface()); err != nil {
		return damaged(err)
	}
	return nil
}

func (p *parser) count(items int) error {
	if p.items += items; p.items > maxItems {
		return tooManyItems()
	}
	return nil
}

// read returns bytes that last until its next call.
func (p *parser) read(at, size int) ([]byte, error) {
	if size > len(p.buffer) {
		p.buffer = make([]byte, size)
	}
	return p.buffer[:size], p.fill(p.buffer[:size], at)
}

func (p *parser) fill(data []byte, at int) error {
	switch n, err := p.file.ReadAt(data, int64(at)); {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF): // the file has shrunk since it was opened
		return damaged(io.ErrUnexpectedEOF)
	default:
		return err
	}
}

func damaged(cause error) error {
	return &driver.Error{Class: driver.ErrInvalid, Text: "it is cut short, or not an ONNX model", Err: cause}
}

func tooManyItems() error {
	return unsupported("the model has more than %d nodes, names, attributes and other items, or they nest more than %d deep", maxItems, maxNesting)
}
