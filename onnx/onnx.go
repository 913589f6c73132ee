// Package onnx turns an ONNX model into an ordinary graph, which a session runs on
// any back end.
//
//	net, err := onnx.Load("resnet18.onnx")
//	model, err := session.Build(ctx, net.Graph)
//	out, err := model.Run(ctx, troupe.Tensors{net.Inputs[0].Name: troupe.NewTensor(pixels, 1, 3, 224, 224)})
//	scores := troupe.Data[float32](out[net.Outputs[0].Name])
//
// It translates the file's operators, which docs/onnx-operators.md lists, into those of package
// tensor. A model that needs anything else, down to one attribute, fails to load with
// [troupe.ErrUnsupported] and a list of all that it needs. A damaged or inconsistent one
// fails with [troupe.ErrInvalid].
package onnx

import (
	"fmt"
	"io/fs"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/onnx/internal/modelfile"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
	"github.com/troupe/troupe/onnx/internal/translate"
	"github.com/troupe/troupe/tensor"
)

// Model is a loaded model. It holds one copy of its weights, and refers to no file and no device.
type Model struct {
	// Graph is repeatable, and may be built by any number of sessions.
	Graph *troupe.Graph
	// Inputs and Outputs are in the file's order. An input that has an initializer is
	// a constant, and is not listed.
	Inputs, Outputs []Port

	file *translate.Model
}

// Port describes an input or an output.
type Port struct {
	// Name is its key in [troupe.Tensors]. That is its name in the file, but with ":out"
	// added for an output that is itself an input, and then a number if that is taken too.
	Name string
	Type troupe.Type
	// Shape has an entry that is not [troupe.Expr.Fixed] for each size that runs decide.
	Shape []troupe.Expr
}

// Load reads a model's file. Its external data must lie in or below that file's folder,
// even by way of a symbolic link. If the file is itself a link, as in Hugging Face's cache,
// links to files beside its target are followed too.
func Load(path string) (*Model, error) { return Operators(nil).Load(path) }

// Decode reads a model from the bytes of its file, which it does not keep. External
// data comes from folder, which may be nil if there is none.
func Decode(data []byte, folder fs.FS) (*Model, error) { return Operators(nil).Decode(data, folder) }

// Load is [Load] for a model that may use these operators.
func (o Operators) Load(path string) (*Model, error) {
	pb, err := modelfile.Load(path)
	if err != nil {
		return nil, err
	}
	m, err := o.translate(pb, modelfile.FolderOf(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Decode is [Decode] for a model that may use these operators.
func (o Operators) Decode(data []byte, folder fs.FS) (*Model, error) {
	pb, err := modelfile.Decode(data)
	if err != nil {
		return nil, err
	}
	return o.translate(pb, folder)
}

func (o Operators) translate(pb *onnxpb.Model, folder fs.FS) (*Model, error) {
	file, err := translate.Read(pb, folder, o.adapt())
	if err != nil {
		return nil, err
	}
	g, inputs, outputs, err := file.Graph()
	if err != nil {
		return nil, err
	}
	return &Model{Graph: g, Inputs: ports(inputs), Outputs: ports(outputs), file: file}, nil
}

// Apply adds the model to a larger graph, which shares its weights. It takes an array for each of
// Inputs, and returns one for each of Outputs. A mistake is reported by Session.Build.
func (m *Model) Apply(g *troupe.Graph, inputs ...tensor.Array) []tensor.Array {
	return m.file.Apply(g, inputs)
}

func ports(translated []translate.Port) []Port {
	list := make([]Port, len(translated))
	for i, p := range translated {
		list[i] = Port(p)
	}
	return list
}
