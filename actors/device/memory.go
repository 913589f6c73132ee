package device

import (
	"context"
	"errors"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/fault"
	"github.com/troupe/troupe/internal/tree/feed"
	"github.com/troupe/troupe/internal/tree/mailbox"
	"github.com/troupe/troupe/internal/tree/protocol"
)

// supplier is how the device's ledger asks for segments, from callers' goroutines.
type supplier struct{ device *mailbox.Mailbox }

func (s supplier) Alloc(ctx context.Context, size int, host bool) (driver.Memory, error) {
	return s.Make(ctx, func(device driver.Context) (driver.Memory, error) {
		if host {
			return device.AllocHost(size)
		}
		return device.Alloc(size)
	})
}

func (s supplier) Make(ctx context.Context, call func(driver.Context) (driver.Memory, error)) (driver.Memory, error) {
	msg := &protocol.Alloc{Reply: mailbox.NewReply[driver.Memory](), Make: call}
	return msg.Call(ctx, s.device, msg)
}

func (s supplier) Free(ctx context.Context, memory []driver.Memory) error {
	msg := &protocol.Free{Reply: mailbox.NewReply[struct{}](), Memory: memory}
	s.device.PostUserMessage(msg)
	_, err := msg.Await(ctx)
	return err
}

func (d *device) alloc(ctx actor.Context, msg *protocol.Alloc) {
	if !d.admits(msg) {
		return
	}
	var memory driver.Memory
	d.Tap.Count(feed.Alloc, 1)
	d.start(ctx, func() (err error) {
		memory, err = msg.Make(d.context)
		return err
	}, func(ctx actor.Context, err error) {
		if err != nil {
			msg.Reject(d.at(err, ""))
			return
		}
		d.memory = append(d.memory, memory)
		if !msg.Resolve(memory) {
			d.free(ctx, &protocol.Free{Reply: mailbox.NewReply[struct{}](), Memory: []driver.Memory{memory}})
		}
	})
}

func (d *device) free(ctx actor.Context, msg *protocol.Free) {
	if err := d.ledger.Err(); err != nil {
		msg.Reject(err) // finalize frees it
		return
	}
	d.Tap.Count(feed.Free, len(msg.Memory))
	d.memory = slices.DeleteFunc(d.memory, func(m driver.Memory) bool { return slices.Contains(msg.Memory, m) })
	d.start(ctx, func() (err error) {
		for _, memory := range msg.Memory {
			err = errors.Join(err, fault.Guard(driver.ErrDeviceLost, memory.Free))
		}
		return err
	}, func(_ actor.Context, err error) {
		if err != nil {
			msg.Reject(d.at(err, ""))
		}
		msg.Resolve(struct{}{})
	})
}
