package snapshot

import (
	"hash/maphash"
	"slices"

	"github.com/sbx/sbx/internal/filetree"
)

// ChunkSet takes 8 bytes for a chunk, since a stranger may name millions. About
// once in 10^12 it has one that was never added. Its zero value is empty.
type ChunkSet struct {
	seed   maphash.Seed
	hashes []uint64
	sorted bool
}

// Add puts a chunk in the set. Adding after [ChunkSet.Has] is slow.
func (s *ChunkSet) Add(chunk filetree.Chunk) {
	if len(s.hashes) == 0 {
		s.seed = maphash.MakeSeed()
	}
	s.hashes, s.sorted = append(s.hashes, maphash.Comparable(s.seed, chunk)), false
}

// Has compares the size too.
func (s *ChunkSet) Has(chunk filetree.Chunk) bool {
	if len(s.hashes) == 0 {
		return false
	}
	if !s.sorted {
		slices.Sort(s.hashes)
		s.sorted = true
	}
	_, found := slices.BinarySearch(s.hashes, maphash.Comparable(s.seed, chunk))
	return found
}
