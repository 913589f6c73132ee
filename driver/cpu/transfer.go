package cpu

const (
	// minShare is the least number of bytes that is worth another core.
	minShare = 128 << 10
	// fillBlock bounds what a fill reads back, so that it stays in the
	// first-level cache. It is a multiple of every pattern's length.
	fillBlock = 16 << 10
)

func (d *device) copyBytes(dst, src []byte) {
	if len(dst) < 2*minShare {
		copy(dst, src)
		return
	}
	d.share(len(dst), func(from, to int) { copy(dst[from:to], src[from:to]) })
}

func (d *device) fillBytes(dst, pattern []byte) {
	if len(dst) < 2*minShare {
		repeat(dst, pattern)
		return
	}
	d.share(len(dst), func(from, to int) { repeat(dst[from:to], pattern) })
}

func repeat(dst, pattern []byte) {
	for done := copy(dst, pattern); done < len(dst); {
		done += copy(dst[done:], dst[:min(done, fillBlock)])
	}
}

// share divides size >= minShare bytes among the cores, at multiples of
// fillBlock, and returns when all are done.
func (d *device) share(size int, do func(from, to int)) {
	cores := d.crew.cores()
	each := ceilDiv(size, min(cores, size/minShare)*fillBlock) * fillBlock
	if failure := d.crew.share(ceilDiv(size, each), cores, func(task int) { do(task*each, min((task+1)*each, size)) }); failure != nil {
		panic(failure)
	}
}

// ceilDiv divides a > 0 by b, rounding up.
func ceilDiv(a, b int) int { return (a-1)/b + 1 }
