//go:build linux

package guest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
)

const (
	maxWatchedFolders = 50000
	writeEvents       = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE
)

// watchInstall is [protocol.ToolWatch].
func watchInstall(mark string, unread []string) error {
	began, out := time.Now().Add(-time.Second), json.NewEncoder(os.Stdout) // files get a coarse clock's time
	mounts, err := mountPoints()
	if err != nil {
		return err
	}
	// The engine makes these anew for each container, whether or not it mounts them.
	renewed := slices.DeleteFunc([]string{"/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}, func(path string) bool {
		return unix.Access(path, unix.F_OK) != nil
	})
	events, watched, err := watchMounts(slices.Concat(mounts, renewed), unread)
	if err != nil {
		return out.Encode(protocol.Watched{Objection: "the mounts cannot be watched: " + err.Error()})
	}
	if err := out.Encode(protocol.Watched{Mounts: mounts}); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	// In this order, a process that ends meanwhile has left its events.
	left := leftRunning()
	objection := cmp.Or(touched(events, watched), left)
	if objection == "" {
		objection = markedFile(mark, mounts, began)
	}
	return out.Encode(protocol.Watched{Objection: objection})
}

func inAny(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

// mountPoints includes those of the image's own volumes, which the daemon does not know.
func mountPoints() (points []string, err error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 && fields[4] != "/" {
			points = append(points, unescape.Replace(fields[4]))
		}
	}
	return points, err
}

// watchMounts lists every folder before it watches any, or it would see itself.
func watchMounts(mounts, unread []string) (events int, watched map[int]string, err error) {
	paths := map[string]bool{}
	for _, mount := range mounts {
		if inAny(mount, "/proc", "/sys", "/dev", protocol.SocketFolder, protocol.BinaryFolder) || paths[mount] {
			continue
		}
		err := filepath.WalkDir(mount, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (entry.IsDir() || path == mount) {
				paths[path] = true
			}
			if len(paths) > maxWatchedFolders {
				return fmt.Errorf("they hold more than %d folders", maxWatchedFolders)
			}
			return err
		})
		if err != nil {
			return 0, nil, err
		}
	}
	if events, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
		return 0, nil, fmt.Errorf("inotify: %w", err)
	}
	for i, folder := range unread { // the table of mounts has no links in its paths
		if resolved, err := filepath.EvalSymlinks(folder); err == nil {
			unread[i] = resolved
		}
	}
	watched = map[int]string{}
	for path := range paths {
		mask := uint32(writeEvents | unix.IN_MASK_ADD)
		if inAny(path, unread...) {
			mask |= unix.IN_OPEN
		}
		watch, err := unix.InotifyAddWatch(events, path, mask)
		if errors.Is(err, unix.ENOSPC) {
			return 0, nil, errors.New("the kernel's fs.inotify.max_user_watches is too low")
		} else if err != nil {
			return 0, nil, fmt.Errorf("%s: %w", path, err)
		}
		watched[watch] = path
	}
	return events, watched, nil
}

// touched names the first write among the earliest events, or else the first read.
func touched(events int, watched map[int]string) (objection string) {
	buffer := make([]byte, 256<<10)
	size, err := unix.Read(events, buffer)
	if errors.Is(err, unix.EAGAIN) {
		return ""
	} else if err != nil {
		return "the mounts cannot be watched: " + err.Error()
	}
	for rest := buffer[:size]; len(rest) >= unix.SizeofInotifyEvent; {
		watch, mask := binary.NativeEndian.Uint32(rest), binary.NativeEndian.Uint32(rest[4:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
		path := filepath.Join(watched[int(watch)], string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
		if mask&writeEvents != 0 {
			return fmt.Sprintf("%q, which is on a mount, was written while the steps ran", path)
		}
		objection, rest = cmp.Or(objection, fmt.Sprintf("%q, which is on a mount, was read while the steps ran", path)), rest[end:]
	}
	return objection
}

// leftRunning looks among the children of the guest, which adopts every orphan.
func leftRunning() string {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		content, _ := os.ReadFile(file) // it may have ended
		id, rest, _ := strings.Cut(string(content), " (")
		end := strings.LastIndex(rest, ") ")
		if end < 0 || id == strconv.Itoa(os.Getpid()) {
			continue
		}
		if fields := strings.Fields(rest[end+2:]); len(fields) > 1 && fields[0] != "Z" && fields[1] == "1" {
			return fmt.Sprintf("a step left the process %q running", rest[:end])
		}
	}
	return ""
}

// markedFile searches the container's own files that have changed since then.
func markedFile(mark string, mounts []string, since time.Time) (objection string) {
	buffer := make([]byte, 256<<10)
	err := filepath.WalkDir("/", func(path string, entry fs.DirEntry, err error) error {
		var status unix.Stat_t
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(mounts, path):
			return fs.SkipDir
		case !entry.Type().IsRegular() || unix.Lstat(path, &status) != nil || time.Unix(status.Ctim.Unix()).Before(since):
			return nil
		}
		found, err := holds(path, []byte(mark), buffer)
		if found {
			objection = fmt.Sprintf("a step wrote the sandbox's ID into %q", path)
			return fs.SkipAll
		}
		return err
	})
	if err != nil {
		return "the new files cannot be searched: " + err.Error()
	}
	return objection
}

func holds(path string, text, buffer []byte) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	for kept := 0; ; {
		size, err := file.Read(buffer[kept:])
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if size += kept; err != nil || bytes.Contains(buffer[:size], text) {
			return err == nil, err
		}
		kept = copy(buffer, buffer[max(0, size-len(text)):size])
	}
}
