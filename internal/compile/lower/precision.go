package lower

import (
	"github.com/troupe/troupe/internal/compile/ops"
	"github.com/troupe/troupe/internal/graph/ir"
)

// honoured returns the precision in which a card of an architecture computes when it is asked for one.
// Turing's tensor cores have only float16, and earlier ones are not used.
func honoured(arch int, asked ir.Precision) ir.Precision {
	if arch >= 80 || arch >= 75 && asked == ir.F16 {
		return asked
	}
	return ir.F32
}

func operandType(p ir.Precision) ir.Type {
	return [ir.Precisions]ir.Type{ir.Float32, ir.Float32, ir.Float16, ir.BFloat16}[p]
}

func cudaTarget(arch int, asked ir.Precision) (t ops.Target) {
	t.ChannelsLast, t.Attention = arch > 0, arch > 0
	if narrow := operandType(honoured(arch, asked)); narrow != ir.Float32 {
		t.Narrow = narrow
	}
	return t
}
