package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/npy"
	"github.com/troupe/troupe/onnx"
)

// network is a folder's files, and the models made from them on one device.
type network struct {
	*onnx.Model
	folder string
	// inputs and output have the rows of the largest batch.
	inputs []*npy.Array
	output *npy.Array
	twins  map[string]twin
	models map[variant]model
}

type variant struct {
	rt        *troupe.Runtime
	precision troupe.Precision
	profile   bool
}

func (d *device) load(ctx context.Context, folder string) (n *network, err error) {
	if d.loaded != nil && d.loaded.folder == folder {
		return d.loaded, nil
	} else if d.loaded != nil {
		for _, m := range d.loaded.models {
			m.close(ctx)
		}
	}
	n, d.loaded = &network{folder: folder, models: map[variant]model{}}, nil
	if n.Model, err = onnx.Load(filepath.Join(folder, "model.onnx")); err != nil {
		return nil, err
	}
	n.inputs = make([]*npy.Array, len(n.Inputs))
	for i := range n.inputs {
		if n.inputs[i], err = npy.ReadFile(filepath.Join(folder, fmt.Sprintf("input_%d.npy", i))); err != nil {
			return nil, err
		}
	}
	if n.output, err = npy.ReadFile(filepath.Join(folder, "output_0.npy")); err != nil {
		return nil, err
	}
	if n.twins, err = readTwins(folder); err != nil {
		return nil, err
	}
	d.loaded = n
	return n, nil
}

// model returns a variant, and how long it took to build if it is new.
func (n *network) model(ctx context.Context, v variant) (model, time.Duration, error) {
	if m, built := n.models[v]; built {
		return m, 0, nil
	}
	start := time.Now()
	n.Graph.SetPrecision(v.precision)
	m, err := build(ctx, v.rt, n.Graph, v.profile)
	if err == nil {
		n.models[v] = m
	}
	return m, time.Since(start), err
}

// batch returns the first rows of the inputs and a destination for the output, in pinned memory.
func (n *network) batch(rows int) (in troupe.Tensors, free func(), err error) {
	if rows > n.output.Shape[0] {
		return nil, nil, fmt.Errorf("the inputs have %d rows: give torch_twin.py --batch %d", n.output.Shape[0], rows)
	}
	var frees []func()
	in, free = troupe.Tensors{}, func() {
		for _, f := range frees {
			f()
		}
	}
	add := func(port onnx.Port, from *npy.Array, filled bool) {
		shape := slices.Concat([]int{rows}, from.Shape[1:])
		var release func()
		switch {
		case err != nil:
			return
		case port.Type == troupe.Int64:
			in[port.Name], release, err = pin(npy.View[int64](from), filled, shape)
		default:
			in[port.Name], release, err = pin(npy.View[float32](from), filled, shape)
		}
		if err == nil {
			frees = append(frees, release)
		}
	}
	for i, port := range n.Inputs {
		add(port, n.inputs[i], true)
	}
	if add(n.Outputs[0], n.output, false); err != nil {
		free()
	}
	return in, free, err
}

func pin[T troupe.Element](from []T, filled bool, shape []int) (troupe.Tensor, func(), error) {
	size := 1
	for _, dim := range shape {
		size *= dim
	}
	memory, err := troupe.AllocPinned[T](size)
	if filled {
		copy(memory.Data(), from)
	}
	return memory.Tensor(shape...), memory.Free, err
}
