package ir

import (
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/work/ledger"
)

// Seal checks all that does not depend on a run's shapes or a device, and sets Order.
func (g *Graph) Seal() error {
	errs := g.checkSymbols()
	for _, c := range g.Checks {
		if v, ok := c.Cond.Constant(); ok && v == 0 {
			errs = append(errs, Invalid("node", c.Node, "%s", c.Text))
		}
	}
	deps, unbound := g.Edges()
	if errs = append(errs, unbound...); len(errs) == 0 {
		errs = append(errs, g.sort(deps))
	}
	return errors.Join(errs...)
}

// checkSymbols makes sure that every symbol gets its value from an input.
func (g *Graph) checkSymbols() (errs []error) {
	bound := map[string]bool{}
	for _, in := range g.Inputs {
		for _, dim := range g.Values[in.Value].Shape {
			if dim != nil && dim.Op == Symbol {
				bound[dim.Name] = true
			}
		}
	}
	for _, p := range g.Params {
		for _, name := range p.Symbols {
			bound[name] = true
		}
	}
	for _, n := range g.Nodes {
		for _, symbol := range n.Numbers {
			if n.Kind == Measure {
				bound[symbol.Name] = true
			}
		}
	}
	seen := map[*Expr]bool{}
	visit := func(kind, name string, exprs ...*Expr) {
		for _, e := range exprs {
			e.Symbols(seen, func(symbol *Expr) {
				if !bound[symbol.Name] {
					errs = append(errs, Invalid(kind, name, "the symbol %q is not a dimension of any input", symbol.Name))
				}
			})
		}
	}
	for _, v := range g.Values {
		visit("value", v.Name, v.Shape...)
		visit("value", v.Name, v.Absent)
	}
	for _, c := range g.Checks {
		visit("node", c.Node, c.Cond)
	}
	for _, n := range g.Nodes {
		visit("node", n.Name, n.Absent)
		if visit("node", n.Name, n.Numbers...); n.Kind == Operate {
			visit("node", n.Name, n.Operation.Exprs...)
		}
		for _, impl := range n.Impls {
			visit("node", n.Name, impl.Unless, impl.Threads[0], impl.Threads[1], impl.Threads[2])
			for _, arg := range impl.Args {
				visit("node", n.Name, arg.Expr)
			}
		}
	}
	return errs
}

// Edges returns, for each node, the nodes that must come before it, going by whole
// values. Nodes touch a value in the order of their declaration, except that one
// that reads it before any has written it comes after the last that does.
func (g *Graph) Edges() (deps [][]int, errs []error) {
	type history struct {
		writer         int // plus one
		readers, early []int
	}
	deps = make([][]int, len(g.Nodes))
	histories := make([]history, len(g.Values))
	for i, n := range g.Nodes {
		if n.Kind == View {
			continue
		}
		for _, mode := range [...]ledger.Mode{ledger.Read, ledger.Write} {
			for _, u := range n.Uses {
				root := g.Values[u.Value].Root
				h := &histories[root]
				switch {
				case u.Mode&mode == 0:
					continue
				case g.Values[root].Role != Temp:
					if mode == ledger.Write {
						errs = append(errs, Invalid("node", n.Name, "it writes %q, but inputs and constants are read-only, and so are variables", g.Values[root].Name))
					}
					continue
				case mode == ledger.Read && h.writer == 0:
					h.early = append(h.early, i)
				case mode == ledger.Read:
					h.readers = append(h.readers, i)
				}
				if h.writer != 0 && h.writer-1 != i {
					deps[i] = append(deps[i], h.writer-1)
				}
				if mode == ledger.Write {
					deps[i] = append(deps[i], slices.DeleteFunc(h.readers, func(r int) bool { return r == i })...)
					h.writer, h.readers = i+1, nil
				}
			}
		}
	}
	for root, h := range histories {
		for _, reader := range slices.Compact(h.early) {
			if h.writer == 0 || h.writer-1 == reader {
				errs = append(errs, Invalid("node", g.Nodes[reader].Name, "it reads %q, which is no input and which no other node writes", g.Values[root].Name))
				continue
			}
			deps[reader] = append(deps[reader], h.writer-1)
		}
	}
	for _, out := range g.Outputs {
		if root := g.Values[out.Value].Root; g.Values[root].Role == Temp && histories[root].writer == 0 {
			errs = append(errs, Invalid("output", out.Name, "no node writes it"))
		}
	}
	return deps, errs
}

// sort keeps the order of declaration wherever deps allow it.
func (g *Graph) sort(deps [][]int) error {
	const entered, placed = 1, 2
	state := make([]uint8, len(g.Nodes))
	g.Order = make([]int, 0, len(g.Nodes))
	var path []int
	var visit func(int) error
	visit = func(i int) error {
		switch state[i] {
		case placed:
			return nil
		case entered:
			return g.cycle(path[slices.Index(path, i):])
		}
		state[i], path = entered, append(path, i)
		for _, d := range deps[i] {
			if err := visit(d); err != nil {
				return err
			}
		}
		state[i], path, g.Order = placed, path[:len(path)-1], append(g.Order, i)
		return nil
	}
	for i := range g.Nodes {
		if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

func (g *Graph) cycle(nodes []int) error {
	const shown = 8
	var names []string
	for _, i := range nodes[:min(len(nodes), shown)] {
		names = append(names, g.Nodes[i].Name)
	}
	if len(nodes) > shown {
		names = append(names, "…")
	}
	return At(driver.Errorf(driver.ErrInvalid, "it is part of a cycle: %s needs %s", strings.Join(names, " needs "), names[0]), "node", names[0])
}
