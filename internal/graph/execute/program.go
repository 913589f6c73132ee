// Package execute carries out plans on one generation of a device.
//
// A [Program] is a graph's kernels and constants there. A [Slot] is the streams and
// memory of one run at a time; a session lends slots out, and the caller's own
// goroutine drives the run.
package execute

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/plan"
	"github.com/troupe/troupe/internal/tree/supervised"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/internal/work/ledger"
	"github.com/troupe/troupe/internal/work/resident"
)

// Options say how a session runs its graphs.
type Options struct {
	// Name prefixes the names of its streams.
	Name string
	// OutOfOrder and Profile choose the queue; Profile wins.
	OutOfOrder, Profile bool
	// NoReplay launches kernels one by one even where the device could replay them.
	NoReplay bool
}

func (o Options) queue(l *ledger.Ledger) plan.Queue {
	switch limits := l.Info.Limits; {
	case o.Profile:
		return plan.Events
	case o.OutOfOrder && limits.OutOfOrder:
		return plan.Barriers
	case limits.Replay && !o.NoReplay && !l.DebugSync:
		return plan.Replay
	}
	return plan.InOrder
}

// Program is a graph, loaded on one generation of a device.
type Program struct {
	graph   *ir.Graph
	dynamic bool
	debug   bool // steps name their kernels too
	target  plan.Target
	// kernels holds each node's implementations, with nil for those the device lacks.
	kernels   [][]*supervised.Kernel
	labels    []string // by node
	compiled  map[kernelKey]compiled
	constants []ledger.Region // by value
	placed    *resident.Placement
	closed    atomic.Bool
	// pins is set once loading or a run has needed more than a little of the ledger's pinned memory.
	pins   atomic.Bool
	ledger *ledger.Ledger
	// remote or parts, if set, stand for all of the rest.
	remote RemoteProgram
	parts  []part

	mu    sync.Mutex
	plans []*shaped // most recently used first
}

type kernelKey struct {
	source *driver.Source
	name   string
}

type compiled struct {
	kernel *supervised.Kernel
	err    error
}

