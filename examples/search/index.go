package main

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/tensor"
)

const maxBatch = 256

// match is an entry of the index, and its dot product with a query.
type match struct {
	id    int64
	score float32
}

// index keeps embeddings on all of a runtime's devices, and finds the k nearest to a query.
// Any number of goroutines may search it and change it. Searches that come together share one
// run, which reads the embeddings once for all of them. No fault of a device loses an entry.
type index struct {
	dim, k  int
	session *troupe.Session
	model   *troupe.Model
	batcher *troupe.Batcher[[]float32, []match]

	mu   sync.Mutex
	rows map[int64]int // by id
}

// newIndex starts with an embedding for each of ids, of which there are at least k, and has room
// for capacity.
func newIndex(ctx context.Context, rt *troupe.Runtime, ids []int64, embeddings []float32, dim, k, capacity int) (*index, error) {
	s, err := rt.NewSession(ctx, troupe.SessionOptions{Name: "search"})
	if err != nil {
		return nil, err
	}
	_, err = s.Update(ctx,
		troupe.DefineVariable("ids", troupe.NewTensor(ids, len(ids)), capacity),
		troupe.DefineVariable("embeddings", troupe.NewTensor(embeddings, len(ids), dim), capacity))
	if err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	x := &index{dim: dim, k: k, session: s, rows: make(map[int64]int, len(ids))}
	for row, id := range ids {
		x.rows[id] = row
	}
	if x.model, err = s.Build(ctx, searchGraph(dim, k)); err != nil {
		return nil, errors.Join(err, s.Close(ctx))
	}
	// With two batches for each device, one is gathered and uploaded while the other runs.
	x.batcher = troupe.NewBatcher(maxBatch, 2*len(rt.Devices()), x.searchBatch)
	return x, nil
}

// searchGraph scores every embedding against every query, and picks each query's best.
func searchGraph(dim, k int) *troupe.Graph {
	g, n, batch := new(troupe.Graph), troupe.Symbol("n"), troupe.Symbol("batch")
	queries := g.Input("queries", troupe.Float32, batch, troupe.Const(dim))
	ids, embeddings := g.Variable("ids", troupe.Int64, n), g.Variable("embeddings", troupe.Float32, n, troupe.Const(dim))
	scores := g.Temp("scores", troupe.Float32, batch, n)
	g.GEMM("score", scores, queries, embeddings, troupe.GEMMOptions{TransposeB: true})

	best, rows := tensor.Of(scores).TopK(k)
	g.Output("best", best.Value())
	g.Output("found", tensor.Of(ids).Take(0, rows).Value())
	g.Repeatable()
	return g
}

// upsert adds an entry or replaces it. A search that starts afterwards sees it, on any device.
func (x *index) upsert(ctx context.Context, id int64, embedding []float32) error {
	entry := troupe.NewTensor(embedding, 1, x.dim)
	x.mu.Lock()
	defer x.mu.Unlock()
	if row, known := x.rows[id]; known {
		_, err := x.session.Update(ctx, troupe.WriteRows("embeddings", row, entry))
		return err
	}
	// It is one update, so no search finds an embedding without its id.
	rows, err := x.session.Update(ctx, troupe.AppendRows("embeddings", entry), troupe.AppendRows("ids", troupe.NewTensor([]int64{id}, 1)))
	if err == nil {
		x.rows[id] = rows[0]
	}
	return err
}

// search returns the nearest embeddings, best first.
func (x *index) search(ctx context.Context, query []float32) ([]match, error) {
	// Checked here, a bad query fails its own caller and not a whole batch.
	if len(query) != x.dim {
		return nil, fmt.Errorf("the query has %d dimensions, and the index %d", len(query), x.dim)
	}
	return x.batcher.Do(ctx, query)
}

func (x *index) searchBatch(ctx context.Context, queries [][]float32) ([][]match, error) {
	// Each new shape is planned and recorded anew, so pad to a power of two.
	size := 1 << bits.Len(uint(len(queries)-1))
	padded := make([]float32, size*x.dim)
	for i, q := range queries {
		copy(padded[i*x.dim:], q)
	}
	out, err := x.model.Run(ctx, troupe.Tensors{"queries": troupe.NewTensor(padded, size, x.dim)})
	if err != nil {
		return nil, err
	}
	best, found := troupe.Data[float32](out["best"]), troupe.Data[int64](out["found"])
	answers := make([][]match, len(queries))
	for i := range answers {
		answers[i] = make([]match, x.k)
		for j := range x.k {
			answers[i][j] = match{found[i*x.k+j], best[i*x.k+j]}
		}
	}
	return answers, nil
}
