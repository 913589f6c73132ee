package launch

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/backend/includes"
)

// MaxSource bounds each language's part of a source.
const MaxSource = 256 << 20

var (
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

const byteOrderMark = "\ufeff"

// Clean checks src and returns a copy in the form that back ends are promised,
// which shares no memory that the caller can change.
func Clean(src driver.Source) (*driver.Source, error) {
	if max(len(src.CUDA), len(src.CUDAModule), len(src.OpenCL), len(src.SPIRV)) > MaxSource {
		return nil, invalid("the source is larger than %d MiB", MaxSource>>20)
	}
	for _, text := range []*string{&src.CUDA, &src.OpenCL} {
		if strings.ContainsRune(*text, 0) {
			return nil, invalid("the source holds a NUL byte: it is binary, or was saved as UTF-16 rather than UTF-8")
		}
		*text = cleanText(*text)
	}
	if text := bytes.TrimRight(src.CUDAModule, "\x00"); len(text) > 0 && !slices.Contains(text, 0) {
		src.CUDAModule = []byte(cleanText(string(text)))
	} else {
		src.CUDAModule = bytes.Clone(src.CUDAModule)
	}
	for name, value := range src.Defines {
		if !identifier.MatchString(name) {
			return nil, invalid("the define %q is not a C identifier", name)
		}
		if strings.ContainsAny(value, "\r\n\x00") || strings.HasSuffix(strings.TrimSpace(value), `\`) {
			return nil, invalid("the value of the define %s is not a single line", name)
		}
	}
	src.SPIRV, src.Defines, src.Go = bytes.Clone(src.SPIRV), maps.Clone(src.Defines), maps.Clone(src.Go)
	src.Vector = nil
	return &src, nil
}

func cleanText(text string) string {
	text = strings.TrimPrefix(text, byteOrderMark)
	if strings.ContainsRune(text, '\r') {
		return lineEnds.Replace(text)
	}
	return text
}

// Key returns a name for what a device of the given language builds from src. It
// is empty if two equal sources may build differently: Go functions cannot be
// compared, and included files can change.
func Key(src *driver.Source, language driver.Language) string {
	if language == driver.Go || includes.Any(src.CUDA) || includes.Any(src.OpenCL) {
		return ""
	}
	h := sha256.New()
	for _, part := range [][]byte{[]byte(src.Name), []byte(src.CUDA), src.CUDAModule, []byte(src.OpenCL), src.SPIRV} {
		_, _ = fmt.Fprintf(h, "%d:", len(part))
		h.Write(part)
	}
	for _, name := range slices.Sorted(maps.Keys(src.Defines)) {
		_, _ = fmt.Fprintf(h, "%s=%s\n", name, src.Defines[name])
	}
	return string(h.Sum(nil))
}
