package troupe

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/graph/ir"
)

// Precision is how exactly a graph's float32 tensor operations must be computed. A lower one
// lets CUDA cards use their tensor cores. Other devices go on computing in float32. Its text
// is f32, tf32, f16 or bf16.
type Precision uint8

// The precisions. Each accumulates in float32.
const (
	// PrecisionF32 is the default.
	PrecisionF32 = Precision(ir.F32)
	// PrecisionTF32 rounds the factors of products and convolutions to 10 bits of mantissa.
	PrecisionTF32 = Precision(ir.TF32)
	// PrecisionF16 also keeps weights and intermediate values as [F16]. A run in which one
	// is past 65,504 fails.
	PrecisionF16 = Precision(ir.F16)
	// PrecisionBF16 keeps them as [BF16], which has the range of float32 and 7 bits of mantissa.
	PrecisionBF16 = Precision(ir.BF16)
)

var precisionNames = [ir.Precisions]string{ir.F32: "f32", ir.TF32: "tf32", ir.F16: "f16", ir.BF16: "bf16"}

func (p Precision) valid() bool { return int(p) < len(precisionNames) }

// String returns p's text.
func (p Precision) String() string {
	if !p.valid() {
		return fmt.Sprintf("Precision(%d)", uint8(p))
	}
	return precisionNames[p]
}

// MarshalText returns p's text.
func (p Precision) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText sets p from its text.
func (p *Precision) UnmarshalText(text []byte) error {
	i := slices.Index(precisionNames[:], string(text))
	if i < 0 {
		return invalid("%q is not a precision: use f32, tf32, f16 or bf16", text)
	}
	*p = Precision(i)
	return nil
}

// SetPrecision applies to all of g's tensor operations, in the models that are built from it
// afterwards. Inputs, outputs and what other nodes read keep their types.
func (g *Graph) SetPrecision(p Precision) {
	if !p.valid() {
		g.fail("precision", p.String(), invalid("there is no such precision"))
		return
	}
	g.builder().Precision = ir.Precision(p)
}
