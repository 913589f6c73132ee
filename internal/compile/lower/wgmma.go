package lower

import (
	"github.com/troupe/troupe/internal/compile/kernel"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/ledger"
)

// On Hopper a group stays on its multiprocessor and takes one tile after another. Its first four warps,
// the producer, fill a ring of stages, and run ahead into the next tile. Each further four, a consumer,
// multiply their rows of each stage and then finish them.
const (
	warpgroup = 4 * warpSize
	// blockRows is a consumer's share of a tile.
	blockRows = 64
	// producerRegisters is what the producer keeps where the consumers need more than an even share.
	producerRegisters = 56
	registersOfUnit   = 1 << 16
)

// ring is a thread's place in the ring of stages.
type ring struct {
	*generator
	m             *matrices
	stage, parity kernel.Variable
}

func (g *generator) ring(m *matrices, parity int64) ring {
	return ring{g, m, g.Var(g.Int(0)), g.Var(g.Int(parity))}
}

// full opens when a stage has been loaded, and empty when the consumers have finished with it.
func (m *matrices) full(stage value) kernel.Gate {
	return kernel.Gate{At: stage.Times(kernel.GateBytes), Offset: m.stages * m.stageBytes()}
}

func (m *matrices) empty(stage value) kernel.Gate {
	return kernel.Gate(kernel.Slot(m.full(stage)).Plus(m.stages * kernel.GateBytes))
}

// next waits at the current stage's gate, and moves on.
func (r ring) next(gate func(value) kernel.Gate) (stage value) {
	stage, parity := r.stage.Get(), r.parity.Get()
	r.Pass(gate(stage), parity)
	wraps := stage.Equal(r.Int(int64(r.m.stages - 1)))
	r.stage.Set(wraps.Select(r.Int(0), stage.Plus(1)))
	r.parity.Set(parity.Xor(wraps.OneIf()))
	return stage
}

func (c *compiler) wgmma(m *matrices, chosen *ir.Expr) {
	g := c.startEarly(m.Kernel, (1+m.down)*warpgroup)
	g.Reside(m.resident)
	g.Share(m.stages * (m.stageBytes() + 2*kernel.GateBytes) / 4)
	groups, lane := m.tiles().Min(ir.Int(m.resident*c.device.Limits.ComputeUnits)), g.Lane()
	g.DismissFrom(g.Size(groups))
	// The gates must be ready before the producer is described, so a trial finds out how it loads.
	trial := c.startEarly(m.Kernel, warpgroup)
	arrivals, copies := trial.fillStage(m, trial.cornerOf(m, trial.Group()), trial.Lane(), trial.Int(0))
	readies := lane.Below(g.Int(int64(m.stages)))
	g.InitGate(m.full(lane), readies, g.Int(int64(arrivals)))
	g.InitGate(m.empty(lane), readies, g.Int(int64(m.down*warpgroup/warpSize)))
	g.Publish()
	g.Barrier()
	g.AwaitEarlier()
	eachTile := func(body func(corner)) {
		count, _ := g.Size(m.tiles().Add(groups).Sub(ir.One)).Sub(g.Group()).DivMod(g.Size(groups.Max(ir.One)))
		g.LoopTo(count, m.tiles(), func(turn value) {
			body(g.cornerOf(m, turn.Mul(g.Size(groups)).Add(g.Group())))
		})
	}
	share := registersOfUnit / m.resident / g.Threads() &^ 7
	uneven, role := m.width/2+48 > share, lane.Shr(g.Int(7)).OfFirstLane()
	g.Either(role.Equal(g.Int(0)), func() {
		if uneven {
			g.KeepRegisters(producerRegisters, false)
		}
		r := g.ring(m, 1)
		eachTile(func(c corner) {
			g.Loop(m.steps(), func(step value) { g.fillStage(m, c, step, r.next(m.empty)) })
		})
		g.CommitCopies()
		g.AwaitCopies(0)
	}, func() {
		if uneven {
			g.KeepRegisters((share*(1+m.down)-producerRegisters)/m.down&^7, true)
		}
		r := g.ring(m, 0)
		eachTile(func(c corner) { r.consume(c, role.Plus(-1), copies) })
	})
	g.launchIf(chosen, m.Kernel.Name, groups)
}

// weightsFor returns a step of a tile's packed columns, and its size in bytes.
func (g *generator) weightsFor(m *matrices, c corner, step, mask value) (kernel.Site, value) {
	w := m.columns.packed
	site, lines := kernel.Site{Buffer: g.buffer(w.value, ledger.Read), Index: w.first(g.emit(c.batch.place), step, c.left), Mask: mask}, g.Int(int64(m.width))
	if w.lines%m.width != 0 {
		lines = g.Int(int64(w.lines)).Sub(c.left).Min(lines)
	}
	return site, lines.Times(lineBytes)
}

// fillStage has the producer load a step. It returns how many arrive at the stage's gate, and whether threads copy asynchronously.
func (g *generator) fillStage(m *matrices, c corner, step, stage value) (arrivals int, copies bool) {
	base, full := kernel.Slot{At: stage.Times(m.stageBytes())}, m.full(stage)
	sides, stores := []*side{&m.rows, &m.columns}, false
	if m.columns.packed != nil {
		site, bytes := g.weightsFor(m, c, step, g.Lane().Equal(g.Int(0)))
		g.CopyBulk(base.Plus(m.height*lineBytes), site, bytes, full)
		sides, arrivals = sides[:1], 1
	}
	for i, s := range sides {
		async, puts := g.stageSide(m, s, c, step, base.Plus(i*m.height*lineBytes), crew{warpgroup, g.Lane()})
		for _, put := range puts {
			put()
		}
		copies, stores = copies || async, stores || puts != nil
	}
	if copies {
		g.ArriveAfterCopies(full)
		arrivals += warpgroup
	}
	if stores {
		g.Publish()
		g.SyncWarp()
		g.Arrive(full, g.leadsWarp())
		arrivals += warpgroup / warpSize
	}
	return arrivals, copies
}

func (g *generator) leadsWarp() value { return g.Lane().And(g.Int(warpSize - 1)).Equal(g.Int(0)) }

func (r ring) consume(c corner, consumer value, copies bool) {
	m, lane := r.m, r.Lane()
	signals := r.leadsWarp()
	sums, last := r.zeros(1, m.width/2), r.Var(r.Int(0))
	r.Loop(m.steps(), func(step value) {
		stage := r.next(m.full)
		base := stage.Times(m.stageBytes())
		x, y := kernel.Slot{At: base.Add(consumer.Times(blockRows * lineBytes))}, kernel.Slot{At: base, Offset: m.height * lineBytes}
		if copies {
			r.Publish()
		}
		r.BeginGroupMultiplies()
		for depth := 0; depth < m.stepBytes(); depth += 2 * chunkBytes {
			r.GroupMultiply(m.precision, x.Plus(depth), y.Plus(depth), sums[0])
		}
		r.CommitGroupMultiplies()
		r.AwaitGroupMultiplies(1)
		r.Arrive(m.empty(last.Get()), signals.And(r.Int(0).Less(step)))
		last.Set(stage)
	})
	r.AwaitGroupMultiplies(0)
	r.Arrive(m.empty(last.Get()), signals)
	warp := lane.Shr(r.Int(5)).And(r.Int(3))
	row := c.top.Add(consumer.Times(blockRows).Add(warp.Times(16)).Add(lane.Shr(r.Int(2)).And(r.Int(7))))
	r.epilogue(m, c.batch, seatInTile{row, lane.And(r.Int(3))}, c.left, sums)
}
