package alloc

// Small and large requests are served from separate segments, so that a small
// block that lives long cannot pin a large segment.
const (
	minBlock = 512
	// maxSmall is the largest small request.
	maxSmall     = 1 << 20
	smallSegment = 2 << 20
	// A large request under ownSegment shares a segment of largeSegment bytes.
	ownSegment   = 10 << 20
	largeSegment = 20 << 20
	// An unsplittable block serves requests that it exceeds by less than maxSlack, and by
	// no more than a quarter.
	maxSlack = 20 << 20
	// No segment that is split is larger than defaultMaxSplit, or than one of so many
	// shares of the limit.
	defaultMaxSplit = 1 << 30
	shares          = 8
)

type class uint8

const (
	small class = iota
	large
)

func classOf(size int) class {
	if size <= maxSmall {
		return small
	}
	return large
}

// RoundUp returns the least multiple of unit that is at least n.
func RoundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// Round returns the size of the block that serves a request.
func (c *Cache) Round(size int) int { return RoundUp(size, c.unit) }

// SegmentSize returns what to ask of the driver when a request misses.
func (c *Cache) SegmentSize(size int) int {
	size = c.Round(size)
	usual := RoundUp(size, smallSegment)
	if size > maxSmall && size < ownSegment {
		usual = largeSegment
	}
	return max(size, min(usual, c.share))
}

// fits reports whether a free block may serve a request no larger than it.
func (c *Cache) fits(b *Block, size int) bool {
	if c.splittable(b) {
		return true
	}
	return b.Size-size < maxSlack && b.Size-size <= size/4
}

// splits reports whether the rest of b is worth keeping apart.
func (c *Cache) splits(b *Block, size int) bool {
	if b.Segment.class == small {
		return b.Size > size
	}
	return b.Size-size > maxSmall && c.splittable(b)
}

// splittable includes the parts of a larger segment that a reservation has divided.
func (c *Cache) splittable(b *Block) bool { return b.Size <= c.maxSplit || !b.whole() }
