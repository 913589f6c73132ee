package text

import (
	"context"
	"math"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/onnx"
	"github.com/troupe/troupe/tensor"
	"github.com/troupe/troupe/text/internal/tokenizer"
)

// poolingModes are in the order in which an older configuration joins them.
var poolingModes = []string{"cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"}

// network is the ONNX model in a graph that takes padded tokens and gives a row for each text.
type network struct {
	model *troupe.Model
	pad   int32
	// typed and masked say whether the model takes token types and an attention mask.
	typed, masked bool
	// alone is set if a text's result would depend on the rest of its batch, padding included.
	alone bool
}

// row is a text on its way through the network.
type row struct {
	tokenizer.Encoding
	// An embedding is cut to dimensions, unless that is zero, before it is normalized.
	dimensions int
	normalize  bool
}

// The columns of the input "rows".
const (
	lengthColumn = iota
	dimensionsColumn
	normalizeColumn
	columns
)

func buildNetwork(ctx context.Context, session *troupe.Session, folder string, s *settings, precision troupe.Precision) (*network, error) {
	file, err := readONNX(folder)
	if err != nil {
		return nil, err
	}
	n, g := &network{pad: s.pad}, new(troupe.Graph)
	batch, length := troupe.Symbol("texts"), troupe.Symbol("tokens")
	ids := tensor.Of(g.Input("ids", troupe.Int32, batch, length))
	rows := tensor.Of(g.Input("rows", troupe.Int32, batch, troupe.Const(columns)))
	column := func(i int) tensor.Array { return rows.Slice(1, i, i+1, 1) }
	positions := tensor.Arange(g, troupe.Int32, length).Unsqueeze(0)
	mask := positions.Less(column(lengthColumn))

	inputs := make([]tensor.Array, len(file.Inputs))
	for i, port := range file.Inputs {
		switch port.Name {
		case "input_ids":
			inputs[i] = ids
		case "attention_mask":
			inputs[i], n.masked = mask, true
		case "token_type_ids":
			inputs[i], n.typed = tensor.Of(g.Input("types", troupe.Int32, batch, length)), true
		case "position_ids":
			inputs[i] = positions.Add(s.firstPosition).Expand(batch, length)
		default:
			return nil, unsupported("the model takes %q, which is none of input_ids, attention_mask, token_type_ids and position_ids", port.Name)
		}
		if len(port.Shape) != 2 || slices.ContainsFunc(port.Shape, isFixed) {
			return nil, unsupported("the model takes %q in the shape %v: export it with both the batch and the length dynamic", port.Name, port.Shape)
		}
		inputs[i] = inputs[i].Cast(port.Type)
	}
	chosen, err := s.choose(file.Outputs)
	if err != nil {
		return nil, err
	}
	result := file.Apply(g, inputs...)[chosen].Cast(troupe.Float32)
	if result.Rank() == 3 {
		result = pool(result, s.Pooling, positions, column(lengthColumn))
	}
	if s.Task == Embedding {
		result = normalize(result, column(dimensionsColumn), column(normalizeColumn))
	}
	g.Output("result", result.Value())
	g.SetPrecision(precision)
	g.Repeatable()
	if n.model, err = session.Build(ctx, g); err != nil {
		return nil, err
	}
	n.alone, s.TableRows = opaque.Inside(g).MixesRows(), opaque.Inside(g).TallestTable()
	return n, nil
}

func isFixed(size troupe.Expr) bool {
	_, fixed := size.Fixed()
	return fixed
}

// choose returns the output that results come from, and notes if it is pooled already.
func (s *settings) choose(outputs []onnx.Port) (int, error) {
	find := func(rank int, names ...string) int {
		for _, name := range names {
			if i := slices.IndexFunc(outputs, func(p onnx.Port) bool { return p.Name == name && len(p.Shape) == rank }); i >= 0 {
				return i
			}
		}
		// An exporter that is not given names makes them up. A score for each word is no hidden state.
		if len(outputs) == 0 || len(outputs[0].Shape) != rank {
			return -1
		}
		if width, fixed := outputs[0].Shape[rank-1].Fixed(); rank == 3 && (outputs[0].Name == "logits" || fixed && s.width != 0 && int(width) != s.width) {
			return -1
		}
		return 0
	}
	var names []string
	for _, p := range outputs {
		names = append(names, p.Name)
	}
	if s.Task != Embedding {
		if i := find(2, "logits"); i >= 0 {
			return i, nil
		}
		return 0, unsupported("a classifier gives logits of [batch, labels], and the model gives only %q", names)
	}
	tokens, pooled := find(3, "last_hidden_state", "token_embeddings"), slices.Index(names, "sentence_embedding")
	switch {
	case tokens >= 0 && s.foreign == "":
		return tokens, nil
	case pooled >= 0 && len(outputs[pooled].Shape) == 2:
		s.Pooling = nil
		return pooled, nil
	case s.foreign != "":
		return 0, unsupported("modules.json has %s, so the ONNX file must give sentence_embedding, and it gives only %q", s.foreign, names)
	}
	return 0, unsupported("the model gives neither last_hidden_state nor sentence_embedding, only %q: export it for feature extraction", names)
}

