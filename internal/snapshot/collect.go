package snapshot

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"sync"
)

// use keeps every chunk in place until release is called.
func (s *Store) use() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users++
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users--; s.users == 0 && s.littered {
			s.littered = s.collect() != nil
		}
	})
}

// litter has the store collected once nothing is using it.
func (s *Store) litter() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.littered = true
}

// collect deletes the chunks that no snapshot has. While one cannot be read it
// deletes none, since they may be all that is left of that one.
func (s *Store) collect() error {
	all, err := s.all()
	if err != nil {
		return err
	}
	live := map[[32]byte]bool{}
	for _, one := range all {
		for chunk, err := range (&Snapshot{stored: one, chunks: s.chunks()}).Chunks() {
			if err != nil {
				return err
			}
			live[chunk.Sum] = true
		}
	}
	shelves, _ := os.ReadDir(s.chunks().folder) // a store that was never written to has none
	for _, shelf := range shelves {
		folder := filepath.Join(s.chunks().folder, shelf.Name())
		files, _ := os.ReadDir(folder)
		for _, file := range files {
			if sum, err := hex.DecodeString(file.Name()); err == nil && len(sum) == 32 && !live[[32]byte(sum)] {
				if err := os.Remove(filepath.Join(folder, file.Name())); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
