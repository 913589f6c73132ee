package ir

import (
	"fmt"
	"strings"

	"github.com/troupe/troupe/internal/work/ledger"
)

var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", "", "&", "&amp;")

// QuoteDOT returns text as a string of the DOT language.
func QuoteDOT(text string) string { return `"` + dotEscapes.Replace(text) + `"` }

// DOT draws the graph's nodes and values for Graphviz.
func (g *Graph) DOT() string {
	var b strings.Builder
	b.WriteString("digraph {\n")
	for i, v := range g.Values {
		style := [...]string{Temp: "plain", Input: "invhouse", Constant: "cylinder", Alias: "plain"}[v.Role]
		if v.Variable {
			style = "box3d"
		}
		fmt.Fprintf(&b, "  v%d [shape=%s label=%s]\n", i, style, QuoteDOT(fmt.Sprintf("%s\n%s%v", v.Name, v.Type, v.Shape)))
	}
	for i, n := range g.Nodes {
		style := [...]string{Device: "solid", Host: "rounded", View: "dashed", Concat: "dashed", Operate: "solid", Measure: "rounded"}[n.Kind]
		fmt.Fprintf(&b, "  n%d [shape=box style=%s label=%s]\n", i, style, QuoteDOT(n.Name))
		for _, u := range n.Uses {
			if u.Mode&ledger.Read != 0 {
				fmt.Fprintf(&b, "  v%d -> n%d\n", u.Value, i)
			}
			if u.Mode&ledger.Write != 0 {
				fmt.Fprintf(&b, "  n%d -> v%d\n", i, u.Value)
			}
		}
	}
	for i, out := range g.Outputs {
		fmt.Fprintf(&b, "  o%d [shape=house label=%s]\n  v%d -> o%[1]d\n", i, QuoteDOT(out.Name), out.Value)
	}
	return b.String() + "}\n"
}
