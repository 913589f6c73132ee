// Package gemmtest holds the cases that every matrix product must pass, and
// their reference in float64.
package gemmtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// Case is one product, in the terms of driver.GEMM.
type Case struct {
	M, N, K, TransposeA, TransposeB int32
	Alpha, Beta                     float32
	// A, B and C are the matrices beforehand. C is all NaN if Beta is zero.
	A, B, C []float32
}

// Cases returns every pair of transpositions, for sizes on both sides of a tile's
// edges and for factors that libraries treat apart.
func Cases() (cases []Case) {
	factors := [][2]float32{{1, 0}, {-0.5, 2}, {3, 1}, {0, 0.25}, {2, 0}}
	for _, size := range [][3]int32{{1, 1, 1}, {3, 5, 0}, {2, 3, 0}, {1, 131, 17}, {67, 1, 33}, {64, 64, 16}, {65, 70, 35}, {5, 3, 517}} {
		for transpose := range int32(4) {
			f := factors[len(cases)%len(factors)]
			c := Case{M: size[0], N: size[1], K: size[2], TransposeA: transpose & 1, TransposeB: transpose >> 1, Alpha: f[0], Beta: f[1]}
			cases = append(cases, c.Filled(uint64(len(cases))))
		}
	}
	return cases
}

// Filled returns c with random matrices.
func (c Case) Filled(seed uint64) Case {
	random := rand.New(rand.NewPCG(seed, 0))
	matrix := func(rows, columns int32) []float32 {
		cells := make([]float32, rows*columns)
		for i := range cells {
			cells[i] = 2*random.Float32() - 1
		}
		return cells
	}
	c.A, c.B, c.C = matrix(c.M, c.K), matrix(c.K, c.N), matrix(c.M, c.N)
	if c.Beta == 0 {
		c.C = slices.Repeat([]float32{float32(math.NaN())}, len(c.C))
	}
	return c
}

func (c Case) String() string {
	return fmt.Sprintf("m=%d n=%d k=%d transpose=%d,%d alpha=%v beta=%v", c.M, c.N, c.K, c.TransposeA, c.TransposeB, c.Alpha, c.Beta)
}

// tolerance, relative to the sum of the terms' magnitudes, passes float32 summed
// in any order and fails TF32.
const tolerance = 2e-6

// Check returns an error for the first cell of got that is not the product.
func (c Case) Check(got []float32) error {
	if len(got) != len(c.C) {
		return fmt.Errorf("%v: got %d cells, want %d", c, len(got), len(c.C))
	}
	for at, cell := range got {
		i, j := int32(at)/c.N, int32(at)%c.N
		var want float64
		if c.Beta != 0 {
			want = float64(c.Beta) * float64(c.C[at])
		}
		magnitude := math.Abs(want)
		for d := range c.K {
			a, b := i*c.K+d, d*c.N+j
			if c.TransposeA != 0 {
				a = d*c.M + i
			}
			if c.TransposeB != 0 {
				b = j*c.K + d
			}
			term := float64(c.Alpha) * float64(c.A[a]) * float64(c.B[b])
			want, magnitude = want+term, magnitude+math.Abs(term)
		}
		if off := math.Abs(float64(cell) - want); math.IsNaN(off) || off > tolerance*magnitude {
			return fmt.Errorf("%v: C[%d][%d] is %v, want %v", c, i, j, cell, want)
		}
	}
	return nil
}
