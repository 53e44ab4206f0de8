//go:build linux

package guest

import (
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

// measure skips what it cannot read, since a running sandbox keeps changing.
func measure(folder string) (found protocol.Measure, _ error) {
	mounts, err := mountPoints()
	if err != nil {
		return found, err
	}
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
	used := sync.OnceValue(func() int64 {
		found, _ := measure(quota.Folder)
		return found.Bytes
	})
	var added int64
	return func(name string, size int64) error {
		if name = resolveExisting(name); !inAny(name, resolveExisting(quota.Folder)) {
			return nil
		}
		if old, err := os.Lstat(name); err == nil && old.Mode().IsRegular() {
			size -= old.Size()
		}
		if added += size; added <= 0 || used()+added <= quota.Bytes {
			return nil
		}
		human := func(bytes int64) string { return units.BytesSize(float64(bytes)) }
		return hint.With(fmt.Errorf("the upload is past the workspace's quota of %s, so none of it was kept: %s is used and %s is left, and it needs at least %s",
			human(quota.Bytes), human(used()), human(max(quota.Bytes-used(), 0)), human(added)), "remove some files there, or send less")
	}
}

// resolveExisting resolves the links in as much of name's folder as exists.
func resolveExisting(name string) string {
	folder, err := filepath.EvalSymlinks(filepath.Dir(name))
	if err != nil {
		folder = resolveExisting(filepath.Dir(name))
	}
	return filepath.Join(folder, filepath.Base(name))
}
