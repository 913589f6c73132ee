// Search is a live index: it finds nearest neighbours among embeddings that stay on several
// devices, for many callers at once, while entries are added and replaced. index.go is the
// pattern to copy. The rest times it, and checks every answer against brute force.
//
//	go run ./examples/search
//	go run ./examples/search -device cuda:0,cuda:1 -n 1000000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/driver/cuda"
	"github.com/troupe/troupe/driver/opencl"
	"github.com/troupe/troupe/driver/vulkan"
)

const (
	distinctQueries = 64
	maxNumbers      = 1 << 30
	// smallRows is the size of the index that upserts are compared with.
	smallRows = 10_000
)

type config struct {
	devices            string
	n, dim, k, callers int
	duration           time.Duration
}

func main() {
	var c config
	flag.StringVar(&c.devices, "device", "", "the devices' `ids`, with commas between (default: all that open)")
	flag.IntVar(&c.n, "n", 20_000, "embeddings")
	flag.IntVar(&c.dim, "dim", 128, "dimensions of each")
	flag.IntVar(&c.k, "k", 10, "neighbours to find")
	flag.IntVar(&c.callers, "callers", 256, "concurrent callers")
	flag.DurationVar(&c.duration, "duration", time.Second, "about how long to warm up, and then to take each measure")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(context.Background(), os.Stdout, c); err != nil {
		fmt.Fprintln(os.Stderr, "search:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer, c config) (err error) {
	switch {
	case c.n < 1 || c.dim < 1 || c.dim > 1<<16 || c.n > maxNumbers/c.dim:
		return errors.New("-dim must be from 1 to 65536, and -n times -dim from 1 to 2^30")
	case c.k < 1 || c.k > c.n:
		return fmt.Errorf("-k must be from 1 to %d", c.n)
	case c.callers < 1 || c.callers > 1<<16:
		return errors.New("-callers must be from 1 to 65536")
	}
	which := troupe.WithBestEffort()
	if c.devices != "" {
		which = troupe.WithDevices(strings.Split(c.devices, ",")...)
	}
	rt, err := troupe.Open(ctx, troupe.WithDrivers(cuda.Driver(), opencl.Driver(), vulkan.Driver(), cpu.Driver()), which)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(ctx)) }()
	data := newDataset(c.n, c.dim, distinctQueries, c.k)
	x, err := newIndex(ctx, rt, firstIDs(c.n), data.embeddings, c.dim, c.k, c.n+newcomers)
	if err != nil {
		return err
	}
	small, err := newIndex(ctx, rt, firstIDs(smallRows), make([]float32, smallRows*c.dim), c.dim, 1, smallRows)
	if err != nil {
		return err
	}

	rates, err := measureSearches(ctx, x, data, c.callers, c.duration)
	if err != nil {
		return err
	}
	costs, err := measureUpserts(ctx, data, c.duration, x, small)
	if err != nil {
		return err
	}
	if err := checkFreshness(ctx, x, data); err != nil {
		return err
	}
	var names []string
	for _, d := range rt.Devices() {
		names = append(names, fmt.Sprintf("%s (%s)", d.ID(), d.Info().Name))
	}
	fmt.Fprintf(w, "the nearest %d of %d × %d on %s\n", c.k, c.n, c.dim, strings.Join(names, ", "))
	fmt.Fprintln(w, "every answer agrees with brute force, and every search sees the upserts before it")
	fmt.Fprintf(w, "one at a time: %.0f queries/s\n%d callers: %.0f queries/s\nratio: %.1f\n", rates.alone, c.callers, rates.quiet, rates.quiet/rates.alone)
	fmt.Fprintf(w, "beside %.0f upserts/s: %.0f queries/s, a cost of %.1f%% (target: at most 10%%)\n", rates.upserts, rates.live, 100*(1-rates.live/rates.quiet))
	fmt.Fprintf(w, "updating one row of %d, until a run has read it: %v; of %d: %v; ratio %.2f (target: the same)\n",
		c.n, costs[0].seen, smallRows, costs[1].seen, float64(costs[0].seen)/float64(costs[1].seen))
	_, err = fmt.Fprintf(w, "of which the call itself: %v and %v\n", costs[0].call, costs[1].call)
	return err
}

func firstIDs(n int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = int64(i)
	}
	return ids
}
