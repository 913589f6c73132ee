package ir

// Precision is the least with which a device may compute a graph's float32 operations.
type Precision uint8

// The precisions. Their numbers cross the network, so only append.
const (
	F32 Precision = iota
	TF32
	F16
	BF16
	// Precisions counts them.
	Precisions
)
