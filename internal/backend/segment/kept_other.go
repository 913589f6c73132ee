//go:build !linux

package segment

import "github.com/troupe/troupe/internal/backend/pages"

// New returns size > 0 bytes of zeroed memory.
func New(size int) ([]byte, error) { return pages.Map(size) }

// Free releases a slice exactly as [New] returned it.
func Free(mem []byte) {
	_ = pages.Unmap(mem) // fails only for another slice
}
