package bucketmount

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/sbx/sbx/internal/bucket"
)

// FindConflicts fills in Conflict where the bucket has changed since the
// baseline, and Settled where it has changed in the same way.
func FindConflicts(ctx context.Context, b *bucket.Bucket, changes []Change) error {
	if err := each(ctx, changes, func(change *Change) error { return change.check(ctx, b) }); err != nil {
		return err
	}
	return findClashes(ctx, b, changes)
}

func (c *Change) check(ctx context.Context, b *bucket.Bucket) error {
	current, err := b.Stat(ctx, c.Path)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	sum := c.base.SHA256
	if missing {
		sum = ""
	} else if current.Version != c.base.Version || current.Version == "" {
		// A new version may still have the old bytes, or the change's.
		if sum = "unknown"; current.Size == c.Size || current.Size == c.base.Size {
			var content io.ReadCloser
			if content, current, err = b.Read(ctx, c.Path); err != nil {
				return err
			}
			defer content.Close()
			if sum, err = copyHashed(io.Discard, content); err != nil {
				return err
			}
		}
	}
	c.expected, c.checked = bucket.Condition{Absent: missing, Version: current.Version}, true
	switch c.Settled = sum == c.SHA256; {
	case c.Settled || sum == c.base.SHA256:
		c.Conflict = ""
	case missing:
		c.Conflict = "deleted in the bucket"
	case c.Kind == Added:
		c.Conflict = "added in the bucket too"
	default:
		c.Conflict = "changed in the bucket"
	}
	return nil
}

// findClashes finds additions that would make one name both a file and a
// folder, after which the bucket could not be mounted.
func findClashes(ctx context.Context, b *bucket.Bucket, changes []Change) error {
	if !slices.ContainsFunc(changes, func(c Change) bool { return c.Kind == Added }) {
		return nil
	}
	deleted, added, below := map[string]bool{}, map[string]*Change{}, map[string][]*Change{}
	for i := range changes {
		if c := &changes[i]; c.Kind == Deleted {
			deleted[c.Path] = true
		} else if c.Kind == Added {
			added[c.Path] = c
			for _, folder := range foldersOf(c.Path) {
				below[folder] = append(below[folder], c)
			}
		}
	}
	for object, err := range b.List(ctx, "") {
		if err != nil {
			return err
		} else if deleted[object.Key] {
			continue
		}
		for _, c := range below[object.Key] {
			c.Conflict = "its folder is a file in the bucket"
		}
		for _, folder := range foldersOf(object.Key) {
			if added[folder] != nil {
				added[folder].Conflict = "a folder in the bucket"
			}
		}
	}
	return nil
}
