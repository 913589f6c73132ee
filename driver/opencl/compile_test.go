package opencl

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/diskcache"
)

func TestParameters(t *testing.T) {
	const code = `
typedef float real;
typedef uint4 quad;
typedef struct { char tag; long count; float3 at; } Padded;
struct Large { int v[75]; };
typedef struct Hidden Hidden;
kernel __attribute__((reqd_work_group_size(4, 2, 1)))
void k(global const float *a, constant uchar4 *b, global real *c, global quad *d, global Hidden *e,
       global void *f, local int *g, unsigned int h, long i, float3 j, real l, Padded m, struct Large n,
       signed char o) {}`
	const integer, float = driver.NumberInteger, driver.NumberFloat
	want := []driver.Param{
		{Name: "a", Kind: driver.ArgBuffer, Number: float, Elem: 4},
		{Name: "b", Kind: driver.ArgBuffer, Number: integer, Elem: 1},
		{Name: "c", Kind: driver.ArgBuffer, Number: float, Elem: 4},
		{Name: "d", Kind: driver.ArgBuffer, Number: integer, Elem: 4},
		{Name: "e", Kind: driver.ArgBuffer},
		{Name: "f", Kind: driver.ArgBuffer},
		{Name: "g", Kind: driver.ArgLocal},
		{Name: "h", Kind: driver.ArgValue, Size: 4, Number: integer},
		{Name: "i", Kind: driver.ArgValue, Size: 8, Number: integer},
		{Name: "j", Kind: driver.ArgValue, Size: 16, Number: float, Elem: 4, Row: 12, Stride: 16},
		{Name: "l", Kind: driver.ArgValue, Size: 4, Number: float},
		{Name: "m", Kind: driver.ArgValue, Size: 32},
		{Name: "n", Kind: driver.ArgValue, Size: 300},
		{Name: "o", Kind: driver.ArgValue, Size: 1, Number: integer},
	}
	eachDevice(t, func(r rig) {
		info := r.kernel(code).Info()
		assert.Equal(r, [3]int{4, 2, 1}, info.Group)
		var got []driver.Param
		for _, p := range info.Params {
			assert.NotEmpty(r, p.Type)
			p.Type = ""
			got = append(got, p)
		}
		assert.Equal(r, want, got)
	})
}

func TestImagesAndSamplersAreRefused(t *testing.T) {
	eachDevice(t, func(r rig) {
		p := r.compile(driver.Source{OpenCL: `
typedef sampler_t Sampler;
kernel void image(read_only image2d_t picture) {}
kernel void sampler(sampler_t how) {}
kernel void hidden(Sampler alias) {}
kernel void k(global int *x) { *x = 1; }`})
		for name, param := range map[string]string{"image": "picture", "sampler": "how", "hidden": "alias"} {
			_, err := p.Kernel(name)
			assert.ErrorIs(r, err, driver.ErrUnsupported)
			assert.ErrorContains(r, err, param)
		}
		assert.EqualValues(r, 1, r.first(r.entry(p)))
	})
}

