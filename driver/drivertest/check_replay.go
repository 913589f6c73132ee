package drivertest

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/testing/gemmtest"
)

// recorder returns a queue that records, or skips the check.
func (r *rig) recorder() *lane {
	if !r.info.Limits.Replay {
		r.Skip("the device has no replay")
	}
	q := r.queue(driver.QueueOptions{})
	require.Implements(r, (*driver.Recorder)(nil), q.q)
	return q
}

// record then wipes the steps, of which a recording may keep nothing.
func (r *rig) record(q *lane, steps ...driver.Step) driver.Recording {
	r.Helper()
	rec, err := q.q.(driver.Recorder).Record(steps)
	if errors.Is(err, driver.ErrUnsupported) && r.info.Isolated && r.info.Language == driver.SPIRV && slices.ContainsFunc(steps, reachesHost) {
		r.Skip(err) // A worker's host memory is imported, which plain Vulkan cannot do.
	}
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, rec.Close()) })
	wipe(steps)
	return rec
}

func reachesHost(s driver.Step) bool {
	_, from := s.Command.Src.Memory.(driver.HostMemory)
	_, to := s.Command.Dst.Memory.(driver.HostMemory)
	return from || to
}

func (r *rig) rebind(rec driver.Recording, steps []driver.Step, changed ...int) {
	r.Helper()
	require.NoError(r, rec.Rebind(steps, changed))
	wipe(steps)
}

func wipe(steps []driver.Step) {
	for _, s := range steps {
		for _, arg := range s.Command.Args {
			clear(arg.Value)
		}
		clear(s.Command.Args)
		clear(s.Command.Pattern)
		clear(s.After)
		*s.Command = driver.Command{}
	}
	clear(steps)
}

// free releases memory before the end of the check.
func (r *rig) free(memory ...driver.Memory) {
	r.Helper()
	for _, m := range memory {
		r.memory = slices.DeleteFunc(r.memory, func(other driver.Memory) bool { return other == m })
		require.NoError(r, m.Free())
	}
}

func stepOf(cmd *driver.Command, after ...int) driver.Step {
	return driver.Step{Command: cmd, After: after}
}

func replayCmd(rec driver.Recording) *driver.Command {
	return &driver.Command{Op: driver.OpReplay, Recording: rec}
}

func everyStep(steps []driver.Step) []int {
	all := make([]int, len(steps))
	for i := range all {
		all[i] = i
	}
	return all
}

func checkReplayChain(r *rig) {
	const length = 40
	q, j, k := r.recorder(), r.job(0), r.kernel("suite_mix")
	steps := []driver.Step{stepOf(mixCmd(k, j.dst, j.src, 0, r.slow()))}
	for i := 1; i < length; i++ {
		steps = append(steps, stepOf(mixCmd(k, j.dst, j.src, uint32(i), 0), i-1))
	}
	rec := r.record(q, steps...)
	r.finish(q)
	r.expect(j.dst, j.before, "memory after recording alone")

	r.finish(q, replayCmd(rec), replayCmd(rec), replayCmd(rec))
	want := j.before
	for i := range 3 * length {
		want = mixed(want, j.input, uint32(i%length))
	}
	r.expect(j.dst, want, "three replays of a chain")
}

func checkReplayWaits(r *rig) {
	q, other, k := r.recorder(), r.queue(driver.QueueOptions{}), r.kernel("suite_mix")
	first, second, third := r.job(r.slow()), r.job(0), r.job(0)
	rec := r.record(q, stepOf(mixCmd(k, second.dst, first.dst, 1, r.slow())))
	r.submit(other, signalled(first.cmd, 1))
	r.submit(q, signalled(after(replayCmd(rec), other.at(1)), 1))
	r.finish(other, after(mixCmd(k, third.dst, second.dst, 2, 0), q.at(1)))
	r.finish(q)
	r.expect(third.dst, mixed(third.before, mixed(second.before, first.want, 1), 2), "a replay between two launches of another queue")
}

func checkReplayFills(r *rig) {
	const size, margin = 1<<20 + 48, 16
	q, pattern := r.recorder(), []byte("0123456789abcdef")
	var steps []driver.Step
	var spans []driver.Span
	for width := 1; width <= len(pattern); width *= 2 {
		s := r.alloc(size + 2*margin)
		spans = append(spans, s)
		steps = append(steps, stepOf(fillCmd(s, []byte{0})), stepOf(fillCmd(part(s, margin, size), slices.Clone(pattern[:width])), len(steps)))
	}
	r.finish(q, replayCmd(r.record(q, steps...)))
	for i, s := range spans {
		zeros := make([]byte, margin)
		r.same(slices.Concat(zeros, bytes.Repeat(pattern[:1<<i], size>>i), zeros), r.read(s), "a recorded fill")
	}
}

// diamond uploads words, works on them in a slow branch and a quick one, folds
// both into a sum that outlasts the replay, and downloads that.
type diamond struct {
	*rig
	in, out                    driver.HostMemory
	top, left, right, sum, end driver.Span
	want                       []uint32
	seed                       uint32
}

func (r *rig) diamond() *diamond {
	const size = 4 * jobWords
	d := &diamond{rig: r, in: r.host(size), out: r.host(size), want: noise(jobWords, 1), seed: uint32(len(r.memory))}
	d.top, d.left, d.right, d.end, d.sum = r.alloc(size), r.alloc(size), r.alloc(size), r.alloc(size), r.upload(d.want)
	return d
}

