package driver

// Info describes a device.
type Info struct {
	_ [0]func() // not comparable, so that it can gain fields of any type

	// ID is the back end's name and the device's index, such as "cuda:0".
	ID   string `json:"id"`
	Name string `json:"name"`
	// UUID names the card or MIG instance, in the 8-4-4-4-12 form. Only NVIDIA's is the
	// same under every back end. It is empty where the driver has none.
	UUID string `json:"uuid,omitempty"`
	// PCI is the card's address on its machine, such as "0000:c1:00.0", which MIG
	// instances share. It is empty where the driver has none.
	PCI string `json:"pci,omitempty"`
	// Withheld, unless empty, is why a runtime opens the device only if it is named by
	// id. It is empty once the device is open, so a node's clients take all that it offers.
	Withheld string `json:"withheld,omitempty"`
	// Version names the vendor's driver and its version.
	Version string `json:"version"`
	// Software is set for a device that runs on the host's processors.
	Software bool `json:"software"`
	// Isolated is set for a device that is held by a worker process.
	Isolated bool `json:"isolated"`
	// Language is the part of a [Source] that the device builds.
	Language Language `json:"language"`
	Limits   Limits   `json:"limits"`
}

// Limits are a device's sizes and abilities. Sizes are in bytes.
type Limits struct {
	Memory   int `json:"memory"`
	MaxAlloc int `json:"max_alloc"`
	// ArgAlign divides the offset of every buffer passed to a kernel. A copy or a fill
	// may start anywhere, but is ordered as if it began at the multiple before.
	ArgAlign int `json:"arg_align"`
	// LocalMemory is the most that one group can have.
	LocalMemory  int `json:"local_memory"`
	ComputeUnits int `json:"compute_units"`
	// GroupThreads bounds the product of a group's dimensions, and Group each.
	GroupThreads int    `json:"group_threads"`
	Group        [3]int `json:"group"`
	// Groups bounds the number of groups in each dimension.
	Groups [3]int `json:"groups"`
	// ExactThreads is set if a launch without a group runs exactly the threads
	// asked for.
	ExactThreads bool `json:"exact_threads"`
	// OutOfOrder and Priorities tell which [QueueOptions] have an effect.
	OutOfOrder bool `json:"out_of_order"`
	Priorities bool `json:"priorities"`
	// Batches is set if a signal costs much less when it comes with the command before
	// it than in a Submit of its own.
	Batches bool `json:"batches"`
	// Replay is set if the device's queues are each a [Recorder].
	Replay bool `json:"replay"`
	// CUDAArch is 90 for compute capability 9.0, and zero under other back ends.
	CUDAArch int `json:"cuda_arch,omitempty"`
}

// KernelInfo is what a back end knows of a kernel, so that the runtime can
// refuse a wrong launch before it is enqueued.
type KernelInfo struct {
	// Params lists the parameters, unless Opaque is set.
	Params []Param
	// Opaque is set if the driver cannot even count the parameters.
	Opaque bool
	// PooledLocal is set if local-memory arguments match no parameter but add up
	// to one block, as CUDA's dynamic shared memory does.
	PooledLocal bool
	// Separate is set if buffers and values are matched apart, as in a shader:
	// Params lists the buffers and then the values, and arguments may interleave
	// the two. A struct or array may cover several values in a row.
	Separate bool
	// GroupThreads bounds a group of this kernel.
	GroupThreads int
	// Group is the shape that the kernel requires, and zero where any size will do.
	Group [3]int
	// LocalMemory is what the kernel declares itself, beside its arguments.
	LocalMemory int
}

// Param describes a parameter. A zero field is one the back end cannot tell.
type Param struct {
	Kind ArgKind
	// Size is the size of a value, or of the parameter if Kind is unknown.
	Size int
	// Offset is a value's place among the values, if [KernelInfo.Separate] is set.
	Offset int
	// Number is the kind of number that a value is made of, or that a buffer holds.
	Number Number
	// Elem is the size of one such number in a buffer, vector or array, and zero for a
	// scalar. If Number is unknown, it is what a buffer must be aligned to.
	Elem int
	// Row and Stride are set if the numbers lie in rows with padding between them, as
	// in an array of float3: each row has Row bytes, and takes the room of Stride.
	Row, Stride int
	// Name and Type are as the source spells them, for error messages.
	Name, Type string
}

// Number tells integers from floating-point numbers.
type Number uint8

// The kinds of number.
const (
	NumberUnknown Number = iota
	NumberInteger
	NumberFloat
)