func load(ctx context.Context, h *supervised.Generation, g *ir.Graph, opts Options) (*Program, error) {
	p := &Program{
		graph: g, ledger: h.Ledger, dynamic: g.Dynamic(), debug: h.Ledger.DebugSync, kernels: make([][]*supervised.Kernel, len(g.Nodes)),
		compiled: map[kernelKey]compiled{}, constants: make([]ledger.Region, len(g.Values)),
	}
	for i := range g.Nodes {
		p.labels = append(p.labels, ir.Label("node", g.Nodes[i].Name))
	}
	limits := h.Ledger.Info.Limits
	p.target = plan.Target{
		Queue: opts.queue(h.Ledger), Align: max(limits.ArgAlign, 1),
		Has: func(node, impl int) bool { return p.kernels[node][impl] != nil },
	}
	err := p.compile(ctx, h)
	if err == nil && !p.dynamic {
		_, err = p.plan(fixedRequest(g))
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// compileFused builds the kernels of tensor operations side by side, since a model has dozens.
func (p *Program) compileFused(ctx context.Context, h *supervised.Generation) {
	var builds errgroup.Group
	builds.SetLimit(runtime.GOMAXPROCS(0))
	started := map[kernelKey]bool{}
	for _, n := range p.graph.Nodes {
		if !n.Compiled() {
			continue
		}
		for _, impl := range n.Impls {
			key := kernelKey{impl.Source, impl.Name}
			if started[key] {
				continue
			}
			started[key] = true
			builds.Go(func() error {
				kernel, err := h.Compile(ctx, key.source, key.name)
				p.mu.Lock()
				defer p.mu.Unlock()
				p.compiled[key] = compiled{kernel, err}
				return nil
			})
		}
	}
	_ = builds.Wait() // each node finds its own error
}

func (p *Program) compile(ctx context.Context, h *supervised.Generation) error {
	p.compileFused(ctx, h)
	for i := range p.graph.Nodes {
		if n := &p.graph.Nodes[i]; n.Kind == ir.Device {
			if err := p.compileNode(ctx, h, i, n); err != nil {
				return ir.At(err, "node", n.Name)
			}
		}
	}
	return nil
}

func (p *Program) compileNode(ctx context.Context, h *supervised.Generation, i int, n *ir.Node) error {
	p.kernels[i] = make([]*supervised.Kernel, len(n.Impls))
	var lacking []error
	hasGo := func(impl ir.Impl) bool { return impl.Source != nil && len(impl.Source.Go) > 0 }
	for k := range n.Impls {
		impl := &n.Impls[k]
		// The CPU finds kernels by name alone, and must not pair its own with a GPU's grid.
		if h.Ledger.Info.Language == driver.Go && impl.Source != nil && !hasGo(*impl) && slices.ContainsFunc(n.Impls, hasGo) {
			lacking = append(lacking, nil)
			continue
		}
		key := kernelKey{impl.Source, impl.Name}
		c, known := p.compiled[key]
		if !known {
			c.kernel, c.err = h.Compile(ctx, impl.Source, impl.Name)
			p.compiled[key] = c
		}
		switch {
		case lacks(c.err):
			lacking = append(lacking, c.err)
			continue
		case c.err != nil:
			return c.err
		}
		if err := p.checkArgs(c.kernel, impl); err != nil {
			return err
		}
		p.kernels[i][k] = c.kernel
		if unless, fixed := impl.Unless.Constant(); fixed && unless == 0 {
			break // no run can get to the rest
		}
	}
	if len(lacking) == len(n.Impls) {
		return &driver.Error{Class: driver.ErrUnsupported, Text: "it has no kernel for this device", Err: errors.Join(lacking...)}
	}
	return nil
}

// checkArgs checks what does not depend on the shapes.
func (p *Program) checkArgs(k *supervised.Kernel, impl *ir.Impl) error {
	check := k.Args()
	for _, arg := range impl.Args {
		var err error
		switch {
		case arg.Words:
			err = check.Buffer(ir.Describe(ir.Uint8), 0, 0)
		case arg.Kind == driver.ArgBuffer:
			err = check.Buffer(ir.Describe(p.graph.Values[arg.Use.Value].Type), 0, 0)
		case arg.Kind == driver.ArgLocal:
			err = check.Local(1)
		default:
			err = check.Value(arg.Type)
		}
		if err != nil {
			return err
		}
	}
	return check.End()
}

// littlePinned is not worth giving back to the driver when a program closes.
const littlePinned = 1 << 20

// Close releases a program that no slot is running. It does not wait.
func (p *Program) Close() {
	p.closed.Store(true)
	if p.remote != nil {
		p.remote.Close()
	}
	for _, part := range p.parts {
		part.program.Close()
	}
	if p.pins.Load() {
		p.ledger.ShedHost()
	}
	if p.placed != nil {
		p.placed.Close()
	}
	for _, c := range p.compiled {
		if c.kernel != nil {
			c.kernel.Release()
		}
	}
}

// checkLaunch checks what depends on the shapes, and returns the launch's group.
func checkLaunch(k *launch.Kernel, impl *ir.Impl, step *plan.Step) ([3]int, error) {
	local, buffers := k.Info.LocalMemory, 0
	for i, arg := range step.Args {
		if arg.Kind == driver.ArgBuffer && !impl.Args[i].Words {
			if err := k.Rows(i, buffers, arg.Ref.Size); err != nil {
				return impl.Group, err
			}
			buffers++
		}
		if arg.Kind != driver.ArgLocal {
			continue
		}
		if local += arg.Ref.Size; arg.Ref.Size < 1 || local > k.Limits.LocalMemory {
			return impl.Group, driver.Errorf(driver.ErrInvalid, "it asks for %d bytes of local memory, and the device has %d", arg.Ref.Size, k.Limits.LocalMemory)
		}
	}
	return k.Shape(step.Threads, impl.Group)
}
