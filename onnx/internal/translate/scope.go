package translate

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/onnx/internal/onnxpb"
	"github.com/troupe/troupe/tensor"
)

// scope is what names stand for in the model, in a branch, or in one call of a function.
type scope struct {
	*translator
	outer  *scope // of a branch
	opset  int64
	prefix string
	// arrays has the zero array for what an unsupported item would have produced.
	arrays       map[string]array
	initializers map[string]*onnxpb.Tensor
	// omitted has the inputs that a call leaves out, and given its attributes.
	omitted map[string]bool
	given   map[string]*onnxpb.Attribute
}

func known(x array) bool { return x != array{} }

func (s *scope) define(name string, x array) {
	if _, taken := s.arrays[name]; taken || s.initializers[name] != nil {
		invalid("%.100q is defined twice", name)
	}
	s.arrays[name] = x
}

// find adds an initializer to the graph when it is first read.
func (s *scope) find(name string) (x array, ok bool) {
	for ; s != nil && !ok; s = s.outer {
		if x, ok = s.arrays[name]; !ok && s.initializers[name] != nil {
			s.try(label("initializer", name), func() { x = s.constant(name, s.initializers[name]) })
			s.arrays[name], ok = x, true
		}
	}
	return x, ok
}

func (b *translator) constant(name string, t *onnxpb.Tensor) array {
	return b.share(name, must(b.tensors[t].Tensor, b.tensors[t].err))
}

// share adds a constant without copying it, as [troupe.Graph.Constant] would for each graph.
func (b *translator) share(name string, data ir.Tensor) array {
	v := ir.Value{Role: ir.Constant, Type: data.Type, Data: data.Data}
	for _, size := range data.Shape {
		v.Shape = append(v.Shape, ir.Int(size))
	}
	ref := b.builder.Add(v)
	ref.Def().Name = name // which another model in the graph may have too
	return tensor.Of(opaque.Wrap[troupe.Value](ref))
}

// graph returns the outputs of the model or of a branch.
func (s *scope) graph(g *onnxpb.Graph) []array {
	s.initializers = map[string]*onnxpb.Tensor{}
	for _, t := range g.Initializers {
		if s.initializers[t.GetName()] != nil {
			invalid("%.100q is defined twice", t.GetName())
		}
		s.initializers[t.GetName()] = t
	}
	for _, sparse := range g.SparseInitializers {
		s.gap("a sparse tensor", label("initializer", sparse.GetValues().GetName()))
		s.define(sparse.GetValues().GetName(), array{})
	}
	return s.body(g.Nodes, namesOf(g.Outputs))
}

func (s *scope) body(nodes []*onnxpb.Node, outputs []string) (results []array) {
	nodes, wanted := needed(inOrder(nodes), outputs), map[string]bool{}
	for _, name := range outputs {
		wanted[name] = true
	}
	for _, n := range nodes {
		for _, name := range reads(n) {
			wanted[name] = true
		}
	}
	delete(wanted, "")
	for _, n := range nodes {
		s.node(n, wanted)
	}
	for _, name := range outputs {
		y, ok := s.find(name)
		if results = append(results, y); !ok && name != "" {
			invalid("%s: nothing produces it", label("output", name))
		}
	}
	return results
}

func (s *scope) node(pb *onnxpb.Node, wanted map[string]bool) {
	if s.translated++; s.translated > 4*maxExpandedNodes {
		invalid("the branches of If nest so deeply that they come to more than %d nodes", 4*maxExpandedNodes)
	}
	n := &node{scope: s, pb: pb, name: s.prefix + nameOf(pb), attributes: map[string]*onnxpb.Attribute{}, complete: true}
	for _, name := range pb.Outputs {
		n.wanted = append(n.wanted, wanted[name])
	}
	calls := s.builder.Calls
	s.try(label("node", n.name), func() {
		defer func() { s.builder.Calls = calls }()
		n.read()
		s.builder.Scope = n.name
		n.translate()
	})
	for i, name := range pb.Outputs {
		if y := append(n.outputs[min(i, len(n.outputs)):], array{})[0]; name != "" {
			s.define(name, y)
		}
	}
}

func (n *node) read() {
	for _, name := range n.pb.Inputs {
		if name == "" || n.omitted[name] {
			n.inputs, n.absent = append(n.inputs, array{}), append(n.absent, true)
			continue
		}
		x, ok := n.find(name)
		if !ok {
			invalid("it reads %.100q, which nothing produces", name)
		}
		n.inputs, n.absent, n.complete = append(n.inputs, x), append(n.absent, false), n.complete && known(x)
	}
	for _, a := range n.pb.Attributes {
		if a.GetReference() == "" {
			n.attributes[a.GetName()] = a
		} else if given := n.given[a.GetReference()]; given != nil { // or else the operator's default holds
			n.attributes[a.GetName()] = given
		}
	}
}

func (n *node) translate() {
	domain, name := n.pb.GetDomain(), n.pb.GetOp()
	full := domain + "." + name
	if isDefault(domain) {
		full = name
	}
	op, builtIn := operators[name]
	switch f := n.functions[idOf(domain, name, n.pb.GetOverload())]; {
	case n.custom[full] != nil:
		n.runCustom(n.custom[full])
	case f != nil:
		n.call(f)
		return
	case !isDefault(domain):
		unsupported("operator %.100q of domain %.100q", name, domain)
	case !builtIn:
		unsupported("operator %.100q", name)
	case n.opset == 0:
		invalid("the model does not import the default domain")
	default:
		n.check(op)
		if n.complete {
			first := op.translate(n)
			n.outputs = append([]array{first}, n.outputs...)
		}
	}
	if missing := slices.Index(n.wanted[min(len(n.outputs), len(n.wanted)):], true); missing >= 0 && n.complete {
		unsupported("%s with output %d", name, len(n.outputs)+missing+1)
	}
}

func (n *node) runCustom(operator Custom) {
	if !n.complete {
		return
	}
	attributes := map[string]Attribute{}
	for name, a := range n.attributes {
		value := Attribute{Ints: slices.Clone(a.Ints), Floats: slices.Clone(a.Floats), Strings: slices.Clone(a.Strings)}
		switch a.GetKind() {
		case onnxpb.KindInt:
			value.Ints = []int64{a.GetI()}
		case onnxpb.KindFloat:
			value.Floats = []float32{a.GetF()}
		case onnxpb.KindString:
			value.Strings = []string{a.GetS()}
		case onnxpb.KindTensor:
			value.Tensor = n.constant(name, a.T)
		}
		attributes[name] = value
	}
	n.outputs = must(operator(n.g, n.name, n.inputs, attributes))
	for i, y := range n.outputs {
		if y.Graph() != n.g {
			panic(refusal{fmt.Errorf("%w: the operator's output %d is not of the node's graph", troupe.ErrInvalid, i+1)})
		}
	}
}
