package ops

import (
	"fmt"

	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/resident"
)

// Joined is constants side by side, which are not copied on the host.
type Joined struct {
	parts [][]byte
	// widths has the bytes in a row of each, and width their sum.
	widths []int
	width  int
}

// interleave makes n of constants that each have so many rows.
func (n *Node) interleave(parts []*Node, rows int) {
	n.Joined = new(Joined)
	for _, part := range parts {
		j, width := n.Joined, len(part.Data)/rows
		j.parts, j.widths, j.width = append(j.parts, part.Data), append(j.widths, width), j.width+width
	}
	if size := rows * n.Joined.width; size <= maxFolded*n.Type.Size() {
		n.Data, n.Joined = n.Bytes(), nil
	}
}

// From returns some of a constant's bytes from an offset on: at least the element there.
func (n *Node) From(offset int) []byte {
	j := n.Joined
	if j == nil {
		return n.Data[offset:]
	}
	row, column, part := offset/j.width, offset%j.width, 0
	for ; column >= j.widths[part]; part++ {
		column -= j.widths[part]
	}
	return j.parts[part][row*j.widths[part]:][column:j.widths[part]]
}

// Content returns how to make a constant's bytes.
func (n *Node) Content() *resident.Content {
	if n.Joined == nil {
		return resident.Plain(n.Data)
	}
	c := &resident.Content{Form: fmt.Sprint("joined", n.Joined.widths), From: n.Joined.parts, Fill: func(dst []byte, offset int) error {
		for done := 0; done < len(dst); {
			done += copy(dst[done:], n.From(offset+done))
		}
		return nil
	}}
	for _, part := range c.From {
		c.Size += len(part)
	}
	return c
}

// Bytes returns all of a constant.
func (n *Node) Bytes() []byte {
	if n.Joined == nil {
		return n.Data
	}
	c := n.Content()
	data := ir.NewData(c.Size)
	_ = c.Fill(data, 0) // it only copies
	return data
}
