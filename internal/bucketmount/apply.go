package bucketmount

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/hint"
)

// Apply makes changes in the bucket, and returns the baseline that follows, also
// with an error. Unless overwrite is set, a Conflict stops it before it starts.
// An object that is no longer as [FindConflicts] saw it is never replaced: the
// error is then [bucket.ErrChanged]. progress counts bytes.
func Apply(ctx context.Context, b *bucket.Bucket, baseline []File, changes []Change, overwrite bool, progress func(done, total int64)) (next []File, err error) {
	moved := &meter{report: progress}
	var deletions, writes []Change
	for _, change := range changes {
		switch {
		case change.Conflict != "" && !overwrite:
			return baseline, fmt.Errorf("%q in %s: %w (%s)", change.Path, b.Location(), bucket.ErrChanged, change.Conflict)
		case change.Kind == Deleted && change.base.Path != "":
			deletions = append(deletions, change)
		case change.spooled == "":
			return baseline, fmt.Errorf("the change to %q was not kept by a scan", change.Path)
		default:
			if writes = append(writes, change); !change.Settled {
				moved.total += change.Size
			}
		}
	}
	files := byPath(baseline)
	var mu sync.Mutex
	work := func(change *Change) error {
		if overwrite && !change.checked {
			change.expected = bucket.Condition{}
		}
		version, err := change.apply(ctx, b, moved)
		if errors.Is(err, bucket.ErrChanged) {
			return hint.With(err, "sync again to see the conflict")
		} else if err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if delete(files, change.Path); change.Kind != Deleted {
			files[change.Path] = File{change.Path, change.Size, change.SHA256, version}
		}
		return nil
	}
	// Deletions go first only where they free a name, so a failure loses the least.
	first, last := splitDeletions(deletions, writes)
	for _, step := range [][]Change{first, writes, last} {
		if err = each(ctx, step, work); err != nil {
			break
		}
	}
	return slices.SortedFunc(maps.Values(files), func(a, b File) int { return strings.Compare(a.Path, b.Path) }), err
}

// splitDeletions picks out those where a file becomes a folder, or a folder a file.
func splitDeletions(deletions, writes []Change) (inTheWay, others []Change) {
	files, folders := map[string]bool{}, map[string]bool{}
	for _, write := range writes {
		files[write.Path] = true
		for _, folder := range foldersOf(write.Path) {
			folders[folder] = true
		}
	}
	for _, deletion := range deletions {
		if folders[deletion.Path] || slices.ContainsFunc(foldersOf(deletion.Path), func(folder string) bool { return files[folder] }) {
			inTheWay = append(inTheWay, deletion)
		} else {
			others = append(others, deletion)
		}
	}
	return inTheWay, others
}

func (c *Change) apply(ctx context.Context, b *bucket.Bucket, moved io.Writer) (version string, err error) {
	if c.Settled {
		return c.expected.Version, nil
	}
	if c.Kind == Deleted {
		if err := b.Delete(ctx, c.Path, c.expected); !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		return "", nil
	}
	content, err := os.Open(c.spooled)
	if err != nil {
		return "", err
	}
	defer content.Close()
	object, err := b.Write(ctx, c.Path, verified{io.TeeReader(content, moved), sha256.New(), c.SHA256}, c.expected)
	return object.Version, err
}

// verified fails at its end unless it gave the bytes that were reviewed.
type verified struct {
	content io.Reader
	sum     hash.Hash
	want    string
}

func (v verified) Read(p []byte) (int, error) {
	n, err := v.content.Read(p)
	v.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(v.sum.Sum(nil)) != v.want {
		err = hint.With(errors.New("its copy on the host changed after it was shown"), "sync again")
	}
	return n, err
}
