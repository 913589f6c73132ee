package cuda

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/native"
	"github.com/troupe/troupe/internal/backend/sigguard"
	compiled "github.com/troupe/troupe/internal/compile/kernel"
)

// Values of CUjit_option and CUfunction_attribute.
const (
	jitErrorLog     = 5
	jitErrorLogSize = 6

	funcMaxThreads       = 0
	funcStaticShared     = 1
	funcMaxDynamicShared = 8
	funcClusterMustBeSet = 10
	funcClusterWidth     = 11
)

type program struct {
	ctx    *context
	module uintptr
	// library, if set, owns the module.
	library uintptr
	// code stays alive, since a driver that loads lazily may come back to it.
	code []byte
	// entries is nil if there is no PTX to read.
	entries map[string]ptxEntry
	prints  bool
}

func (c *context) Compile(src *driver.Source) (driver.Program, error) {
	img, err := c.builder.build(src, c.device.arch)
	if err != nil {
		return nil, err
	}
	p := &program{ctx: c, code: img.code, prints: img.prints()}
	// Loading PTX runs the driver's own compiler.
	if sigguard.Do(func() {
		err = c.do(func() error { return p.load(src.Name == compiled.Name && strings.HasPrefix(img.ptx, ".version")) })
	}); err != nil {
		return nil, err
	}
	if img.ptx != "" {
		p.entries = ptxEntries(img.ptx)
	}
	return p, nil
}

// loadsLazily reports whether a library goes only to the contexts that ask for it, and not to other cards too.
func (cu *api) loadsLazily() bool {
	const lazy = 2
	var mode int32
	return cu.moduleLoadingMode.do(uintptr(unsafe.Pointer(&mode))) == nil && mode == lazy
}

// loadLibrary lets several threads compile at once, which loading a module does not.
func (p *program) loadLibrary() error {
	cu := p.ctx.cu
	if err := cu.libraryLoad.do(uintptr(unsafe.Pointer(&p.library)), uintptr(unsafe.Pointer(&p.code[0])), 0, 0, 0, 0, 0, 0); err != nil {
		return err
	}
	err := cu.libraryGetModule.do(uintptr(unsafe.Pointer(&p.module)), p.library)
	if err != nil {
		_ = cu.libraryUnload.do(p.library) // err says more
	}
	return err
}

// load takes one of the many kernels of tensor operations, or else one that may have a mistake to report.
func (p *program) load(many bool) error {
	if many && p.ctx.cu.loadsLazily() {
		return p.loadLibrary()
	}
	log := make([]byte, 16<<10)
	var pins runtime.Pinner
	pins.Pin(&log[0])
	defer pins.Unpin()
	options := [...]int32{jitErrorLog, jitErrorLogSize}
	values := [...]uintptr{addressOf(log), uintptr(len(log))}
	err := p.ctx.cu.moduleLoad.do(uintptr(unsafe.Pointer(&p.module)), uintptr(unsafe.Pointer(&p.code[0])),
		uintptr(len(options)), uintptr(unsafe.Pointer(&options)), uintptr(unsafe.Pointer(&values)))
	if e, ok := errors.AsType[*driver.Error](err); ok && errors.Is(e, driver.ErrInvalid) {
		text, _, _ := bytes.Cut(log, []byte{0})
		e.Err = &driver.CompileError{Log: cmp.Or(string(text), e.Text)}
	}
	return err
}

func (p *program) Close() error {
	c := p.ctx
	if p.library == 0 {
		return c.release(func() error { return cmp.Or(c.chains.forget(c.cu), c.cu.moduleUnload.do(p.module)) })
	}
	// A library is the process's, and would outlive a context that can no longer be bound.
	defer c.hold().unbind()
	return cmp.Or(c.release(func() error { return c.chains.forget(c.cu) }), unlessLost(c.cu.libraryUnload.do(p.library)))
}

type kernel struct {
	handle uintptr
	info   driver.KernelInfo
	// alone is set if the kernel must not be launched in a [chain].
	alone bool
	// prints is set unless the kernel certainly does not.
	prints bool
	// early is set if it may start before another such kernel has ended.
	early bool
}

func (k *kernel) Info() driver.KernelInfo { return k.info }

