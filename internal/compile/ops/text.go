package ops

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/graph/ir"
)

// String prints a line for each node, such as
//
//	%3 = add %1 %2 float32[n 4] in %5 # "bias"
//
// with the expressions of a view or a fill in braces, and after fusion the node whose kernel has it.
func (p *Program) String() string {
	var b strings.Builder
	numbers := map[*Node]int{}
	for i, n := range p.Nodes {
		numbers[n] = i
	}
	for i, n := range p.Nodes {
		fmt.Fprintf(&b, "%%%d = %s", i, n.what())
		for _, arg := range n.Args {
			fmt.Fprintf(&b, " %%%d", numbers[arg])
		}
		if len(n.Exprs) > 0 {
			fmt.Fprintf(&b, " {%s}", strings.Trim(fmt.Sprint(n.Exprs), "[]"))
		}
		if n.Kind != Step {
			fmt.Fprintf(&b, " %v%v", n.Type, n.Shape)
		}
		if n.Absent != nil {
			fmt.Fprintf(&b, " unless %v", n.Absent)
		}
		if n.Kernel != nil {
			fmt.Fprintf(&b, " in %%%d", numbers[n.Kernel])
		}
		if n.Planes != nil {
			b.WriteString(" channels last")
		}
		if n.Narrow != 0 {
			fmt.Fprintf(&b, " as %v", n.Narrow)
		}
		if n.Name != "" {
			fmt.Fprintf(&b, " # %q", n.Name)
		}
		b.WriteByte('\n')
	}
	return b.String()
}

func (n *Node) what() string {
	switch {
	case n.Kind != Operation:
		return [...]string{Constant: "constant", Read: "read", Keep: "keep", Step: "step"}[n.Kind]
	case n.Attention != nil:
		return "attention"
	case n.Is(ir.Map):
		return n.Fn.String()
	case n.Is(ir.Reduce, ir.Scan, ir.Scatter):
		return fmt.Sprint(n.Primitive, ".", n.Fn)
	case slices.Contains([]ir.Primitive{ir.Join, ir.Recur}, n.Primitive):
		return fmt.Sprint(n.Primitive, ".", n.Axis)
	}
	return n.Primitive.String()
}
