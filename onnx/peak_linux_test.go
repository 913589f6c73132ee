package onnx_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/onnx"
)

// scanAfter reads the values that follow a label in text.
func scanAfter(b *testing.B, text []byte, label string, values ...any) {
	_, rest, _ := strings.Cut(string(text), label)
	_, err := fmt.Sscan(rest, values...)
	require.NoError(b, err, "%s", text)
}

func peakResidentBytes(b *testing.B) (size float64) {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	scanAfter(b, status, "VmHWM:", &size)
	return size * 1024
}

// BenchmarkPeakMemory loads, builds and runs a model of 503 MB on the CPU, and reports the peak of resident
// memory up to the end of each step, as a multiple of the weights. The target for the last is 2.4.
// A peak never falls, so each measurement has a process of its own.
func BenchmarkPeakMemory(b *testing.B) {
	const variable = "TROUPE_PEAK_MODEL"
	r := rotations{layers: 30, width: 2048}
	if path := os.Getenv(variable); path != "" {
		start := time.Now()
		net, err := onnx.Load(path)
		require.NoError(b, err)
		took, loaded := time.Since(start), peakResidentBytes(b)
		run := build(b, openSession(b, cpu.Driver()), net)
		built := peakResidentBytes(b)
		for range 3 {
			r.check(b, run)
		}
		fmt.Println("measured:", took.Seconds(), loaded, built, peakResidentBytes(b))
		return
	}
	self, err := os.Executable()
	require.NoError(b, err)
	for _, form := range []string{"embedded", "external"} {
		b.Run(form, func(b *testing.B) {
			path := r.write(b, b.TempDir(), form)
			var seconds, loaded, built, ran float64
			for b.Loop() {
				child := exec.CommandContext(b.Context(), self, "-test.run=^$", "-test.bench=^BenchmarkPeakMemory$", "-test.benchtime=1x")
				child.Env = append(os.Environ(), variable+"="+path)
				out, err := child.CombinedOutput()
				require.NoError(b, err, "%s", out)
				scanAfter(b, out, "measured:", &seconds, &loaded, &built, &ran)
			}
			b.ReportMetric(seconds*1e3, "ms-to-load")
			b.ReportMetric(loaded/r.weightBytes(), "x-loaded")
			b.ReportMetric(built/r.weightBytes(), "x-built")
			b.ReportMetric(ran/r.weightBytes(), "x-peak")
		})
	}
}
