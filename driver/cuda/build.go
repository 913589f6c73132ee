package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/diskcache"
	"github.com/troupe/troupe/internal/backend/includes"
	"github.com/troupe/troupe/internal/backend/nvrtc"
)

// builder turns sources into images. It needs no device.
type builder struct {
	cache diskcache.Cache
	// compiler loads NVRTC on first use.
	compiler func() (*nvrtc.Compiler, error)
}

func (b builder) build(src *driver.Source, arch int) (image, error) {
	if len(src.CUDAModule) > 0 && (len(src.Defines) == 0 || src.CUDA == "") {
		return readImage(src.CUDAModule)
	}
	if src.CUDA == "" {
		return image{}, driver.Errorf(driver.ErrUnsupported, "the source has no CUDA C, PTX, cubin or fatbin")
	}
	out, err := b.compile(nvrtc.Job{Name: src.Name, Text: src.CUDA, Defines: src.Defines, Arch: arch})
	if err != nil {
		return image{}, err
	}
	if len(out.Cubin) == 0 {
		return ptxImage(string(out.PTX)), nil
	}
	return image{code: out.Cubin, ptx: string(out.PTX)}, nil
}

func (b builder) compile(job nvrtc.Job) (nvrtc.Output, error) {
	c, err := b.compiler()
	if shared, ok := errors.AsType[*driver.Error](err); ok {
		err = new(*shared) // the caller fills it in
	}
	if err != nil {
		return nvrtc.Output{}, err
	}
	if includes.Own(job.Text) {
		return c.Compile(job)
	}
	key := cacheKey(c, job)
	if entry, ok := b.cache.Get(key); ok {
		// Cloning aligns the cubin.
		ptx, cubin, _ := bytes.Cut(entry, []byte{0})
		return nvrtc.Output{PTX: ptx, Cubin: bytes.Clone(cubin)}, nil
	}
	out, err := c.Compile(job)
	if err == nil {
		b.cache.Put(key, bytes.Join([][]byte{out.PTX, out.Cubin}, []byte{0}))
	}
	return out, err
}

func cacheKey(c *nvrtc.Compiler, job nvrtc.Job) string {
	// A toolkit that is upgraded in place replaces all its headers.
	headers := ""
	if c.Include != "" {
		if info, err := os.Stat(filepath.Join(c.Include, "cuda_runtime_api.h")); err == nil {
			headers = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	compiler := fmt.Sprintf("nvrtc %d.%d", c.Major, c.Minor)
	return diskcache.Key(append([]string{compiler, headers, job.Name, job.Text}, c.Options(job)...)...)
}
