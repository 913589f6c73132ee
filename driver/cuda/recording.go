package cuda

import (
	"cmp"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/troupe/troupe/driver"
)

// recording is a CUDA graph with one node for each step. It is built node by
// node, so that only library calls need a stream capture.
type recording struct {
	q *queue
	// graph is kept because its nodes name those of exec.
	graph, exec uintptr
	nodes       []node
	prints      bool
}

type node struct {
	placement
	handle uintptr
	// freed tells of each allocation that a copy, fill or call is bound to.
	freed []*atomic.Bool
}

func (q *queue) Record(steps []driver.Step) (driver.Recording, error) {
	r := &recording{q: q, nodes: make([]node, len(steps))}
	for i, p := range place(steps) {
		r.nodes[i].placement = p
		r.prints = r.prints || mayPrint(steps[i].Command)
	}
	if err := q.ctx.do(func() error { return r.build(steps) }); err != nil {
		_ = r.Close() // err says more
		return nil, err
	}
	return r, nil
}

func (r *recording) build(steps []driver.Step) error {
	cu := r.q.ctx.cu
	if err := cu.graphCreate.do(uintptr(unsafe.Pointer(&r.graph)), 0); err != nil {
		return err
	}
	var after, overlaps []uintptr
	for i := range r.nodes {
		n := &r.nodes[i]
		after, overlaps = after[:0], overlaps[:0]
		for _, earlier := range n.after {
			if startsEarly(steps[i].Command) && startsEarly(steps[earlier].Command) {
				overlaps = append(overlaps, r.nodes[earlier].handle)
			} else {
				after = append(after, r.nodes[earlier].handle)
			}
		}
		err := r.bind(n, steps[i].Command, func(w work) error {
			var first *uintptr // the driver wants null for none
			if len(after) > 0 {
				first = &after[0]
			}
			return w.add.do(uintptr(unsafe.Pointer(&n.handle)), r.graph,
				uintptr(unsafe.Pointer(first)), uintptr(len(after)), w.params, r.q.ctx.handle)
		})
		for _, earlier := range overlaps {
			if err == nil {
				err = cu.addEarlyEdge(r.graph, earlier, n.handle)
			}
		}
		if err != nil {
			return err
		}
	}
	if err := cu.graphInstantiate.do(uintptr(unsafe.Pointer(&r.exec)), r.graph, 0); err != nil {
		return err
	}
	// The first replay would otherwise pay for this.
	return cu.graphUpload.do(r.exec, r.q.stream)
}

// bind hands apply the work of cmd, for it to become n's.
func (r *recording) bind(n *node, cmd *driver.Command, apply func(work) error) error {
	n.freed = n.freed[:0]
	note := func(s *driver.Span) {
		switch m := s.Memory.(type) {
		case *deviceMemory:
			n.freed = append(n.freed, &m.freed)
		case *hostMemory:
			n.freed = append(n.freed, &m.freed)
		}
	}
	if cmd.Op != driver.OpLaunch {
		note(&cmd.Dst)
		note(&cmd.Src)
		for i := range cmd.Args {
			note(&cmd.Args[i].Span)
		}
	}
	return r.q.withWork(cmd, n.workspace, apply)
}

func (r *recording) Rebind(steps []driver.Step, changed []int) error {
	return r.q.ctx.do(func() error {
		if r.update(steps, changed) {
			return nil
		}
		if err := r.destroy(); err != nil {
			return err
		}
		return r.build(steps)
	})
}

// update rebinds in place, and reports whether it could. The driver may refuse,
// as when a library chooses other kernels for another alignment.
func (r *recording) update(steps []driver.Step, changed []int) bool {
	for _, i := range changed {
		n := &r.nodes[i]
		// To a kernel node a pointer is only bytes. Other nodes are updated by
		// comparing their old allocations with the new, so the old must exist.
		if slices.ContainsFunc(n.freed, (*atomic.Bool).Load) {
			return false
		}
		err := r.bind(n, steps[i].Command, func(w work) error { return w.set.do(r.exec, n.handle, w.params, r.q.ctx.handle) })
		if err != nil {
			return false
		}
	}
	return true
}

func (r *recording) Close() error { return r.q.ctx.release(r.destroy) }

func (r *recording) destroy() error { return destroyGraph(r.q.ctx.cu, &r.graph, &r.exec) }

// destroyGraph destroys and zeroes those of the handles that are set.
func destroyGraph(cu *api, graph, exec *uintptr) (err error) {
	if *exec != 0 {
		err = cu.graphExecDestroy.do(*exec)
	}
	if *graph != 0 {
		err = cmp.Or(err, cu.graphDestroy.do(*graph))
	}
	*graph, *exec = 0, 0
	return err
}

func (q *queue) replay(cmd *driver.Command) error {
	return q.submitter.inContext(&q.ctx.cu.graphLaunch, cmd.Recording.(*recording).exec, q.stream)
}
