package ptxsim

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/troupe/troupe/internal/base/half"
)

type formula func(a, b, c uint64) uint64

func number(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) }
func bitsOf(x float64) uint64    { return uint64(math.Float32bits(float32(x))) }

func words(fn func(a, b, c uint32) uint32) formula {
	return func(a, b, c uint64) uint64 { return uint64(fn(uint32(a), uint32(b), uint32(c))) }
}

func floats(fn func(a, b float64) float64) formula {
	return func(a, b, _ uint64) uint64 { return bitsOf(fn(number(a), number(b))) }
}

func function(fn func(float64) float64) formula {
	return func(a, _, _ uint64) uint64 { return bitsOf(fn(number(a))) }
}

func test(fn func(a, b uint64) bool) formula {
	return func(a, b, _ uint64) uint64 {
		if fn(a, b) {
			return 1
		}
		return 0
	}
}

func ignoringNaN(fn func(a, b float64) float64) formula {
	return floats(func(a, b float64) float64 {
		if math.IsNaN(a) {
			return b
		} else if math.IsNaN(b) {
			return a
		}
		return fn(a, b)
	})
}

func toF16(bits uint64) uint64  { return uint64(half.ToF16(float32(number(bits)))) }
func toBF16(bits uint64) uint64 { return uint64(half.ToBF16(float32(number(bits)))) }

// formulas are by their names, with spaces between those that do the same.
var formulas = map[string]formula{
	"mov.u32 mov.b32 ld.param.b32 ld.param.u64 cvta.to.global.u64 cvt.u32.u16": func(a, _, _ uint64) uint64 { return a },

	"add.s32 add.u32":   words(func(a, b, _ uint32) uint32 { return a + b }),
	"sub.s32":           words(func(a, b, _ uint32) uint32 { return a - b }),
	"mul.lo.s32":        words(func(a, b, _ uint32) uint32 { return a * b }),
	"mad.lo.s32":        words(func(a, b, c uint32) uint32 { return a*b + c }),
	"div.u32":           words(func(a, b, _ uint32) uint32 { return a / b }),
	"shl.b32":           words(func(a, b, _ uint32) uint32 { return a << b }),
	"shr.u32":           words(func(a, b, _ uint32) uint32 { return a >> b }),
	"shr.s32":           words(func(a, b, _ uint32) uint32 { return uint32(int32(a) >> b) }),
	"bfe.u32":           words(func(a, b, c uint32) uint32 { return a >> b & (1<<c - 1) }),
	"mul.hi.u32":        func(a, b, _ uint64) uint64 { return a * b >> 32 },
	"mad.wide.u32":      func(a, b, c uint64) uint64 { return a*b + c },
	"mad.wide.s32":      func(a, b, c uint64) uint64 { return uint64(int32(a))*b + c },
	"and.b32 and.pred":  func(a, b, _ uint64) uint64 { return a & b },
	"or.b32 or.pred":    func(a, b, _ uint64) uint64 { return a | b },
	"xor.b32 xor.pred":  func(a, b, _ uint64) uint64 { return a ^ b },
	"selp.b32":          func(a, b, c uint64) uint64 { return a*c + b*(1-c) },
	"cvt.rn.f32.s32":    func(a, _, _ uint64) uint64 { return bitsOf(float64(int32(a))) },
	"cvt.rzi.s32.f32":   func(a, _, _ uint64) uint64 { return uint64(uint32(int32(number(a)))) },
	"cvt.f32.f16":       func(a, _, _ uint64) uint64 { return bitsOf(float64(half.F16(a).Float32())) },
	"cvt.rn.f16.f32":    func(a, _, _ uint64) uint64 { return toF16(a) },
	"cvt.rn.bf16.f32":   func(a, _, _ uint64) uint64 { return toBF16(a) },
	"cvt.rn.f16x2.f32":  func(a, b, _ uint64) uint64 { return toF16(a)<<16 | toF16(b) },
	"cvt.rn.bf16x2.f32": func(a, b, _ uint64) uint64 { return toBF16(a)<<16 | toBF16(b) },
	"fma.rn.f32":        func(a, b, c uint64) uint64 { return bitsOf(number(a)*number(b) + number(c)) },
	"prmt.b32": func(a, b, c uint64) (r uint64) {
		for i := range 4 {
			r |= (b<<32 | a) >> (c >> (4 * i) & 7 * 8) & 0xff << (8 * i)
		}
		return r
	},

	"add.rn.f32":              floats(func(a, b float64) float64 { return a + b }),
	"sub.rn.f32":              floats(func(a, b float64) float64 { return a - b }),
	"mul.rn.f32":              floats(func(a, b float64) float64 { return a * b }),
	"div.rn.f32 div.full.f32": floats(func(a, b float64) float64 { return a / b }),
	"max.NaN.f32":             floats(func(a, b float64) float64 { return max(a, b) }),
	"min.NaN.f32":             floats(func(a, b float64) float64 { return min(a, b) }),
	"max.f32":                 ignoringNaN(math.Max),
	"min.f32":                 ignoringNaN(math.Min),
	"abs.f32":                 function(math.Abs),
	"sqrt.rn.f32":             function(math.Sqrt),
	"cvt.rmi.f32.f32":         function(math.Floor),
	"cvt.rni.f32.f32":         function(math.RoundToEven),
	"ex2.approx.ftz.f32":      function(math.Exp2),
	"tanh.approx.f32":         function(math.Tanh),

	"setp.lt.s32": test(func(a, b uint64) bool { return int32(a) < int32(b) }),
	"setp.le.s32": test(func(a, b uint64) bool { return int32(a) <= int32(b) }),
	"setp.lt.u32": test(func(a, b uint64) bool { return a < b }),
	"setp.eq.s32": test(func(a, b uint64) bool { return a == b }),
	"setp.ne.u32": test(func(a, b uint64) bool { return a != b }),
	"setp.lt.f32": test(func(a, b uint64) bool { return number(a) < number(b) }),
	"setp.eq.f32": test(func(a, b uint64) bool { return number(a) == number(b) }),
}

