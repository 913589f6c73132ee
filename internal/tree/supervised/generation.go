package supervised

import (
	"context"
	"sync/atomic"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/tree/mailbox"
	"github.com/troupe/troupe/internal/tree/protocol"
	"github.com/troupe/troupe/internal/work/launch"
	"github.com/troupe/troupe/internal/work/ledger"
	"github.com/troupe/troupe/internal/work/resident"
)

// Generation is one life of a device that became ready, or the reason why none is expected soon.
type Generation struct {
	Ledger  *ledger.Ledger
	Mailbox *mailbox.Mailbox
	Err     error
	// Constants is the device's.
	Constants *resident.Store
	// Probe is the kernel of the generation's probes, once there has been one.
	Probe atomic.Pointer[Kernel]
}

// Working reports whether h is a generation that takes work.
func (h *Generation) Working() bool { return h != nil && h.Err == nil && !h.Ledger.Ended() }

// OpenTimeline opens a stream.
func (h *Generation) OpenTimeline(ctx context.Context, opts ledger.TimelineOptions) (*ledger.Timeline, error) {
	msg := &protocol.OpenStream{Reply: mailbox.NewReply[*ledger.Timeline](), Options: opts}
	return msg.Call(ctx, h.Mailbox, msg)
}

// Kernel is a kernel or library call of one generation.
type Kernel struct {
	launch.Kernel
	Native driver.Kernel
	Handle *ledger.Handle
	device *mailbox.Mailbox
}

// Compile returns a kernel of a clean source or, if that is nil, a library call.
func (h *Generation) Compile(ctx context.Context, src *driver.Source, name string) (*Kernel, error) {
	msg := &protocol.Compile{
		Reply: mailbox.NewReply[driver.Kernel](), Source: src, Name: name, Handle: &ledger.Handle{Ledger: h.Ledger},
	}
	if src != nil {
		msg.Key = launch.Key(src, h.Ledger.Info.Language)
	}
	native, err := msg.Call(ctx, h.Mailbox, msg)
	if err != nil {
		return nil, err
	}
	return &Kernel{
		Kernel: launch.Kernel{Info: msg.Info, Limits: h.Ledger.Info.Limits},
		Native: native, Handle: msg.Handle, device: h.Mailbox,
	}, nil
}

// Release gives back a kernel that no work uses.
func (k *Kernel) Release() { k.device.PostUserMessage(protocol.Release{Handle: k.Handle}) }
