package plan

import "slices"

// maxWidth bounds the branches that run together. No device has more hardware
// queues, and with the bound one small vector says all that precedes a step.
const maxWidth = 32

// precedence says which device steps are certain to finish before which start.
type precedence struct {
	// floor is, for each step, the last step up to which all device steps precede it.
	floor []int
	// Where steps wait for each other one by one, they are strung into chains, and
	// clock holds the latest step of each chain that is a step or precedes it, plus one.
	chain []uint8
	clock [][maxWidth]int32
}

func (p *precedence) before(a, b int) bool {
	return a <= p.floor[b] || a != b && len(p.clock) > 0 && int(p.clock[b][p.chain[a]]) > a
}

// synchronize sets each step's Barrier, Waits and Event.
//
// A driver event covers its step and all before it, on every kind of queue. So the
// host needs only the event of the last producer, and what it has once waited for
// never needs a barrier or a wait again.
func (p *precedence) synchronize(steps []Step, queue Queue) {
	p.floor, p.chain, p.clock = zeroed(p.floor, len(steps)), zeroed(p.chain, len(steps)), p.clock[:0]
	if queue == Events || queue == Replay {
		p.clock = zeroed(p.clock, len(steps))
	}
	var waits slab[int]
	var tails []int
	// The host has waited for the steps up to settled, and will for those up to seen
	// before the stage ends.
	floor, settled, seen, stage := -1, -1, -1, 0
	for i := range steps {
		s := &steps[i]
		if s.Stage != stage {
			stage, settled, floor = s.Stage, seen, max(floor, seen)
			if queue == Replay {
				floor = i - 1
			}
		}
		s.Waits = waits.take(2)[:0]
		lastDevice, lastDownload := -1, -1
		for _, d := range s.deps {
			if steps[d].Kind.OnDevice() {
				lastDevice = d
			} else if steps[d].Kind == Download && steps[d].Stage == stage && s.Kind != Download {
				lastDownload = d
			}
		}
		switch {
		case !s.Kind.OnDevice():
			if lastDevice > settled {
				s.Waits = append(s.Waits, lastDevice)
				steps[lastDevice].Event, seen = true, max(seen, lastDevice)
			}
			if lastDownload >= 0 {
				s.Waits = append(s.Waits, lastDownload)
			}
			s.Event = s.Kind == Download
		case queue == InOrder:
			floor = i - 1
		case queue == Barriers && lastDevice > floor:
			s.Barrier, floor = true, i-1
		}
		if p.floor[i] = floor; s.Kind.OnDevice() && len(p.clock) > 0 {
			s.Event = queue == Events
			tails = p.link(steps, i, tails)
		}
	}
}

// link gives step i the fewest waits that order it, and adds it to a chain.
func (p *precedence) link(steps []Step, i int, tails []int) []int {
	s, clock := &steps[i], &p.clock[i]
	wait := func(d int) {
		if p.before(d, i) {
			return
		}
		s.Waits = append(s.Waits, d)
		for c := range tails {
			clock[c] = max(clock[c], p.clock[d][c])
		}
	}
	for _, d := range slices.Backward(s.deps) {
		if steps[d].Kind.OnDevice() {
			wait(d)
		}
	}
	c := -1
	for k, tail := range tails {
		if p.before(tail, i) && (c < 0 || tail > tails[c]) {
			c = k
		}
	}
	switch {
	case c >= 0:
	case len(tails) < maxWidth:
		c, tails = len(tails), append(tails, i)
	default:
		c = slices.Index(tails, slices.Min(tails))
		wait(tails[c])
	}
	tails[c], p.chain[i], clock[c] = i, uint8(c), int32(i+1)
	return tails
}
