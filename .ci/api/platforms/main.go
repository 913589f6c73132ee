// Command platforms type-checks the whole module, without cgo, for each GOOS/GOARCH
// that it is given. It reads source, and so takes a fraction of a cross-build's time.
//
//	go run -C .ci/api ./platforms darwin/arm64
package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	for _, platform := range os.Args[1:] {
		if err := check(platform); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", platform, err)
			os.Exit(1)
		}
	}
}

func check(platform string) error {
	goos, goarch, _ := strings.Cut(platform, "/")
	all, err := packages.Load(&packages.Config{
		Dir:  "../..",
		Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps | packages.NeedTypes | packages.NeedSyntax,
		Env:  append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0", "GOFLAGS="),
	}, "./...")
	if err != nil {
		return err
	}
	if n := packages.PrintErrors(all); n > 0 || len(all) == 0 {
		return fmt.Errorf("%d errors in %d packages", n, len(all))
	}
	return nil
}
