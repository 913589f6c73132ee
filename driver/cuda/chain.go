package cuda

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// chainLength is how many launches in a row go to the driver as one.
const chainLength = 16

// chain is a graph of kernel nodes, one after another, that stands in for a queue's
// backlog of launches. Setting every node's kernel, shape and arguments anew and
// launching the graph costs a fraction of launching the kernels one by one.
type chain struct {
	// mu is contended only while a module is unloaded.
	mu sync.Mutex
	// graph is kept because its nodes name those of exec.
	graph, exec uintptr
	nodes       [chainLength]uintptr
	node        kernelParams // where the driver reads
}

// chainable reports whether cmds start with a chain's worth of launches that have no
// wait or signal among them.
func chainable(cmds []*driver.Command) bool {
	return len(cmds) >= chainLength && !slices.ContainsFunc(cmds[:chainLength], func(cmd *driver.Command) bool {
		return cmd.Op != driver.OpLaunch || cmd.Signal != 0 || len(cmd.After) > 0 || cmd.Kernel.(*kernel).alone
	})
}

// launchChain launches all of cmds or none. After an error, launching them one by one
// tells which of them is at fault, if any is.
func (q *queue) launchChain(cmds []*driver.Command) error {
	c, cu, call := &q.chain, q.ctx.cu, &q.submitter
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := call.bind(); err != nil {
		return err
	}
	if c.exec == 0 {
		if err := q.buildChain(cmds); err != nil {
			_ = c.destroy(cu) // err says more
			return err
		}
	}
	for i, cmd := range cmds {
		c.node = q.kernelNode(cmd)
		if err := call.inContext(&cu.setKernelNode, c.exec, c.nodes[i], uintptr(unsafe.Pointer(&c.node))); err != nil {
			return err
		}
	}
	return call.inContext(&cu.graphLaunch, c.exec, q.stream)
}

func (q *queue) buildChain(cmds []*driver.Command) error {
	c, cu := &q.chain, q.ctx.cu
	if err := cu.graphCreate.do(uintptr(unsafe.Pointer(&c.graph)), 0); err != nil {
		return err
	}
	var previous *uintptr
	for i, cmd := range cmds {
		c.node = q.kernelNode(cmd)
		err := cu.addKernelNode.do(uintptr(unsafe.Pointer(&c.nodes[i])), c.graph,
			uintptr(unsafe.Pointer(previous)), uintptr(min(i, 1)), uintptr(unsafe.Pointer(&c.node)))
		if err != nil {
			return err
		}
		previous = &c.nodes[i]
	}
	return cu.graphInstantiate.do(uintptr(unsafe.Pointer(&c.exec)), c.graph, 0)
}

// destroy lets launches that are under way finish.
func (c *chain) destroy(cu *api) error { return destroyGraph(cu, &c.graph, &c.exec) }

// chains is those of a context's open queues.
type chains struct {
	mu  sync.Mutex
	all []*chain
}

func (s *chains) add(c *chain) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, c)
}

// remove destroys the chain of a queue that is closing.
func (s *chains) remove(cu *api, c *chain) error {
	s.mu.Lock()
	s.all = slices.DeleteFunc(s.all, func(other *chain) bool { return other == c })
	s.mu.Unlock()
	return c.forget(cu)
}

// forget keeps every chain from naming a kernel whose module is about to be unloaded.
func (s *chains) forget(cu *api) (err error) {
	s.mu.Lock()
	all := slices.Clone(s.all)
	s.mu.Unlock()
	for _, c := range all {
		err = cmp.Or(err, c.forget(cu))
	}
	return err
}

func (c *chain) forget(cu *api) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.destroy(cu)
}
