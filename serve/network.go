package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/bisect"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/web"
	"github.com/troupe/troupe/onnx"
	"github.com/troupe/troupe/serve/internal/pb"
)

// network is an ONNX model that takes and gives tensors.
type network struct {
	signature
	model     *troupe.Model
	maxAnswer int
	sizes     outputSizes
	batcher   *troupe.Batcher[tensors, bisect.Outcome[tensors]]
}

// tensors are a request's inputs or outputs, in the order of the ports and the shapes of the model.
type tensors []ir.Tensor

func loadNetwork(ctx context.Context, session *troupe.Session, folder, version string, c *config, opts *Options, parallel int) (*network, error) {
	path := filepath.Join(version, cmp.Or(c.DefaultModelFilename, "model.onnx"))
	// Triton has a model of several files in a folder of that name.
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "model.onnx")
	}
	file, err := onnx.Load(path)
	if err != nil {
		return nil, err
	}
	n := &network{maxAnswer: opts.MaxAnswer}
	if err := n.readPorts(file, folder, c); err != nil {
		return nil, err
	}
	file.Graph.SetPrecision(opts.Precision)
	if n.model, err = session.Build(ctx, file.Graph); err != nil {
		return nil, err
	}
	// Without batches, only the session's slots bound the runs at once.
	batches := troupe.BatchOptions[tensors]{Size: 1, Parallel: 2 * parallel, QueueLimit: opts.Queue}
	if n.maxBatch > 0 {
		if batches.MaxCost = n.maxBatch; !opaque.Inside(file.Graph).MixesRows() {
			batches.Size, batches.Parallel = n.maxBatch, parallel
		}
		batches.Cost = func(in tensors) int { return in[0].Shape[0] }
		batches.Key = func(in tensors) (key string) {
			for _, t := range in {
				key += fmt.Sprint(t.Shape[1:])
			}
			return key
		}
	}
	n.batcher, err = troupe.NewBatcherWith(batches, func(ctx context.Context, batch []tensors) ([]bisect.Outcome[tensors], error) {
		return bisect.Run(batch, func(some []tensors) ([]tensors, error) { return n.runBatch(ctx, some) })
	})
	if err != nil {
		return nil, err
	}
	return n, n.warm(ctx, file.Inputs)
}

func (n *network) readPorts(file *onnx.Model, folder string, c *config) error {
	if err := errors.Join(checkNames("input", c.Input, file.Inputs), checkNames("output", c.Output, file.Outputs)); err != nil {
		return err
	}
	if n.maxBatch, n.config = int(c.MaxBatchSize), &c.Config; n.maxBatch > 0 && len(file.Inputs) == 0 {
		return invalid("config.pbtxt has a max_batch_size, and the model has no input")
	}
	for _, own := range file.Inputs {
		p, err := newPort(own, c.Input, c.MaxBatchSize)
		if err != nil {
			return err
		}
		n.inputs = append(n.inputs, p)
	}
	for _, own := range file.Outputs {
		i := slices.IndexFunc(c.Output, func(out *pb.Output) bool { return out.Name == own.Name })
		if i < 0 && len(c.Output) > 0 {
			continue
		}
		p, err := newPort(own, c.Output, c.MaxBatchSize)
		if err == nil && i >= 0 && c.Output[i].LabelFilename != "" {
			p.labels, err = readLabels(folder, c.Output[i].LabelFilename)
		}
		if err != nil {
			return err
		}
		n.outputs = append(n.outputs, p)
	}
	return nil
}

// warm runs zeros through the model, in its smallest shapes. It may well refuse those, but must not lose its device.
func (n *network) warm(ctx context.Context, own []onnx.Port) error {
	var in tensors
	for i, p := range n.inputs {
		t := ir.Tensor{Type: ir.Type(own[i].Type)}
		for k, size := range p.inner {
			fixed, _ := own[i].Shape[k].Fixed()
			t.Shape = append(t.Shape, max(int(size), int(fixed), 1))
		}
		size, ok := ir.Bytes(t.Type, t.Shape)
		if !ok || size > n.maxAnswer {
			return nil
		}
		t.Data = ir.NewData(size)
		in = append(in, t)
	}
	if _, err := n.outputBytes(ctx, in); err != nil {
		return ctx.Err()
	}
	// The second run is the one that is recorded.
	for range 2 {
		if _, err := n.runBatch(ctx, []tensors{in}); err != nil && web.Status(err) == http.StatusServiceUnavailable {
			return fmt.Errorf("warming up: %w", err)
		}
	}
	return nil
}

func (n *network) run(ctx context.Context, in tensors) (tensors, error) {
	outcome, err := n.batcher.Do(ctx, in)
	return outcome.Result, cmp.Or(err, outcome.Err)
}

// runBatch joins requests along their first axis, and parts the outputs again.
func (n *network) runBatch(ctx context.Context, batch []tensors) ([]tensors, error) {
	in := troupe.Tensors{}
	for i, p := range n.inputs {
		in[p.name] = opaque.Wrap[troupe.Tensor](join(batch, i))
	}
	out, err := n.model.Run(ctx, in)
	if err != nil {
		return nil, err
	}
	results := make([]tensors, len(batch))
	for _, p := range n.outputs {
		whole := opaque.Open(out[p.name])
		if len(batch) == 1 {
			results[0] = append(results[0], whole)
			continue
		}
		rows := in[n.inputs[0].name].Shape()[0]
		if whole.Shape[0] != rows {
			return nil, invalid("a batch of %d gave %s the shape %v", rows, p.name, whole.Shape)
		}
		for k, rest := 0, whole.Data; k < len(batch); k++ {
			part := ir.Tensor{Type: whole.Type, Shape: slices.Clone(whole.Shape)}
			part.Shape[0] = batch[k][0].Shape[0]
			size := len(whole.Data) / rows * part.Shape[0]
			part.Data, rest = rest[:size], rest[size:]
			results[k] = append(results[k], part)
		}
	}
	return results, nil
}

// join returns the batch's ith tensors as one.
func join(batch []tensors, i int) ir.Tensor {
	t := batch[0][i]
	if len(batch) == 1 {
		return t
	}
	size := 0
	for _, in := range batch {
		size += len(in[i].Data)
	}
	t.Shape, t.Data = slices.Concat([]int{0}, t.Shape[1:]), ir.NewData(size)[:0]
	for _, in := range batch {
		t.Shape[0], t.Data = t.Shape[0]+in[i].Shape[0], append(t.Data, in[i].Data...)
	}
	return t
}
