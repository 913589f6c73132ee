//go:build linux

package exit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver/isolate"
)

// patience is how long a process may take before it counts as hung.
const patience = time.Minute

func TestMain(m *testing.M) {
	isolate.Main(backEnds()...)
	if how := os.Getenv(asProgram); how != "" {
		playProgram(how == "isolated", os.Args[1:])
		if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			syscall.Exit(0) // the race detector would end through C's exit, as Go otherwise never does
		}
		return
	}
	// A signal that this process ignores, as under nohup, would be ignored by its children.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	scratch = must(os.MkdirTemp("", "troupe-exit"))
	defer os.RemoveAll(scratch)
	m.Run()
}

type ending struct {
	name, scene string
	signal      syscall.Signal
	// only lists the hosts that can end so, if not all can.
	only []string
}

var endings = []ending{
	{name: "without_close", scene: idle},
	{name: "failed_init", scene: failed},
	{name: "closed_with_handles", scene: closed},
	{name: "while_starting", scene: starting},
	{name: "loaded_by_another_thread", scene: lazy, only: []string{"python"}},
	{name: "in_flight", scene: busy},
	{name: "from_another_thread", scene: thread, only: []string{"linked", "dlopen"}},
	{name: "SIGINT", scene: signaled, signal: syscall.SIGINT},
	{name: "SIGTERM", scene: signaled, signal: syscall.SIGTERM},
	{name: "SIGHUP", scene: signaled, signal: syscall.SIGHUP},
}

// factors hands each process a run of its own, of numbers that a float32 holds exactly.
var factors atomic.Int64

func TestExit(t *testing.T) {
	repeat, err := strconv.Atoi(cmp.Or(os.Getenv("TROUPE_EXIT_REPEAT"), "2"))
	require.NoError(t, err, "TROUPE_EXIT_REPEAT")
	require.Positive(t, repeat, "TROUPE_EXIT_REPEAT")
	onEachBackEnd(t, func(t *testing.T, device string) {
		for _, h := range hosts {
			t.Run(h.name, func(t *testing.T) {
				t.Parallel()
				command := h.command(t)
				for _, e := range endings {
					if e.only != nil && !slices.Contains(e.only, h.name) {
						continue
					}
					want := outcome{"exit status 0", "ready\n", ""}
					if e.signal != 0 && (h.name != "python" || e.signal != syscall.SIGINT) {
						want.status = "signal: " + e.signal.String()
					}
					t.Run(e.name, func(t *testing.T) {
						t.Parallel()
						for i := range repeat {
							// The delays spread the endings over all stages of a start and a build.
							delay, factor := strconv.Itoa((23+i*89)%longestDelay(device, e)), fmt.Sprint(3+factors.Add(500)%(1<<23))
							got := run(t, slices.Concat(command, []string{device, e.scene, delay, factor}), h.env, e.signal)
							assert.Equal(t, want, got, "after %s ms", delay)
						}
					})
				}
			})
		}
	})
}

// longestDelay is in milliseconds.
func longestDelay(device string, e ending) int {
	switch {
	case device == "cpu:0":
		return 30
	case e.scene == starting || e.scene == lazy:
		return 900
	}
	return 200
}

func TestTheExampleCallers(t *testing.T) {
	onEachBackEnd(t, func(t *testing.T, device string) {
		library := built(t, "libscale.so")
		check := func(t *testing.T, command ...string) {
			assert.Equal(t, outcome{"exit status 0", "3 6 9\n", ""}, run(t, append(command, device), nil, 0))
			got := run(t, append(command, device+"99"), nil, 0)
			assert.Equal(t, "exit status 1", got.status)
			assert.Contains(t, got.stderr, "there is no device")
		}
		t.Run("linked", func(t *testing.T) { check(t, built(t, "example-linked")) })
		t.Run("dlopen", func(t *testing.T) { check(t, built(t, "example-dlopen"), library) })
		t.Run("python", func(t *testing.T) { check(t, python(t), built(t, "scale.py"), library) })
	})
}

type outcome struct{ status, stdout, stderr string }

// run sends sig, unless it is zero, once the command has printed a line. It checks that
// the command ends, and that no process which it started stays.
func run(t *testing.T, command, env []string, sig syscall.Signal) outcome {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	mark := "TROUPE_TEST_FAMILY=" + rand.Text()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{mark, "XDG_CACHE_HOME=" + scratch, "CUDA_CACHE_PATH=" + scratch})
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, patience
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	stop := context.AfterFunc(ctx, func() { _ = pipe.Close() }) // a leftover process may hold it open
	defer stop()

	stdout := bufio.NewReader(pipe)
	first, err := stdout.ReadString('\n')
	if sig != 0 && err == nil {
		assert.NoError(t, cmd.Process.Signal(sig))
	}
	rest, _ := io.ReadAll(stdout)
	_ = cmd.Wait() // the status is returned

	// The kernel ends workers just after their parent.
	left := family(mark)
	for ; len(left) > 0 && ctx.Err() == nil; left = family(mark) {
		time.Sleep(5 * time.Millisecond)
	}
	assert.Empty(t, left, "processes are left over")
	assert.NoError(t, ctx.Err(), "%v hung", command)
	return outcome{cmd.ProcessState.String(), first + string(rest), stderr.String()}
}

// family lists the live processes that have mark in their environment.
func family(mark string) (found []string) {
	all, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range all {
		if env, _ := os.ReadFile(path); bytes.Contains(env, []byte(mark)) {
			found = append(found, filepath.Dir(path))
		}
	}
	return found
}
