package variable

import "slices"

// PageSize is the unit in which contents are copied when written, and in which changes are found.
const PageSize = 4096

const fanout = 32

// Contents are a variable's bytes at one version. They never change, so they are read without a
// lock: a write copies the pages that it touches and the path to them, and shares the rest.
type Contents struct {
	// Size is in bytes, and Stamp is the version that last changed anything.
	Size  int
	Stamp uint64
	// Dropped is set once the variable has left its store.
	Dropped bool

	root *node
	span int // the bytes that root has room for
}

// node is a page, or a branch of a radix tree of them.
type node struct {
	// stamp is the version that last wrote under the node. Until that version is published,
	// its writer changes the node in place.
	stamp    uint64
	page     []byte
	children []*node
}

func emptyContents(capacity int, stamp uint64) Contents {
	span := PageSize
	for span < capacity {
		span *= fanout
	}
	return Contents{Stamp: stamp, span: span}
}

// write puts data at an offset that is not past the end.
func (c *Contents) write(stamp uint64, offset int, data []byte) {
	if len(data) > 0 {
		c.root, c.Size, c.Stamp = c.root.write(stamp, c.span, offset, data), max(c.Size, offset+len(data)), stamp
	}
}

func (n *node) write(stamp uint64, span, offset int, data []byte) *node {
	switch {
	case n == nil && span == PageSize:
		n = &node{stamp: stamp, page: make([]byte, PageSize)}
	case n == nil:
		n = &node{stamp: stamp, children: make([]*node, fanout)}
	case n.stamp != stamp:
		n = &node{stamp, slices.Clone(n.page), slices.Clone(n.children)}
	}
	if span == PageSize {
		copy(n.page[offset:], data)
		return n
	}
	for span /= fanout; len(data) > 0; {
		child, size := &n.children[offset/span], min(len(data), span-offset%span)
		*child = (*child).write(stamp, span, offset%span, data[:size])
		offset, data = offset+size, data[size:]
	}
	return n
}

// Read fills dst with the bytes from offset on, which c must have.
func (c *Contents) Read(dst []byte, offset int) {
	for len(dst) > 0 {
		n := c.root
		for span := c.span / fanout; span >= PageSize; span /= fanout {
			n = n.children[offset/span%fanout]
		}
		copied := copy(dst, n.page[offset%PageSize:])
		dst, offset = dst[copied:], offset+copied
	}
}

// Range is a stretch of bytes.
type Range struct{ Offset, Size int }

// End returns the offset of the first byte past r.
func (r Range) End() int { return r.Offset + r.Size }

// Changes returns, in order, the ranges that have been written after a version. Those that are
// no more than gap bytes apart are joined. Its time goes with what has changed, not with c's size.
func (c *Contents) Changes(since uint64, gap int) (ranges []Range) {
	var visit func(n *node, offset, span int)
	visit = func(n *node, offset, span int) {
		if n == nil || n.stamp <= since || offset >= c.Size {
			return
		}
		for i, child := range n.children {
			visit(child, offset+i*(span/fanout), span/fanout)
		}
		if span > PageSize {
			return
		}
		end := min(offset+PageSize, c.Size)
		if last := len(ranges) - 1; last >= 0 && offset-ranges[last].End() <= gap {
			ranges[last].Size = end - ranges[last].Offset
		} else {
			ranges = append(ranges, Range{offset, end - offset})
		}
	}
	visit(c.root, 0, c.span)
	return ranges
}
