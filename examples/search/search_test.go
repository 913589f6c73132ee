package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/drivertest"
	"github.com/troupe/troupe/driver/opencl"
	"github.com/troupe/troupe/driver/vulkan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSearchAgreesWithBruteForce(t *testing.T) {
	for _, d := range []driver.Driver{cpu.Driver(), opencl.Driver(), cuda.Driver(), vulkan.Driver()} {
		t.Run(d.Name(), func(t *testing.T) {
			drivertest.Require(t, d)
			var out strings.Builder
			require.NoError(t, run(t.Context(), &out, config{devices: d.Name() + ":0", n: 5003, dim: 19, k: 7, callers: 40}))
			assert.Regexp(t, `40 callers: \d+ queries/s\nratio: .*\nbeside \d+ upserts/s: .*\nupdating one row of 5003`, out.String())
		})
	}
}

func TestSearchOnSeveralDevices(t *testing.T) {
	drivertest.Require(t, vulkan.Driver())
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, config{devices: "cpu:0,vulkan:0", n: 2000, dim: 19, k: 7, callers: 40, duration: 50 * time.Millisecond}))
	assert.Regexp(t, `on cpu:0 .*, vulkan:0 `, out.String())
}

func TestTheCheckCatchesWrongAnswers(t *testing.T) {
	data := &dataset{dim: 1, embeddings: []float32{3, 1, 3}, queries: [][]float32{{2}}, best: [][]float32{{6, 6}}}
	assert.NoError(t, data.check(0, []match{{2, 6}, {0, 6}}))
	for _, second := range []match{{0, 6}, {1, 6}, {1, 2}, {2, 5}, {-1, 6}, {3, 6}} {
		assert.Error(t, data.check(0, []match{{0, 6}, second}), second)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	for cause, c := range map[string]config{
		"-n":       {"cpu:0", 0, 4, 1, 1, 0},
		"-k":       {"cpu:0", 3, 4, 4, 1, 0},
		"-callers": {"cpu:0", 3, 4, 1, 0, 0},
		"gpu":      {"gpu", 3, 4, 1, 1, 0},
	} {
		assert.ErrorContains(t, run(t.Context(), io.Discard, c), cause)
	}
	_, err := (&index{dim: 4}).search(t.Context(), []float32{1})
	assert.ErrorContains(t, err, "dimensions")
}
