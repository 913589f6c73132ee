//go:build linux

package isolate_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/internal/backend/segment"
)

func TestAWorkerMapsAnImportedSegmentItself(t *testing.T) {
	b := openBare(t, cpuDriver())
	pages, err := segment.New(os.Getpagesize())
	require.NoError(t, err)
	defer segment.Free(pages)
	workerMaps := func() string {
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", b.pid()))
		require.NoError(t, err)
		return string(maps)
	}
	memory, err := b.ImportHost(pages)
	require.NoError(t, err)
	assert.Contains(t, workerMaps(), "troupe-pinned")
	require.NoError(t, memory.Free())
	assert.NotContains(t, workerMaps(), "troupe-pinned")
}
