package plan_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/graph/plan"
	_ "github.com/troupe/troupe/internal/testing/seeded"
	"github.com/troupe/troupe/internal/work/ledger"
)

var queues = []plan.Queue{plan.InOrder, plan.Barriers, plan.Events, plan.Replay}

// builder makes graphs whose value 0 is the input.
type builder struct{ ir.Graph }

func newBuilder() *builder {
	b := new(builder)
	b.Values[b.temp(64)].Role = ir.Input
	b.Inputs = []ir.Port{{Name: "x"}}
	return b
}

func (b *builder) temp(size int) int {
	id := len(b.Values)
	b.Values = append(b.Values, ir.Value{Type: ir.Uint8, Shape: []*ir.Expr{ir.Number(float64(size))}, Root: id})
	return id
}

func (b *builder) node(kind ir.Kind, out int, mode ledger.Mode, ins ...int) int {
	n := ir.Node{Name: fmt.Sprint(len(b.Nodes)), Kind: kind}
	one := ir.Number(1)
	impl := ir.Impl{Source: new(driver.Source), Threads: [3]*ir.Expr{one, one, one}}
	for _, in := range ins {
		n.Uses = append(n.Uses, ir.Use{Value: in, Mode: ledger.Read})
	}
	n.Uses = append(n.Uses, ir.Use{Value: out, Mode: mode})
	for _, u := range n.Uses {
		impl.Args = append(impl.Args, ir.Arg{Kind: driver.ArgBuffer, Use: u})
	}
	n.Impls = []ir.Impl{impl}
	b.Nodes = append(b.Nodes, n)
	return out
}

func (b *builder) kernel(ins ...int) int { return b.node(ir.Device, b.temp(64), ledger.Write, ins...) }

func (b *builder) plan(t require.TestingT, queue plan.Queue, outputs ...int) *plan.Plan {
	b.Outputs = nil
	for _, v := range outputs {
		b.Outputs = append(b.Outputs, ir.Port{Value: v})
	}
	require.NoError(t, b.Seal())
	p, err := plan.Make(&b.Graph,
		plan.Request{Shapes: [][]int{{64}}, DeviceInputs: []bool{false}, DeviceOutputs: make([]bool, len(outputs))},
		plan.Target{Queue: queue, Align: 1, Has: func(int, int) bool { return true }})
	require.NoError(t, err)
	return p
}

// finishedBefore works out, from what queues promise and nothing else, the steps
// that have finished when each starts. It leaves out one barrier or wait if asked.
func finishedBefore(steps []plan.Step, queue plan.Queue, without [2]int) []*big.Int {
	before := make([]*big.Int, len(steps))
	host := new(big.Int) // what the caller's goroutine knows
	follow := func(set *big.Int, j int) { set.SetBit(set.Or(set, before[j]), j, 1) }
	upTo := func(set *big.Int, j int, which func(plan.Step) bool) {
		for k := range j + 1 {
			if which(steps[k]) {
				follow(set, k)
			}
		}
	}
	device := func(s plan.Step) bool { return s.Kind.OnDevice() }
	download := func(s plan.Step) bool { return s.Kind == plan.Download }
	barrier := -1
	for i, s := range steps {
		if i > 0 && s.Stage != steps[i-1].Stage {
			upTo(host, i-1, download)
		}
		set := new(big.Int).Set(host)
		for _, w := range s.Waits {
			switch {
			case without == [2]int{i, w}:
			case device(s):
				follow(set, w)
			case !steps[w].Event:
				panic("a wait for a step with no event")
			case download(steps[w]):
				upTo(set, w, download)
			default:
				upTo(set, w, device)
			}
		}
		if s.Barrier && without != [2]int{i, -1} {
			barrier = i - 1
		}
		switch {
		case download(s):
			upTo(set, i-1, download)
		case !device(s):
		case queue == plan.InOrder:
			upTo(set, i-1, device)
		case queue == plan.Replay:
			upTo(set, i-1, func(e plan.Step) bool { return device(e) && e.Stage < s.Stage })
		default:
			upTo(set, barrier, device)
		}
		if before[i] = set; s.Kind >= plan.Host {
			follow(host, i)
		}
	}
	return before
}

