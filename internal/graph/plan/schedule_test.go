package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/troupe/troupe/internal/work/ledger"
)

func TestWritesWithinOneUnitOfDeviceMemoryAreOrdered(t *testing.T) {
	follows := func(space Space, offset int) bool {
		write := func(offset, size int) Step { return Step{Uses: []Use{{Ref{0, offset, size}, ledger.Write}}} }
		steps := []Step{write(0, 100), write(offset, 4)}
		new(hazards).find(steps, []Storage{{Space: space}}, 128)
		return len(steps[1].deps) > 0
	}
	assert.True(t, follows(Arena, 124))
	assert.False(t, follows(Arena, 132))
	assert.False(t, follows(Pinned, 124))
}
