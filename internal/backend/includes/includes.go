// Package includes tells whether C source depends on other files. No compiler that the back ends use says which
// files it has read, so what is built from such a source is neither cached nor shared.
package includes

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	splice = regexp.MustCompile(`(?:\\|\?\?/)[ \t]*\n`)
	// directive captures the file's name only if it stands in angle brackets.
	directive = regexp.MustCompile(`(?:(?:#|%:|\?\?=)(?:[ \t\f\v]|/\*(?:[^*]|\*+[^*/])*\*+/)*|__has_)(?:include|import|embed)\w*[\s(]*(?:<([^>\n]*)>)?`)
)

// Any reports whether text may read a file.
func Any(text string) bool { return len(files(text)) > 0 }

// Own reports whether text may read a file other than those in the compiler's own folders.
func Own(text string) bool {
	return slices.ContainsFunc(files(text), func(name string) bool { return !filepath.IsLocal(name) })
}

// files returns a name for each directive that reads a file, which is empty unless it stands in angle brackets.
func files(text string) (names []string) {
	// The patterns are slow over a model's kernels, which have none of their words.
	if strings.Contains(text, `\`) || strings.Contains(text, "??/") {
		text = splice.ReplaceAllString(text, "")
	}
	if !strings.Contains(text, "include") && !strings.Contains(text, "import") && !strings.Contains(text, "embed") {
		return nil
	}
	for _, m := range directive.FindAllStringSubmatch(text, -1) {
		names = append(names, m[1])
	}
	return names
}
