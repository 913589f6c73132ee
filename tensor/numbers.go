package tensor

import (
	"math"
	"reflect"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/opaque"
	"github.com/troupe/troupe/internal/compile/oracle"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Operand is an [Array], or else a Go number, a bool or a [troupe.Expr], which is computed with in the
// type that the array beside it is. It is an interface so that x.Sub(127) and x.Sub(mean) are one method.
type Operand any

// Size is an integer or a [troupe.Expr]. In a list of sizes, a []int or a []troupe.Expr stands for its elements.
type Size any

func number(v any) expr {
	switch v := v.(type) {
	case troupe.Expr:
		return opaque.Open(v)
	case expr:
		return v
	}
	switch r := reflect.ValueOf(v); {
	case r.CanInt():
		return ir.Number(float64(r.Int()))
	case r.CanUint():
		return ir.Number(float64(r.Uint()))
	case r.CanFloat():
		return ir.Number(r.Float())
	case r.Kind() != reflect.Bool:
		fail("it is given a %T where it takes a number", v)
	case r.Bool():
		return ir.One
	}
	return nil
}

func sizes(list []Size) (exprs []expr) {
	for _, size := range list {
		if r := reflect.ValueOf(size); r.Kind() == reflect.Slice {
			for _, element := range r.Seq2() {
				exprs = append(exprs, number(element.Interface()))
			}
		} else {
			exprs = append(exprs, number(size))
		}
	}
	return exprs
}

// narrowRanges has the least and the greatest value of the types that are computed in int32.
var narrowRanges = map[ir.Type][2]int{ir.Bool: {0, 1}, ir.Int8: {-128, 127}, ir.Uint8: {0, 255}}

func (x Array) fill(t ir.Type, shape []expr, values ...expr) Array {
	for _, v := range values {
		if t.Wide() != ir.Float32 {
			limit := math.Ldexp(1, min(8*t.Wide().Size()-1, 53))
			least, past := -limit, limit
			if limits, ok := narrowRanges[t]; ok && t != ir.Bool {
				least, past = float64(limits[0]), float64(limits[1]+1)
			}
			x.require(v.Floor().Equal(v).Min(v.Less(ir.Number(past))).Min(ir.Number(least).AtMost(v)), "the number %v is no %v", v, t)
		}
	}
	if !t.Computable() {
		fail("tensor operations do not make %v", t)
	}
	return x.emit(ir.Operation{Primitive: ir.Fill, Exprs: values}, t.Wide(), shape).cast(t)
}

// operand returns y in the type in which elements of t are computed.
func (x Array) operand(t ir.Type, y Operand) Array {
	if array, ok := y.(Array); ok {
		if array.typ() != t {
			fail("the types of %v and %v differ: Cast one", x, array)
		}
		return array.wide()
	}
	if r := reflect.ValueOf(y); t == ir.Int64 && r.CanInt() && math.Abs(float64(r.Int())) >= 1<<53 {
		return Of(x.Graph().Constant("", troupe.NewTensor([]int64{r.Int()})))
	}
	return x.fill(t.Wide(), nil, number(y))
}

// element returns y as t. Unlike an operand of arithmetic, a number must fit in it.
func (x Array) element(t ir.Type, y Operand) Array {
	if _, isArray := y.(Array); !isArray && (t == ir.Int8 || t == ir.Uint8) {
		return x.fill(t, nil, number(y))
	}
	return x.operand(t, y).cast(t)
}

// Full returns an array that has one value throughout.
func Full(g *troupe.Graph, t troupe.Type, value Operand, shape ...Size) (result Array) {
	defer in(g).begin("Full").end(&result)
	if g == nil {
		return result
	}
	return in(g).element(ir.Type(t), value).expand(sizes(shape))
}

// Vector returns numbers, such as a shape's, as an array.
func Vector(g *troupe.Graph, t troupe.Type, numbers ...Size) (result Array) {
	defer in(g).begin("Vector").end(&result)
	if g == nil {
		return result
	}
	values := sizes(numbers)
	if len(values) == 0 {
		return in(g).fill(ir.Type(t), []expr{nil}, nil)
	}
	return in(g).fill(ir.Type(t), []expr{ir.Int(len(values))}, values...)
}

// Arange returns the vector 0, 1, …, n−1.
func Arange(g *troupe.Graph, t troupe.Type, n Size) (result Array) {
	defer in(g).begin("Arange").end(&result)
	if g == nil {
		return result
	}
	return in(g).iota(number(n)).cast(ir.Type(t))
}

func (x Array) iota(n expr) Array {
	return x.emit(ir.Operation{Primitive: ir.Iota}, ir.Int32, []expr{n})
}

// Exprs returns the elements of a small array of a fixed shape, so that shapes can depend on them.
// What follows from shapes and constants is worked out now. Elements of an input are read by each run,
// on the host, and each new set is planned anew. Any others are waited for: a run stops there, and
// plans the rest of the graph when it has them.
func (x Array) Exprs() (exprs []troupe.Expr) {
	defer x.begin("Exprs").end()
	b := x.ref.In
	if _, small := oracle.Small(x.shape(), oracle.MaxSymbolic); !small {
		fail("sizes depend on %v, which should have a fixed shape and at most %d elements", x, oracle.MaxSymbolic)
	}
	nodes, checks, found := len(b.Nodes), len(b.Checks), map[int][]expr{}
	if _, ok := x.evaluate(found); !ok {
		b.Nodes, b.Checks, b.Required = b.Nodes[:nodes], b.Checks[:checks], nil
		found = map[int][]expr{x.ref.ID: x.measure(ir.Integers)}
	}
	if b.Evaluated == nil {
		b.Evaluated = map[int][]expr{}
	}
	for id, elements := range found {
		if b.Values[id].Role != ir.Alias {
			b.Evaluated[id] = elements
		}
	}
	exprs = []troupe.Expr{}
	for _, e := range found[x.ref.ID] {
		exprs = append(exprs, public(e))
	}
	return exprs
}

// measure returns symbols for x's elements, which are of the given domain unless they are floats.
func (x Array) measure(domain ir.Domain) []expr {
	b, n := x.ref.In, ir.Node{Kind: ir.Measure, Uses: []ir.Use{{Value: x.ref.ID, Mode: ledger.Read}}}
	if n.Name = x.def().Name; n.Name == "" {
		n.Name = call{b}.name()
	}
	if x.typ().Wide() == ir.Float32 {
		domain = ir.Reals
	}
	count, _ := x.size().Fixed()
	for i := range count {
		n.Numbers = append(n.Numbers, b.NewSymbol(n.Name+"["+ir.Int(i).String()+"]", domain))
	}
	b.AddNode(n)
	return n.Numbers
}

// evaluate works x out as expressions, if it follows from shapes, constants and small inputs. It adds to found.
func (x Array) evaluate(found map[int][]expr) (s oracle.Symbolic, ok bool) {
	b, v := x.ref.In, *x.def()
	if s.Shape, ok = oracle.Small(v.Shape, oracle.MaxSymbolic); !ok {
		return s, false
	}
	s.Type = v.Type
	maker := b.Maker(x.ref.ID)
	switch {
	case found[x.ref.ID] != nil:
		s.Elements = found[x.ref.ID]
	case b.Evaluated[x.ref.ID] != nil:
		s.Elements = b.Evaluated[x.ref.ID]
	case v.Role == ir.Constant:
		s.Elements = oracle.Constants(ir.Tensor{Type: v.Type, Data: v.Data})
	case v.Role == ir.Input:
		s.Elements = x.measure(ir.Integers)
	case maker == nil:
		return s, false
	default:
		operands, o := make([]oracle.Symbolic, len(maker.Uses)-1), maker.Operation
		for i, u := range maker.Uses[:len(operands)] {
			if operands[i], ok = (Array{ir.Ref{In: b, ID: u.Value}}).evaluate(found); !ok {
				return s, false
			}
		}
		s.Elements, ok = oracle.ApplySymbolic(o, v.Type, s.Shape, operands, func(holds expr, text string) bool {
			x.require(v.Absent.If(ir.One, holds), "%s", text)
			return true
		})
	}
	found[x.ref.ID] = s.Elements
	return s, ok
}

// If returns the results of then in runs in which cond is not 0, and those of otherwise in the rest.
// Only that branch runs, and only its shapes have to make sense. The two give arrays of the same types and
// ranks, and nothing else that they make may be used outside them.
func If(g *troupe.Graph, cond troupe.Expr, then, otherwise func() []Array) (results []Array) {
	if v, fixed := cond.Fixed(); fixed && v != 0 {
		return then()
	} else if fixed {
		return otherwise()
	}
	taken := number(cond)
	first, second := in(g).branch(taken.Not(), then), in(g).branch(taken, otherwise)
	results = make([]Array, len(first))
	pointers := make([]*Array, len(first))
	for i := range pointers {
		pointers[i] = &results[i]
	}
	defer in(g).begin("If").end(pointers...)
	if len(first) != len(second) {
		fail("one branch has %d results, and the other %d", len(first), len(second))
	}
	for i, a := range first {
		shape, b := a.shape(), second[i]
		if a.typ() != b.typ() || len(shape) != b.Rank() {
			fail("one branch gives %v, and the other %v", a, b)
		}
		for d := range shape {
			shape[d] = taken.If(shape[d], b.dim(d))
		}
		results[i] = a.emit(ir.Operation{Primitive: ir.Choose, Exprs: []expr{taken}}, a.typ(), shape, a, b)
	}
	return results
}

// branch makes what body adds absent from the runs in which skipped is not zero.
func (x Array) branch(skipped expr, body func() []Array) []Array {
	b := x.ref.In
	values, nodes, checks := len(b.Values), len(b.Nodes), len(b.Checks)
	results := body()
	b.Required = nil
	for i := values; i < len(b.Values); i++ {
		if v := &b.Values[i]; v.Role == ir.Temp || v.Role == ir.Alias {
			v.Absent = skipped.If(ir.One, v.Absent)
		}
	}
	for i := nodes; i < len(b.Nodes); i++ {
		b.Nodes[i].Absent = skipped.If(ir.One, b.Nodes[i].Absent)
	}
	for i := checks; i < len(b.Checks); i++ {
		b.Checks[i].Cond = skipped.If(ir.One, b.Checks[i].Cond)
	}
	return results
}
