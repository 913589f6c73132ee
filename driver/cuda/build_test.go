package cuda

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/diskcache"
	"github.com/troupe/troupe/internal/backend/nvrtc"
)

const storeN = `extern "C" __global__ void k(int *x) { *x = N; }`

var anyNVRTC = sync.OnceValues(func() (*nvrtc.Compiler, error) { return nvrtc.Load(13) })

func newBuilder(t *testing.T, dir string) builder {
	needNVRTC(t, anyNVRTC)
	return builder{cache: diskcache.New(dir), compiler: anyNVRTC}
}

func buildN(t *testing.T, b builder, n string) image {
	img, err := b.build(&driver.Source{CUDA: storeN, CUDAModule: testPTX, Defines: map[string]string{"N": n}}, 80)
	require.NoError(t, err)
	require.Contains(t, img.ptx, n)
	require.NoError(t, checkCubin(img.code))
	return img
}

func TestCacheIsUsedAndKeyedOnDefines(t *testing.T) {
	b := newBuilder(t, t.TempDir())
	first := buildN(t, b, "12345")
	buildN(t, b, "54321")
	assert.Equal(t, first, buildN(t, b, "12345"))

	job := nvrtc.Job{Text: "does not compile", Arch: 80}
	b.cache.Put(cacheKey(needNVRTC(t, anyNVRTC), job), []byte("ptx\x00cu\x00bin"))
	out, err := b.compile(job)
	require.NoError(t, err)
	assert.Equal(t, nvrtc.Output{PTX: []byte("ptx"), Cubin: []byte("cu\x00bin")}, out)
	job.Arch = 90
	_, err = b.compile(job)
	assert.ErrorIs(t, err, driver.ErrInvalid)
}

func TestBrokenCacheDoesNoHarm(t *testing.T) {
	dir := t.TempDir()
	want := buildN(t, newBuilder(t, dir), "12345")
	var entry string
	require.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		entry = path
		return os.Truncate(path, 100)
	}))
	require.NotEmpty(t, entry)
	assert.Equal(t, want, buildN(t, newBuilder(t, dir), "12345"))
	// Not even root can write under a file.
	assert.Equal(t, want, buildN(t, newBuilder(t, filepath.Join(entry, "cache")), "12345"))
}

func TestEditedHeaderIsRebuilt(t *testing.T) {
	b, dir := newBuilder(t, t.TempDir()), t.TempDir()
	src := &driver.Source{Name: filepath.Join(dir, "k.cu"), CUDA: "#include \"n.h\"\n" + storeN}
	for _, n := range []string{"12345", "54321"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "n.h"), []byte("#define N "+n+"\n"), 0o600))
		img, err := b.build(src, 80)
		require.NoError(t, err)
		assert.Contains(t, img.ptx, n)
	}
}

func TestModulesNeedNoCompiler(t *testing.T) {
	b := builder{compiler: func() (*nvrtc.Compiler, error) { return nil, driver.Errorf(driver.ErrUnavailable, "absent") }}
	img, err := b.build(&testSource, 90)
	require.NoError(t, err)
	assert.Equal(t, string(testPTX), img.ptx)
	_, err = b.build(&driver.Source{CUDA: storeN}, 90)
	assert.ErrorIs(t, err, driver.ErrUnavailable)
	_, err = b.build(&driver.Source{OpenCL: "kernel void k() {}"}, 90)
	assert.ErrorIs(t, err, driver.ErrUnsupported)
}
