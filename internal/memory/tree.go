package memory

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
)

// note stands for a note's content. The zero value means that there is no note.
type note struct {
	hash string
	size int
	// change is the row that holds the content, if a history does.
	change int64
}

// text is content in hand. The zero value removes a note.
type text struct {
	hash    string
	content []byte
}

func textOf(content []byte) text {
	sum := sha256.Sum256(content)
	return text{hex.EncodeToString(sum[:]), content}
}

func randomID(bytes int) string {
	id := make([]byte, bytes)
	_, _ = rand.Read(id) // it never fails
	return hex.EncodeToString(id)
}

// tree is a set of notes by path.
type tree struct {
	notes map[string]note
	// folders counts the notes below each folder.
	folders map[string]int
	bytes   int
}

func newTree() *tree { return &tree{notes: map[string]note{}, folders: map[string]int{}} }

func (t *tree) place(path string, n note) {
	if old, found := t.notes[path]; found {
		t.count(path, old, -1)
		delete(t.notes, path)
	}
	if n.hash != "" {
		t.count(path, n, 1)
		t.notes[path] = n
	}
}

func (t *tree) count(path string, n note, sign int) {
	t.bytes += sign * n.size
	for folder := range parents(path) {
		t.folders[folder] += sign
	}
}

// blocked reports whether a note at path would make something both note and folder.
func (t *tree) blocked(path string) bool { return t.folders[path] > 0 || t.belowNote(path) }

func (t *tree) belowNote(path string) bool {
	for folder := range parents(path) {
		if t.notes[folder].hash != "" {
			return true
		}
	}
	return false
}

func parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}

// step is one difference between two trees.
type step struct {
	path     string
	from, to note
}

// roomFirst puts the steps that make room before those that need it.
func roomFirst(a, b step) int {
	return cmp.Or(
		cmp.Compare(len(a.to.hash), len(b.to.hash)), // removals
		cmp.Compare(min(a.to.size-a.from.size, 0), min(b.to.size-b.from.size, 0)),
		cmp.Compare(a.path, b.path))
}

// stepsTo returns what turns t into other.
func (t *tree) stepsTo(other *tree) []step {
	paths := maps.Clone(t.notes)
	maps.Copy(paths, other.notes)
	var steps []step
	for path := range paths {
		if from, to := t.notes[path], other.notes[path]; from.hash != to.hash {
			steps = append(steps, step{path, from, to})
		}
	}
	slices.SortFunc(steps, roomFirst)
	return steps
}
