package opencl

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/pages"
)

// lateCode writes 7, after some milliseconds.
const lateCode = `kernel void k(global volatile int *x) { for (int i = 100000; i >= 7; i--) for (int j = 0; j < 20; j++) *x = i; }`

func (r rig) imported() (driver.Span, *hostMemory) {
	mapped, err := pages.Map(os.Getpagesize())
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, pages.Unmap(mapped)) })
	m, err := r.ctx.ImportHost(mapped)
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, m.Free()) })
	return driver.Span{Memory: m, Size: len(mapped)}, m.(*hostMemory)
}

func TestAnUploadIsEnqueuedOnlyOnceItsPagesAreWritten(t *testing.T) {
	eachDevice(t, func(r rig) {
		host, m := r.imported()
		k, from, to, word := r.kernel(lateCode), r.alloc(4), r.alloc(4), part(host, 8, 4)
		writer, other := r.stream(), r.stream()
		for _, reader := range []*stream{writer, other} {
			clear(m.bytes)
			require.NoError(r, writer.start(launch(k, 1, buffer(from)), copyTo(word, from)))
			upload := copyTo(to, word)
			upload.After = []driver.Point{{Queue: writer.Queue, Value: writer.last}}
			require.NoError(r, reader.start(upload))
			assert.Equal(r, value(int32(7)).Value, m.bytes[8:12])
			assert.Equal(r, []int32{7}, r.read(reader, to))
		}
	})
}

func TestEndedDownloadsAreForgotten(t *testing.T) {
	eachDevice(t, func(r rig) {
		host, m := r.imported()
		x, s := r.alloc(4), r.stream()
		for i := range 100 {
			require.NoError(r, s.run(copyTo(part(host, 8*i, 4), x), copyTo(part(host, 8*i+4, 4), x)))
			require.LessOrEqual(r, len(m.downloads.pending), 2)
		}
	})
}
