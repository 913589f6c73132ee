package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/tensor"
)

const (
	upsertsPerSecond = 1000
	// newcomers is how many entries checkFreshness adds.
	newcomers = 8
)

// tally is a count over some time.
type tally struct {
	count int64
	time  time.Duration
}

func (t *tally) rate() float64 { return float64(t.count) / t.time.Seconds() }

// rates are by the second: answers to one caller, to many, and to many beside so many upserts.
type rates struct{ alone, quiet, live, upserts float64 }

func measureSearches(ctx context.Context, x *index, data *dataset, callers int, d time.Duration) (rates, error) {
	var warm, alone, quiet, live, upserts tally
	err := search(ctx, x, data, callers, d, &warm)
	if err == nil {
		err = search(ctx, x, data, 1, d, &alone)
	}
	// The two take turns, so that a machine whose speed drifts favours neither.
	outsiders := data.outsiders(4096)
	for turn := 0; turn < 8 && err == nil; turn++ {
		if turn%4 == 0 || turn%4 == 3 {
			err = search(ctx, x, data, callers, d/3, &quiet)
			continue
		}
		var g errgroup.Group
		done := make(chan struct{})
		g.Go(func() error { return churn(ctx, x, data, outsiders, done, &upserts) })
		g.Go(func() error {
			defer close(done)
			return search(ctx, x, data, callers, d/3, &live)
		})
		err = g.Wait()
	}
	return rates{alone.rate(), quiet.rate(), live.rate(), upserts.rate()}, err
}

// search has each caller ask, check and ask again.
func search(ctx context.Context, x *index, data *dataset, callers int, d time.Duration, answers *tally) error {
	var asked atomic.Int64
	g, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range callers {
		g.Go(func() error {
			for {
				q := int(asked.Add(1)) % len(data.queries)
				got, err := x.search(ctx, data.queries[q])
				if err == nil {
					err = data.check(q, got)
				}
				if err != nil || time.Since(start) >= d {
					return err
				}
			}
		})
	}
	err := g.Wait()
	answers.count, answers.time = answers.count+asked.Load(), answers.time+time.Since(start)
	return err
}

// churn gives outsiders each other's embeddings at a steady rate, until done. If there are none, it
// gives an entry its own again.
func churn(ctx context.Context, x *index, data *dataset, outsiders []int, done <-chan struct{}, upserts *tally) error {
	if len(outsiders) == 0 {
		outsiders = []int{0}
	}
	start := time.Now()
	for i := time.Duration(1); ; i++ {
		turn := int(upserts.count)
		to, from := outsiders[turn*stride%len(outsiders)], outsiders[turn%len(outsiders)]
		if err := x.upsert(ctx, int64(to), data.embedding(from)); err != nil {
			return err
		}
		upserts.count++
		select {
		case <-done:
			upserts.time += time.Since(start)
			return nil
		case <-time.After(time.Until(start.Add(i * time.Second / upsertsPerSecond))):
		}
	}
}

// stride is a prime, which scatters successive upserts.
const stride = 7919

// cost is the median time of an upsert, and of that and a run that reads its row on a device.
type cost struct{ call, seen time.Duration }

// measureUpserts has the indexes take turns. It spoils their answers.
func measureUpserts(ctx context.Context, data *dataset, d time.Duration, indexes ...*index) ([]cost, error) {
	readers := make([]*troupe.Model, len(indexes))
	for i, x := range indexes {
		g := new(troupe.Graph)
		embeddings := g.Variable("embeddings", troupe.Float32, troupe.Symbol("n"), troupe.Const(x.dim))
		g.Output("embedding", tensor.Of(embeddings).Take(0, tensor.Of(g.Input("row", troupe.Int32, troupe.Const(1)))).Value())
		var err error
		if readers[i], err = x.session.Build(ctx, g); err != nil {
			return nil, err
		}
	}
	calls, seen := make([][]time.Duration, len(indexes)), make([][]time.Duration, len(indexes))
	for turn, start := 0, time.Now(); turn == 0 || time.Since(start) < d; turn++ {
		for i, x := range indexes {
			row, embedding, begun := turn*stride%len(x.rows), data.queries[turn%len(data.queries)], time.Now()
			if err := x.upsert(ctx, int64(row), embedding); err != nil {
				return nil, err
			}
			calls[i] = append(calls[i], time.Since(begun))
			out, err := readers[i].Run(ctx, troupe.Tensors{"row": troupe.NewTensor([]int32{int32(row)}, 1)})
			if seen[i] = append(seen[i], time.Since(begun)); err != nil {
				return nil, err
			} else if !slices.Equal(troupe.Data[float32](out["embedding"]), embedding) {
				return nil, fmt.Errorf("a run did not see the upsert of row %d", row)
			}
		}
	}
	costs := make([]cost, len(indexes))
	for i := range costs {
		costs[i] = cost{median(calls[i]), median(seen[i])}
	}
	return costs, nil
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// checkFreshness has several callers each add an entry and then replace it, every time with a better
// match for its query than the index has had, and search for that at once.
func checkFreshness(ctx context.Context, x *index, data *dataset) error {
	g, ctx := errgroup.WithContext(ctx)
	for caller := range newcomers {
		g.Go(func() error {
			id, query := int64(data.len()+caller), data.queries[caller]
			embedding := slices.Clone(query)
			for range 3 {
				for i := range embedding {
					embedding[i] *= 2
				}
				if err := x.upsert(ctx, id, embedding); err != nil {
					return err
				}
				got, err := x.search(ctx, query)
				if err != nil {
					return err
				}
				if want := dot(query, embedding); got[0].score < want*(1-tolerance) {
					return fmt.Errorf("entry %d has the score %v, and a later search found %v at best", id, want, got[0].score)
				}
			}
			return nil
		})
	}
	return g.Wait()
}
