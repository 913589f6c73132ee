package troupe

import (
	"cmp"
	"fmt"

	"github.com/troupe/troupe/driver"
)

// GEMMOptions vary a matrix product. The zero value is c = a·b in full float32.
type GEMMOptions struct {
	TransposeA, TransposeB bool
	// Alpha, unless nil, scales the product, as in Alpha: new(float32(0.5)). If it is
	// zero, a library may not read the factors.
	Alpha *float32
	// Beta times c's contents is added. If it is zero, c is not read.
	Beta float32
	// TF32 lets NVIDIA's tensor cores round the factors to 10 bits of mantissa.
	TF32 bool
}

// GEMM adds the product c = a·b of float32 matrices. It calls cuBLAS where there is that.
// Elsewhere it is compiled as package tensor's products are, so that it follows the graph's
// [Precision], and a matrix has at most 2³⁰ elements.
func (g *Graph) GEMM(name string, c, a, b Value, opts GEMMOptions) {
	if !g.owns("node", name, a, b, c) {
		return
	}
	for _, v := range []Value{a, b, c} {
		if v.Type() != Float32 || len(v.Shape()) != 2 {
			g.fail("node", name, invalid("%q is %s%v, and should be a float32 matrix", v.def().Name, v.Type(), v.Shape()))
			return
		}
	}
	if root := c.def().Root; root == a.def().Root || root == b.def().Root {
		g.fail("node", name, invalid("the product shares memory with a factor"))
	}
	flag := func(set bool) int32 {
		if set {
			return 1
		}
		return 0
	}
	ta, tb := flag(opts.TransposeA), flag(opts.TransposeB)
	m, k, n := a.Shape()[ta], a.Shape()[1-ta], b.Shape()[1-tb]
	fits := k.Equal(b.Shape()[tb]).Min(m.Equal(c.Shape()[0])).Min(n.Equal(c.Shape()[1]))
	g.Require(name, fits, fmt.Sprintf("the shapes %v and %v do not multiply to %v", a.Shape(), b.Shape(), c.Shape()))

	// Kernels are tuned, and constants packed, only for sizes that are known.
	m, k, n = known(m, c.Shape()[0]), known(k, b.Shape()[tb]), known(n, c.Shape()[1])
	product := c.Out()
	if opts.Beta != 0 {
		product = c.InOut()
	}
	args := []any{a.In(), b.In(), product, m.Int32(), n.Int32(), k.Int32(), ta, tb, *cmp.Or(opts.Alpha, new(float32(1))), opts.Beta, flag(opts.TF32)}
	g.Node(name, Impl{Library: driver.GEMM, Args: args})
}

// known returns one of two equal sizes, which is fixed if either is.
func known(x, y Expr) Expr {
	if _, fixed := y.Fixed(); fixed {
		return y
	}
	return x
}
