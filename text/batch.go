package text

import (
	"context"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/internal/base/bisect"
)

// batches runs the rows of all callers, those of a like length together.
type batches struct {
	network           *network
	maxTokens, tokens int
	// rows bounds the texts in a batch.
	rows, parallel int
	batcher        *troupe.Batcher[group, []outcome]
}

// group is some rows of one call, which are all of one class of length.
type group struct {
	rows  []*row
	class int
}

type outcome = bisect.Outcome[[]float32]

func newBatches(n *network, maxTokens, tokens, parallel int) *batches {
	b := &batches{network: n, maxTokens: maxTokens, tokens: tokens, rows: tokens, parallel: parallel}
	if n.alone {
		b.rows = 1
	}
	b.batcher, _ = troupe.NewBatcherWith(troupe.BatchOptions[group]{ // these options are sound
		Size: b.rows, Parallel: parallel, MaxCost: tokens,
		Key:  func(g group) string { return strconv.Itoa(g.class) },
		Cost: func(g group) int { return len(g.rows) * g.class },
	}, b.runGroups)
	return b
}

// class rounds a length up by at most 32 tokens or a quarter. Finer classes make batches so small that a GPU idles.
func (b *batches) class(length int) int {
	return b.pad(length, max(32, 1<<bits.Len(uint(length-1))/8))
}

// pad rounds a length up to a multiple of step, where the model can be told to ignore padding.
func (b *batches) pad(length, step int) int {
	if !b.network.masked || b.network.alone {
		return length
	}
	return min((length+step-1)/step*step, b.maxTokens)
}

// run fills in the outcome of each row that is not nil.
func (b *batches) run(ctx context.Context, rows []*row, outcomes []outcome) error {
	byClass := map[int][]int{}
	for i, r := range rows {
		if r != nil {
			class := b.class(len(r.IDs))
			byClass[class] = append(byClass[class], i)
		}
	}
	groups, ctx := errgroup.WithContext(ctx)
	// A very large call leaves room in the queue for others.
	groups.SetLimit(max(2*b.parallel, 16))
	for class, all := range byClass {
		for some := range slices.Chunk(all, min(b.tokens/class, b.rows)) {
			groups.Go(func() error {
				g := group{make([]*row, len(some)), class}
				for k, i := range some {
					g.rows[k] = rows[i]
				}
				results, err := b.batcher.Do(ctx, g)
				for k, result := range results {
					outcomes[some[k]] = result
				}
				return err
			})
		}
	}
	return groups.Wait()
}

func (b *batches) runGroups(ctx context.Context, groups []group) ([][]outcome, error) {
	var rows []*row
	for _, g := range groups {
		rows = append(rows, g.rows...)
	}
	all, err := bisect.Run(rows, func(some []*row) ([][]float32, error) {
		longest := slices.MaxFunc(some, func(a, b *row) int { return len(a.IDs) - len(b.IDs) })
		// With few lengths, most runs are replays.
		return b.network.run(ctx, some, b.pad(len(longest.IDs), 8))
	})
	if err != nil {
		return nil, err
	}
	for i := range all {
		if slices.ContainsFunc(all[i].Result, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }) {
			all[i] = outcome{Err: &troupe.Error{Class: troupe.ErrFailed, Text: "the model's result is not finite"}}
		}
	}
	outcomes := make([][]outcome, len(groups))
	for i, g := range groups {
		outcomes[i], all = all[:len(g.rows)], all[len(g.rows):]
	}
	return outcomes, nil
}
