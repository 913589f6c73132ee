package includes

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDirectives(t *testing.T) {
	type reads struct{ any, own bool }
	none, compilers, own := reads{}, reads{any: true}, reads{any: true, own: true}
	for text, want := range map[string]reads{
		"int include_pad; // include":           none,
		"#define A 1\ninclude();":               none,
		"#\nimport();":                          none,
		"#include <cuda_fp16.h>":                compilers,
		" #\t/* x\n */ include <cuda/array>":    compilers,
		"#em\\\nbed <a>":                        compilers,
		`#include "mine.h"`:                     own,
		"#include <a.h>\n#include \"mine.h\"":   own,
		"#include </abs/mine.h>":                own,
		"#include <../mine.h>":                  own,
		"# /* x\n */ include HEADER":            own,
		"#inc\\\nlude \"mine.h\"":               own,
		"#inc\\ \nlude \"mine.h\"":              own,
		"??=inc??/\nlude \"mine.h\"":            own,
		"#/**/if 1\n#include A\n/**/include<a>": own,
		`%:import "mine.h"`:                     own,
		`#embed "table.bin"`:                    own,
		`#if __has_include("mine.h")`:           own,
		`#if __has_embed("table.bin")`:          own,
	} {
		assert.Equal(t, want, reads{Any(text), Own(text)}, text)
	}
}