//go:norace
func (f formula) step(w *warp, in *instruction) bool {
	r, a, b, c := w.arg(in, 0), w.arg(in, 1), w.arg(in, 2), w.arg(in, 3)
	if halves := in.args[0].registers; len(halves) == 2 {
		for lane, v := range a {
			r[lane], w.registers[halves[1]][lane] = v&0xffff, v>>16
		}
		return true
	}
	for lane := range lanes {
		r[lane] = f(a[lane], b[lane], c[lane])
	}
	return true
}

func shuffle(from func(lane int, by uint64) int) step {
	return together(func(w *warp, in *instruction) {
		values := *w.arg(in, 1)
		for lane := range lanes {
			w.arg(in, 0)[lane] = values[from(lane, w.arg(in, 2)[lane])]
		}
	})
}

// steps are by their names, as formulas are.
var steps = map[string]step{
	"bra bra.uni":        together(func(w *warp, in *instruction) { w.next = in.target - 1 }),
	"ret":                together(func(w *warp, _ *instruction) { w.next = math.MaxInt32 }),
	"bar.sync":           barrier,
	"shfl.sync.bfly.b32": shuffle(func(lane int, by uint64) int { return lane ^ int(by) }),
	"shfl.sync.idx.b32":  shuffle(func(_ int, by uint64) int { return int(by) }),
	"mov.b64": each(func(w *warp, in *instruction, lane int) {
		w.arg(in, 0)[lane] = w.arg(in, 1)[lane] | w.registers[in.args[1].registers[1]][lane]<<32
	}),
	"red.global.max.s32": each(func(w *warp, in *instruction, lane int) {
		word := w.memory(w.address(in, 0, lane), 4, 4, true)
		put(word, uint64(max(int32(get(word)), int32(w.arg(in, 1)[lane]))))
	}),
	"bar.warp.sync griddepcontrol.wait griddepcontrol.launch_dependents fence.proxy.async.shared::cta wgmma.fence.sync.aligned " +
		"setmaxnreg.inc.sync.aligned.u32 setmaxnreg.dec.sync.aligned.u32": together(func(*warp, *instruction) {}),
}

//go:norace
func get(data []byte) (v uint64) {
	for i, b := range data {
		v |= uint64(b) << (8 * i)
	}
	return v
}

//go:norace
func put(data []byte, v uint64) {
	for i := range data {
		data[i] = byte(v >> (8 * i))
	}
}

var accessPattern = regexp.MustCompile(`^(ld|st)\.(global|shared)(?:\.nc)?(?:\.v\d)?\.[ub](\d+)$`)

// access is a load or a store of words of a size.
type access struct {
	loads, global bool
	size          int
}

//go:norace
func (a access) lane(w *warp, in *instruction, lane int) {
	address, values := 0, in.args[1].registers
	if a.loads {
		address, values = 1, in.args[0].registers
	}
	data := w.memory(w.address(in, address, lane), a.size*len(values), a.size*len(values), a.global)
	for i, r := range values {
		if word := data[i*a.size:][:a.size]; a.loads {
			w.registers[r][lane] = get(word)
		} else {
			put(word, w.registers[r][lane])
		}
	}
}

var stepsByName = func() map[string]step {
	all := map[string]step{}
	for names, f := range formulas {
		for name := range strings.FieldsSeq(names) {
			all[name] = f.step
		}
	}
	for _, table := range []map[string]step{steps, asyncSteps} {
		for names, s := range table {
			for name := range strings.FieldsSeq(names) {
				all[name] = s
			}
		}
	}
	return all
}()

func stepFor(op string) step {
	if m := accessPattern.FindStringSubmatch(op); m != nil {
		bits, _ := strconv.Atoi(m[3])
		return each(access{m[1] == "ld", m[2] == "global", bits / 8}.lane)
	} else if s := matrixStep(op); s != nil {
		return s
	}
	return stepsByName[op]
}
