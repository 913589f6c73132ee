package ptxsim

import (
	"math"
	"regexp"
	"strings"

	"github.com/troupe/troupe/internal/base/half"
)

var multiplyPattern = regexp.MustCompile(`^(mma|wgmma\.mma_async)\.sync\.aligned\..*\.f32\.(f16|bf16|tf32)\.`)

func matrixStep(op string) step {
	switch m := multiplyPattern.FindStringSubmatch(op); {
	case strings.HasPrefix(op, "ldmatrix.sync.aligned.m8n8.x4"):
		return together(loadMatrices)
	case m == nil:
		return nil
	case m[1] == "mma":
		return together(factorType(m[2]).warpMultiply)
	default:
		return together(factorType(m[2]).groupMultiply)
	}
}

//go:norace
func loadMatrices(w *warp, in *instruction) {
	transposed := strings.Contains(in.op, ".trans")
	for i, r := range in.args[0].registers {
		row := func(n int) []byte { return w.memory(w.address(in, 1, 8*i+n), 16, 16, false) }
		for lane := range lanes {
			if transposed {
				w.registers[r][lane] = get(row(lane % 4 * 2)[lane/4*2:][:2]) | get(row(lane%4*2 + 1)[lane/4*2:][:2])<<16
			} else {
				w.registers[r][lane] = get(row(lane / 4)[lane%4*4:][:4])
			}
		}
	}
}

type factorType string

// line is the factors in the eight words that one instruction has of a row or a column.
type line [16]float32

//go:norace
func (t factorType) decode(l *line, i int, word uint64) {
	switch t {
	case "f16":
		l[2*i], l[2*i+1] = half.F16(word).Float32(), half.F16(word>>16).Float32()
	case "bf16":
		l[2*i], l[2*i+1] = half.BF16(word).Float32(), half.BF16(word>>16).Float32()
	default:
		l[2*i] = math.Float32frombits(uint32(word) &^ 0x1fff)
	}
}

// accumulate adds the products of 16 rows and some columns to the registers from, and puts them in to.
//
//go:norace
func (w *warp) accumulate(to, from []int, rows *[16]line, columns []line) {
	for i := range to {
		for lane := range lanes {
			x, y, sum := &rows[lane/4+i/2%2*8], &columns[i/4*8+lane%4*2+i%2], float32(0)
			for k := range x {
				sum += x[k] * y[k]
			}
			w.registers[to[i]][lane] = bitsOf(number(w.registers[from[i]][lane]) + float64(sum))
		}
	}
}

//go:norace
func (t factorType) warpMultiply(w *warp, in *instruction) {
	var rows [16]line
	var columns [8]line
	for lane := range lanes {
		for i, r := range in.args[1].registers {
			t.decode(&rows[lane/4+i%2*8], i/2*4+lane%4, w.registers[r][lane])
		}
		for i, r := range in.args[2].registers {
			t.decode(&columns[lane/4], i*4+lane%4, w.registers[r][lane])
		}
	}
	w.accumulate(in.args[0].registers, in.args[3].registers, &rows, columns[:])
}

// described reads lines, from the first on, of an operand that is swizzled over 128 bytes.
//
//go:norace
func (t factorType) described(w *warp, descriptor uint64, first int, lines []line) {
	if descriptor>>62 != 1 {
		panic("the operand is not swizzled over 128 bytes")
	}
	start, apart := descriptor&0x3fff<<4, descriptor>>32&0x3fff<<4
	for n := range lines {
		for chunk := range 2 {
			address := start + uint64(first+n)/8*apart + uint64((first+n)%8*128+16*chunk)
			data := w.memory(address^address>>7&7<<4, 16, 16, false)
			for i := range 4 {
				t.decode(&lines[n], 4*chunk+i, get(data[4*i:][:4]))
			}
		}
	}
}

func (t factorType) groupMultiply(w *warp, in *instruction) {
	x, y, sums := w.arg(in, 1)[0], w.arg(in, 2)[0], in.args[0].registers
	w.multiplies.open = append(w.multiplies.open, func() {
		var rows [16]line
		columns := make([]line, 2*len(sums))
		t.described(w, x, w.number%4*16, rows[:])
		t.described(w, y, 0, columns)
		w.accumulate(sums, sums, &rows, columns)
	})
}
