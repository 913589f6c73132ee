package ir

import "slices"

// Copier makes a graph from parts of another. It takes over a value when it is first asked for.
type Copier struct {
	From, To *Graph
	ids      map[int]int
}

// NewCopier starts with from's inputs and parameters.
func NewCopier(from *Graph) *Copier {
	c := &Copier{From: from, To: &Graph{Params: slices.Clip(from.Params), Repeatable: from.Repeatable, Precision: from.Precision}, ids: map[int]int{}}
	c.To.Inputs = c.Ports(from.Inputs)
	return c
}

// Add adds a new value that is no alias, and returns its number.
func (c *Copier) Add(v Value) int {
	v.Root = len(c.To.Values)
	c.To.Values = append(c.To.Values, v)
	return v.Root
}

// Value returns the new number of a value.
func (c *Copier) Value(old int) int {
	id, taken := c.ids[old]
	if !taken {
		v, root := c.From.Values[old], -1
		if v.Role == Alias {
			root = c.Value(v.Root)
		}
		if id = c.Add(v); root >= 0 {
			c.To.Values[id].Root = root
		}
		c.ids[old] = id
	}
	return id
}

// Ports returns ports with their values' new numbers.
func (c *Copier) Ports(ports []Port) (copied []Port) {
	for _, p := range ports {
		copied = append(copied, Port{p.Name, c.Value(p.Value)})
	}
	return copied
}

// Node adds a copy of a node.
func (c *Copier) Node(n Node) {
	n.Uses, n.Impls = slices.Clone(n.Uses), slices.Clone(n.Impls)
	for i := range n.Uses {
		n.Uses[i].Value = c.Value(n.Uses[i].Value)
	}
	for i := range n.Impls {
		args := slices.Clone(n.Impls[i].Args)
		for k := range args {
			if args[k].Use.Mode != 0 {
				args[k].Use.Value = c.Value(args[k].Use.Value)
			}
		}
		n.Impls[i].Args = args
	}
	c.To.Nodes = append(c.To.Nodes, n)
}
