package opencl

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/driver"
)

// translationUnit returns the text to compile. Defines go in as lines because
// every vendor splits and unquotes -D options in a way of its own.
func translationUnit(src *driver.Source) string {
	var b strings.Builder
	b.WriteString("#line 1 \"<defines>\"\n")
	for _, name := range slices.Sorted(maps.Keys(src.Defines)) {
		// The comment and the blank line keep a value that opens a comment or
		// ends in a backslash from swallowing what follows.
		fmt.Fprintf(&b, "#define %s %s /**/\n\n", name, src.Defines[name])
	}
	fmt.Fprintf(&b, "#line 1 %s\n%s\n\n", quoteC(cmp.Or(src.Name, "<source>")), src.OpenCL)
	return b.String()
}

func quoteC(s string) string {
	b := []byte{'"'}
	for _, c := range []byte(strings.ToValidUTF8(s, "\uFFFD")) {
		switch {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c == '?': // It could start a trigraph.
			b = append(b, `\077`...)
		case c < ' ':
			b = append(b, ' ')
		default:
			b = append(b, c)
		}
	}
	return string(append(b, '"'))
}

var lineDirective = regexp.MustCompile(`^[ \t]*#[ \t]*line[ \t]+(\d+)(?:[ \t]+(".*"))?`)

// relocate applies the #line directives of text to the log of a compiler that
// ignored them, and called the whole of text unit.
func relocate(log, text, unit string) string {
	places := []string{""}
	file, number := unit, 1
	for line := range strings.Lines(text) {
		places = append(places, file+":"+strconv.Itoa(number))
		number++
		if m := lineDirective.FindStringSubmatch(line); m != nil {
			number, _ = strconv.Atoi(m[1])
			if name, err := strconv.Unquote(m[2]); err == nil {
				file = name
			}
		}
	}
	return regexp.MustCompile(`(?m)^`+regexp.QuoteMeta(unit)+`:\d+`).ReplaceAllStringFunc(log, func(place string) string {
		if n, err := strconv.Atoi(place[len(unit)+1:]); err == nil && 0 < n && n < len(places) {
			return places[n]
		}
		return place
	})
}
