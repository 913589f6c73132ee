package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A copy in a module of its own can reach nothing internal.
func TestACopyRunsOutsideTheCheckout(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip("the go tool is not installed")
	}
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(".")))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(checkout, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	run := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Stderr, cmd.Env = dir, t.Output(), append(os.Environ(), "GOPROXY=off")
		out, err := cmd.Output()
		require.NoError(t, err)
		return string(out)
	}
	module := strings.TrimSpace(run("list", "-m"))
	run("mod", "edit", "-module", "example.com/service", "-require", module+"@v0.0.0", "-replace", module+"="+checkout)
	require.Contains(t, run("run", ".", "-device", "cpu:0", "-n", "500", "-dim", "8", "-duration", "0"), "every answer agrees")
}