func (d *diamond) steps(rounds int) []driver.Step {
	k := d.kernel("suite_mix")
	return []driver.Step{
		0: stepOf(copyCmd(d.top, whole(d.in))),
		1: stepOf(fillCmd(d.left, encode(uint32(0x01020304)))),
		2: stepOf(fillCmd(d.right, encode([]uint32{5, 6}))),
		3: stepOf(mixCmd(k, d.left, d.top, 1, rounds), 0, 1),
		4: stepOf(mixCmd(k, d.right, d.top, 2, 0), 2, 0, 2),
		5: stepOf(mixCmd(k, d.sum, d.right, 3, 0), 4),
		6: stepOf(mixCmd(k, d.sum, d.left, 4, 0), 3, 5),
		7: stepOf(copyCmd(d.end, d.sum), 6),
		8: stepOf(copyCmd(whole(d.out), d.end), 7),
	}
}

// replay runs rec on new words.
func (d *diamond) replay(q *lane, rec driver.Recording, what string) {
	d.Helper()
	d.seed++
	words := noise(jobWords, d.seed)
	copy(d.in.Bytes(), encode(words))
	d.finish(q, replayCmd(rec))
	left := mixed(slices.Repeat([]uint32{0x01020304}, jobWords), words, 1)
	right := mixed(slices.Repeat([]uint32{5, 6}, jobWords/2), words, 2)
	d.want = mixed(mixed(d.want, right, 3), left, 4)
	d.same(encode(d.want), d.out.Bytes(), what)
}

func (d *diamond) release() {
	d.free(d.in, d.out, d.top.Memory, d.left.Memory, d.right.Memory, d.sum.Memory, d.end.Memory)
}

func checkReplayDiamond(r *rig) {
	q, d := r.recorder(), r.diamond()
	rec := r.record(q, d.steps(r.slow())...)
	for range 3 {
		d.replay(q, rec, "a diamond")
	}
}

func checkRebind(r *rig) {
	q, d := r.recorder(), r.diamond()
	all := everyStep(d.steps(0))
	rec := r.record(q, d.steps(0)...)
	d.replay(q, rec, "before rebinding")

	old := d
	d = r.diamond()
	r.rebind(rec, d.steps(0), all...)
	d.replay(q, rec, "with all memory replaced")
	r.expect(old.sum, old.want, "memory that is no longer bound")
	old.release()
	d.replay(q, rec, "after the replaced memory was freed")

	d.left = part(r.alloc(r.aligned(1)+d.left.Size), r.aligned(1), d.left.Size)
	r.rebind(rec, d.steps(0), 1, 3, 6)
	d.replay(q, rec, "with one buffer replaced")

	// New memory is likely to have the old addresses the first time, and cannot the second.
	d.release()
	d = r.diamond()
	r.rebind(rec, d.steps(0), all...)
	d.replay(q, rec, "with memory allocated after the old was freed")
	old, d = d, r.diamond()
	old.release()
	r.rebind(rec, d.steps(0), all...)
	d.replay(q, rec, "with the old memory freed")
}

// checkReplayCalls has many products run at once, of a shape for which a library
// is likely to split k and gather the parts in its scratch memory.
func checkReplayCalls(r *rig) {
	const branches = 7
	q, k := r.recorder(), r.gemm()
	var (
		products [branches]gemmtest.Case
		results  [branches]driver.Span
		memory   []driver.Memory
	)
	build := func(seed uint64) (steps []driver.Step) {
		memory = nil
		for i := range products {
			p := gemmtest.Case{M: 12, N: 20, K: 4096, TransposeB: 1, Alpha: 1, Beta: 1}.Filled(seed + uint64(i))
			a, b, before, c := r.matrix(p.A), r.matrix(p.B), r.matrix(p.C), r.matrix(p.C)
			products[i], results[i] = p, r.alloc(c.Size)
			memory = append(memory, a.Memory, b.Memory, before.Memory, c.Memory, results[i].Memory)
			n := len(steps)
			steps = append(steps, stepOf(copyCmd(c, before)), stepOf(gemmCmd(k, p, a, b, c), n), stepOf(copyCmd(results[i], c), n+1))
		}
		return steps
	}
	verify := func(rec driver.Recording, what string) {
		r.finish(q, replayCmd(rec), replayCmd(rec))
		for i, p := range products {
			require.NoError(r, p.Check(r.floats(results[i])), what)
		}
	}
	steps := build(0)
	all := everyStep(steps)
	rec := r.record(q, steps...)
	verify(rec, "as recorded")
	r.rebind(rec, build(100), all...)
	verify(rec, "rebound")
	r.free(memory...)
	r.rebind(rec, build(200), all...)
	verify(rec, "rebound after the old memory was freed")
}

func checkRecordWhileBusy(r *rig) {
	q, other, j, k := r.recorder(), r.queue(driver.QueueOptions{}), r.job(0), r.kernel("suite_mix")
	rounds, want := r.slow()/16, j.before
	var (
		stop  atomic.Bool
		group errgroup.Group
	)
	defer func() { stop.Store(true); _ = group.Wait() }()
	r.submit(other, r.job(r.slow()).cmd)
	group.Go(func() error {
		for again := true; again; again = !stop.Load() {
			m, err := r.ctx.Alloc(4096)
			if err != nil {
				return err
			}
			want = mixed(want, j.input, 1)
			err = other.finish(fillCmd(driver.Span{Memory: m, Size: 4096}, []byte{1}), mixCmd(k, j.dst, j.src, 1, rounds))
			if err := errors.Join(err, m.Free()); err != nil {
				return err
			}
		}
		return nil
	})
	d := r.diamond()
	for range 20 {
		d.replay(q, r.record(q, d.steps(0)...), "a recording made beside a busy queue")
	}
	r.run("Calls", checkReplayCalls)
	stop.Store(true)
	require.NoError(r, group.Wait())
	r.expect(j.dst, want, "the busy queue's work")
}
