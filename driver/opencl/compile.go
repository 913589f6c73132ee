package opencl

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/gob"
	"strings"
	"unsafe"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/diskcache"
	"github.com/troupe/troupe/internal/backend/includes"
	"github.com/troupe/troupe/internal/backend/sigguard"
)

const (
	// Warnings are off because nobody reads the log of a good build, and
	// compilers count them aloud on standard error.
	plainOptions = "-w"
	buildOptions = plainOptions + " -cl-kernel-arg-info"
	// cacheFormat changes with cacheEntry, and with how signatures are read.
	cacheFormat = "opencl 2"
)

// cacheEntry has the signatures because a binary need not reveal them.
type cacheEntry struct {
	Binary     []byte
	Signatures map[string]signature
}

func (c *context) Compile(src *driver.Source) (driver.Program, error) {
	if src.OpenCL == "" {
		return nil, driver.Errorf(driver.ErrUnsupported, "the source has no OpenCL C")
	}
	if strings.ContainsRune(src.OpenCL, 0) {
		// Some drivers would stop reading there and build what came before.
		return nil, compileError("the source holds a NUL byte; it must be UTF-8 text")
	}
	if err := c.err(); err != nil {
		return nil, err
	}
	p := &program{ctx: c, kernels: make(map[string]*kernel)}
	var err error
	sigguard.Do(func() { err = p.compile(translationUnit(src)) })
	if err != nil {
		return nil, c.diagnose(err)
	}
	return p, nil
}

func (p *program) compile(text string) error {
	c := p.ctx
	if includes.Any(text) {
		// NVIDIA's own cache does not look at included files either.
		return p.fromSource(text + "// " + rand.Text() + "\n")
	}
	if c.cache == diskcache.New("") {
		return p.fromSource(text) // Merely asking PoCL for a binary takes long.
	}
	key := diskcache.Key(cacheFormat, c.compiler, buildOptions, text)
	if data, ok := c.cache.Get(key); ok && p.fromCache(data) {
		return nil
	}
	if err := p.fromSource(text); err != nil {
		return err
	}
	var data bytes.Buffer
	if binary := p.binary(); binary != nil && gob.NewEncoder(&data).Encode(cacheEntry{binary, p.signatures}) == nil {
		c.cache.Put(key, data.Bytes())
	}
	return nil
}

// fromSource builds text. When asked to describe parameters, NVIDIA's compiler
// gives its own assembler bad code for a kernel that has none. Such a source is
// built again without, which leaves the checking of arguments to the driver.
func (p *program) fromSource(text string) (err error) {
	c := p.ctx
	p.handle, err = c.buildSource(text, buildOptions)
	if err != nil && strings.Contains(err.Error(), "Parsing error near '}'") {
		p.handle, err = c.buildSource(text, plainOptions)
	}
	if err != nil {
		return err
	}
	if p.signatures, err = c.readSignatures(p.handle, text); err != nil {
		_ = c.cl.releaseProgram.call(p.handle)
	}
	return err
}

// fromCache reports whether the driver accepted the entry.
func (p *program) fromCache(data []byte) bool {
	c := p.ctx
	var entry cacheEntry
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&entry) != nil || len(entry.Binary) == 0 {
		return false
	}
	binary, size := &entry.Binary[0], len(entry.Binary)
	h, err := c.cl.createProgramWithBinary.create(c.handle, 1, uintptr(unsafe.Pointer(&c.id)),
		uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&binary)), 0)
	if err != nil || c.build(h, "", buildOptions) != nil {
		return false
	}
	p.handle, p.signatures = h, entry.Signatures
	return true
}

// binary returns nil if the driver has none to give.
func (p *program) binary() []byte {
	get := &p.ctx.cl.getProgramInfo
	var err error
	size := query[int](&err, get, p.handle, clProgramBinarySizes)
	if err != nil || size == 0 {
		return nil
	}
	binary := make([]byte, size)
	first := &binary[0]
	if get.call(p.handle, clProgramBinaries, unsafe.Sizeof(first), uintptr(unsafe.Pointer(&first)), 0) != nil {
		return nil
	}
	return binary
}

func (c *context) buildSource(text, options string) (handle, error) {
	first := cString(text)
	h, err := c.cl.createProgramWithSource.create(c.handle, 1, uintptr(unsafe.Pointer(&first)), 0)
	if err != nil {
		return 0, err
	}
	return h, c.build(h, text, options)
}

// build releases the program if it fails. text is its source, if it has one.
func (c *context) build(program handle, text, options string) error {
	err := c.cl.buildProgram.call(program, 1, uintptr(unsafe.Pointer(&c.id)), uintptr(unsafe.Pointer(cString(options))), 0, 0)
	if err == nil {
		return nil
	}
	// NVIDIA reports what its assembler refuses as an invalid binary.
	if code := status(detail(err).Code); code == buildProgramFailure || code == invalidBinary {
		var unread error
		log := queryString(&unread, &c.cl.getProgramBuildInfo, program, c.id, clProgramBuildLog)
		err = compileError(cmp.Or(relocate(log, text, c.unitName()), err.Error()))
	}
	_ = c.cl.releaseProgram.call(program)
	return err
}

// unitName is what the compiler calls the source, if it ignores #line.
func (d *device) unitName() string {
	if d.platformName == oclgrind {
		return "input.cl"
	}
	return "<kernel>"
}

func compileError(log string) error {
	return &driver.Error{Class: driver.ErrInvalid, Err: &driver.CompileError{Log: log}}
}
