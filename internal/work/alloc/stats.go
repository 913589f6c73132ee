package alloc

// Stats are a cache's books. Sizes are in bytes, and
// Reserved = InUse + Pending + Cached.
type Stats struct {
	// Buffers counts the live buffers, and Requested sums the sizes asked for.
	Buffers, Requested int
	// InUse is what live buffers occupy, after rounding.
	InUse, PeakInUse int
	// Pending is freed, but other streams may still be using it.
	Pending int
	// Cached is free for reuse, and LargestFree its largest block.
	Cached, LargestFree int
	// Reserved is held from the driver.
	Reserved, PeakReserved int
	// Allocs counts requests served; DriverAllocs and DriverFrees count segments.
	Allocs, DriverAllocs, DriverFrees int
	// Queries counts how often the allocator asked how far a stream had come.
	Queries int
}

// Stats returns the books.
func (c *Cache) Stats() Stats {
	s := c.stats
	s.Cached = s.Reserved - s.InUse - s.Pending
	for _, p := range append([]*Pool{c.shared}, c.pools...) {
		s.LargestFree = max(s.LargestFree, p.small.largest(), p.large.largest())
	}
	return s
}

// InUse returns the bytes that live blocks occupy.
func (c *Cache) InUse() int { return c.stats.InUse }

// Reserved returns the bytes held from the driver.
func (c *Cache) Reserved() int { return c.stats.Reserved }

// LiveSizes returns the requested size of every live block.
func (c *Cache) LiveSizes() (sizes []int) {
	for _, s := range c.segments {
		for b := s.first; b != nil; b = b.next {
			if b.state == live {
				sizes = append(sizes, b.requested)
			}
		}
	}
	return sizes
}

// Adopt counts a buffer that has a segment of its own outside the cache, until Disown.
func (c *Cache) Adopt(size int) {
	s := &c.stats
	s.Buffers, s.Allocs, s.DriverAllocs = s.Buffers+1, s.Allocs+1, s.DriverAllocs+1
	s.Requested, s.InUse, s.Reserved = s.Requested+size, s.InUse+size, s.Reserved+size
	s.PeakInUse, s.PeakReserved = max(s.PeakInUse, s.InUse), max(s.PeakReserved, s.Reserved)
}

// Disown undoes Adopt.
func (c *Cache) Disown(size int) {
	s := &c.stats
	s.Buffers, s.DriverFrees = s.Buffers-1, s.DriverFrees+1
	s.Requested, s.InUse, s.Reserved = s.Requested-size, s.InUse-size, s.Reserved-size
}
