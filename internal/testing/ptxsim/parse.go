package ptxsim

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// program is one kernel. Its operands are registers: a number is one that every thread starts with.
type program struct {
	closer
	code      []instruction
	params    []string
	registers map[string]int
	numbers   map[int]uint64
	// shared is the bytes that it declares.
	shared int
}

type instruction struct {
	text, op string
	// guard is the register of its predicate, or -1.
	guard   int
	negated bool
	args    []operand
	target  int
	run     step
}

// operand is a register, a list in braces, or an address with its offset.
type operand struct {
	registers []int
	offset    uint64
}

var (
	paramPattern   = regexp.MustCompile(`\.param \.\w+ (\w+)`)
	sharedPattern  = regexp.MustCompile(`words\[(\d+)\]`)
	operandPattern = regexp.MustCompile(`\{[^}]*\}|[^\s,]+`)
	labelPattern   = regexp.MustCompile(`^(\w+):(\s|$)`)
)

func parse(text string) (*program, error) {
	head, body, _ := strings.Cut(text, "{\n")
	p := &program{registers: map[string]int{}, numbers: map[int]uint64{}}
	for _, m := range paramPattern.FindAllStringSubmatch(head, -1) {
		p.params = append(p.params, m[1])
	}
	if m := sharedPattern.FindStringSubmatch(head); m != nil {
		words, _ := strconv.Atoi(m[1])
		p.shared = 4 * words
	}
	// A label may be used again in another scope, but then only for jumps back to it.
	labels, forward := map[string]int{}, map[int]string{}
	for statement := range strings.SplitSeq(body, ";") {
		statement = strings.TrimLeft(statement, "{} \n")
		for m := labelPattern.FindStringSubmatch(statement); m != nil; m = labelPattern.FindStringSubmatch(statement) {
			labels[m[1]], statement = len(p.code), strings.TrimLeft(statement[len(m[0]):], "{ \n")
		}
		if statement == "" || statement[0] == '.' {
			continue
		}
		in, rest := p.instruction(statement)
		if in.run = stepFor(in.op); in.run == nil {
			return nil, fmt.Errorf("unknown instruction: %s", statement)
		}
		var known bool
		if in.target, known = labels[rest]; !known && strings.HasPrefix(in.op, "bra") {
			forward[len(p.code)] = rest
		}
		p.code = append(p.code, in)
	}
	for at, label := range forward {
		p.code[at].target = labels[label]
	}
	return p, nil
}

func (p *program) instruction(text string) (in instruction, operands string) {
	in = instruction{text: text, guard: -1}
	if text[0] == '@' {
		var guard string
		guard, text, _ = strings.Cut(text[1:], " ")
		guard, in.negated = strings.CutPrefix(guard, "!")
		in.guard = p.register(guard)
	}
	in.op, operands, _ = strings.Cut(text, " ")
	for _, text := range operandPattern.FindAllString(operands, -1) {
		var o operand
		names, offset, _ := strings.Cut(strings.Trim(text, "{}[]"), "+")
		for name := range strings.SplitSeq(names, ", ") {
			o.registers = append(o.registers, p.register(name))
		}
		n, _ := strconv.ParseInt(offset, 10, 32)
		o.offset = uint64(n)
		in.args = append(in.args, o)
	}
	return in, operands
}

func (p *program) register(name string) int {
	if _, known := p.registers[name]; !known {
		if n, err := strconv.ParseInt(name, 0, 64); err == nil {
			p.numbers[len(p.registers)] = uint64(uint32(n))
		}
		p.registers[name] = len(p.registers)
	}
	return p.registers[name]
}
