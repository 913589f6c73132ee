package segment

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestSizeIsSealed(t *testing.T) {
	mem, fd, err := Create("test", os.Getpagesize())
	require.NoError(t, err)
	defer unix.Close(fd)
	defer Unmap(mem)
	assert.ErrorIs(t, unix.Ftruncate(fd, 0), unix.EPERM)
}
