package lower

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// index is a coordinate as a sum, which is kept apart from instructions so that algebra can
// cancel what views do: a reshape of a reshape divides nothing.
type index struct {
	terms  []term
	offset *ir.Expr
}

type term struct {
	*atom
	factor *ir.Expr
}

// atom is a number that, in each thread that is not masked, is from 0 up to extent.
type atom struct {
	v      value
	extent *ir.Expr
	// of is the division of which it is the remainder.
	of *division
}

type division struct {
	whole               index
	by                  *ir.Expr
	quotient, remainder *atom
}

type divisionKey struct {
	v  value
	by *ir.Expr
}

func within(v value, extent *ir.Expr) index {
	if bits, fixed := v.Fixed(); fixed {
		return index{offset: ir.Int(int(int32(bits)))}
	} else if extent == ir.One {
		return index{}
	}
	return (&atom{v: v, extent: extent}).index()
}

// clamped returns v, or the last place of an extent, which is not empty, if v is past it. Loads then need no mask,
// and so are shared by rows that want the same element.
func (g *generator) clamped(v value, extent *ir.Expr) index {
	return within(v.Min(g.Size(extent).Plus(-1)), extent)
}

func (a *atom) index() index { return index{terms: []term{{a, ir.One}}} }

// plus returns x + factor × y.
func (x index) plus(factor *ir.Expr, y index) index {
	if factor == nil {
		return x
	}
	sum := index{slices.Clone(x.terms), x.offset.Add(factor.Mul(y.offset))}
	for _, t := range y.terms {
		if at := slices.IndexFunc(sum.terms, func(s term) bool { return s.atom == t.atom }); at >= 0 {
			sum.terms[at].factor = sum.terms[at].factor.Add(factor.Mul(t.factor))
		} else {
			sum.terms = append(sum.terms, term{t.atom, factor.Mul(t.factor)})
		}
	}
	sum.terms = slices.DeleteFunc(sum.terms, func(t term) bool { return t.factor == nil })
	return sum
}

// bounds returns the least and the most that x can be.
func (x index) bounds() (least, most *ir.Expr) {
	least, most = x.offset, x.offset
	for _, t := range x.terms {
		reach := t.extent.Sub(ir.One)
		least, most = least.Add(t.factor.Min(nil).Mul(reach)), most.Add(t.factor.Max(nil).Mul(reach))
	}
	return least, most
}

// inside reports whether algebra shows x to be from 0 up to size.
func (x index) inside(size *ir.Expr) bool {
	least, most := x.bounds()
	return least.Natural() && most.Less(size) == ir.One
}

// rejoin puts quotients and remainders that stand in their original proportion together again.
func (x index) rejoin() index {
	for i, r := range x.terms {
		if r.of == nil {
			continue
		}
		if at := slices.Index(x.terms, term{r.of.quotient, r.factor.Mul(r.of.by)}); at >= 0 {
			rest := slices.Delete(slices.Delete(slices.Clone(x.terms), max(i, at), max(i, at)+1), min(i, at), min(i, at)+1)
			return index{rest, x.offset}.plus(r.factor, r.of.whole).rejoin()
		}
	}
	return x
}

// emit adds first what changes least, so that a loop finds it done.
func (g *generator) emit(x index) value {
	sum, last := g.Size(x.offset), g.Int(0)
	if _, fixed := x.offset.Fixed(); fixed {
		sum, last = last, sum
	}
	for _, t := range slices.SortedStableFunc(slices.Values(x.terms), func(a, b term) int { return a.v.Depth() - b.v.Depth() }) {
		sum = sum.Add(t.v.Mul(g.Size(t.factor)))
	}
	return sum.Add(last)
}

// divide takes an x that has no negative part.
func (g *generator) divide(x index, by *ir.Expr) (quotient, remainder index) {
	for _, t := range x.terms {
		if times, ok := t.factor.Over(by); ok {
			quotient.terms = append(quotient.terms, term{t.atom, times})
		} else {
			remainder.terms = append(remainder.terms, t)
		}
	}
	_, fixedOffset := x.offset.Fixed()
	if n, fixed := by.Fixed(); fixed && fixedOffset && n > 0 {
		quotient.offset = x.offset.FloorDiv(by)
	} else {
		quotient.offset, _ = x.offset.Over(by)
	}
	remainder.offset = x.offset.Sub(quotient.offset.Mul(by))
	_, most := remainder.bounds()
	if most.Less(by) == ir.One {
		return quotient, remainder
	}
	if unit, high, low := remainder.coarse(by); unit != nil {
		q, r := g.divide(high, by.Quo(unit))
		return quotient.plus(ir.One, q), low.plus(unit, r)
	}
	key := divisionKey{g.emit(remainder), by}
	d := g.divisions[key]
	if d == nil {
		// Only an empty tensor has a divisor of zero, and nothing of it is read.
		q, r := key.v.DivMod(g.Size(by.Max(ir.One)))
		extent, exact := most.Add(ir.One).Over(by)
		if !exact {
			extent = most.FloorDiv(by.Max(ir.One)).Add(ir.One)
		}
		d = &division{whole: remainder, by: by, quotient: &atom{v: q, extent: extent}}
		d.remainder, g.divisions[key] = &atom{r, by, d}, d
	}
	return quotient.plus(ir.One, d.quotient.index()), d.remainder.index()
}

// coarse returns x as unit × high + low, with the largest unit above 1 that divides by and that low stays
// below, or a nil unit. The elements of a run then share one division, and are still seen to be neighbours.
func (x index) coarse(by *ir.Expr) (unit *ir.Expr, high, low index) {
	whole, fixed := by.Fixed()
	offset, fixedOffset := x.offset.Fixed()
	best := 1
	for _, candidate := range x.terms {
		n, fixedFactor := candidate.factor.Fixed()
		for rest := whole; rest != 0; {
			n, rest = rest, n%rest
		}
		if !fixed || !fixedOffset || !fixedFactor || n <= best || offset < 0 {
			continue
		}
		h, l := index{offset: ir.Int(offset / n)}, index{offset: ir.Int(offset % n)}
		for _, t := range x.terms {
			if times, ok := t.factor.Over(ir.Int(n)); ok {
				h.terms = append(h.terms, term{t.atom, times})
			} else {
				l.terms = append(l.terms, t)
			}
		}
		if l.inside(ir.Int(n)) {
			best, unit, high, low = n, ir.Int(n), h, l
		}
	}
	return unit, high, low
}

// unravel returns the coordinates of a place in a shape.
func (g *generator) unravel(flat index, shape []*ir.Expr) []index {
	at, first := make([]index, len(shape)), slices.IndexFunc(shape, func(size *ir.Expr) bool { return size != ir.One })
	for d := len(shape) - 1; d > first && first >= 0; d-- {
		if shape[d] != ir.One {
			flat, at[d] = g.divide(flat, shape[d])
		}
	}
	if first >= 0 {
		at[first] = flat
	}
	return at
}

// ravel returns the place of coordinates in a shape.
func ravel(at []index, shape []*ir.Expr) (flat index) {
	for d, size := range shape {
		if size != ir.One {
			flat = at[d].plus(size, flat)
		}
	}
	return flat.rejoin()
}

// plain returns coordinates that have no negative part, and that are known to be inside a shape.
func (g *generator) plain(at []index, shape []*ir.Expr) []index {
	at = slices.Clone(at)
	for d, x := range at {
		if !x.inside(shape[d]) || !x.offset.Natural() || slices.ContainsFunc(x.terms, func(t term) bool { return !t.factor.Natural() }) {
			at[d] = within(g.emit(x), shape[d])
		}
	}
	return at
}
