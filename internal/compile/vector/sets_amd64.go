//go:build !purego

package vector

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Assembly fills these in.
var avx2, avx512 [routineCount]uintptr

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasFMA

func assembled() (sets []instructionSet) {
	if hasAVX2 {
		sets = append(sets, instructionSet{"AVX2", &avx2, 1})
	}
	if hasAVX2 && cpu.X86.HasAVX512F && cpu.X86.HasAVX512DQ {
		sets = append(sets, instructionSet{"AVX-512", &avx512, mostPanels})
	}
	return sets
}

func init() {
	if hasAVX2 {
		count, gather = countLanes, gatherWords
	}
}

//go:noescape
func invoke(code uintptr, argument unsafe.Pointer)

func countLanes(r []uint32, first, step uint32)
func gatherWords(r, data, places, live []uint32) bool
