//go:build linux

package isolate_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/isolate"
)

// deadline leaves a busy machine time for whatever is not meant to pass it.
const deadline = time.Second

func TestEndlessKernel(t *testing.T) {
	// PoCL compiles a kernel at its first launch, and keeps the result on disk.
	everywhere(t, func(r *rig) { r.works() })
	everywhere(t, func(r *rig) {
		pid := r.pid()
		assert.ErrorContains(r, r.fault("hang"), `a launch of "hang" did not finish within the deadline of 1.5s`)
		r.works()
		awaitReaped(r, pid)
	}, isolate.Deadline(deadline*3/2))
}

func TestDeadline(t *testing.T) {
	run := func(name string, test func(*bare)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(openBare(t, picky(), isolate.Deadline(deadline)))
		})
	}
	run("work that nobody waits for", func(b *bare) {
		hang := b.launch("hang", buffer(b.alloc(8)))
		b.submit(b.queue(), hang)
		assert.ErrorContains(b, <-b.loss(), `"hang" did not finish`)
		awaitReaped(b, b.pid())
	})
	run("beside a queue that moves", func(b *bare) {
		hang, pause := b.launch("hang", buffer(b.alloc(8))), b.launch("pause", value(time.Millisecond))
		busy := b.queue()
		b.submit(b.queue(), hang)
		var err error
		for err == nil {
			pause.Signal++
			if _, err = busy.Submit([]*driver.Command{pause}); err == nil {
				_, err = busy.Wait(pause.Signal)
			}
		}
		assert.ErrorContains(b, err, `"hang" did not finish`)
	})
	run("frozen with work", func(b *bare) {
		q := b.queue()
		freeze(b, b.pid())
		b.submit(q, &driver.Command{Signal: 1})
		_, err := q.Wait(1)
		assert.ErrorContains(b, err, "a marker did not finish")
		awaitReaped(b, b.pid())
	})
	run("frozen in a build", func(b *bare) {
		freeze(b, b.pid())
		_, err := b.Compile(&driver.Source{SPIRV: make([]byte, 8<<20)})
		assert.ErrorIs(b, err, driver.ErrDeviceLost)
		assert.ErrorContains(b, err, "did not answer")
	})
	run("stuck in a call", func(b *bare) {
		_, err := b.Alloc(stuckAlloc)
		assert.ErrorIs(b, err, driver.ErrDeviceLost)
		assert.ErrorContains(b, err, "did not allocate memory within the deadline")
	})
	run("short kernels before a copy that waits in Submit are no hang", func(b *bare) {
		pause, long, follower := b.launch("pause", value(deadline/8)), b.queue(), b.queue()
		host, _ := b.host(heldCopy)
		var cmds []*driver.Command
		for i := range uint64(16) {
			pause.Signal = 1 + i
			cmds = append(cmds, new(*pause))
		}
		b.submit(long, append(cmds, &driver.Command{Op: driver.OpCopy, Dst: b.alloc(heldCopy), Src: host})...)
		b.finish(follower, 1, &driver.Command{After: []driver.Point{{Queue: long, Value: 1}}})
		b.finish(long, 17)
	})
	run("short kernels and their follower are no hang", func(b *bare) {
		pause := b.launch("pause", value(deadline/20))
		long, follower := b.queue(), b.queue()
		for range 50 {
			b.submit(long, new(*pause))
		}
		b.submit(long, &driver.Command{Signal: 1})
		b.finish(follower, 1, &driver.Command{After: []driver.Point{{Queue: long, Value: 1}}})
		eventually(b, "the watchdog rests", func() bool { return !isolate.Watching(b.device) })
		_, err := long.Poll()
		require.NoError(b, err)
	})
}
