//go:build linux

package shm

import (
	"bytes"
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	_ "github.com/troupe/troupe/internal/testing/seeded"
)

func pair(t require.TestingT) (service, worker *Channel) {
	service, fd, err := NewChannel()
	require.NoError(t, err)
	defer unix.Close(fd)
	worker, err = JoinChannel(fd)
	require.NoError(t, err)
	return service, worker
}

func TestRecordsArriveInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		service, worker := pair(t)
		defer service.Close()
		defer worker.Close()
		var unread [][]byte
		readOne := func() {
			require.True(t, worker.Ready())
			got, err := worker.Read(nil)
			require.NoError(t, err)
			require.True(t, bytes.Equal(unread[0], got))
			unread = unread[1:]
			worker.Release()
		}
		sizes := rapid.OneOf(rapid.IntRange(0, 9), rapid.IntRange(MaxRecord-9, MaxRecord))
		for i, size := range rapid.SliceOfN(sizes, 1, 20).Draw(t, "sizes") {
			for ok, err := service.Fits(size); !ok; ok, err = service.Fits(size) {
				require.NoError(t, err)
				readOne()
			}
			unread = append(unread, bytes.Repeat([]byte{byte(i), 1, 2}, size/3+1)[:size])
			service.Write(unread[len(unread)-1])
			service.Publish()
		}
		for len(unread) > 0 {
			readOne()
		}
		require.False(t, worker.Ready())
	})
}

func TestWorkerCannotMisleadTheService(t *testing.T) {
	service, worker := pair(t)
	defer service.Close()
	defer worker.Close()
	service.Write(make([]byte, MaxRecord))
	clear(worker.mem[:os.Getpagesize()])
	_, err := service.Fits(MaxRecord)
	assert.ErrorIs(t, err, ErrCorrupt)

	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	assert.Panics(t, func() { worker.ring[0] = 1 })
}
