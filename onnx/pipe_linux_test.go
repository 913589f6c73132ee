package onnx_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/troupe/troupe/driver/cpu"
	"github.com/troupe/troupe/onnx"
)

func TestLoadFromAPipe(t *testing.T) {
	r, dir := rotations{layers: 2, width: 128}, t.TempDir()
	data, err := os.ReadFile(r.write(t, dir, "embedded"))
	require.NoError(t, err)
	pipe, written := filepath.Join(dir, "pipe"), make(chan error, 1)
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	go func() { written <- os.WriteFile(pipe, data, 0o600) }()
	net, err := onnx.Load(pipe)
	require.NoError(t, err)
	require.NoError(t, <-written)
	r.check(t, build(t, openSession(t, cpu.Driver()), net))
}
