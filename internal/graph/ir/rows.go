package ir

// MixesRows reports whether a reduction of floats spans the first axis of the inputs, as dynamic quantization's does.
// A row's results then depend on the rows beside it, so callers must not share a run.
func (g *Graph) MixesRows() bool {
	few, more := Env{Symbols: map[string]float64{}}, Env{Symbols: map[string]float64{}}
	seen := map[*Expr]bool{}
	for _, in := range g.Inputs {
		if shape := g.Values[in.Value].Shape; len(shape) > 0 {
			shape[0].Symbols(seen, func(s *Expr) { few.Symbols[s.Name], more.Symbols[s.Name] = 2, 3 })
		}
	}
	for _, n := range g.Nodes {
		if n.Operation == nil || n.Operation.Primitive != Reduce {
			continue
		}
		operand, result := &g.Values[n.Uses[0].Value], &g.Values[n.Uses[1].Value]
		// After a reshape a size may name the batch and not depend on it, so it is tried at two.
		count := Product(operand.Shape[len(result.Shape):])
		count.Symbols(seen, func(s *Expr) { few.Symbols[s.Name], more.Symbols[s.Name] = 256, 256 })
		if operand.Type == Float32 && few.Eval(count) < more.Eval(count) {
			return true
		}
	}
	return false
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
