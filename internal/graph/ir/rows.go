package ir

// MixesRows reports whether a reduction, product or scan of floats spans the first axis of the inputs, as dynamic quantization's does.
// A row's results then depend on the rows beside it, so callers must not share a run. Integers are left out, since
// models reduce whole masks and positions to find their sizes.
func (g *Graph) MixesRows() bool {
	few, more := Env{Symbols: map[string]float64{}}, Env{Symbols: map[string]float64{}}
	seen := map[*Expr]bool{}
	for _, in := range g.Inputs {
		if shape := g.Values[in.Value].Shape; len(shape) > 0 {
			shape[0].Symbols(seen, func(s *Expr) { few.Symbols[s.Name], more.Symbols[s.Name] = 2, 3 })
		}
	}
	for _, n := range g.Nodes {
		// After a reshape a size may name the batch and not depend on it, so it is tried at two.
		// The other sizes are large enough to leave something after any window and stride.
		count := g.floatsCombined(&n)
		count.Symbols(seen, func(s *Expr) { few.Symbols[s.Name], more.Symbols[s.Name] = 1<<20, 1<<20 })
		if few.Eval(count) < more.Eval(count) {
			return true
		}
	}
	return false
}

// floatsCombined returns how many floats n combines for one result, or 1 if it is no such operation.
func (g *Graph) floatsCombined(n *Node) *Expr {
	if n.Operation == nil {
		return One
	}
	operand, result := &g.Values[n.Uses[0].Value], &g.Values[n.Uses[len(n.Uses)-1].Value]
	switch primitive := n.Operation.Primitive; {
	case operand.Type.Wide() != Float32:
	case primitive == Reduce, primitive == Contract:
		return Product(operand.Shape[len(result.Shape):])
	case primitive == Scan:
		return operand.Shape[1]
	}
	return One
}

// TallestTable returns the most rows that a constant matrix has, which in a language model is its vocabulary.
func (g *Graph) TallestTable() (rows int) {
	for _, v := range g.Values {
		if v.Role == Constant && len(v.Shape) == 2 {
			n, _ := v.Shape[0].Fixed()
			rows = max(rows, n)
		}
	}
	return rows
}
