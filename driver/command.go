package driver

import "strconv"

// Op is what a command does.
type Op uint8

const (
	// OpMarker does no work. It carries waits, a barrier, a signal or a time.
	OpMarker Op = iota
	// OpLaunch runs Kernel over Threads with Args.
	OpLaunch
	// OpCopy copies Src to Dst. They have one size and do not overlap, and at
	// most one is [HostMemory].
	OpCopy
	// OpFill repeats Pattern over Dst, which is device memory.
	OpFill
	// OpCall calls Kernel, which came from [Libraries], with Args. The library
	// enqueues on the native stream and returns no event, so the command has no
	// Signal; a later one covers it.
	OpCall
	// OpReplay runs Recording, as one command.
	OpReplay
)

func (o Op) String() string {
	switch o {
	case OpMarker:
		return "marker"
	case OpLaunch:
		return "launch"
	case OpCopy:
		return "copy"
	case OpFill:
		return "fill"
	case OpCall:
		return "call"
	case OpReplay:
		return "replay"
	}
	return "op " + strconv.Itoa(int(o))
}

// Command is one step of a queue. It is plain data, so that it can be batched,
// recorded and sent to another process.
type Command struct {
	Op Op
	// Barrier holds this command and all later ones until all earlier ones have
	// finished and After is reached. An in-order queue does so anyway.
	Barrier bool
	// Timed asks for Time. It is set only on a marker with a Signal.
	Timed bool
	// Signal, unless zero, is the value that the queue reaches once this command
	// and all earlier ones have finished, on an out-of-order queue too. Values
	// rise, with gaps. As a rule, only a signal costs a driver event.
	Signal uint64
	// After holds this command, on the device, until points of queues of the same
	// context, its own included, are reached.
	After []Point

	Kernel Kernel
	// Threads is the number of threads in each dimension, all at least 1.
	Threads [3]int
	// Group is the shape of a group; a kernel may see Threads rounded up to
	// whole groups. It is all zero only where [Limits.ExactThreads] is set, and
	// the back end then chooses a shape and runs exactly Threads.
	Group [3]int
	Args  []Arg

	Dst, Src Span
	// Pattern has 1, 2, 4, 8 or 16 bytes. Its length divides Dst's offset and size.
	Pattern []byte

	Recording Recording

	// Err and Time are the command's results. The back end writes them before it
	// reports a signal that covers the command.

	// Err is a failure that left the device working, such as a Go kernel's panic.
	// Later commands still run.
	Err error
	// Time is when the signal was reached, in nanoseconds on a clock that all
	// queues of the context share.
	Time int64
}

// Point is a place on a queue's timeline. A signal of at least Value has been
// submitted to Queue, and the earliest such signal is the one meant. Every
// point of a closed queue is reached.
type Point struct {
	Queue Queue
	Value uint64
}

// Span is Size > 0 bytes of an allocation.
type Span struct {
	Memory       Memory
	Offset, Size int
}

// ArgKind tells a kernel's arguments, and its parameters, apart.
type ArgKind uint8

const (
	// ArgUnknown is a parameter whose kind the back end cannot tell.
	ArgUnknown ArgKind = iota
	// ArgValue is a scalar or a struct, passed by value.
	ArgValue
	// ArgBuffer is device memory.
	ArgBuffer
	// ArgLocal is scratch memory that a group shares.
	ArgLocal
)

// Arg is one argument of a launch.
type Arg struct {
	Kind ArgKind
	// Value holds the bytes of an ArgValue, in the host's layout.
	Value []byte
	// Span is an ArgBuffer, at a multiple of [Limits.ArgAlign]; an empty buffer
	// is the zero Span. For an ArgLocal only Size is set.
	Span Span
}
