package ops

import (
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// Convolves reports whether n is a Contract of weights and patches. Its axes are then batch, group,
// filter and places, and it sums over a channel and taps.
func (n *Node) Convolves() bool {
	return n.Is(ir.Contract) && len(n.Inner()) > 1 && len(n.Shape) == len(n.Inner())+2 && n.Args[1].Shape[2] == ir.One &&
		n.Args[0].Shape[0] == ir.One && ir.Product(n.Args[0].Shape[3:len(n.Shape)]) == ir.One
}

// planesOf returns the batch, channels and pixels of a picture whose channels take up some axes.
func planesOf(shape []*ir.Expr, channelAxes int) []*ir.Expr {
	if len(shape) < 2+channelAxes {
		return nil
	}
	planes := []*ir.Expr{shape[0], ir.Product(shape[1 : 1+channelAxes]), ir.Product(shape[1+channelAxes:])}
	// A few colours fill no vector.
	if channels, fixed := planes[1].Fixed(); !fixed || channels%4 != 0 || planes[2] == ir.One {
		return nil
	}
	return planes
}

// layOut stores with its channels last what a convolution writes or reads, and what is made from that
// pixel by pixel or window by window.
func layOut(p *Program) {
	if !p.Target.ChannelsLast {
		return
	}
	p.Assign()
	wanted := map[*Node][]*ir.Expr{}
	for _, n := range p.Nodes {
		if !n.Convolves() {
			continue
		}
		if n.Kernel.Size() == n.Size() {
			wanted[n.Kernel] = planesOf(n.Shape, 2)
		}
		if x := n.Args[1].Source(); x != nil && wanted[x] == nil && len(x.Shape) == len(n.Shape)-1 && x.Shape[1] == n.Shape[1].Mul(n.Inner()[0]) {
			wanted[x] = planesOf(x.Shape, 1)
		}
	}
	for _, k := range p.kernels() {
		inherits := !slices.ContainsFunc(k.members, func(n *Node) bool { return n.Is(ir.Contract) || n.Is(ir.Reduce) && n.Size() != k.root.Size() }) &&
			slices.ContainsFunc(k.reads, func(x *Node) bool {
				return x.Planes != nil && (len(x.Shape) == len(k.root.Shape) || x.Convolves()) && x.Shape[0] == k.root.Shape[0]
			})
		if k.root.Planes = wanted[k.root]; k.root.Planes == nil && inherits {
			k.root.Planes = planesOf(k.root.Shape, 1)
		}
	}
	// The weights of a depthwise convolution are read as its pictures are.
	raw := p.raw()
	for _, n := range p.Nodes {
		if !n.Convolves() || n.Tiles || n.Kernel.Planes == nil {
			continue
		}
		if w := n.Args[0].Source(); w != nil && w.Kind == Constant && !raw[w] {
			w.Planes = planesOf(append([]*ir.Expr{ir.One}, w.Shape...), 1)
		}
	}
}

// Source returns the stored node that a kernel reads in order to have the cheap n, or the member that
// it computes, or nil.
func (n *Node) Source() *Node {
	for n.Kind == Operation && n.cheap() && !n.Stored() {
		if len(n.Args) == 0 {
			return nil
		}
		n = n.Args[0]
	}
	return n
}

// unit is a kernel, once nodes have been assigned.
type unit struct {
	root           *Node
	members, reads []*Node
}

// raw returns the nodes whose memory some kernel touches other than by their elements' coordinates.
func (p *Program) raw() map[*Node]bool {
	raw := map[*Node]bool{}
	for _, n := range p.Nodes {
		if n.Is(ir.Rank, ir.Choose, ir.Scatter, ir.Scan, ir.Recur, ir.Suppress) || n.InPlace() {
			raw[n] = true
			for _, arg := range n.Args {
				raw[arg.Flat()] = true
			}
		}
	}
	return raw
}

// kernels returns, in order, those whose results may be stored in any form.
func (p *Program) kernels() (list []*unit) {
	raw, units := p.raw(), map[*Node]*unit{}
	for _, n := range p.Nodes {
		if n.Kernel == nil || n.Kernel.Kind != Operation || raw[n.Kernel] {
			continue
		}
		if units[n.Kernel] == nil {
			units[n.Kernel] = &unit{root: n.Kernel}
		}
		k := units[n.Kernel]
		k.members = append(k.members, n)
		for _, arg := range n.Args {
			if x := arg.Source(); x != nil && x.Stored() {
				k.reads = append(k.reads, x)
			}
		}
		if n == k.root {
			list = append(list, k)
		}
	}
	return list
}
