//go:build purego || !(amd64 || arm64)

package vector

import "unsafe"

func assembled() []instructionSet { return nil }

func invoke(uintptr, unsafe.Pointer) { panic("there is no assembly for this processor") }
