// Package messages is how a service's own actors use devices, sessions and models, and what
// the runtime says of itself. It is data only.
//
// The runtime lives in the service's actor system, through troupe.WithActorSystem or package
// supervisor. The Actor methods of its devices, sessions and models then give PIDs. A request
// goes by value, with a sender:
//
//	ctx.Request(session, messages.Build{Graph: &g})
//	ctx.Request(model, messages.Run{ID: 1, Inputs: in}) // model is in the reply to Build
//
//	ctx.Request(device, messages.OpenStream{Name: "work"})
//	ctx.Request(stream, messages.Upload{Buffer: "x", Data: xs})
//	ctx.Request(stream, messages.Launch{Kernel: "double", Threads: []int{len(xs)}, Args: []any{messages.InOut("x")}})
//	ctx.Request(stream, messages.Download{Buffer: "x"})
//
// Every request gets exactly one [Reply], also across a restart, and once what it was sent to
// has closed. Sending never blocks. What a request refers to is not the sender's to change
// until its reply.
//
// A session or a model carries out its requests side by side and replies as each ends, so one
// actor can keep several devices busy; only updates keep their order. A device or a stream carries them out and replies in
// the order of their arrival, and the sender names the kernels and buffers, so there is no
// need to wait between two.
//
// Once a request to a stream has failed, the stream's later uploads, launches and
// downloads fail with that cause, up to the [Sync] that reports it. So a download never
// returns what a refused launch on its stream should have overwritten.
//
// A PID holds up to [MaxWaiting] requests. It refuses more at once, ahead of the replies
// that it owes, with ErrOverloaded. Its watchers get Terminated when what it stands for is
// closed or, if that is a device or one of its streams, given up.
//
// Every [Change] is published on the actor system's event stream, in order.
package messages

import "github.com/asynkron/protoactor-go/actor"

// MaxWaiting bounds the requests that a PID has accepted and not answered.
const MaxWaiting = 1024

// Reply is the outcome of a request.
type Reply struct {
	// Request is the message that was sent.
	Request any
	Err     error
	// Stream answers an [OpenStream], and Model a [Build].
	Stream, Model *actor.PID
	// Data answers a [Download], with a new slice of the buffer's type.
	Data any
	// Outputs answers a [Run], and Device is the id of the device that it ran on.
	Outputs Tensors
	Device  string
	// Rows answers an [Update], with the first row that each edit wrote.
	Rows []int
}

// IgnoreDeadLetterLogging keeps the data of a reply whose sender has stopped out of the log.
func (Reply) IgnoreDeadLetterLogging() {}
