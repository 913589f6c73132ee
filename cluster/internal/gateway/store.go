package gateway

import (
	"context"
	"crypto/sha256"
	"sync"

	"github.com/troupe/troupe/cluster/internal/convert"
	"github.com/troupe/troupe/cluster/internal/pb"
	"github.com/troupe/troupe/driver"
	"github.com/troupe/troupe/internal/graph/ir"
)

// store holds graphs, code and constants by their hashes, for all of a node's devices
// and clients, for as long as a loaded graph refers to them.
type store struct {
	limit int

	mu    sync.Mutex
	blobs map[key]*blob
	held  int
}

type key struct {
	hash convert.Hash
	size int
}

type blob struct {
	key
	users int
	// data is nil until it has come. Meanwhile coming is set if someone is receiving it,
	// and is closed when that ends.
	data   []byte
	coming chan struct{}
}

// claim keeps some blobs in the store.
type claim struct {
	store *store
	blobs []*blob
}

func newStore(limit int) *store { return &store{limit: limit, blobs: map[key]*blob{}} }

func (s *store) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held
}

// take counts size against the limit. The caller holds the lock.
func (s *store) take(size int) error {
	if size > s.limit-s.held {
		return driver.Errorf(driver.ErrOutOfMemory, "the node holds %d bytes of graphs, constants and variables, and %d more would pass its limit of %d", s.held, size, s.limit)
	}
	s.held += size
	return nil
}

// charge counts a variable against the limit, until refund.
func (s *store) charge(size int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.take(size)
}

func (s *store) refund(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held -= size
}

// fetch returns the named blobs. It has pull fill in those that the store lacks and
// that nobody else is receiving; if another's transfer fails, it asks again.
func (s *store) fetch(ctx context.Context, names []*pb.Blob, pull func(parts [][]byte) error) (*claim, error) {
	c, err := s.claim(names)
	for err == nil {
		mine, others := c.missing()
		switch {
		case len(mine) > 0:
			// Nothing is waited for until these are settled, so two loads cannot block each other.
			err = c.receive(mine, pull)
		case others == nil:
			return c, nil
		default:
			select {
			case <-others:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	c.release()
	return nil, err
}

func (s *store) claim(names []*pb.Blob) (*claim, error) {
	c := &claim{store: s}
	if len(names) > convert.MaxBlobs {
		return c, invalid("a graph has at most %d blobs", convert.MaxBlobs)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		if len(name.Sha256) != sha256.Size || name.Size < 0 || name.Size > ir.MaxBytes {
			return c, invalid("a blob has a hash of %d bytes and the size %d", len(name.Sha256), name.Size)
		}
		k := key{convert.Hash(name.Sha256), int(name.Size)}
		if s.blobs[k] == nil {
			if err := s.take(k.size); err != nil {
				return c, err
			}
			s.blobs[k] = &blob{key: k}
		}
		s.blobs[k].users++
		c.blobs = append(c.blobs, s.blobs[k])
	}
	return c, nil
}

// missing takes on the blobs that nobody is receiving, and names one that somebody is.
func (c *claim) missing() (mine []int, others chan struct{}) {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	for i, b := range c.blobs {
		switch {
		case b.data != nil:
		case b.coming != nil:
			others = b.coming
		default:
			b.coming, mine = make(chan struct{}), append(mine, i)
		}
	}
	return mine, others
}

func (c *claim) receive(mine []int, pull func([][]byte) error) error {
	parts := make([][]byte, len(c.blobs))
	for _, i := range mine {
		parts[i] = ir.NewData(c.blobs[i].size)
	}
	err := pull(parts)
	for _, i := range mine {
		// Unchecked, one client could plant its own bytes under another's hash.
		if err == nil && sha256.Sum256(parts[i]) != c.blobs[i].hash {
			err = invalid("blob %d does not have the hash that it was sent under", i+1)
		}
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	for _, i := range mine {
		b := c.blobs[i]
		if close(b.coming); err == nil {
			b.data = parts[i]
		}
		b.coming = nil
	}
	return err
}

func (c *claim) data() [][]byte {
	data := make([][]byte, len(c.blobs))
	for i, b := range c.blobs {
		data[i] = b.data
	}
	return data
}

func (c *claim) release() {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range c.blobs {
		if b.users--; b.users == 0 {
			delete(s.blobs, b.key)
			s.held -= b.size
		}
	}
}
