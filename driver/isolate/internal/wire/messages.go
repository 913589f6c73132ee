// Package wire is the protocol between a service and its worker process.
//
// Requests and commands come from the service, which the worker trusts. Replies
// come from a process in which any kernel may have scribbled, so they are framed,
// bounded in size and checked.
package wire

import (
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/funcid"
)

const (
	// Version rises with every change to this package, to the layout in package shm,
	// or to the meaning of a type of package driver or funcid that travels.
	Version = 3
	// Env is set in a worker's environment.
	Env = "TROUPE_WORKER"
	// ControlFD is the descriptor under which a worker inherits its socket.
	ControlFD = 3
)

// Hello is a worker's first message. Its form is the same in every version.
type Hello struct {
	Version int
	Drivers []string
}

// ID names an object in the worker. The service chooses it, and zero is none.
type ID uint64

// WireID lets a type that embeds an ID stand for its object in a command.
func (id ID) WireID() ID { return id }

// Verb is what a request asks for. Each is followed by the fields that it uses.
type Verb string

// The verbs.
const (
	Ping           Verb = "ping"
	Load           Verb = "load the driver"    // Name, Config → Devices
	Open           Verb = "open the device"    // Index → ExportUnit
	Close          Verb = "close the device"   //
	Alloc          Verb = "allocate memory"    // ID, Size
	ImportHost     Verb = "pin memory"         // ID, Size, the memory's descriptor
	Free           Verb = "free memory"        // ID
	Compile        Verb = "compile"            // ID, Source, Funcs
	FindKernel     Verb = "find a kernel"      // ID, Parent, Name → Kernel
	FindLibrary    Verb = "load a library"     // ID, Name → Kernel
	CloseProgram   Verb = "close a program"    // ID
	NewQueue       Verb = "open a queue"       // ID, Queue, Watched, descriptors of its channel and socket
	CloseQueue     Verb = "close a queue"      // ID
	Record         Verb = "record commands"    // ID, Parent, Steps
	Rebind         Verb = "rebind a recording" // ID, Steps for Changed
	CloseRecording Verb = "close a recording"  // ID

	AllocExportable Verb = "allocate memory for constants" // ID, Size
	Export          Verb = "export constants"              // ID, a socket on which to send their descriptor
	Import          Verb = "map constants"                 // ID, Size, their descriptor
)

// Request is a call on the control socket. Calls overlap, and their replies come
// in any order.
type Request struct {
	// Call numbers the request, from 1.
	Call uint64
	Verb Verb
	// Files are sent as descriptors. The sender closes its own, and the receiver its own.
	Files []int

	ID, Parent  ID
	Name        string
	Index, Size int
	Config      Config
	// Source has no Go functions, which Funcs describes.
	Source driver.Source
	Funcs  map[string]funcid.ID
	Queue  driver.QueueOptions
	// Watched asks that the end of every command be reported, not only of those
	// with a signal.
	Watched bool
	Steps   []Step
	Changed []int
}

// Step is a [driver.Step] whose command is from [AppendCommand].
type Step struct {
	Command []byte
	After   []int
}

// Reply answers a request. One that answers none, with Call zero, says that the
// device is lost.
type Reply struct {
	Call       uint64
	Err        *Error             `json:",omitempty"`
	Devices    []driver.Info      `json:",omitempty"`
	Kernel     *driver.KernelInfo `json:",omitempty"`
	ExportUnit uint32             `json:",omitempty"`
}

// Result is sent on a queue's socket for a command that failed or was timed. The
// zero Result only wakes the service.
type Result struct {
	Seq  uint64
	Time int64  `json:",omitempty"`
	Err  *Error `json:",omitempty"`
}

// Config is the part of a [driver.Config] that can be sent.
type Config struct{ CacheDir string }
