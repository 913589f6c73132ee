package convert

import (
	"math"
	"time"

	"github.com/troupe/troupe/cluster/internal/pb"
	"github.com/troupe/troupe/internal/graph/execute"
	"github.com/troupe/troupe/internal/graph/ir"
)

const maxRank = 64

// EncodeTensors describes tensors, with their data only if inline is set.
func EncodeTensors(tensors []ir.Tensor, inline bool) []*pb.Tensor {
	encoded := make([]*pb.Tensor, len(tensors))
	for i, t := range tensors {
		encoded[i] = &pb.Tensor{Type: uint32(t.Type), Shape: convert[int64](t.Shape)}
		if inline {
			encoded[i].Data = t.Data
		}
	}
	return encoded
}

func convert[To, From int | int64](xs []From) []To {
	ys := make([]To, len(xs))
	for i, x := range xs {
		ys[i] = To(x)
	}
	return ys
}

// DecodeTensor returns a tensor without its data, and the size of that.
func DecodeTensor(t *pb.Tensor) (ir.Tensor, int, error) {
	if t.GetType() > math.MaxUint8 || !ir.Valid(ir.Type(t.GetType())) || len(t.Shape) > maxRank {
		return ir.Tensor{}, 0, invalid("a tensor has the unknown type %d, or more than %d dimensions", t.GetType(), maxRank)
	}
	decoded := ir.Tensor{Type: ir.Type(t.Type), Shape: convert[int](t.Shape)}
	size, ok := ir.Bytes(decoded.Type, decoded.Shape)
	if !ok {
		return ir.Tensor{}, 0, invalid("a tensor has the impossible shape %v", t.Shape)
	}
	return decoded, size, nil
}

// Parts returns the tensors' data, and its size in all.
func Parts(tensors []ir.Tensor) (parts [][]byte, size int) {
	parts = make([][]byte, len(tensors))
	for i, t := range tensors {
		parts[i], size = t.Data, size+len(t.Data)
	}
	return parts, size
}

func flagsOf(n *execute.NodeReport) [4]*bool {
	return [...]*bool{&n.ShapeChanged, &n.ImplChanged, &n.MemoryChanged, &n.Skip}
}

// compiled reports whether a device may run other nodes than g's, whose names the client then lacks.
func compiled(g *ir.Graph) bool { return g.Has(ir.Operate) || g.Has(ir.Measure) || g.CallsGEMM() }

// EncodeReport adds the report of a run of g to a result.
func EncodeReport(report *execute.Report, g *ir.Graph, into *pb.Result) {
	named := compiled(g)
	into.Replayed = int64(report.Replayed)
	for _, n := range report.Nodes {
		var flags uint32
		for bit, set := range flagsOf(&n) {
			if *set {
				flags |= 1 << bit
			}
		}
		if named {
			into.NodeNames = append(into.NodeNames, n.Name)
		}
		into.NodeFlags, into.NodeTimes = append(into.NodeFlags, flags), append(into.NodeTimes, int64(n.Time))
	}
}

// DecodeReport fills in the report of a run of g.
func DecodeReport(result *pb.Result, g *ir.Graph, into *execute.Report) error {
	names := result.NodeNames
	if !compiled(g) {
		names = make([]string, len(g.Nodes))
		for i, n := range g.Nodes {
			names[i] = n.Name
		}
	}
	if len(result.NodeFlags) != len(names) || len(result.NodeTimes) != len(names) {
		return invalid("the trace is not of a graph with %d nodes", len(names))
	}
	*into = execute.Report{Replayed: int(result.Replayed), Nodes: make([]execute.NodeReport, len(names))}
	for i := range into.Nodes {
		n := &into.Nodes[i]
		n.Name, n.Time = names[i], time.Duration(result.NodeTimes[i])
		for bit, set := range flagsOf(n) {
			*set = result.NodeFlags[i]&(1<<bit) != 0
		}
	}
	return nil
}
