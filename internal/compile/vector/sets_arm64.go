//go:build !purego

package vector

import "unsafe"

// Assembly fills it in.
var neon [routineCount]uintptr

func assembled() []instructionSet { return []instructionSet{{"NEON", &neon, 1}} }

//go:noescape
func invoke(code uintptr, argument unsafe.Pointer)
