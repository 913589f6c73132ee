package lower

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/base/half"
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
	"github.com/troupe/troupe/internal/work/launch"
)

// A tile in an NVIDIA card's shared memory has a line for each of its rows or columns, with one step of
// the depth. Chunk c of line l lies at c ^ l%8, which spreads a chunk of eight lines over all banks.
const (
	lineBytes  = 128
	chunkBytes = ir.Alignment
	lineChunks = lineBytes / chunkBytes
	// In each band of columns, the lines are in the order that gives a thread's sums a run of neighbours.
	band      = 32
	threadRun = 8
)

// lineOf returns the line that holds a column, and the column that a line holds.
func lineOf(n int) int { return n&^0x1e | n&0x6<<2 | n&0x18>>2 }

func (g *generator) lineOf(n value) value {
	return n.And(g.Int(^0x1e)).Or(n.And(g.Int(0x6)).Times(4)).Or(n.And(g.Int(0x18)).Shr(g.Int(2)))
}

// packed is weights as they will lie in shared memory, so that a tile's step is one stretch: [batch, step, line].
// For plain arithmetic each band is transposed instead, to a line for each depth, and neighbouring columns
// change places: a weight's register is then never in the same bank as its sum.
type packed struct {
	value, steps, lines int
	t                   ir.Type
}

// packKey tells a constant's uses apart, since some models use one matrix in many layers.
type packKey struct {
	operand *ops.Node
	form    string
}

// pack returns w in a precision.
func (c *compiler) pack(p *product, w *weights, precision ir.Precision) *packed {
	key := packKey{p.columns.operand, fmt.Sprint(precision, p.batch.axes, p.columns.axes, p.inner)}
	if c.packs[key] != nil {
		return c.packs[key]
	}
	t := operandType(precision)
	depth := lineBytes / t.Size()
	made := &packed{steps: (len(w.depths) + depth - 1) / depth, lines: (len(w.lines) + band - 1) / band * band, t: t}
	made.value = c.derive(w, fmt.Sprint("tiles ", precision), t, len(w.batches)*made.steps*made.lines*depth, func(data []byte, offset int) error {
		floats, line := make([]float32, depth), ir.NewData(lineBytes)
		for i := range len(data) / lineBytes {
			l, step := (offset/lineBytes+i)%made.lines, (offset/lineBytes+i)/made.lines
			if precision == ir.F32 {
				w.read(floats, step/made.steps, l, step%made.steps*depth)
				square := launch.Slice[float32](data[(i-l%band)*lineBytes:][:band*lineBytes])
				for k, x := range floats {
					square[k*band+(l%band^1)] = x
				}
				continue
			}
			w.read(floats, step/made.steps, lineOf(l), step%made.steps*depth)
			if err := encode(line, floats, precision); err != nil {
				return err
			}
			for chunk := range lineChunks {
				copy(data[i*lineBytes+(chunk^l%lineChunks)*chunkBytes:], line[chunk*chunkBytes:][:chunkBytes])
			}
		}
		return nil
	})
	c.packs[key] = made
	return made
}

// encode rounds floats to the nearest that a precision has.
func encode(dst []byte, floats []float32, precision ir.Precision) error {
	for i, x := range floats {
		switch precision {
		case ir.F16:
			if size := max(x, -x); size >= firstInfinite && size <= math.MaxFloat32 {
				return driver.Errorf(driver.ErrInvalid, "the weight %v is past 65504, the range of float16: choose the precision bf16, tf32 or f32", x)
			}
			binary.LittleEndian.PutUint16(dst[2*i:], uint16(half.ToF16(x)))
		case ir.BF16:
			binary.LittleEndian.PutUint16(dst[2*i:], uint16(half.ToBF16(x)))
		default:
			// Tensor cores ignore the last 13 bits.
			bits := math.Float32bits(x)
			if max(x, -x) < 0x1p127 {
				bits += 1 << 12
			}
			binary.LittleEndian.PutUint32(dst[4*i:], bits)
		}
	}
	return nil
}

// first returns the place of the first element of a line of a step.
func (p *packed) first(batch, step, line value) value {
	return batch.Times(p.steps).Add(step).Times(p.lines).Add(line).Times(lineBytes / p.t.Size())
}
