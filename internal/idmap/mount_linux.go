package idmap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Ensure makes target show the folder or file source with the mapping's IDs
// swapped. It keeps a mount that already does, and replaces any other. Mounts
// below source are included if all of them can be mapped, and otherwise all
// left out. Calls for one target must not overlap.
func Ensure(source, target string, mapping Mapping) error {
	if err := ensure(source, target, mapping); err != nil {
		return fmt.Errorf("make an idmapped mount of %s: %w", source, err)
	}
	return nil
}

func ensure(source, target string, mapping Mapping) error {
	var original, shown unix.Stat_t
	if err := unix.Stat(source, &original); err != nil {
		return err
	}
	if unix.Lstat(target, &shown) == nil && proves(original, shown, mapping) {
		return nil
	}
	// Prepare the new mount first, so that a failure leaves the old one.
	namespace, err := userNamespace(mapping)
	if err != nil {
		return err
	}
	defer namespace.Close()
	tree, err := mappedTree(source, namespace, unix.AT_RECURSIVE)
	if err != nil {
		if tree, err = mappedTree(source, namespace, 0); err != nil {
			return err
		}
	}
	defer unix.Close(tree)

	if err := Release(target); err != nil {
		return err
	}
	if err := makeMountPoint(target, original.Mode&unix.S_IFMT == unix.S_IFDIR); err != nil {
		return err
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return errors.Join(os.NewSyscallError("move_mount", err), Release(target))
	}
	return nil
}

// proves reports whether shown is the original under this very mapping. Only
// an owner that the mapping changes can tell.
func proves(original, shown unix.Stat_t, mapping Mapping) bool {
	swapped := func(from, to uint32, a, b int) bool {
		return int(from) == a && int(to) == b || int(from) == b && int(to) == a
	}
	return original.Dev == shown.Dev && original.Ino == shown.Ino &&
		swapped(original.Uid, shown.Uid, mapping.HostUID, mapping.InsideUID) &&
		swapped(original.Gid, shown.Gid, mapping.HostGID, mapping.InsideGID)
}

// mappedTree returns a detached, mapped copy of source. The copy is private
// from its birth, so that unmounting it never reaches a mount below source.
func mappedTree(source string, namespace *os.File, recursive uint) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|recursive)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|recursive, &unix.MountAttr{
		Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd()), Propagation: unix.MS_PRIVATE,
	})
	if err != nil {
		unix.Close(tree)
		return -1, fmt.Errorf("its file system does not support that: %w", os.NewSyscallError("mount_setattr", err))
	}
	return tree, nil
}

func makeMountPoint(target string, folder bool) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if folder {
		return os.Mkdir(target, 0o700)
	}
	file, err := os.OpenFile(target, os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// Release unmounts what [Ensure] put at target and removes the mount point.
// It refuses to remove one that holds anything. Finding nothing is a success.
func Release(target string) error {
	if err := release(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("release the idmapped mount %s: %w", target, err)
	}
	return nil
}

func release(target string) error {
	for {
		err := unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EINVAL) { // no mount is left
			break
		} else if err != nil {
			return err
		}
	}
	info, err := os.Lstat(target)
	if err != nil {
		return err
	}
	if !info.IsDir() && (!info.Mode().IsRegular() || info.Size() != 0) {
		return errors.New("it is not an empty mount point")
	}
	return os.Remove(target)
}
