package ptxsim

import "slices"

// pending is asynchronous work, in batches.
type pending struct {
	open    []func()
	batches [][]func()
}

func (p *pending) commit() { p.batches, p.open = append(p.batches, p.open), nil }

func (p *pending) finishAllBut(n uint64) {
	for ; len(p.batches) > int(n); p.batches = p.batches[1:] {
		for _, work := range p.batches[0] {
			work()
		}
	}
}

// gate is an mbarrier. The copies that arrive at it happen when someone finds it open.
type gate struct {
	count, missing, bytes, phase int
	copies                       []func()
}

func (w *warp) gate(in *instruction, i, lane int) *gate { return w.gates[w.address(in, i, lane)] }

func (g *gate) arrive(arrivals, bytes int) {
	if g.missing, g.bytes = g.missing-arrivals, g.bytes+bytes; g.missing < 0 {
		panic("too many arrive")
	} else if g.missing == 0 && g.bytes == 0 {
		g.missing, g.phase = g.count, g.phase+1
	}
}

func pass(w *warp, in *instruction) bool {
	g := w.gate(in, 1, 0)
	if uint64(g.phase%2) == w.arg(in, 2)[0] {
		return false
	}
	for _, work := range g.copies {
		work()
	}
	g.copies, *w.arg(in, 0) = nil, register(slices.Repeat([]uint64{1}, lanes))
	return true
}

// copying returns a copy of so many bytes, and then of zeros up to size. Until then the target holds NaNs.
//
//go:norace
func (w *warp) copying(in *instruction, lane, size, bytes int) func() {
	to := w.memory(w.address(in, 0, lane), size, 16, false)
	var from []byte
	if bytes > 0 {
		from = w.memory(w.address(in, 1, lane), bytes, 16, true)
	}
	for i := range to {
		to[i] = 0xff
	}
	return func() { clear(to[copy(to, from):]) }
}

var asyncSteps = map[string]step{
	"cp.async.cg.shared.global": each(func(w *warp, in *instruction, lane int) {
		w.copies.open = append(w.copies.open, w.copying(in, lane, int(w.arg(in, 2)[lane]), int(w.arg(in, 3)[lane])))
	}),
	"cp.async.commit_group":           together(func(w *warp, _ *instruction) { w.copies.commit() }),
	"cp.async.wait_group":             together(func(w *warp, in *instruction) { w.copies.finishAllBut(w.arg(in, 0)[0]) }),
	"wgmma.commit_group.sync.aligned": together(func(w *warp, _ *instruction) { w.multiplies.commit() }),
	"wgmma.wait_group.sync.aligned":   together(func(w *warp, in *instruction) { w.multiplies.finishAllBut(w.arg(in, 0)[0]) }),
	"mbarrier.init.shared::cta.b64": each(func(w *warp, in *instruction, lane int) {
		w.memory(w.address(in, 0, lane), 8, 8, false)
		count := int(w.arg(in, 1)[lane])
		w.gates[w.address(in, 0, lane)] = &gate{count: count, missing: count}
	}),
	"mbarrier.try_wait.parity.shared::cta.b64": pass,
	"mbarrier.arrive.shared::cta.b64":          each(func(w *warp, in *instruction, lane int) { w.gate(in, 1, lane).arrive(1, 0) }),
	"mbarrier.arrive.expect_tx.shared::cta.b64": each(func(w *warp, in *instruction, lane int) {
		w.gate(in, 1, lane).arrive(1, int(w.arg(in, 2)[lane]))
	}),
	"cp.async.mbarrier.arrive.noinc.shared::cta.b64": each(func(w *warp, in *instruction, lane int) {
		g := w.gate(in, 0, lane)
		g.copies, w.copies.open = append(g.copies, w.copies.open...), nil
		g.arrive(1, 0)
	}),
	"cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes": each(func(w *warp, in *instruction, lane int) {
		g, size := w.gate(in, 3, lane), int(w.arg(in, 2)[lane])
		g.copies = append(g.copies, w.copying(in, lane, size, size))
		g.arrive(0, -size)
	}),
	"cp.async.bulk.prefetch.L2.global": each(func(w *warp, in *instruction, lane int) {
		w.memory(w.address(in, 0, lane), int(w.arg(in, 1)[lane]), 16, true)
	}),
}