// race finds two steps that touch the same real bytes in no order, one of them writing.
func race(p *plan.Plan, before []*big.Int) string {
	for i, b := range p.Steps {
		for j, a := range p.Steps[:i] {
			for _, u := range a.Uses {
				for _, v := range b.Uses {
					su, sv := p.Storages[u.Storage], p.Storages[v.Storage]
					lo, hi := max(su.Offset+u.Offset, sv.Offset+v.Offset), min(su.Offset+u.Offset+u.Size, sv.Offset+v.Offset+v.Size)
					if su.Space == sv.Space && lo < hi && (u.Mode|v.Mode)&ledger.Write != 0 && before[i].Bit(j) == 0 {
						return fmt.Sprintf("steps %d and %d", j, i)
					}
				}
			}
		}
	}
	return ""
}

func TestPlansHaveNoRaces(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBuilder()
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		reach := rapid.SampledFrom([]int{2, 6, 100}).Draw(t, "reach")
		recent := func() int { return len(b.Values) - 1 - random.IntN(min(reach, len(b.Values))) }
		for range rapid.IntRange(1, 90).Draw(t, "nodes") {
			kind, ins := ir.Device, []int{recent(), recent()}[:random.IntN(3)]
			if random.IntN(8) == 0 {
				kind = ir.Host
			}
			if old := recent(); old != 0 && random.IntN(4) == 0 {
				b.node(kind, old, ledger.Mode(2+random.IntN(2)), ins...)
			} else {
				b.node(kind, b.temp(64<<random.IntN(4)), ledger.Write, ins...)
			}
		}
		outputs := []int{recent(), recent()}
		for _, queue := range queues {
			p := b.plan(t, queue, outputs...)
			require.Empty(t, race(p, finishedBefore(p.Steps, queue, [2]int{-1, -1})), "queue %d", queue)
		}
	})
}

func TestEveryBarrierAndWaitIsNeeded(t *testing.T) {
	b := newBuilder()
	top := b.kernel(0)
	left, right := b.kernel(b.kernel(top)), b.kernel(b.kernel(top))
	bottom := b.kernel(left, right, top)
	for queue, want := range map[plan.Queue]int{plan.InOrder: 2, plan.Barriers: 2 + 4, plan.Events: 2 + 7, plan.Replay: 2 + 7} {
		p, found := b.plan(t, queue, bottom), 0
		for i, s := range p.Steps {
			removable := slices.Clone(s.Waits)
			if s.Barrier {
				removable = append(removable, -1)
			}
			for _, w := range removable {
				found++
				require.NotEmpty(t, race(p, finishedBefore(p.Steps, queue, [2]int{i, w})), "queue %d, step %d", queue, i)
			}
		}
		require.Equal(t, want, found, "queue %d", queue)
	}
}

func TestWhatTheHostWaitedForNeedsNoBarrier(t *testing.T) {
	b := newBuilder()
	first := b.kernel(0)
	b.node(ir.Host, b.temp(64), ledger.Write, first)
	b.node(ir.Device, first, ledger.ReadWrite)
	steps := b.plan(t, plan.Barriers, first).Steps
	last := steps[slices.IndexFunc(steps, func(s plan.Step) bool { return s.Name == "2" })]
	require.Equal(t, 1, last.Stage, "it overwrites what is being downloaded")
	require.False(t, last.Barrier)
}

func TestIndependentChainsStayIndependent(t *testing.T) {
	b := newBuilder()
	var ends []int
	for range 8 {
		v := b.kernel()
		for range 15 {
			v = b.kernel(v)
		}
		ends = append(ends, v)
	}
	p := b.plan(t, plan.Replay, b.kernel(ends...))
	for i, s := range p.Steps[:128] {
		if i%16 == 0 {
			require.Empty(t, s.Waits)
		} else {
			require.Equal(t, []int{i - 1}, s.Waits)
		}
	}
	require.Equal(t, 8*2*256, p.ArenaSize)
}

func TestManyPartsWithManyReadersMakeFewEdges(t *testing.T) {
	const parts, readers = 300, 50
	b := newBuilder()
	var made []int
	for range parts {
		made = append(made, b.kernel(0))
	}
	whole := b.node(ir.Concat, b.temp(64*parts), ledger.Write, made...)
	for range readers {
		b.kernel(whole)
	}
	b.node(ir.Host, b.temp(64), ledger.Write, whole)
	b.node(ir.Device, whole, ledger.ReadWrite)
	for _, queue := range queues {
		p := b.plan(t, queue, whole)
		require.Empty(t, race(p, finishedBefore(p.Steps, queue, [2]int{-1, -1})), "queue %d", queue)
		require.Less(t, strings.Count(p.DOT(), "->"), parts*readers/4, "queue %d", queue)
	}
}

