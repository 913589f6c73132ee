package messages

import "context"

// Each request here has a Context, which may be nil. When that ends, the request is given
// up as the Go call of the same name would be, and its reply has the context's error.

// Graph is a *troupe.Graph, which this package cannot name.
type Graph interface{ DOT() string }

// Build asks a session for a model, whose PID is in the reply.
//
// The model belongs to the actor that is the request's sender, as a stream does: see
// [OpenStream]. Stopping or poisoning its PID closes it.
type Build struct {
	Context context.Context
	Graph   Graph
}

// Run asks a model for a run, which waits through a restart and is retried as by Model.Run.
// The reply has the outputs.
type Run struct {
	Context context.Context
	// ID is for the sender, to tell the replies apart.
	ID     uint64
	Inputs Tensors
}

// Replace asks a model to build Graph, and to give it all the runs that are sent after the
// reply. Without AllowNewPorts, its inputs and outputs must suit the model's callers.
type Replace struct {
	Context       context.Context
	Graph         Graph
	AllowNewPorts bool
}

// Update asks a session to make all of Edits to its variables, or none. The updates that one PID
// takes are made in the order of their arrival, and a run that is sent after the reply sees them.
type Update struct {
	Context context.Context
	// ID is for the sender, to tell the replies apart.
	ID    uint64
	Edits []Edit
}

// Close asks a model or a session to close, once it has answered the earlier requests to
// this PID. Later ones get ErrClosed, and its watchers are told. If Context ends first, the
// closing goes on.
type Close struct {
	Context context.Context
}
