package execute

import (
	"context"
	"errors"
	"sync"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/compile/kernels"
	"github.com/troupe/troupe/internal/compile/lower"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/tree/supervised"
	"github.com/troupe/troupe/internal/work/ledger"
	"github.com/troupe/troupe/internal/work/resident"
)

// Source is a graph on one device. It keeps what a restart need not do again: the graph's compiled form,
// and a hold on its constants.
type Source struct {
	graph *ir.Graph
	hold  *resident.Hold

	mu      sync.Mutex
	lowered *lowered
}

// lowered is a graph of kernels, in one part unless its sizes depend on data.
type lowered struct {
	graph *ir.Graph
	parts []ir.Part
	// constants has those of each part in turn, in the order of their values.
	constants []resident.Constant
}

// NewSource returns g as a source for the device whose constants are in store.
func NewSource(g *ir.Graph, store *resident.Store) *Source {
	return &Source{graph: g, hold: store.Hold()}
}

// Close lets go of the constants, which stay until the source's programs have closed too. It does not wait.
func (s *Source) Close() { s.hold.Release() }

// Load compiles the graph's operations and kernels, and places its constants. If its shapes are fixed it
// also plans it, so that every fault of the graph shows now.
func (s *Source) Load(ctx context.Context, h *supervised.Generation, opts Options) (*Program, error) {
	if far, ok := h.Ledger.Remote.(Remote); ok {
		loaded, err := far.Load(ctx, s.graph, opts)
		if err != nil {
			return nil, err
		}
		return &Program{graph: s.graph, remote: loaded}, nil
	}
	l, err := s.lower(ctx, h)
	if err != nil {
		return nil, err
	}
	var p *Program
	if l.parts == nil {
		p, err = load(ctx, h, l.graph, opts)
	} else {
		p, err = loadParts(ctx, h, l, opts)
	}
	if err != nil {
		return nil, err
	}
	p.placed, err = s.hold.Place(ctx, h.Ledger, l.constants, func() (*ledger.Timeline, error) {
		return h.OpenTimeline(ctx, ledger.TimelineOptions{Name: opts.Name + "/load", Planned: true})
	})
	if p.ledger = h.Ledger; err != nil {
		p.pins.Store(true)
		p.Close()
		return nil, err
	}
	p.pins.Store(p.placed.Written > littlePinned)
	p.takeConstants(p.placed.Regions)
	return p, nil
}

// takeConstants returns the regions that are left for later parts.
func (p *Program) takeConstants(regions []ledger.Region) []ledger.Region {
	for _, part := range p.parts {
		regions = part.program.takeConstants(regions)
	}
	for i := range p.constants {
		if p.graph.Values[i].Role == ir.Constant {
			p.constants[i], regions = regions[0], regions[1:]
		}
	}
	return regions
}

func (s *Source) lower(ctx context.Context, h *supervised.Generation) (*lowered, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lowered != nil {
		return s.lowered, nil
	}
	g, err := replaceGEMM(ctx, h, s.graph)
	if err == nil && (g.Has(ir.Operate) || g.Has(ir.Measure)) {
		g, err = lower.Graph(g, &h.Ledger.Info, ops.Passes)
	}
	if err != nil {
		return nil, err
	}
	l := &lowered{graph: g}
	if !g.Has(ir.Measure) {
		l.list(g)
	} else if l.parts, err = g.Split(); err != nil {
		return nil, err
	}
	for _, part := range l.parts {
		l.list(part.Graph)
	}
	resident.Identify(l.constants)
	s.lowered = l
	return l, nil
}

func (l *lowered) list(g *ir.Graph) {
	for _, v := range g.Values {
		if v.Role != ir.Constant {
			continue
		}
		c := resident.Constant{Content: v.Derived, Label: ir.Label("constant", v.Name)}
		if c.Content == nil {
			c.Content = resident.Plain(v.Data)
		}
		l.constants = append(l.constants, c)
	}
}

// replaceGEMM returns g with tensor operations for its matrix products, unless the device has a library for them.
func replaceGEMM(ctx context.Context, h *supervised.Generation, g *ir.Graph) (*ir.Graph, error) {
	if !g.CallsGEMM() {
		return g, nil
	}
	library, err := h.Compile(ctx, nil, driver.GEMM)
	switch info := &h.Ledger.Info; {
	case lacks(err) && info.Software && info.Language == driver.SPIRV:
		// Its loops are bounded, and a product may take a turn for each term.
		return g.WithoutGEMM(kernels.MaxTurns / 2)
	case lacks(err):
		return g.WithoutGEMM(0)
	case err == nil:
		library.Release()
	}
	return g, err
}

func lacks(err error) bool {
	return errors.Is(err, driver.ErrUnsupported) || errors.Is(err, driver.ErrUnavailable)
}
