package ops

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/troupe/troupe/internal/graph/ir"
)

func TestPasses(t *testing.T) {
	pruned := func(pass func(*Program)) func(*Program) { return func(p *Program) { pass(p); prune(p) } }
	for _, c := range []struct {
		name    string
		pass    func(*Program)
		in, out string
	}{
		{"prune drops what nothing keeps", prune, `
			%0 = read float32[n]
			%1 = exp %0 float32[n]
			%2 = neg %0 float32[n]
			%3 = keep %2 float32[n]`, `
			%0 = read float32[n]
			%1 = neg %0 float32[n]
			%2 = keep %1 float32[n]`},
		{"share keeps one of equals", share, `
			%0 = read float32[n]
			%1 = exp %0 float32[n]
			%2 = exp %0 float32[n]
			%3 = add %1 %2 float32[n]`, `
			%0 = read float32[n]
			%1 = exp %0 float32[n]
			%2 = add %1 %1 float32[n]`},
		{"fold computes constants, and makes an expression of a size", pruned(fold), `
			%0 = constant float32[4]
			%1 = exp %0 float32[4]
			%2 = keep %1 float32[4]
			%3 = fill {b n} int64[2]
			%4 = stride %3 {1} int64[]
			%5 = cast %4 float32[]
			%6 = keep %5 float32[]`, `
			%0 = constant float32[4]
			%1 = keep %0 float32[4]
			%2 = fill {float32(n)} float32[]
			%3 = keep %2 float32[]`},
		{"simplify cancels transposes, and casts that widen and narrow", pruned(simplify), `
			%0 = read float16[m n]
			%1 = cast %0 float32[m n]
			%2 = stride %1 {0 0 1 0 1 0} float32[n m]
			%3 = stride %2 {0 0 1 0 1 0} float32[m n]
			%4 = cast %3 float16[m n]
			%5 = keep %4 float16[m n]`, `
			%0 = read float16[m n]
			%1 = keep %0 float16[m n]`},
		{"merge joins products of one operand", merge, `
			%0 = read float32[n 1 8]
			%1 = constant float32[8 3]
			%2 = stride %1 {0 0 0 1 0 0 1 0} float32[1 3 8]
			%3 = contract %0 %2 float32[n 3]
			%4 = constant float32[8 5]
			%5 = stride %4 {0 0 0 1 0 0 1 0} float32[1 5 8]
			%6 = contract %0 %5 float32[n 5]
			%7 = keep %3 float32[n 3]
			%8 = keep %6 float32[n 5]`, `
			%0 = read float32[n 1 8]
			%1 = constant float32[8 8]
			%2 = stride %1 {0 0 0 1 0 0 1 0} float32[1 8 8]
			%3 = contract %0 %2 float32[n 8]
			%4 = stride %3 {0 1 0 0 0 1} float32[n 3]
			%5 = stride %3 {0 1 0 3 0 1} float32[n 5]
			%6 = keep %4 float32[n 3]
			%7 = keep %5 float32[n 5]`},
		{"fuse gives a product its epilogue, and a softmax one kernel", fuse, `
			%0 = read float32[m 1 k]
			%1 = read float32[1 n k]
			%2 = contract %0 %1 float32[m n]
			%3 = tanh %2 float32[m n]
			%4 = keep %3 float32[m n]
			%5 = exp %3 float32[m n]
			%6 = reduce.add %5 float32[m]
			%7 = stride %6 {0 1 0} float32[m n]
			%8 = div %5 %7 float32[m n]
			%9 = keep %8 float32[m n]`, `
			%0 = read float32[m 1 k]
			%1 = read float32[1 n k]
			%2 = contract %0 %1 float32[m n] in %3
			%3 = tanh %2 float32[m n] in %3
			%4 = keep %3 float32[m n] in %4
			%5 = exp %3 float32[m n] in %9
			%6 = reduce.add %5 float32[m] in %9
			%7 = stride %6 {0 1 0} float32[m n]
			%8 = div %5 %7 float32[m n] in %9
			%9 = keep %8 float32[m n] in %9`},
		{"fuse stores what a kernel would compute many times", fuse, `
			%0 = read float32[n]
			%1 = exp %0 float32[n]
			%2 = stride %1 {0 0 1} float32[m n]
			%3 = keep %2 float32[m n]`, `
			%0 = read float32[n]
			%1 = exp %0 float32[n] in %1
			%2 = stride %1 {0 0 1} float32[m n]
			%3 = keep %2 float32[m n] in %3`},
		{"attend takes a softmax into the product that follows it", func(p *Program) { attend(p); fuse(p) }, `
			%0 = read float32[m 1 8]
			%1 = read float32[1 n 8]
			%2 = contract %0 %1 float32[m n]
			%3 = tanh %2 float32[m n]
			%4 = reduce.max %3 float32[m]
			%5 = stride %4 {0 1 0} float32[m n]
			%6 = sub %3 %5 float32[m n]
			%7 = exp %6 float32[m n]
			%8 = reduce.add %7 float32[m]
			%9 = stride %8 {0 1 0} float32[m n]
			%10 = div %7 %9 float32[m n]
			%11 = reshape %10 float32[m 1 n]
			%12 = read float32[1 4 n]
			%13 = contract %11 %12 float32[m 4]
			%14 = keep %13 float32[m 4]`, `
			%0 = read float32[m 1 8]
			%1 = read float32[1 n 8]
			%2 = read float32[1 4 n]
			%3 = contract %0 %1 float32[m n] in %7
			%4 = tanh %3 float32[m n] in %7
			%5 = reshape %4 float32[m 1 n]
			%6 = attention %5 %2 float32[m 4] in %7
			%7 = keep %6 float32[m 4] in %7`},
		{"layout puts a convolution's channels last", func(p *Program) { fuse(p); layOut(p) }, `
			%0 = read float32[1 1 8 1 4 3]
			%1 = read float32[b 1 1 n 4 3]
			%2 = contract %0 %1 float32[b 1 8 n]
			%3 = reshape %2 float32[b 8 n]
			%4 = tanh %3 float32[b 8 n]
			%5 = keep %4 float32[b 8 n]
			%6 = keep %4 float32[b 8 n]`, `
			%0 = read float32[1 1 8 1 4 3]
			%1 = read float32[b 1 1 n 4 3]
			%2 = contract %0 %1 float32[b 1 8 n] in %4
			%3 = reshape %2 float32[b 8 n]
			%4 = tanh %3 float32[b 8 n] in %4 channels last
			%5 = keep %4 float32[b 8 n] in %5
			%6 = keep %4 float32[b 8 n] in %6`},
		{"narrow rounds a layer's result, unless a mask may have been added", func(p *Program) { fuse(p); narrow(p) }, `
			%0 = read float32[m 1 8]
			%1 = constant float32[1 8 8]
			%2 = contract %0 %1 float32[m 8]
			%3 = keep %2 float32[m 8]
			%4 = keep %2 float32[m 8]
			%5 = contract %0 %1 float32[m 8]
			%6 = read float32[m 8]
			%7 = add %5 %6 float32[m 8]
			%8 = keep %7 float32[m 8]
			%9 = keep %7 float32[m 8]`, `
			%0 = read float32[m 1 8]
			%1 = constant float32[1 8 8]
			%2 = contract %0 %1 float32[m 8] in %2 as float16
			%3 = keep %2 float32[m 8] in %3
			%4 = keep %2 float32[m 8] in %4
			%5 = contract %0 %1 float32[m 8] in %7
			%6 = read float32[m 8]
			%7 = add %5 %6 float32[m 8] in %7
			%8 = keep %7 float32[m 8] in %8
			%9 = keep %7 float32[m 8] in %9`},
	} {
		p := parse(t, c.in)
		p.Target = Target{Attention: true, ChannelsLast: true, Narrow: ir.Float16}
		c.pass(p)
		assert.Equal(t, strings.ReplaceAll(c.out[1:], "\t", "")+"\n", p.String(), c.name)
	}
}
