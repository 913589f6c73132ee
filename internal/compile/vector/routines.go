package vector

import (
	"math"
	"unsafe"

	"github.com/troupe/troupe/internal/compile/kernel"
)

// routine numbers a loop that each instruction set has in assembly, and that has a portable twin.
type routine uint8

// Those up to foldMin take a [pass], and the rest a [strip].
const (
	addInt routine = iota
	subInt
	mulInt
	mulHigh
	divInt
	andBits
	orBits
	xorBits
	shiftLeft
	shiftRight
	shiftSigned
	lessInt
	belowInt
	equalInt
	addFloat
	subFloat
	mulFloat
	divFloat
	lessFloat
	equalFloat
	toFloat
	toInt
	root
	floor
	nearest
	fma
	choose
	exp
	erf
	// affine is x×y + z, rounded twice, and then kept from low to high unless it is a NaN.
	affine

	// A fold fills one block of r with the combination of a row of x. Where y is false, z stands in for x's last block.
	foldSum
	foldMax
	foldMin

	// A slide combines, lane by lane, the runs of each row. The first multiplies them by their weights.
	slideProducts
	slideSum
	slideMax

	// These multiply four or six rows by one panel, and those that follow each by more.
	multiply4
	multiply6    = multiply4 + mostPanels
	routineCount = multiply6 + mostPanels
)

const (
	// block is the lanes that a routine takes at a time.
	block      = kernel.PanelWidth
	blockBytes = 4 * block
	stripRows  = 6
	mostPanels = 4
)

// routineFor has the routine of an instruction, by the type of its first operand.
var routineFor = [...][kernel.Erf + 1]routine{
	kernel.Int: {
		kernel.Add: addInt, kernel.Sub: subInt, kernel.Mul: mulInt, kernel.MulHigh: mulHigh, kernel.Div: divInt,
		kernel.And: andBits, kernel.Or: orBits, kernel.Xor: xorBits, kernel.Shl: shiftLeft, kernel.Shr: shiftRight, kernel.Sar: shiftSigned,
		kernel.Less: lessInt, kernel.Below: belowInt, kernel.Equal: equalInt, kernel.ToFloat: toFloat,
	},
	kernel.Float: {
		kernel.Add: addFloat, kernel.Sub: subFloat, kernel.Mul: mulFloat, kernel.Div: divFloat, kernel.Fma: fma, kernel.Sqrt: root,
		kernel.Floor: floor, kernel.Round: nearest, kernel.Exp: exp, kernel.Erf: erf,
		kernel.Less: lessFloat, kernel.Equal: equalFloat, kernel.ToInt: toInt,
	},
	kernel.Bool: {kernel.And: andBits, kernel.Or: orBits, kernel.Xor: xorBits, kernel.Select: choose},
}

// view is rows of blocks. Its pitch and step are the bytes to the next row and block, and zero repeats one.
// A block that is repeated along its row has the same in each lane.
type view struct {
	at          unsafe.Pointer
	pitch, step int
}

// pass is the argument of a routine that works on views. It has at least one row and one block.
type pass struct {
	r, x, y, z   view
	rows, blocks int
	low, high    float32
}

// strip is the argument of a routine that adds to the sums of a few rows, for tiles of one or more panels.
// The routine may change it.
type strip struct {
	// Each row's run of elements, in each of the segments of the depth, is shift bytes past its pointer in runs.
	runs                 *[stripRows]*float32
	shift, segments, run int
	// b is the first panel, with a block for each element of the depth.
	b                 unsafe.Pointer
	panelPitch, tiles int
	// The sums are read at from, and written at sums.
	from, sums       unsafe.Pointer
	fromPitch, pitch int
	// A product prefetches at ahead, which moves by pace bytes for two elements of the depth.
	ahead uintptr
	pace  int
}

// numbers are what exp and erf need.
type numbers struct {
	exp, erfNear, erfTail          [7]float32
	minusLn2                       [2]float32
	one, log2E, rounder            float32
	vanishes, overflows, saturates float32
	sign                           uint32
}

var constants = numbers{
	exp: narrowed(kernel.ExpTerms), erfNear: narrowed(kernel.ErfNearTerms), erfTail: narrowed(kernel.ErfTailTerms),
	minusLn2: [2]float32{-kernel.Ln2High, -kernel.Ln2Low}, one: 1, log2E: math.Log2E, rounder: 3 << 22,
	vanishes: kernel.ExpVanishes, overflows: kernel.ExpOverflows, saturates: kernel.ErfSaturates, sign: 1 << 31,
}

func narrowed(terms [7]float64) (floats [7]float32) {
	for i, term := range terms {
		floats[i] = float32(term)
	}
	return floats
}

// instructionSet is the routines for one kind of processor.
type instructionSet struct {
	name string
	// code has their addresses, or zero where the portable twin serves.
	code *[routineCount]uintptr
	// panels is the most that one tile of a product has.
	panels int
}

var (
	// sets has those that the processor runs, the best last.
	sets = append([]instructionSet{{"portable", new([routineCount]uintptr), 1}}, assembled()...)
	best = &sets[len(sets)-1]
)

func (s *instructionSet) run(which routine, p *pass) {
	if code := s.code[which]; code != 0 {
		invoke(code, unsafe.Pointer(p))
	} else {
		p.portably(which)
	}
}

// apply runs a routine over the lanes of r, which are whole blocks.
func (s *instructionSet) apply(which routine, r, x, y, z []uint32) {
	of := func(lanes []uint32) view { return view{at: unsafe.Pointer(&lanes[:len(r)][0]), step: blockBytes} }
	s.run(which, &pass{r: of(r), x: of(x), y: of(y), z: of(z), rows: 1, blocks: len(r) / block})
}

// sum runs a slide, or a product if which is multiply6, for so many rows and for t.tiles panels. It may
// write the sums of four or six rows, and needs their runs.
func (s *instructionSet) sum(which routine, rows int, t *strip) {
	switch {
	case s.code[which] == 0:
		t.portably(which, rows)
		return
	case which != multiply6:
		invoke(s.code[which], unsafe.Pointer(t))
		return
	case rows <= 4:
		which = multiply4
	}
	if s.panels == 1 {
		invoke(s.code[which], unsafe.Pointer(t))
		return
	}
	// Tiles are as even as can be, since a narrow one waits for its own sums.
	panels := t.tiles
	tiles := ceilDiv(panels, s.panels)
	narrow, wide := panels/tiles, panels%tiles
	if t.tiles = wide; wide > 0 {
		invoke(s.code[which+routine(narrow)], unsafe.Pointer(t))
	}
	t.tiles = tiles - wide
	invoke(s.code[which+routine(narrow-1)], unsafe.Pointer(t))
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
