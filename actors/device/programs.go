package device

import (
	"container/list"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/tree/feed"
	"github.com/troupe/troupe/internal/tree/protocol"
	"github.com/troupe/troupe/internal/work/ledger"
)

// program is a source that is built once and shared by all its kernels.
type program struct {
	key   string
	entry *list.Element
	built driver.Program // nil while it builds
	// waiting holds the requests that came before it was built.
	waiting []*protocol.Compile
	// users counts its open kernels and the requests for more.
	users int
}

func (d *device) compile(ctx actor.Context, msg *protocol.Compile) {
	if !d.admits(msg) {
		return
	}
	if msg.Source == nil {
		d.findLibrary(ctx, msg)
		return
	}
	p := d.programFor(ctx, msg)
	p.users++
	if p.built == nil {
		p.waiting = append(p.waiting, msg)
		return
	}
	d.findKernel(ctx, p, msg)
}

func (d *device) findLibrary(ctx actor.Context, msg *protocol.Compile) {
	libraries, ok := d.context.(driver.Libraries)
	if !ok {
		msg.Reject(driver.Errorf(driver.ErrUnsupported, "the device has no library calls"))
		return
	}
	var library driver.Kernel
	d.start(ctx, func() (err error) {
		if library, err = libraries.Library(msg.Name); err == nil {
			msg.Info = library.Info()
		}
		return err
	}, func(_ actor.Context, err error) {
		if err != nil {
			msg.Reject(d.at(err, ""))
		}
		msg.Resolve(library)
	})
}

func (d *device) programFor(ctx actor.Context, msg *protocol.Compile) *program {
	key := msg.Key
	if p := d.shared[key]; p != nil {
		return p
	}
	p := &program{key: key}
	if p.entry = d.programs.PushBack(p); key != "" {
		d.shared[key] = p
	}
	var built driver.Program
	d.Tap.Count(feed.Compile, 1)
	d.start(ctx, func() (err error) {
		built, err = d.context.Compile(msg.Source)
		return err
	}, func(ctx actor.Context, err error) {
		if err == nil {
			p.built = built
		}
		for _, msg := range p.waiting {
			if err != nil {
				msg.Reject(d.at(err, ""))
			}
			d.findKernel(ctx, p, msg)
		}
		p.waiting = nil
	})
	return p
}

func (d *device) findKernel(ctx actor.Context, p *program, msg *protocol.Compile) {
	if !d.admits(msg) {
		d.leave(ctx, p)
		return
	}
	var kernel driver.Kernel
	built := p.built
	d.start(ctx, func() (err error) {
		if kernel, err = built.Kernel(msg.Name); err == nil {
			msg.Info = kernel.Info()
		}
		return err
	}, func(ctx actor.Context, err error) {
		if err != nil {
			msg.Reject(d.at(err, ""))
		}
		if msg.Resolve(kernel) {
			d.kernels[msg.Handle] = p
		} else {
			d.leave(ctx, p)
		}
	})
}

func (d *device) release(ctx actor.Context, handle *ledger.Handle) {
	if p := d.kernels[handle]; p != nil {
		delete(d.kernels, handle)
		d.leave(ctx, p)
	}
}

// leave closes p when its last user has gone, unless finalize is about to.
func (d *device) leave(ctx actor.Context, p *program) {
	if p.users--; p.users > 0 || d.ledger.Ended() {
		return
	}
	d.programs.Remove(p.entry)
	delete(d.shared, p.key)
	if p.built != nil {
		d.start(ctx, p.built.Close, func(_ actor.Context, err error) { d.note(err) })
	}
}
