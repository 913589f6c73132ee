// Package drivertest tests back ends, and what is built on them.
//
// [Run] is the conformance suite: a back end is done when it passes. [Wrap]
// records a back end's calls and makes them fail on request.
package drivertest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
)

// Run checks the promises of package driver on every device of d, in subtests
// named after the device and the check. A check that a device's limits rule out
// is skipped, and so is everything if [Require] says so.
//
// To make a missing wait show, the suite times a kernel on each device and runs
// it for a few hundredths of a second. No check fails because a device is slow.
func Run(t *testing.T, d driver.Driver) {
	t.Helper()
	Require(t, d)
	p, err := d.Open(driver.Config{})
	require.NoError(t, err)
	devices := p.Devices()
	require.NoError(t, p.Close())
	require.NotEmpty(t, devices, "a back end without devices must be ErrUnavailable")

	cache := t.TempDir()
	for index, info := range devices {
		t.Run(info.ID, func(t *testing.T) { runDevice(t, target{d, index, info, cache}) })
	}
}

// target is a device under test.
type target struct {
	driver driver.Driver
	index  int
	info   driver.Info
	// cache saves compiling the suite's kernels for every context.
	cache string
}

func runDevice(t *testing.T, dev target) {
	// These come first, while nothing else holds the device open.
	for _, c := range []struct {
		name string
		run  func(*testing.T, target)
	}{
		{"Info", checkInfo},
		{"Reopen", checkReopen},
		{"TwoAtOnce", checkTwoAtOnce},
		{"Cache", checkCache},
		{"DeviceLost", checkDeviceLost},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, dev) })
	}

	shared := dev.open(t, dev.platform(t, dev.cache))
	for _, c := range []struct {
		name string
		run  func(*rig)
	}{
		{"Copy", checkCopy},
		{"Fill", checkFill},
		{"ImportHost", checkImportHost},
		{"HostWaypoint", checkHostWaypoint},
		{"OutOfMemory", checkOutOfMemory},
		{"Over4GiB", checkOver4GiB},
		{"Params", checkParams},
		{"UnknownKernel", checkUnknownKernel},
		{"NoSource", checkNoSource},
		{"Defines", checkDefines},
		{"CompileError", checkCompileError},
		{"Groups", checkGroups},
		{"ExactThreads", checkExactThreads},
		{"ValueArgs", checkValueArgs},
		{"BufferArgs", checkBufferArgs},
		{"LocalArgs", checkLocalArgs},
		{"FailedKernel", checkFailedKernel},
		{"Signals", checkSignals},
		{"SignalCovers", checkSignalCovers},
		{"InOrder", checkInOrder},
		{"Barrier", checkBarrier},
		{"After", checkAfter},
		{"AfterInTurn", checkAfterInTurn},
		{"AfterOwnQueue", checkAfterOwnQueue},
		{"AfterReached", checkAfterReached},
		{"Timed", checkTimed},
		{"Priorities", checkPriorities},
		{"CloseInFlight", checkCloseInFlight},
		{"WatchWhileSubmitting", checkWatchWhileSubmitting},
		{"SharedKernel", checkSharedKernel},
		{"SharedMemory", checkSharedMemory},
		{"SharedContext", checkSharedContext},
		{"RandomPrograms", checkRandomPrograms},
		{"UnknownLibrary", checkUnknownLibrary},
		{"GEMM", checkGEMM},
		{"SignalCoversCall", checkSignalCoversCall},
		{"CallWaits", checkCallWaits},
		{"ReplayChain", checkReplayChain},
		{"ReplayWaits", checkReplayWaits},
		{"ReplayFills", checkReplayFills},
		{"ReplayDiamond", checkReplayDiamond},
		{"ReplayCalls", checkReplayCalls},
		{"Rebind", checkRebind},
		{"RecordWhileBusy", checkRecordWhileBusy},
	} {
		shared.run(c.name, c.run)
	}
}
