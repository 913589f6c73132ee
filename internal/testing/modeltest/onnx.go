// Package modeltest writes small models for tests.
package modeltest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/troupe/troupe/internal/work/launch"
)

// ONNX's numbers of element types.
const (
	Float32  = 1
	Uint8    = 2
	Int8     = 3
	Int32    = 6
	Int64    = 7
	Bool     = 9
	Float16  = 10
	BFloat16 = 16
)

// Graph is an ONNX graph in its wire format.
type Graph []byte

func field(n protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), slices.Concat(parts...))
}

func number(n protowire.Number, v int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.VarintType), uint64(v))
}

// Input adds an input. A negative size is left to runs, and is the same wherever it stands.
func (g Graph) Input(name string, element int, shape ...int) Graph {
	var dims []byte
	for _, size := range shape {
		if size < 0 {
			dims = append(dims, field(1, field(2, []byte(strings.Repeat("n", -size))))...)
		} else {
			dims = append(dims, field(1, number(1, size))...)
		}
	}
	return slices.Concat(g, field(11, field(1, []byte(name)), field(2, field(1, number(1, element), field(2, dims)))))
}

// Floats adds a constant.
func (g Graph) Floats(name string, values []float32, shape ...int) Graph {
	return g.constant(name, Float32, launch.Bytes(values), shape)
}

// Ints adds a constant of int64.
func (g Graph) Ints(name string, values []int64, shape ...int) Graph {
	return g.constant(name, Int64, launch.Bytes(values), shape)
}

func (g Graph) constant(name string, element int, raw []byte, shape []int) Graph {
	var dims []byte
	for _, size := range shape {
		dims = append(dims, number(1, size)...)
	}
	return slices.Concat(g, field(5, dims, number(2, element), field(8, []byte(name)), field(9, raw)))
}

// Attribute is a node's attribute.
type Attribute []byte

// Int returns an attribute that is an integer.
func Int(name string, value int) Attribute {
	return field(5, field(1, []byte(name)), number(3, value), number(20, 2))
}

// List returns an attribute that is a list of integers.
func List(name string, values ...int) Attribute {
	var list []byte
	for _, value := range values {
		list = append(list, number(8, value)...)
	}
	return field(5, field(1, []byte(name)), list, number(20, 7))
}

// Node adds a node, whose inputs and outputs have spaces between them.
func (g Graph) Node(op, inputs, outputs string, attributes ...Attribute) Graph {
	node := field(4, []byte(op))
	for name := range strings.FieldsSeq(outputs) {
		node = append(node, field(2, []byte(name))...)
	}
	for name := range strings.FieldsSeq(inputs) {
		node = append(node, field(1, []byte(name))...)
	}
	for _, a := range attributes {
		node = append(node, a...)
	}
	return slices.Concat(g, field(1, node))
}

// Output adds an output.
func (g Graph) Output(name string) Graph { return slices.Concat(g, field(12, field(1, []byte(name)))) }

// File returns the model's bytes.
func (g Graph) File() string { return string(slices.Concat(field(7, g), field(8, number(2, 17)))) }

// Files holds the contents of files by their paths.
type Files map[string]string

// Write writes the files below a folder, which it returns.
func (files Files) Write(t testing.TB, folder string) string {
	t.Helper()
	for name, contents := range files {
		path := filepath.Join(folder, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(contents), 0o644))
	}
	return folder
}

// With returns the files with others added or replaced, and without those that the others have empty.
func (files Files) With(others Files) Files {
	all := Files{}
	for _, some := range []Files{files, others} {
		for name, contents := range some {
			if all[name] = contents; contents == "" {
				delete(all, name)
			}
		}
	}
	return all
}
