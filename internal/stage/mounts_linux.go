package stage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	// newRoot is where the sandbox's files are laid out, in the stage's own mount
	// namespace. Every host has it, and every user can reach it.
	newRoot = "/tmp"

	// sharedMemory is the one part of /dev that bubblewrap's own does not hide.
	sharedMemory = "/dev/shm"

	inert = unix.MS_NOSUID | unix.MS_NODEV
)

func (l *Launch) openTrees() error {
	binds := []*Bind{&l.Guest, &l.Sockets}
	for i := range l.Binds {
		if bind := &l.Binds[i]; !bind.Volume && !bind.Tmpfs {
			binds = append(binds, bind)
		}
	}
	for _, bind := range binds {
		if err := bind.open(); err != nil {
			return fmt.Errorf("mount %s: %w", bind.Source, err)
		}
	}
	return nil
}

// open makes a detached mount that shares no later mounts with the host.
func (b *Bind) open() (err error) {
	if b.Tree == 0 {
		if b.Tree, err = unix.OpenTree(unix.AT_FDCWD, b.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE); err != nil {
			return err
		}
	}
	wanted := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if b.ReadOnly {
		wanted.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	return unix.MountSetattr(b.Tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &wanted)
}

func mountProc() error {
	if err := unix.Mount("proc", "/proc", "proc", inert|unix.MS_NOEXEC, ""); err != nil {
		return because(CauseProc, fmt.Errorf("mount /proc: %w", err))
	}
	return nil
}

func (l Launch) mountOverlay() error {
	upper, work := path.Join(l.Own, "upper"), path.Join(l.Own, "work")
	if err := errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o700)); err != nil {
		return err
	}
	// These paths are relative, so nothing in SBX_HOME's name needs escaping.
	options := fmt.Sprintf("userxattr,lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(l.Layers, ":"), upper, work)
	if err := unix.Mount("overlay", newRoot, "overlay", inert, options); err != nil {
		return because(CauseOverlay, fmt.Errorf("mount an overlay of the image: %w", err))
	}
	return nil
}

func probe() (err error) {
	scratch, err := os.MkdirTemp(".", "probe-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	empty := Launch{Own: scratch, Layers: []string{path.Join(scratch, "image")}}
	if err := errors.Join(os.Mkdir(empty.Layers[0], 0o755), mountProc()); err != nil {
		return err
	}
	if err := empty.mountOverlay(); err != nil {
		return err
	}
	return errors.Join((&Bind{Source: newRoot}).open(), unix.Unmount(newRoot, 0))
}

// layOut mounts all that the sandbox sees at newRoot. That is not left to
// bubblewrap, whose older versions follow an image's links out onto the host.
func (l Launch) layOut() error {
	if err := l.mountOverlay(); err != nil {
		return err
	}
	for i := range l.Binds {
		if bind := &l.Binds[i]; bind.Volume {
			if err := errors.Join(bind.makeVolume(), bind.open()); err != nil {
				return fmt.Errorf("prepare the volume at %s: %w", bind.Target, err)
			}
		}
	}
	host, err := os.Open("/")
	if err != nil {
		return err
	}
	defer host.Close()
	if err := errors.Join(unix.Chroot(newRoot), unix.Chdir("/")); err != nil {
		return err
	}
	return errors.Join(l.furnish(), host.Chdir(), unix.Chroot("."))
}

// makeVolume gives a volume its name only once it is whole.
func (b Bind) makeVolume() error {
	if _, err := os.Lstat(b.Source); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := b.Source + ".draft"
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o755)); err != nil {
		return err
	}
	// Nothing runs in the sandbox yet, so the answer stays true.
	if seed, err := securejoin.SecureJoin(newRoot, b.Target); err == nil && b.Seed && seed != newRoot && isFolder(seed) {
		if err := copyTree(seed, draft); err != nil {
			return err
		}
	}
	return os.Rename(draft, b.Source)
}

func isFolder(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

// furnish runs with the sandbox's files as its root.
func (l Launch) furnish() error {
	own := path.Dir(protocol.BinaryFolder)
	for _, folder := range []string{own, "/proc", "/sys", "/dev"} {
		if !isFolder(folder) {
			if err := errors.Join(os.RemoveAll(folder), os.Mkdir(folder, 0o755)); err != nil {
				return err
			}
		}
	}
	for _, folder := range []string{own, "/dev"} {
		if err := unix.Mount("tmpfs", folder, "tmpfs", inert, "mode=755"); err != nil {
			return fmt.Errorf("mount %s: %w", folder, err)
		}
	}
	if err := (Bind{Tmpfs: true}).attachAt(sharedMemory); err != nil {
		return fmt.Errorf("mount %s: %w", sharedMemory, err)
	}
	// The guest adds its own names. An image's copies may be links to nowhere.
	_ = os.MkdirAll("/etc", 0o755)
	for name, content := range map[string]string{
		"/etc/hostname": l.Hostname + "\n", "/etc/hosts": "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback", "/etc/resolv.conf": "",
	} {
		if err := errors.Join(os.RemoveAll(name), os.WriteFile(name, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	// A folder comes before all that lies in it.
	for _, bind := range slices.SortedStableFunc(slices.Values(l.Binds), func(a, b Bind) int { return cmp.Compare(a.Target, b.Target) }) {
		if err := bind.attach(); err != nil {
			return fmt.Errorf("mount %s in the sandbox: %w", bind.Target, err)
		}
	}
	if err := errors.Join(l.Guest.attachAt(protocol.BinaryPath), l.Sockets.attachAt(protocol.SocketFolder)); err != nil {
		return fmt.Errorf("mount the guest: %w", err)
	}
	// The kernel refuses where the host hides part of its own, and few programs need it.
	if unix.Mount("sysfs", "/sys", "sysfs", inert|unix.MS_NOEXEC|unix.MS_RDONLY, "") == nil {
		_ = unix.Mount("tmpfs", "/sys/firmware", "tmpfs", inert|unix.MS_RDONLY, "mode=755")
	}
	return nil
}

// attach follows the sandbox's links, but not onto what the sandbox is started from.
func (b Bind) attach() error {
	target, err := securejoin.SecureJoin("/", b.Target)
	if err != nil {
		return err
	} else if target == "/" {
		return because(CauseTarget, errors.New("it is a link to /"))
	}
	for _, own := range []string{path.Dir(protocol.BinaryFolder), "/proc", "/dev"} {
		if within(own, target) && !within(sharedMemory, target) {
			return because(CauseTarget, fmt.Errorf("that is %.300q, and the sandbox needs its own %s", target, own))
		}
	}
	return b.attachAt(target)
}

func within(outer, inner string) bool { return strings.HasPrefix(inner+"/", outer+"/") }

func (b Bind) attachAt(target string) (err error) {
	if b.Tmpfs {
		options := "mode=1777"
		if b.TmpfsBytes > 0 {
			options += ",size=" + strconv.FormatInt(b.TmpfsBytes, 10)
		}
		return errors.Join(os.MkdirAll(target, 0o755), unix.Mount("tmpfs", target, "tmpfs", inert, options))
	}
	var source unix.Stat_t
	if err := unix.Fstat(b.Tree, &source); err != nil {
		return err
	}
	if _, missing := os.Lstat(target); missing != nil && source.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.MkdirAll(target, 0o755)
	} else if missing != nil {
		err = errors.Join(os.MkdirAll(path.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(b.Tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
