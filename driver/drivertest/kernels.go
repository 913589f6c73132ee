package drivertest

import (
	_ "embed"
	"fmt"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/internal/compile/kernels"
)

//go:generate go run ../../internal/compile/ptxgen kernels.cl
//go:generate go run ../../internal/compile/spvgen kernels.comp widths.comp

var (
	//go:embed kernels.cl
	code string
	//go:embed kernels.ptx
	ptx []byte
	//go:embed kernels.spv
	spv []byte
	//go:embed widths.spv
	widthsSPV []byte
)

func source() *driver.Source {
	src := kernels.WithSPIRV(kernels.Source("kernels.cl", code, ptx, Kernels()), spv)
	return &src
}

// Kernels returns the Go functions that [Run] launches or calls, for a CPU back end that
// must know them in advance, such as one in a worker process.
func Kernels() driver.Funcs {
	return driver.Funcs{
		"suite_mix":     goMix,
		"suite_visit":   goVisit,
		"suite_scalars": goScalars,
		"suite_struct":  goStruct,
		"suite_mirror":  goMirror,
		"suite_fail":    goFail,
		driver.GEMM:     goGEMM,
	}
}

func goMix(g cpu.Group, dst, src []uint32, n int32, salt uint32, rounds int32, zero uint32) {
	h := salt
	for range rounds {
		h = (h^h>>15)*1664525 + 1
	}
	for x := range g.X() {
		if x < int(n) {
			i := x + int(h&zero)
			dst[i] = dst[i]*31 + src[i] + salt
		}
	}
}

func goVisit(g cpu.Group, box []uint32, nx, ny, nz int32, weight uint32) {
	group := uint32(g.ID[0] + 100*g.ID[1] + 10000*g.ID[2])
	for z := range g.Z() {
		for y := range g.Y() {
			for x := range g.X() {
				if x < int(nx) && y < int(ny) && z < int(nz) {
					box[(z*int(ny)+y)*int(nx)+x] += 1 + weight*group
				}
			}
		}
	}
}

func goScalars(_ cpu.Group, out []uint32, a uint8, b int64, c int16, d float32, e int32) {
	copy(out, []uint32{uint32(a), uint32(b), uint32(b >> 32), uint32(c), uint32(d * 4), uint32(e)})
}

// record spells out its padding, so that encoding/binary gives C's layout.
type record struct {
	A uint8
	_ [7]byte
	B int64
	C int16
	_ [2]byte
	D float32
}

func goStruct(g cpu.Group, out []uint32, r record, e int32) {
	goScalars(g, out, r.A, r.B, r.C, r.D, e)
}

func goMirror(g cpu.Group, data []uint32, a, b cpu.Local[uint32]) {
	mine := data[g.Min[0]:g.Max[0]]
	for i, v := range mine {
		a[i], b[len(mine)-1-i] = v, v*1000
	}
	for i := range mine {
		other := len(mine) - 1 - i
		mine[i] = a[other] + b[other]
	}
}

// goFail has no twin, since no fault is safe to provoke on every device.
func goFail(_ cpu.Group, fatal bool) error {
	if fatal {
		return fmt.Errorf("on purpose: %w", driver.ErrDeviceLost)
	}
	panic("on purpose")
}

// goGEMM gives the checks of library calls something to call.
func goGEMM(_ cpu.Group, a, b, c []float32, m, n, k, transposeA, transposeB int32, alpha, beta float32, _ int32) {
	aRow, aDepth, bDepth, bColumn := k, int32(1), n, int32(1)
	if transposeA != 0 {
		aRow, aDepth = 1, m
	}
	if transposeB != 0 {
		bDepth, bColumn = 1, k
	}
	for at := range m * n {
		i, j, sum := at/n, at%n, 0.0
		for d := range k {
			sum += float64(a[i*aRow+d*aDepth]) * float64(b[d*bDepth+j*bColumn])
		}
		if sum *= float64(alpha); beta != 0 {
			sum += float64(beta) * float64(c[at])
		}
		c[at] = float32(sum)
	}
}
