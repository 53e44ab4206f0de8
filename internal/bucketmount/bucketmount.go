// Package bucketmount copies a bucket's folder into a sandbox, and takes reviewed
// changes back. [Download] gives a baseline; [Scan], [FindConflicts], [Diff] and
// [Apply] are the steps of a sync. Neither the bucket nor the sandbox is trusted.
package bucketmount

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/filecopy"
)

// MaxObjects bounds a mount's files, and its folders too.
const MaxObjects = 100_000

// atOnce is how many objects are in transit together.
const atOnce = 8

// File is an object as it was last copied. A baseline is a list of them, sorted by path.
type File struct {
	Path    string `json:"path"`
	Size    int64  `json:"size"`
	SHA256  string `json:"sha256"`
	Version string `json:"version"`
}

// Kind says what happened to a file in the sandbox.
type Kind string

// The kinds of change.
const (
	Added   Kind = "added"
	Changed Kind = "changed"
	Deleted Kind = "deleted"
)

// Change is one difference from a baseline. Its JSON is for display: only a
// value from [Scan] can be applied.
type Change struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Size and SHA256 describe the new content, and are zero for a deletion.
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256,omitempty"`
	// Conflict says what happened in the bucket meanwhile.
	Conflict string `json:"conflict,omitempty"`
	// Settled means that the bucket has this change already.
	Settled bool `json:"settled,omitempty"`

	base    File   // zero for an addition
	spooled string // holds the new content
	// expected is the object that the change replaces; checked, that FindConflicts saw it.
	expected bucket.Condition
	checked  bool
}

func checkName(name string) error {
	if filecopy.LeavesOut(name) {
		return errors.New("sbx keeps that name for unfinished copies")
	}
	return bucket.CheckKey(name)
}

func byPath(baseline []File) map[string]File {
	files := make(map[string]File, len(baseline))
	for _, file := range baseline {
		files[file.Path] = file
	}
	return files
}

// copyHashed copies content, and returns its SHA-256.
func copyHashed(w io.Writer, content io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(io.MultiWriter(w, sum), content)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// each works on a few changes at a time. After an error it starts no more,
// but lets the others end, so that their outcome is known.
func each(ctx context.Context, changes []Change, work func(*Change) error) error {
	group, going := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := range changes {
		group.Go(func() error {
			if going.Err() != nil {
				return ctx.Err()
			}
			return work(&changes[i])
		})
	}
	return group.Wait()
}

// meter reports the bytes written to it, one call at a time.
type meter struct {
	mu          sync.Mutex
	done, total int64
	report      func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done += int64(len(p)); m.report != nil {
		m.report(m.done, max(m.done, m.total))
	}
	return len(p), nil
}

// foldersOf returns the folders that hold a key, from the outermost.
func foldersOf(key string) (folders []string) {
	for i := range len(key) {
		if key[i] == '/' {
			folders = append(folders, key[:i])
		}
	}
	return folders
}
