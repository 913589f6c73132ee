package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// tolerance allows for sums of products being rounded in another order.
const tolerance = 1e-4

// dataset is random embeddings and queries, with each query's best scores by brute force. An
// embedding's id is its row.
type dataset struct {
	dim        int
	embeddings []float32
	queries    [][]float32
	best       [][]float32
}

func newDataset(n, dim, queries, k int) *dataset {
	random := rand.New(rand.NewPCG(1, 2))
	vectors := func(count int) []float32 { // of about unit length
		xs, scale := make([]float32, count*dim), float32(math.Sqrt(12/float64(dim)))
		for i := range xs {
			xs[i] = (random.Float32() - 0.5) * scale
		}
		return xs
	}
	d := &dataset{dim, vectors(n), slices.Collect(slices.Chunk(vectors(queries), dim)), make([][]float32, queries)}
	var wg sync.WaitGroup
	for q := range queries {
		wg.Go(func() {
			best := slices.Repeat([]float32{-math.MaxFloat32}, k) // rising
			for row := range n {
				if score := d.score(q, row); score > best[0] {
					best[0] = score
					slices.Sort(best)
				}
			}
			slices.Reverse(best)
			d.best[q] = best
		})
	}
	wg.Wait()
	return d
}

func (d *dataset) len() int { return len(d.embeddings) / d.dim }

func (d *dataset) embedding(row int) []float32 { return d.embeddings[row*d.dim:][:d.dim] }

func (d *dataset) score(q, row int) float32 { return dot(d.queries[q], d.embedding(row)) }

func dot(a, b []float32) (sum float32) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// outsiders returns up to count rows, from all over the index, that are far from every answer. So
// one can be given another's embedding while answers are being checked.
func (d *dataset) outsiders(count int) (rows []int) {
	for row := 0; row < d.len(); row += 1 + d.len()/count {
		outside := true
		for q, best := range d.best {
			outside = outside && d.score(q, row) < best[len(best)-1]-4*tolerance
		}
		if outside {
			rows = append(rows, row)
		}
	}
	return rows
}

// check goes by scores, since rounding may swap rows that nearly tie.
func (d *dataset) check(q int, got []match) error {
	near := func(a, b float32) bool { return math.Abs(float64(a-b)) < tolerance }
	for rank, want := range d.best[q] {
		m := got[rank]
		distinct := m.id >= 0 && int(m.id) < d.len() && !slices.ContainsFunc(got[:rank], func(o match) bool { return o.id == m.id })
		if !distinct || !near(m.score, want) || !near(d.score(q, int(m.id)), want) {
			return fmt.Errorf("query %d: match %d is entry %d with the score %v, and brute force finds %v", q, rank+1, m.id, m.score, want)
		}
	}
	return nil
}
