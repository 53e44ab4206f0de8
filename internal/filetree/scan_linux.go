package filetree

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// settleTime is more than any file system's clock tick. A file that changed
// more recently could change again and keep its stamp.
const settleTime = 2 * time.Second

type scanner struct {
	*disk
	known []uint64
}

// Scan answers the host's [Receive] with all that is on the disk.
func Scan(on Disk, conn io.ReadWriter) error {
	d, err := on.begin(conn)
	if err != nil {
		return err
	}
	var count uint32
	if err := binary.Read(d.in, binary.BigEndian, &count); err != nil {
		return err
	}
	s := scanner{disk: d, known: make([]uint64, min(count, MaxEntries))}
	if err := binary.Read(d.in, binary.BigEndian, s.known); err != nil {
		return err
	}
	slices.Sort(s.known)
	if err := s.add("/"); err != nil {
		return err
	}
	return errors.Join(End(d.out), d.out.Flush())
}

func (s *scanner) add(name Name) error {
	entry, stat, err := s.describe(name)
	switch {
	case err != nil || entry.Kind == "":
		return err
	case entry.Kind == File:
		return s.addFile(entry, stat)
	}
	if err := Write(s.out, entry); err != nil || entry.Kind != Folder {
		return err
	}
	children, err := s.children(name)
	for i := 0; err == nil && i < len(children); i++ {
		err = s.add(children[i])
	}
	return err
}

func (s *scanner) addFile(entry Entry, stat unix.Stat_t) error {
	inode := [2]uint64{stat.Dev, stat.Ino}
	if first, found := s.linked[inode]; found && stat.Nlink > 1 {
		return Write(s.out, Entry{Path: entry.Path, Kind: Hardlink, Target: first})
	}
	file, err := s.openFile(entry.Path)
	if err != nil {
		return unlessGone(err)
	}
	defer file.Close()
	if stat.Nlink > 1 {
		s.linked[inode] = entry.Path
	}
	entry.Stamp = stamp(entry.Path, stat)
	_, known := slices.BinarySearch(s.known, entry.Stamp)
	entry.Follows = !known || entry.Stamp == 0
	if err := Write(s.out, entry); err != nil || !entry.Follows {
		return err
	}
	// A file that grows meanwhile is taken at the length that it had.
	for content := io.LimitReader(file, stat.Size); ; {
		n, err := content.Read(s.buffer[:bufferSize])
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := writePiece(s.out, s.buffer[:n]); err != nil || n == 0 {
			return err
		}
	}
}

func stamp(name Name, stat unix.Stat_t) uint64 {
	if time.Since(time.Unix(stat.Ctim.Unix())) < settleTime {
		return 0
	}
	sum := sha256.Sum256(fmt.Appendln(nil, name, stat.Ino, stat.Size, stat.Mtim, stat.Ctim))
	return binary.BigEndian.Uint64(sum[:])
}
