package resident

import (
	"crypto/sha256"
	"encoding/binary"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/internal/work/ledger"
)

// Piece is the most that one call of [Content.Fill] makes. Each starts at a multiple of it.
const Piece = ledger.MaxChunk

// Content says how to make a constant's bytes, a piece at a time, so that the host never holds them all.
type Content struct {
	Size int
	// The bytes depend on nothing but Form and From.
	Form string
	From [][]byte
	// Fill writes the bytes from an offset on to dst, which holds zeros. Calls overlap.
	Fill func(dst []byte, offset int) error
}

// Plain returns content that is data as it is.
func Plain(data []byte) *Content { return &Content{Size: len(data), From: [][]byte{data}} }

// Constant is content under a label for errors.
type Constant struct {
	*Content
	Label string
	key   key
}

// key is equal for equal content.
type key [sha256.Size]byte

// Identify hashes constants, which [Hold.Place] needs once.
func Identify(constants []Constant) {
	var hashing errgroup.Group
	hashing.SetLimit(runtime.GOMAXPROCS(0))
	pieces := make([][]key, len(constants))
	for i, c := range constants {
		var all [][]byte
		for _, data := range c.From {
			all = slices.AppendSeq(all, slices.Chunk(data, Piece))
		}
		pieces[i] = make([]key, len(all))
		for k, piece := range all {
			hashing.Go(func() error {
				pieces[i][k] = sha256.Sum256(piece)
				return nil
			})
		}
	}
	_ = hashing.Wait() // none fails
	for i, c := range constants {
		all := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(c.Size)), uint64(len(pieces[i])))
		for _, piece := range pieces[i] {
			all = append(all, piece[:]...)
		}
		constants[i].key = sha256.Sum256(append(all, c.Form...))
	}
}
