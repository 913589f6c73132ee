package cpu

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const seats = 5

// newCrew's cleanup returns only if the helpers end by themselves.
func newCrew(t *testing.T) *crew {
	c := &crew{awake: make([]atomic.Bool, seats)}
	t.Cleanup(c.helpers.Wait)
	return c
}

func TestACrewRunsEachTaskOnceForSeveralQueues(t *testing.T) {
	c := newCrew(t)
	var queues sync.WaitGroup
	for range 3 {
		queues.Go(func() {
			for tasks := range 40 {
				runs := make([]int, tasks)
				assert.Nil(t, c.share(tasks, seats, func(task int) { runs[task]++ }))
				for _, n := range runs {
					assert.Equal(t, 1, n)
				}
				c.resting.Store(tasks%2 == 0)
			}
		})
	}
	queues.Wait()
}

func TestACrewFillsEverySeatAgainAfterItHasEnded(t *testing.T) {
	c := newCrew(t)
	for range 2 {
		var together sync.WaitGroup
		together.Add(seats)
		require.Nil(t, c.share(seats, seats, func(int) {
			together.Done()
			together.Wait()
		}))
		c.helpers.Wait()
	}
}

func TestAPanicFailsOnlyItsJob(t *testing.T) {
	c := newCrew(t)
	require.Equal(t, "outside", c.share(20, seats, func(task int) {
		if task == 19 {
			panic("outside")
		}
	}))
	var ran atomic.Int32
	require.Nil(t, c.share(20, seats, func(int) { ran.Add(1) }))
	require.EqualValues(t, 20, ran.Load())
}