func TestOnlyAMisalignedArgumentIsCopied(t *testing.T) {
	for _, c := range []struct{ skew, offset, copies int }{{0, 0, 0}, {0, 16, 0}, {0, 4, 1}, {4, 0, 1}, {4, 12, 0}} {
		b := newBuilder()
		view := b.temp(32)
		b.Values[view].Role, b.Values[view].Root, b.Values[view].Offset = ir.Alias, 0, ir.Int(c.offset)
		b.Outputs = []ir.Port{{Value: b.kernel(view, view)}}
		b.Nodes[0].Impls[0].Args[1].Aligned = true
		require.NoError(t, b.Seal())
		p, err := plan.Make(&b.Graph,
			plan.Request{Shapes: [][]int{{64}}, DeviceInputs: []bool{true}, Skews: []int{c.skew}, DeviceOutputs: []bool{false}},
			plan.Target{Align: 1, Has: func(int, int) bool { return true }})
		require.NoError(t, err)
		kernel := p.Steps[c.copies]
		require.Equal(t, plan.Kernel, kernel.Kind, "%+v", c)
		require.Equal(t, kernel.Args[0].Ref, kernel.Args[1].Ref, "%+v", c)
		require.Equal(t, c.copies == 1, p.Storages[kernel.Args[1].Ref.Storage].Space == plan.Arena, "%+v", c)
	}
}

func TestAnAlignedResultReachesItsPlaceInAConcatenation(t *testing.T) {
	b := newBuilder()
	first, second := b.node(ir.Device, b.temp(4), ledger.Write, 0), b.kernel(0)
	for _, n := range b.Nodes {
		n.Impls[0].Args[1].Aligned = true
	}
	whole := b.node(ir.Concat, b.temp(68), ledger.Write, first, second)
	p := b.plan(t, plan.InOrder, whole)
	require.Equal(t, p.Refs[first], p.Steps[1].Args[1].Ref)
	require.Zero(t, p.Steps[2].Args[1].Ref.Offset)
	require.Equal(t, []plan.Use{
		{Ref: p.Steps[2].Args[1].Ref, Mode: ledger.Read}, {Ref: plan.Ref{Storage: p.Refs[whole].Storage, Offset: 4, Size: 64}, Mode: ledger.Write},
	}, p.Steps[3].Uses)
}

// BenchmarkPlan reports the time for each node, which should hardly grow with their number.
func BenchmarkPlan(b *testing.B) {
	for _, shape := range []struct {
		name  string
		reach int
	}{{"deep", 3}, {"wide", 1 << 30}} {
		for _, nodes := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", shape.name, nodes), func(b *testing.B) {
				g, random := newBuilder(), rand.New(rand.NewPCG(1, 2))
				for i := range nodes {
					g.kernel(i-random.IntN(min(i+1, shape.reach)), i-random.IntN(min(i+1, shape.reach)))
				}
				for b.Loop() {
					g.plan(b, plan.Replay, nodes)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*nodes), "ns/node")
			})
		}
	}
}

func TestSmallTensorsAndFlagsTravelTogether(t *testing.T) {
	b := newBuilder()
	zeros, flags := b.temp(12), b.temp(12)
	b.Values[zeros].Role, b.Faults = ir.Constant, ir.Faults{Value: flags, Checks: make([]ir.Check, 1)}
	b.node(ir.Concat, flags, ledger.Write, zeros)
	b.node(ir.Device, flags, ledger.ReadWrite, 0)
	p := b.plan(t, plan.Replay, b.kernel(0), b.kernel(0))
	var kinds []plan.Kind
	for _, s := range p.Steps {
		kinds = append(kinds, s.Kind)
	}
	require.Equal(t, []plan.Kind{plan.Upload, plan.Kernel, plan.Kernel, plan.Kernel, plan.Return, plan.Output, plan.Output, plan.Output}, kinds)
	require.Equal(t, p.Steps[7].Uses[0].Ref, p.Zeros)
	require.Empty(t, race(p, finishedBefore(p.Steps, plan.Replay, [2]int{-1, -1})))
}
