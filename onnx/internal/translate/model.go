// Package translate turns an ONNX model into tensor operations. It holds no kernel.
//
// Sizes, and the small tensors from which sizes are computed, are expressions, so a
// model is translated once for all shapes.
package translate

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/onnx/internal/modelfile"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
	"github.com/troupe/troupe/tensor"
)

// The versions of the default operator set whose definitions have been read.
const minOpset, maxOpset = 7, 29

type (
	array = tensor.Array
	expr  = *ir.Expr
)

// Model is a file's contents, with its tensors read. It never changes.
type Model struct {
	pb        *onnxpb.Model
	tensors   map[*onnxpb.Tensor]stored
	functions map[functionID]*onnxpb.Function
	custom    map[string]Custom
	// inputs leaves out those that have an initializer: old files list every weight so.
	inputs []*onnxpb.Port
}

// stored is a tensor, or why it is unsupported.
type stored struct {
	ir.Tensor
	err error
}

// Custom is an operator that a program supplies.
type Custom func(g *troupe.Graph, name string, inputs []array, attributes map[string]Attribute) ([]array, error)

// Attribute is an attribute of a custom operator.
type Attribute struct {
	Ints    []int64
	Floats  []float32
	Strings []string
	Tensor  array
}

// Read takes a model over, and reads its tensors. folder holds external data.
func Read(pb *onnxpb.Model, folder fs.FS, custom map[string]Custom) (*Model, error) {
	m := &Model{pb: pb, tensors: map[*onnxpb.Tensor]stored{}, custom: custom}
	reader, constant := &modelfile.Reader{Folder: folder}, map[string]bool{}
	for _, t := range pb.Graph.Initializers {
		constant[t.GetName()] = true
	}
	m.inputs = slices.DeleteFunc(slices.Clone(pb.Graph.Inputs), func(p *onnxpb.Port) bool { return constant[p.GetName()] })
	return m, catch(func() {
		m.readFunctions()
		m.readTensors(reader, pb.Graph)
		for _, f := range pb.Functions {
			m.readTensors(reader, &onnxpb.Graph{Nodes: append(slices.Clip(f.Nodes), &onnxpb.Node{Name: f.Name, Attributes: f.Defaults})})
		}
	})
}

func (m *Model) readTensors(reader *modelfile.Reader, g *onnxpb.Graph) {
	read := func(t *onnxpb.Tensor, item string) {
		data, err := reader.Tensor(t)
		t.Raw, t.Int32S = nil, nil // of which data may be a copy
		if m.tensors[t] = (stored{data, err}); err != nil && !errors.Is(err, troupe.ErrUnsupported) {
			panic(refusal{fmt.Errorf("%s: %w", item, err)})
		}
	}
	for _, t := range g.Initializers {
		read(t, label("initializer", t.GetName()))
	}
	for _, n := range g.Nodes {
		for _, a := range n.Attributes {
			if a.T != nil {
				read(a.T, label("node", nameOf(n)))
			}
			if a.G != nil {
				m.readTensors(reader, a.G)
			}
		}
	}
}

// translator adds a model to one graph.
type translator struct {
	*Model
	g       *troupe.Graph
	builder *ir.Builder
	// translated counts nodes, since a branch of If may be tried more than once.
	translated int

	gaps  []string            // what is unsupported, in the order found
	where map[string][]string // the items that have each gap
}

// translate runs fn, in which a mistake in a tensor operation is a panic that names its node.
func (m *Model) translate(g *troupe.Graph, fn func(*translator)) error {
	b := &translator{Model: m, g: g, builder: opaque.Inside(g), where: map[string][]string{}}
	calls, scope := b.builder.Calls, b.builder.Scope
	defer func() { b.builder.Calls, b.builder.Scope = calls, scope }()
	b.builder.Calls = append(b.builder.Calls, "model")
	err := catch(func() { fn(b) })
	if len(b.gaps) > 0 {
		err = errors.Join(b.listGaps(), err)
	}
	return err
}

// run returns the model's outputs, with the zero array for what depends on something unsupported.
func (b *translator) run(inputs []array) []array {
	s := &scope{translator: b, opset: b.readOpset(b.pb.Opsets, "the model"), arrays: map[string]array{}}
	for i, port := range b.inputs {
		s.define(port.GetName(), inputs[i])
	}
	if len(b.pb.Graph.Outputs) == 0 {
		invalid("the model has no output")
	}
	outputs := s.graph(b.pb.Graph)
	for i, port := range b.pb.Graph.Outputs {
		// Its declared shape is only a hint, and often stale.
		b.try(label("output", port.GetName()), func() {
			if element := port.GetType().GetTensor().GetElement(); element != 0 && known(outputs[i]) && must(modelfile.Type(element)) != outputs[i].Type() {
				invalid("it is declared as %s, and is %s", must(modelfile.Type(element)), outputs[i].Type())
			}
		})
	}
	return outputs
}

// Apply adds the model to a graph, in which it notes any mistake.
func (m *Model) Apply(g *troupe.Graph, inputs []array) (outputs []array) {
	void := func() []array {
		return slices.Repeat([]array{tensor.Of(opaque.Wrap[troupe.Value](opaque.Inside(g).Void()))}, len(m.pb.Graph.Outputs))
	}
	if slices.ContainsFunc(inputs, func(x array) bool { return x.Graph() == g && x.Type() == 0 }) {
		return void() // after a mistake that has been noted
	}
	err := m.translate(g, func(b *translator) {
		if len(inputs) != len(m.inputs) {
			invalid("it takes %d inputs, and is given %d", len(m.inputs), len(inputs))
		}
		for i, port := range m.inputs {
			b.try(label("input", port.GetName()), func() { b.accept(port, inputs[i]) })
		}
		outputs = b.run(inputs)
	})
	if err != nil {
		opaque.Inside(g).Fail("model", "Apply", err)
		return void()
	}
	return outputs
}

// readOpset returns the highest version at which an item imports the default domain, as the
// standard says of ModelProto.opset_import, or 0 if it does not.
func (b *translator) readOpset(opsets []*onnxpb.Opset, item string) int64 {
	var versions []int64
	for _, o := range opsets {
		if isDefault(o.GetDomain()) {
			versions = append(versions, o.GetVersion())
		}
	}
	if versions == nil {
		return 0
	}
	version := slices.Max(versions)
	if version < minOpset || version > maxOpset {
		b.gap(fmt.Sprintf("opset %d, outside %d to %d", version, minOpset, maxOpset), item)
	}
	return version
}

func isDefault(domain string) bool { return domain == "" || domain == "ai.onnx" }
