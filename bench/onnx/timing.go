package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe"
)

// warmUp is the runs that plan, record and settle.
const warmUp = 3

// median returns the microseconds of a run, from at least five and at least the given time.
func (m model) median(ctx context.Context, in troupe.Tensors, period time.Duration) (float64, error) {
	var times []time.Duration
	for spent := time.Duration(0); len(times) < warmUp+5 || spent < period; {
		start := time.Now()
		if _, err := m.Run(ctx, in); err != nil {
			return 0, err
		}
		if times = append(times, time.Since(start)); len(times) > warmUp {
			spent += times[len(times)-1]
		}
	}
	return micros(middle(times[warmUp:])), nil
}

func middle(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

func micros(d time.Duration) float64 { return float64(d.Nanoseconds()) / 1e3 }

// twin is an entry of twins.json. Error is against float32, relative to the output's norm.
type twin struct{ US, Error float64 }

func readTwins(folder string) (twins map[string]twin, err error) {
	text, err := os.ReadFile(filepath.Join(folder, "twins.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(text, &twins)
	}
	return twins, err
}

// beside prints a time with its twin's and the most that their ratio should be, where those are known.
func (t twin) beside(us, target float64) string {
	line := fmt.Sprintf("%9.1f µs", us)
	if t.US > 0 {
		line += fmt.Sprintf("  twin %9.1f  %5.2f×", t.US, us/t.US)
	}
	if t.US > 0 && target > 0 {
		line += fmt.Sprintf(" (≤ %.2f %s)", target, verdict(us <= target*t.US))
	}
	return line
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
