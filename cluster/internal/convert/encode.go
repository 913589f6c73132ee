// Package convert turns graphs, tensors and errors into their form on the wire, and
// back. What it decodes it does not trust.
package convert

import (
	"crypto/sha256"

	"google.golang.org/protobuf/proto"

	"github.com/troupe/troupe/cluster/internal/pb"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/funcid"
	"github.com/troupe/troupe/internal/graph/ir"
)

const (
	// MaxGraph bounds the bytes of a graph apart from its code and constants.
	MaxGraph = 16 << 20
	// MaxBlobs bounds how many different ones of those it has.
	MaxBlobs = 1 << 16
)

// Hash names a blob by its contents.
type Hash = [sha256.Size]byte

// Encoded is a graph as blobs, of which the last describes it and refers to the rest.
type Encoded struct {
	Blobs []*pb.Blob
	// Data shares memory with the graph's constants.
	Data [][]byte
}

type encoder struct {
	Encoded
	graph   pb.Graph
	exprs   map[*ir.Expr]uint32
	sources map[*driver.Source]uint32
	funcs   map[funcid.ID]uint32
	blobs   map[Hash]uint32
}

// EncodeGraph encodes a sealed graph, always to the same bytes.
func EncodeGraph(g *ir.Graph) (*Encoded, error) {
	e := &encoder{exprs: map[*ir.Expr]uint32{}, sources: map[*driver.Source]uint32{}, funcs: map[funcid.ID]uint32{}, blobs: map[Hash]uint32{}}
	out := &e.graph
	out.Precision = uint32(g.Precision)
	for _, v := range g.Values {
		out.Values = append(out.Values, &pb.Value{
			Name: v.Name, Role: uint32(v.Role), Type: uint32(v.Type), Shape: e.list(v.Shape),
			Blob: e.blob(v.Data), Root: uint32(v.Root), Offset: e.expr(v.Offset), Absent: e.expr(v.Absent),
		})
	}
	for i := range g.Nodes {
		out.Nodes = append(out.Nodes, e.node(&g.Nodes[i]))
	}
	out.Inputs, out.Outputs = encodePorts(g.Inputs), encodePorts(g.Outputs)
	for _, p := range g.Params {
		out.Params = append(out.Params, &pb.Params{Name: p.Name, Symbols: p.Symbols})
	}
	for _, c := range g.Checks {
		out.Checks = append(out.Checks, &pb.Check{Node: c.Node, Cond: e.expr(c.Cond), Text: c.Text})
	}
	description, err := proto.MarshalOptions{Deterministic: true}.Marshal(out)
	switch {
	case err != nil:
		return nil, &driver.Error{Class: driver.ErrInvalid, Text: "the graph cannot be sent to a node", Err: err}
	case len(description) > MaxGraph || len(e.Blobs) >= MaxBlobs:
		return nil, driver.Errorf(driver.ErrUnsupported, "the graph takes %d bytes to describe and has %d constants and sources; a node takes %d and %d",
			len(description), len(e.Blobs), MaxGraph, MaxBlobs-1)
	}
	e.add(sha256.Sum256(description), description)
	return new(e.Encoded), nil
}

func (e *encoder) add(hash Hash, data []byte) uint32 {
	e.Blobs, e.Data = append(e.Blobs, &pb.Blob{Sha256: hash[:], Size: int64(len(data))}), append(e.Data, data)
	return uint32(len(e.Blobs))
}

func (e *encoder) blob(data []byte) uint32 {
	if len(data) == 0 {
		return 0
	}
	hash := sha256.Sum256(data)
	if e.blobs[hash] == 0 {
		e.blobs[hash] = e.add(hash, data)
	}
	return e.blobs[hash]
}

func (e *encoder) expr(x *ir.Expr) uint32 {
	if x == nil || e.exprs[x] != 0 {
		return e.exprs[x]
	}
	encoded := &pb.Expr{Op: uint32(x.Op), Value: x.Value, Name: x.Name}
	if x.Op != ir.Const && x.Op != ir.Symbol {
		encoded.Args = e.list(x.Args[:])
	}
	e.graph.Exprs = append(e.graph.Exprs, encoded)
	e.exprs[x] = uint32(len(e.graph.Exprs))
	return e.exprs[x]
}

func (e *encoder) list(exprs []*ir.Expr) []uint32 {
	numbers := make([]uint32, len(exprs))
	for i, x := range exprs {
		numbers[i] = e.expr(x)
	}
	return numbers
}

func (e *encoder) source(s *driver.Source) uint32 {
	if s == nil || e.sources[s] != 0 {
		return e.sources[s]
	}
	e.graph.Sources = append(e.graph.Sources, &pb.Source{
		Name: s.Name, Cuda: e.blob([]byte(s.CUDA)), CudaModule: e.blob(s.CUDAModule), Opencl: e.blob([]byte(s.OpenCL)),
		Spirv: e.blob(s.SPIRV), Go: e.functions(s.Go), Defines: s.Defines,
	})
	e.sources[s] = uint32(len(e.graph.Sources))
	return e.sources[s]
}

func (e *encoder) node(n *ir.Node) *pb.Node {
	out := &pb.Node{Name: n.Name, Kind: uint32(n.Kind), Axis: uint32(n.Axis), Numbers: e.list(n.Numbers), Absent: e.expr(n.Absent)}
	if n.Func != nil {
		out.Calls = e.function(*n.FuncID)
	}
	if o := n.Operation; o != nil {
		out.Operation = &pb.Operation{Primitive: uint32(o.Primitive), Fn: uint32(o.Fn), Axis: uint32(o.Axis), Exprs: e.list(o.Exprs), Text: o.Text}
	}
	if n.Kind != ir.Device {
		for _, u := range n.Uses {
			out.Uses = append(out.Uses, encodeUse(u))
		}
	}
	for _, impl := range n.Impls {
		encoded := &pb.Impl{
			Source: e.source(impl.Source), Name: impl.Name, Threads: e.list(impl.Threads[:]),
			Group: convert[int64](impl.Group[:]), Unless: e.expr(impl.Unless),
		}
		for _, arg := range impl.Args {
			encoded.Args = append(encoded.Args, e.arg(arg))
		}
		out.Impls = append(out.Impls, encoded)
	}
	return out
}

func (e *encoder) arg(arg ir.Arg) *pb.Arg {
	out := &pb.Arg{Kind: uint32(arg.Kind), Value: arg.Bytes, Expr: e.expr(arg.Expr)}
	switch arg.Kind {
	case driver.ArgBuffer:
		out.Use = encodeUse(arg.Use)
	case driver.ArgValue:
		out.Type, out.Align = arg.Type.Kind().String(), uint32(arg.Type.Align())
	}
	return out
}

func encodeUse(u ir.Use) *pb.Use { return &pb.Use{Value: uint32(u.Value), Mode: uint32(u.Mode)} }

func encodePorts(ports []ir.Port) (encoded []*pb.Port) {
	for _, p := range ports {
		encoded = append(encoded, &pb.Port{Name: p.Name, Value: uint32(p.Value)})
	}
	return encoded
}
