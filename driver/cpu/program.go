package cpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/funcid"
)

// registry holds the distinct functions given to [Driver] under each name.
type registry map[string][]any

func register(sets []driver.Funcs) registry {
	r := registry{}
	for _, funcs := range sets {
		for name, fn := range funcs {
			same := func(old any) bool {
				return funcid.Identical(old, fn) || funcid.Check(funcid.Of(old), funcid.Of(fn)) == nil
			}
			if fn != nil && !slices.ContainsFunc(r[name], same) {
				r[name] = append(r[name], fn)
			}
		}
	}
	return r
}

type program struct {
	own map[string]*kernel
	// wanted describes the source's functions that are in another process.
	wanted     map[string]funcid.ID
	registered registry
	foreign    bool // the source has no Go part
}

func (d *device) Compile(src *driver.Source) (driver.Program, error) {
	if err := d.err(); err != nil {
		return nil, err
	}
	if len(src.Vector) > 0 {
		return newCompiled(src.Vector)
	}
	if len(src.Go) == 0 && len(d.registered) == 0 {
		return nil, driver.Errorf(driver.ErrUnsupported,
			"the CPU back end runs Go functions and the source has none: set Source.Go, or choose a device that builds CUDA or OpenCL")
	}
	p := &program{own: make(map[string]*kernel, len(src.Go)), wanted: map[string]funcid.ID{}, registered: d.registered, foreign: len(src.Go) == 0}
	var log []string
	for _, name := range slices.Sorted(maps.Keys(src.Go)) {
		if id, described := src.Go[name].(funcid.ID); described || src.Go[name] == nil {
			p.wanted[name] = id
			continue
		}
		k, err := newKernel(name, src.Go[name])
		if err != nil {
			log = append(log, err.Error())
		}
		p.own[name] = k
	}
	if log != nil {
		return nil, wrongForm(log...)
	}
	return p, nil
}

func wrongForm(log ...string) error {
	return &driver.Error{Class: driver.ErrInvalid, Err: &driver.CompileError{Log: strings.Join(log, "\n") + "\n" + form}}
}

func (p *program) Kernel(name string) (driver.Kernel, error) {
	if k := p.own[name]; k != nil {
		return k, nil
	}
	want := p.wanted[name]
	if name == probeName && want == (funcid.ID{}) {
		return checked(name, probe)
	}
	if len(p.registered[name]) == 0 {
		class := driver.ErrInvalid
		if p.foreign {
			class = driver.ErrUnsupported
		}
		return nil, driver.Errorf(class, "no Go function for kernel %q; %s", name, p.known())
	}
	return p.registered.kernel(name, want)
}

// kernel returns the function of a name that is registered. Unless want is zero, it
// must be that one.
func (r registry) kernel(name string, want funcid.ID) (driver.Kernel, error) {
	funcs := r[name]
	if len(funcs) > 1 {
		return nil, driver.Errorf(driver.ErrInvalid, "cpu.Driver was given %d different functions for kernel %q", len(funcs), name)
	}
	if want != (funcid.ID{}) {
		if err := funcid.Check(want, funcid.Of(funcs[0])); err != nil {
			return nil, driver.Errorf(driver.ErrInvalid, "kernel %q: %v", name, err)
		}
	}
	return checked(name, funcs[0])
}

// checked is newKernel with an error fit for the caller.
func checked(name string, fn any) (driver.Kernel, error) {
	k, err := newKernel(name, fn)
	if err != nil {
		return nil, wrongForm(err.Error())
	}
	return k, nil
}

func (p *program) known() string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(p.own)), maps.Keys(p.registered))
	if len(names) == 0 {
		return "put one in Source.Go or, in a worker or on a node, pass it to cpu.Driver there"
	}
	slices.Sort(names)
	return fmt.Sprintf("the kernels are %q", slices.Compact(names))
}

func (*program) Close() error { return nil }