func TestDefinesStayText(t *testing.T) {
	eachDevice(t, func(r rig) {
		p := r.compile(driver.Source{
			Name:    "a \"b\"\\c??/\n.cl",
			OpenCL:  `kernel void k(global int *x) { EMPTY TYPE n = sizeof(TEXT); *x = n * (SUM); }`,
			Defines: map[string]string{"A": `\`, "B": "/*", "EMPTY": "", "SUM": "1 + 9 // ten", "TEXT": `"a -D 'b'"`, "TYPE": "unsigned int"},
		})
		assert.EqualValues(r, 90, r.first(r.entry(p)))
	})
}

func TestBuildLogHasTheUsersNameAndLine(t *testing.T) {
	eachDevice(t, func(r rig) {
		_, err := r.ctx.Compile(&driver.Source{
			Name: "my blur.cl", Defines: map[string]string{"A": "1", "B": "2"},
			OpenCL: "kernel void k(global int *x) {\n\n*x = nowhere;\n}",
		})
		require.ErrorIs(r, err, driver.ErrInvalid)
		build, ok := errors.AsType[*driver.CompileError](err)
		require.True(r, ok)
		assert.Contains(r, build.Log, "my blur.cl:3:")
		assert.Contains(r, build.Log, "nowhere")

		_, err = r.ctx.Compile(&driver.Source{OpenCL: "kernel void k() {}\x00 rest"})
		assert.ErrorContains(r, err, "NUL")
	})
}

const cachedCode = `typedef struct { int a, b, c; } S;
kernel void k(global int *x) { *x = N; }
kernel void other(S s) {}`

func cachedSource(n int) driver.Source {
	return driver.Source{OpenCL: cachedCode, Defines: map[string]string{"N": fmt.Sprint(n)}}
}

func (r rig) cacheKey(src driver.Source) string {
	return diskcache.Key(cacheFormat, r.ctx.compiler, buildOptions, translationUnit(&src))
}

func TestCacheGivesBinaryAndParameters(t *testing.T) {
	eachDevice(t, func(r rig) {
		r.ctx.cache = diskcache.New(r.TempDir())
		r.compile(cachedSource(1))
		assert.EqualValues(r, 2, r.first(r.entry(r.compile(cachedSource(2)))), "defines are part of the key")

		// Only a program that comes from the cache can give the other's result.
		entry, ok := r.ctx.cache.Get(r.cacheKey(cachedSource(1)))
		require.True(r, ok)
		r.ctx.cache.Put(r.cacheKey(cachedSource(3)), entry)
		p := r.compile(cachedSource(3))
		assert.EqualValues(r, 1, r.first(r.entry(p)))
		other, err := p.Kernel("other")
		require.NoError(r, err)
		assert.Equal(r, 12, other.Info().Params[0].Size)
	})
}

func TestBadCacheDoesNoHarm(t *testing.T) {
	eachDevice(t, func(r rig) {
		dir, src := r.TempDir(), cachedSource(1)
		r.ctx.cache = diskcache.New(dir)
		r.compile(src)
		files, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(r, err)
		require.Len(r, files, 1)
		good, err := os.ReadFile(files[0])
		require.NoError(r, err)

		require.NoError(r, os.WriteFile(files[0], good[:len(good)/2], 0o600))
		assert.EqualValues(r, 1, r.first(r.entry(r.compile(src))), "cut")
		_, ok := r.ctx.cache.Get(r.cacheKey(src))
		assert.True(r, ok, "the entry is repaired")

		var refused bytes.Buffer
		require.NoError(r, gob.NewEncoder(&refused).Encode(cacheEntry{Binary: bytes.Repeat([]byte("no binary "), 20)}))
		r.ctx.cache.Put(r.cacheKey(src), refused.Bytes())
		assert.EqualValues(r, 1, r.first(r.entry(r.compile(src))), "refused by the driver")

		// Not even root can write below a file.
		r.ctx.cache = diskcache.New(filepath.Join(files[0], "cache"))
		assert.EqualValues(r, 1, r.first(r.entry(r.compile(src))), "not writable")
	})
}

func TestIncludedFilesAreReadAfresh(t *testing.T) {
	eachDevice(t, func(r rig) {
		r.ctx.cache = diskcache.New(r.TempDir())
		header := filepath.Join(r.TempDir(), "n.h")
		code := fmt.Sprintf("#include %q\nkernel void k(global int *x) { *x = N; }", filepath.ToSlash(header))
		for n := range int32(2) {
			require.NoError(r, os.WriteFile(header, fmt.Appendf(nil, "#define N %d\n", n), 0o600))
			assert.Equal(r, n, r.first(r.kernel(code)))
		}
	})
}

func TestRelocate(t *testing.T) {
	text := translationUnit(&driver.Source{
		Name: `why "so"?.cl`, Defines: map[string]string{"A": "1"}, OpenCL: "one\ntwo\n#line 40 \"other.cl\"\nforty",
	})
	assert.Equal(t,
		"<defines>:1:9: a\nwhy \"so\"?.cl:2:1: b\nother.cl:40:1: c\n<kernel>:99:1: d",
		relocate("<kernel>:2:9: a\n<kernel>:6:1: b\n<kernel>:8:1: c\n<kernel>:99:1: d", text, "<kernel>"))
}

func TestKernelWithoutParameters(t *testing.T) {
	eachDevice(t, func(r rig) {
		k := r.kernel(`kernel void k(void) {}`)
		assert.Empty(r, k.Info().Params)
		assert.NoError(r, r.stream().run(launch(k, 1)))
	})
}

func TestTooMuchLocalMemoryIsRefused(t *testing.T) {
	eachDevice(t, func(r rig) {
		if !r.ctx.info.Software {
			r.Skip("it is the driver's to refuse")
		}
		code := `kernel void k(global int *x) { local int s[WORDS]; s[x[0]] = 1; barrier(CLK_LOCAL_MEM_FENCE); x[1] = s[x[2]]; }`
		build := func(words int) (driver.Kernel, error) {
			return r.compile(driver.Source{OpenCL: code, Defines: map[string]string{"WORDS": strconv.Itoa(words)}}).Kernel("k")
		}
		small, err := build(64)
		require.NoError(r, err)
		if small.Info().LocalMemory == 0 && strings.Contains(r.ctx.info.Version, "Portable Computing Language 5") {
			r.Skip("PoCL 5 reports no kernel's local memory")
		}
		_, err = build(r.ctx.info.Limits.LocalMemory/4 + 1)
		assert.ErrorIs(r, err, driver.ErrUnsupported)
		assert.ErrorContains(r, err, "local memory")
	})
}
