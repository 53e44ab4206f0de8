//go:build linux

package guest

import (
	"fmt"
	"hash/fnv"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// measure skips what it cannot read, since a running sandbox keeps changing.
func measure(folder string) (found protocol.Measure, _ error) {
	mounts, err := mountPoints()
	if err != nil {
		return found, err
	}
	folder = resolveFolder(folder)
	stamp := fnv.New64a()
	_ = filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err != nil || syscall.Lstat(name, &stat) != nil {
			return nil //nolint:nilerr // it has gone
		}
		if entry.IsDir() && name != folder && slices.Contains(mounts, name) {
			return fs.SkipDir
		}
		if entry.Type().IsRegular() {
			found.Bytes += stat.Size
		}
		fmt.Fprintln(stamp, name, stat.Size, stat.Ctim)
		return nil
	})
	found.Stamp = stamp.Sum64()
	return found, nil
}

// withinQuota counts what a copy adds to the folder, less the files that it replaces.
func withinQuota(quota protocol.Quota) func(path string, size int64) error {
	folder := resolveFolder(quota.Folder)
	before := sync.OnceValues(func() (protocol.Measure, error) { return measure(folder) })
	var added int64
	return func(name string, size int64) error {
		if name = filepath.Join(resolveFolder(filepath.Dir(name)), filepath.Base(name)); !inAny(name, folder) {
			return nil
		}
		// At the first file, since the copy's draft lies in the folder too.
		used, err := before()
		if err != nil {
			return fmt.Errorf("measure %s for its quota: %w", quota.Folder, err)
		}
		if old, err := os.Lstat(name); err == nil && old.Mode().IsRegular() {
			size -= old.Size()
		}
		left := max(quota.Bytes-used.Bytes, 0)
		if added += min(size, math.MaxInt64-max(added, 0)); added <= left {
			return nil
		}
		human := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
		return &protocol.Error{Code: protocol.CodeQuota, Message: fmt.Sprintf("the upload is past the workspace's quota of %s, so none of it was kept: %s is used and %s is left, and it needs at least %s",
			human(quota.Bytes), human(used.Bytes), human(left), human(added))}
	}
}

// resolveFolder resolves the links in as much of folder as exists.
func resolveFolder(folder string) string {
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		return resolved
	}
	if parent := filepath.Dir(folder); parent != folder {
		return filepath.Join(resolveFolder(parent), filepath.Base(folder))
	}
	return folder
}
