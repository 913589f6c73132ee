// Package shm is the channel through which a service gives its worker commands, in memory
// that both map. It exists on Linux only.
package shm
