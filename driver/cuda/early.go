package cuda

import (
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// earlyMark is in those of our compiler's kernels that wait for the ones ahead by themselves, before they
// touch anything but constants. They are launched while those still run, which hides the gap.
const earlyMark = "%may_start_early"

// startsEarly reports whether cmd launches such a kernel.
func startsEarly(cmd *driver.Command) bool {
	return cmd.Op == driver.OpLaunch && cmd.Kernel.(*kernel).early
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	grid, block        [3]uint32
	shared             uint32
	stream, attributes uintptr
	count              uint32
}

// startEarly is a CUlaunchAttribute: CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, set to 1.
var startEarly = [9]uint64{6, 1}

// launchEarly launches a kernel that may overlap the one before it in the stream.
func (q *queue) launchEarly(cmd *driver.Command) error {
	p, launch := q.kernelNode(cmd), &q.ctx.cu.launchKernelEx
	q.config = launchConfig{p.grid, p.block, p.shared, q.stream, uintptr(unsafe.Pointer(&startEarly)), 1}
	return launch.check(q.submitter.byHandle(launch, uintptr(unsafe.Pointer(&q.config)), p.function, p.args, 0))
}

// edgeData is CUgraphEdgeData.
type edgeData struct {
	fromPort, toPort, kind uint8
	_                      [5]uint8
}

// addEarlyEdge makes a programmatic dependency between two kernel nodes.
func (cu *api) addEarlyEdge(graph, from, to uintptr) error {
	const portProgrammatic, kindProgrammatic = 1, 1
	edge := edgeData{fromPort: portProgrammatic, kind: kindProgrammatic}
	return cu.addEdges.do(graph, uintptr(unsafe.Pointer(&from)), uintptr(unsafe.Pointer(&to)), uintptr(unsafe.Pointer(&edge)), 1)
}