// pool joins some modes of pooling over tokens[batch, length, width], for positions[1, length]
// and lengths[batch, 1]. Padding is selected away, not multiplied, since it may hold anything.
func pool(tokens tensor.Array, modes []string, positions, lengths tensor.Array) tensor.Array {
	kept, count := positions.Less(lengths).Unsqueeze(2), lengths.Cast(troupe.Float32)
	// Dividing first keeps a long text's sum within the range of half precision.
	mean := func() tensor.Array { return kept.Where(tokens.Div(count.Unsqueeze(2)), 0).Sum(1) }
	parts := make([]tensor.Array, len(modes))
	for i, mode := range modes {
		switch mode {
		case "cls":
			parts[i] = tokens.Slice(1, 0, 1, 1).Squeeze(1)
		case "max":
			parts[i] = kept.Where(tokens, math.Inf(-1)).Max(1)
		case "mean":
			parts[i] = mean()
		case "mean_sqrt_len_tokens":
			parts[i] = mean().Mul(count.Sqrt())
		case "weightedmean":
			weights := positions.Add(1).Cast(troupe.Float32).Div(count).Div(count.Add(1)).Mul(2)
			parts[i] = kept.Where(tokens.Mul(weights.Unsqueeze(2)), 0).Sum(1)
		case "lasttoken":
			parts[i] = positions.Equal(lengths.Sub(1)).Unsqueeze(2).Where(tokens, 0).Sum(1)
		}
	}
	return parts[0].Concat(1, parts[1:]...)
}

// normalize gives the first so many dimensions of each row a length of 1, where that is wanted.
func normalize(x, dimensions, wanted tensor.Array) tensor.Array {
	width := x.Dim(1)
	x = tensor.Arange(x.Graph(), troupe.Int32, width).Unsqueeze(0).Less(dimensions).Where(x, 0)
	unit := x.RMSNorm(1, 1e-24).Div(tensor.Full(x.Graph(), troupe.Float32, width).Sqrt())
	return wanted.NotEqual(0).Where(unit, x)
}

// run pads rows to a length, and returns a result for each.
func (n *network) run(ctx context.Context, rows []*row, length int) ([][]float32, error) {
	ids, about := slices.Repeat([]int32{n.pad}, len(rows)*length), make([]int32, len(rows)*columns)
	in := troupe.Tensors{"ids": troupe.NewTensor(ids, len(rows), length), "rows": troupe.NewTensor(about, len(rows), columns)}
	var types []int32
	if n.typed {
		types = make([]int32, len(ids))
		in["types"] = troupe.NewTensor(types, len(rows), length)
	}
	for i, r := range rows {
		if copy(ids[i*length:], r.IDs); n.typed {
			copy(types[i*length:], r.Types)
		}
		own := about[i*columns:]
		if own[lengthColumn], own[dimensionsColumn] = int32(len(r.IDs)), int32(r.dimensions); r.dimensions == 0 {
			own[dimensionsColumn] = math.MaxInt32
		}
		if r.normalize {
			own[normalizeColumn] = 1
		}
	}
	out, err := n.model.Run(ctx, in)
	if err != nil {
		return nil, err
	}
	shape := out["result"].Shape()
	if shape[0] != len(rows) || shape[1] == 0 {
		return nil, unsupported("for %d texts the model gave a result of the shape %v", len(rows), shape)
	}
	// Each is a copy, so that a caller who keeps one does not keep its batch.
	all, results := troupe.Data[float32](out["result"]), make([][]float32, len(rows))
	for i, r := range rows {
		if results[i] = all[i*shape[1]:][:shape[1]]; r.dimensions > 0 {
			results[i] = results[i][:r.dimensions]
		}
		results[i] = slices.Clone(results[i])
	}
	return results, nil
}