func (p *program) Kernel(name string) (driver.Kernel, error) {
	k := new(kernel)
	err := p.ctx.do(func() error {
		symbol, err := p.symbol(name)
		if err != nil {
			return err
		}
		get, text := &p.ctx.cu.moduleGetFunction, append([]byte(symbol), 0)
		r := result(get.Call(uintptr(unsafe.Pointer(&k.handle)), p.module, uintptr(unsafe.Pointer(&text[0]))))
		if r == notFound || strings.Contains(symbol, "\x00") {
			return driver.Errorf(driver.ErrInvalid, "no kernel %q; one that is not extern \"C\" needs its mangled name here", name)
		}
		if r != success {
			return get.failure(r)
		}
		entry, readable := p.entries[symbol]
		k.prints = p.prints && (!readable || entry.calls())
		k.early = strings.Contains(entry.body, earlyMark) && p.ctx.cu.addEdges.Proc != 0
		return cmp.Or(p.readLimits(k), p.readParams(k, symbol))
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

// symbol resolves name among the module's kernels, where they can be listed.
func (p *program) symbol(name string) (string, error) {
	cu := p.ctx.cu
	if p.entries != nil {
		return resolve(name, slices.Collect(maps.Keys(p.entries)))
	}
	if cu.moduleCountFunctions.Proc == 0 || cu.moduleListFunctions.Proc == 0 || cu.funcGetName.Proc == 0 {
		return name, nil
	}
	var n uint32
	if err := cu.moduleCountFunctions.do(uintptr(unsafe.Pointer(&n)), p.module); err != nil {
		return "", err
	}
	handles, symbols := make([]uintptr, n), make([]string, n)
	if n > 0 {
		if err := cu.moduleListFunctions.do(uintptr(unsafe.Pointer(&handles[0])), uintptr(n), p.module); err != nil {
			return "", err
		}
	}
	for i, handle := range handles {
		var text uintptr
		if err := cu.funcGetName.do(uintptr(unsafe.Pointer(&text)), handle); err != nil {
			return "", err
		}
		symbols[i] = native.String(text)
	}
	return resolve(name, symbols)
}

// readLimits also opts the kernel in to all of the device's shared memory. Only
// what a launch asks for is set aside.
func (p *program) readLimits(k *kernel) error {
	cu := p.ctx.cu
	var threads, static, dynamic, clustered, clusterWidth int32
	err := cmp.Or(
		cu.funcGetAttribute.do(uintptr(unsafe.Pointer(&threads)), funcMaxThreads, k.handle),
		cu.funcGetAttribute.do(uintptr(unsafe.Pointer(&static)), funcStaticShared, k.handle),
		cu.funcGetAttribute.do(uintptr(unsafe.Pointer(&dynamic)), funcMaxDynamicShared, k.handle),
		cu.funcGetAttribute.do(uintptr(unsafe.Pointer(&clustered)), funcClusterMustBeSet, k.handle),
		cu.funcGetAttribute.do(uintptr(unsafe.Pointer(&clusterWidth)), funcClusterWidth, k.handle),
	)
	// A cluster's shape is an attribute of a node, and would stay for the kernels that follow. An early
	// start is one of an edge.
	k.alone = clustered != 0 || clusterWidth != 0 || k.early
	k.info.PooledLocal, k.info.GroupThreads, k.info.LocalMemory = true, int(threads), int(static)
	if room := p.ctx.device.info.Limits.LocalMemory - int(static); err == nil && room > int(dynamic) {
		return cu.funcSetAttribute.do(k.handle, funcMaxDynamicShared, uintptr(room))
	}
	return err
}

func (p *program) readParams(k *kernel, symbol string) (err error) {
	described := false
	if entry, ok := p.entries[symbol]; ok {
		k.info.Group = entry.group()
		k.info.Params, described = entry.signature()
	}
	switch {
	case described:
	case p.ctx.cu.funcGetParamInfo.Proc == 0:
		k.info.Opaque = true
	default:
		k.info.Params, err = paramSizes(p.ctx.cu, k.handle)
	}
	addTypes(k.info.Params, symbol)
	return err
}

func paramSizes(cu *api, handle uintptr) (params []driver.Param, err error) {
	for {
		var offset, size uintptr
		get := &cu.funcGetParamInfo
		r := result(get.Call(handle, uintptr(len(params)), uintptr(unsafe.Pointer(&offset)), uintptr(unsafe.Pointer(&size))))
		if r == invalidValue { // past the last
			return params, nil
		}
		if r != success {
			return nil, get.failure(r)
		}
		p := driver.Param{Size: int(size)}
		if size != 8 { // so not a pointer
			p.Kind = driver.ArgValue
		}
		params = append(params, p)
	}
}
