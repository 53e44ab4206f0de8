//go:build linux

package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// A pod's own files end with it, so the guest keeps what differs from the image on a claim.

const (
	keptHeader = "sbx kept files 1\n"
	// baselineFile is in /dev, like the relay's socket.
	baselineFile = "/dev/.sbx/baseline"
)

func keptFile(generation string) string { return filepath.Join(protocol.KeptFolder, generation) }

func rootDisk() (filetree.Disk, filetree.Scope, error) {
	mounts, err := mountPoints()
	return filetree.Disk{Root: "/", Mounts: mounts}, filetree.Scope{Exclude: []string{filepath.Dir(protocol.BinaryFolder)}}, err
}

// restoreFiles notes how the image is, and then lays the kept files on it.
func restoreFiles(generation string) error {
	defer debug.FreeOSMemory()
	disk, scope, err := rootDisk()
	if err != nil {
		return err
	}
	// The guest came before this container was made. What is newer is the runtime's, such
	// as the ld.so.cache of a GPU's hook, and will differ in the next pod.
	guest, err := os.Stat(protocol.BinaryPath)
	if err != nil {
		return err
	}
	stamps, err := filetree.Baseline(disk, scope, guest.ModTime())
	if err != nil {
		return fmt.Errorf("read the image: %w", err)
	}
	encoded, _ := binary.Append(nil, binary.BigEndian, stamps) // numbers always encode
	if err := errors.Join(os.MkdirAll(filepath.Dir(baselineFile), 0o700), os.WriteFile(baselineFile, encoded, 0o600)); err != nil {
		return err
	}
	if err := replay(disk, scope, keptFile(generation)); err != nil && !errors.Is(err, errNothingKept) {
		return fmt.Errorf("restore the sandbox's files: %w", err)
	}
	return nil
}

var errNothingKept = errors.New("none were kept")

func replay(disk filetree.Disk, scope filetree.Scope, path string) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return errNothingKept
	} else if err != nil {
		return err
	}
	defer file.Close()
	header := make([]byte, len(keptHeader))
	if _, err := io.ReadFull(file, header); err != nil || string(header) != keptHeader {
		return errors.New("they are damaged, or were kept by a newer sbx")
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return filetree.Replay(disk, scope, io.NewSectionReader(file, int64(len(header)), info.Size()-int64(len(header))))
}

func keepFiles(generation string) error {
	disk, scope, err := rootDisk()
	encoded, _ := os.ReadFile(baselineFile) // without it, every file is kept
	stamps := make([]uint64, len(encoded)/8)
	_, _ = binary.Decode(encoded, binary.BigEndian, stamps)
	if err == nil {
		err = store(disk, scope, stamps, keptFile(generation))
	}
	if err != nil {
		return fmt.Errorf("keep the sandbox's files: %w", err)
	}
	return nil
}

// store replaces a file whole or not at all.
func store(disk filetree.Disk, scope filetree.Scope, baseline []uint64, path string) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	_ = unix.Flock(int(folder.Fd()), unix.LOCK_EX) // not every kind of storage can
	draft, err := os.OpenFile(path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if _, err = draft.WriteString(keptHeader); err == nil {
		err = filetree.WriteChanges(disk, scope, baseline, draft)
	}
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	_ = folder.Sync() // as with the lock
	return nil
}

// seedPod prepares the claims for a new instance. Its empty volumes get the files
// that they will hide, as Docker's do.
func seedPod(generation, inherited string, volumes []string) error {
	if err := errors.Join(requireInit(), checkNoWayOut()); err != nil {
		return err
	}
	if err := clearKept(generation); err != nil {
		return err
	}
	disk, scope, err := rootDisk()
	if err == nil && inherited != "" {
		if err = replay(disk, scope, keptFile(inherited)); err == nil {
			err = inherit(keptFile(inherited), keptFile(generation))
		}
	}
	if err != nil {
		return fmt.Errorf("take over the sandbox's files: %w", err)
	}
	for i, volume := range volumes {
		if err := seed(volume, filepath.Join(protocol.SeedFolder, strconv.Itoa(i))); err != nil {
			return fmt.Errorf("fill the volume %s: %w", volume, err)
		}
	}
	return nil
}

// clearKept leaves only the previous generation's files, to which a failure goes back.
func clearKept(generation string) error {
	number, badNumber := strconv.Atoi(generation)
	files, err := os.ReadDir(protocol.KeptFolder)
	for _, file := range files {
		if file.Name() != strconv.Itoa(number-1) {
			err = errors.Join(err, os.RemoveAll(keptFile(file.Name())))
		}
	}
	return errors.Join(badNumber, err, os.Chmod(protocol.KeptFolder, 0o700))
}

func inherit(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	source, err := os.Open(from) // not every kind of storage has links
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func seed(source, volume string) error {
	held, err := os.ReadDir(volume)
	if err != nil || len(held) > 0 {
		return err
	}
	source, err = filepath.EvalSymlinks(source)
	if info, _ := os.Stat(source); err != nil || info == nil || !info.IsDir() {
		return os.Chmod(volume, 0o755) // storage may come open to all
	}
	mounts, err := mountPoints()
	if err != nil {
		return err
	}
	var below []string
	for _, mount := range slices.DeleteFunc(mounts, func(mount string) bool { return mount == source || !inAny(mount, source) }) {
		below = append(below, mount[len(source):])
	}
	archive := keptFile("seed")
	defer os.Remove(archive)
	if err := store(filetree.Disk{Root: source, Mounts: below}, filetree.Scope{}, nil, archive); err != nil {
		return err
	}
	return replay(filetree.Disk{Root: volume}, filetree.Scope{}, archive)
}
