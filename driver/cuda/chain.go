package cuda

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// The lengths of a queue's chains.
const (
	longChain  = 16
	shortChain = 4
)

// chain is a graph of kernel nodes, one after another, that stands in for launches.
// Setting every node's kernel, shape and arguments anew and launching the graph costs a
// fraction of launching the kernels one by one. Even a lone kernel starts sooner so.
type chain struct {
	// mu is contended only while a module is unloaded.
	mu sync.Mutex
	// graph is kept because its nodes name those of exec.
	graph, exec uintptr
	nodes       []uintptr
	node        kernelParams // where the driver reads
}

// queueChains are built when first needed.
type queueChains struct{ long, short, lone chain }

// pick returns a chain for the first n of cmds, or nil and 1. Only the first launch of
// a chain may wait, and only the last may signal.
func (s *queueChains) pick(cmds []*driver.Command, idle bool) (c *chain, n int) {
	for _, cmd := range cmds[:min(len(cmds), longChain)] {
		if cmd.Op != driver.OpLaunch || cmd.Kernel.(*kernel).alone || n > 0 && len(cmd.After) > 0 {
			break
		}
		if n++; cmd.Signal != 0 {
			break
		}
	}
	switch {
	case n == longChain:
		return &s.long, n
	case n >= shortChain:
		return &s.short, shortChain
	case n > 0 && idle: // behind other work, starting sooner is worth nothing
		return &s.lone, 1
	}
	return nil, 1
}

func (s *queueChains) forget(cu *api) error {
	return cmp.Or(s.long.forget(cu), s.short.forget(cu), s.lone.forget(cu))
}

// launchChain launches all of cmds or none: like any launch, a graph's is taken to have
// enqueued nothing if it fails and the device survives. After an error, launching them
// one by one tells which of them is at fault, if any is.
func (q *queue) launchChain(c *chain, cmds []*driver.Command) error {
	cu, call := q.ctx.cu, &q.submitter
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := call.bind(); err != nil {
		return err
	}
	if c.exec == 0 {
		if err := q.buildChain(c, cmds); err != nil {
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

func (q *queue) buildChain(c *chain, cmds []*driver.Command) error {
	cu := q.ctx.cu
	c.nodes = make([]uintptr, len(cmds))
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

func (c *chain) forget(cu *api) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.destroy(cu)
}

// chains is those of a context's open queues.
type chains struct {
	mu  sync.Mutex
	all []*queueChains
}

func (s *chains) add(c *queueChains) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, c)
}

// remove destroys the chains of a queue that is closing.
func (s *chains) remove(cu *api, c *queueChains) error {
	err := c.forget(cu) // first, so that an unload never overlooks them
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *queueChains) bool { return other == c })
	return err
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
