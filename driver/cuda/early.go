package cuda

import (
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// earlyMark is in those of our compiler's kernels that wait for the ones ahead by themselves, before they
// touch anything but constants. Within a graph they are launched while those still run, which hides the gap.
const earlyMark = "%may_start_early"

// startsEarly reports whether cmd launches such a kernel.
func startsEarly(cmd *driver.Command) bool {
	return cmd.Op == driver.OpLaunch && cmd.Kernel.(*kernel).early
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
