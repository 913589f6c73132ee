package ir

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Suits returns an error unless g takes the inputs that old takes, and gives its outputs
// with the same types and shapes. It may take more shapes, and give more outputs.
//
// Symbolic shapes are compared at a few sizes, at which old's symbols all differ.
func (g *Graph) Suits(old *Graph) error {
	if err := g.sameParams(old); err != nil {
		return err
	}
	given, oldGiven := g.Given(), old.Given()
	inputs, err := g.match(old, "input", given, oldGiven)
	if err != nil {
		return err
	}
	if len(given) > len(oldGiven) {
		_, err := old.match(g, "input", oldGiven, given)
		return fmt.Errorf("it needs a new input: %w", err)
	}
	outputs, err := g.match(old, "output", g.Outputs, old.Outputs)
	if err != nil {
		return err
	}
	for _, step := range []float64{1, 7, 32, 64} {
		before, after := old.sample(step), &Env{Symbols: map[string]float64{}}
		for _, p := range inputs {
			p.bind(before, after)
		}
		g.bindParams(old, before, after)
		g.bindVariables(old, before, after)
		// What a graph would refuse to run has no outputs, apart from their fixed sizes.
		refusal := g.refusal(after)
		runs := old.refusal(before) == nil
		for i, p := range slices.Concat(inputs, outputs) {
			if !p.agrees(before, after, runs && refusal == nil || i < len(inputs)) {
				return p.mismatch()
			}
		}
		if runs && refusal != nil {
			return fmt.Errorf("%s would refuse a run with %v: %s", Label("node", refusal.Node), after.Symbols, refusal.Text)
		}
	}
	return nil
}

// Given returns the inputs that a caller gives, which leaves out the variables.
func (g *Graph) Given() []Port {
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(in Port) bool { return g.Values[in.Value].Variable })
}

// bindVariables gives g's variables the sizes that old's of the same names have. One that takes
// another's place goes by its symbols' names, and any other is taken to be long.
func (g *Graph) bindVariables(old *Graph, before, after *Env) {
	for _, in := range g.Inputs {
		i := slices.IndexFunc(old.Inputs, func(was Port) bool { return was.Name == in.Name })
		if i < 0 {
			continue
		}
		if p := (pair{old: &old.Values[old.Inputs[i].Value], new: &g.Values[in.Value]}); p.new.Variable && len(p.old.Shape) == len(p.new.Shape) {
			p.bind(before, after)
		}
	}
	for _, in := range g.Inputs {
		for _, dim := range g.Values[in.Value].Shape {
			if dim == nil || dim.Op != Symbol {
				continue
			}
			if _, bound := after.Symbols[dim.Name]; !bound {
				after.Symbols[dim.Name] = cmp.Or(before.Symbols[dim.Name], 1<<20)
			}
		}
	}
}

// pair is a port of two graphs.
type pair struct {
	kind, name string
	old, new   *Value
}

func (p pair) mismatch() error {
	return fmt.Errorf("%s was %s%v, and would be %s%v", Label(p.kind, p.name), p.old.Type, p.old.Shape, p.new.Type, p.new.Shape)
}

// match finds each of old's ports among g's, with its type and rank.
func (g *Graph) match(old *Graph, kind string, ports, oldPorts []Port) ([]pair, error) {
	values := make(map[string]*Value, len(ports))
	for _, port := range ports {
		values[port.Name] = &g.Values[port.Value]
	}
	pairs := make([]pair, len(oldPorts))
	for i, port := range oldPorts {
		p := pair{kind, port.Name, &old.Values[port.Value], values[port.Name]}
		if p.new == nil {
			return nil, fmt.Errorf("only one of the graphs has %s", Label(kind, port.Name))
		}
		if pairs[i] = p; p.old.Type != p.new.Type || len(p.old.Shape) != len(p.new.Shape) {
			return nil, p.mismatch()
		}
	}
	return pairs, nil
}

func (g *Graph) params(name string) []string {
	if i := slices.IndexFunc(g.Params, func(p Params) bool { return p.Name == name }); i >= 0 {
		return append([]string{}, g.Params[i].Symbols...)
	}
	return nil
}

func (g *Graph) sameParams(old *Graph) error {
	for _, p := range slices.Concat(old.Params, g.Params) {
		switch before, after := old.params(p.Name), g.params(p.Name); {
		case before == nil || after == nil:
			return fmt.Errorf("only one of the graphs has %s", Label("the parameters", p.Name))
		case len(before) != len(after):
			return fmt.Errorf("%s was %d numbers, and would be %d", Label("input", p.Name), len(before), len(after))
		}
	}
	return nil
}

// sample gives each of g's symbols another multiple of step.
func (g *Graph) sample(step float64) *Env {
	symbols := map[string]float64{}
	give := func(name string) {
		if _, given := symbols[name]; !given {
			symbols[name] = step * float64(len(symbols)+1)
		}
	}
	for _, in := range g.Inputs {
		for _, dim := range g.Values[in.Value].Shape {
			if dim != nil && dim.Op == Symbol {
				give(dim.Name)
			}
		}
	}
	for _, p := range g.Params {
		for _, name := range p.Symbols {
			give(name)
		}
	}
	return &Env{Symbols: symbols}
}

// bind gives the new input's symbols the old one's sizes.
func (p pair) bind(before, after *Env) {
	for d, dim := range p.new.Shape {
		if dim == nil || dim.Op != Symbol {
			continue
		}
		if _, bound := after.Symbols[dim.Name]; !bound {
			after.Symbols[dim.Name] = before.Eval(p.old.Shape[d])
		}
	}
}

func (g *Graph) bindParams(old *Graph, before, after *Env) {
	for _, p := range g.Params {
		for i, name := range old.params(p.Name) {
			after.Symbols[p.Symbols[i]] = before.Symbols[name]
		}
	}
}

// refusal returns the first check that fails, or nil.
func (g *Graph) refusal(env *Env) *Check {
	for i := range g.Checks {
		if holds := env.Eval(g.Checks[i].Cond); holds == 0 || math.IsNaN(holds) {
			return &g.Checks[i]
		}
	}
	return nil
}

// agrees compares the dimensions that are fixed in both or, if all is set, every one.
func (p pair) agrees(before, after *Env, all bool) bool {
	for d, was := range p.old.Shape {
		_, wasFixed := was.Constant()
		_, isFixed := p.new.Shape[d].Constant()
		if (all || wasFixed && isFixed) && before.Eval(was) != after.Eval(p.new.Shape[d]) {
			return false
		}
	}
	return true
}
