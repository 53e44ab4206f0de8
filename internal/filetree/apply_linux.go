package filetree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// Apply makes the disk hold exactly the tree of the host's [Send]. It leaves
// alone what is already so, which spares an image's files a copy. Nothing else
// may be running, and a failure leaves the disk fit only to be thrown away.
func Apply(on Disk, conn io.ReadWriter) error {
	d, err := on.begin(conn)
	if err != nil {
		return err
	}
	lacks, err := d.compare()
	if err != nil {
		return err
	}
	if _, err := conn.Write(lacks); err != nil {
		return err
	}
	return d.build()
}

// compare removes what the tree does not have, makes its folders, and says
// which files' content must be sent.
func (d *disk) compare() (lacks []byte, err error) {
	type folder struct {
		name     Name
		unlisted []Name
	}
	var open []folder
	// sweep removes the unlisted names that come before next, or with "" all.
	sweep := func(next Name) (err error) {
		for len(open) > 0 && err == nil {
			top := &open[len(open)-1]
			inside := next != "" && within(top.name, next)
			for ; err == nil && len(top.unlisted) > 0 && (!inside || Compare(top.unlisted[0], next) <= 0); top.unlisted = top.unlisted[1:] {
				if top.unlisted[0] != next {
					err = d.remove(top.unlisted[0])
				}
			}
			if inside {
				break
			}
			open = open[:len(open)-1]
		}
		return err
	}
	for entry, err := range Read(d.in) {
		if err == nil {
			err = d.skipContent(entry)
		}
		if err != nil {
			return nil, err
		}
		if lacks = append(lacks, 0); d.isForeign(entry.Path) {
			continue
		}
		if err := sweep(entry.Path); err != nil {
			return nil, err
		}
		kept, err := d.clearWay(entry)
		if err == nil && entry.Kind == Folder {
			open = append(open, folder{name: entry.Path})
			open[len(open)-1].unlisted, err = d.children(entry.Path)
		}
		if err != nil {
			return nil, err
		}
		if !kept && entry.Kind == File {
			lacks[len(lacks)-1] = 1
		}
	}
	return lacks, sweep("")
}

// clearWay removes what is in an entry's place, unless that is the entry itself.
func (d *disk) clearWay(entry Entry) (kept bool, err error) {
	there, stat, err := d.describe(entry.Path)
	switch {
	case err != nil:
		return false, err
	case entry.Kind == Hardlink:
		_, target, _ := d.describe(entry.Target) // one that is missing gets linked afresh
		kept = there.Kind == File && stat.Dev == target.Dev && stat.Ino == target.Ino
	case entry.Kind == File && d.replaying:
		if kept, err = isAsKept(entry, there); kept || err != nil {
			return kept, err
		}
	case entry.Kind == File:
		kept = there.Kind == File && stat.Size == entry.Size() && d.holds(entry)
	default:
		kept = there.Kind == entry.Kind && there.Target == entry.Target
	}
	if kept && stat.Nlink > 1 && entry.Kind != Folder && entry.Kind != Hardlink {
		kept = d.claim(entry, there, stat)
	}
	if kept {
		return true, nil
	}
	if d.fixed[entry.Path] {
		return false, fmt.Errorf("%q cannot become a %s, because something is mounted there", entry.Path, entry.Kind)
	}
	if err := d.remove(entry.Path); err != nil {
		return false, err
	}
	if entry.Kind == Folder {
		return false, os.Mkdir(d.locate(entry.Path), 0o700)
	}
	if there.Kind == Folder && unix.Lstat(d.locate(entry.Path), &stat) == nil {
		return false, fmt.Errorf("%q cannot become a %s, because it holds something that snapshots leave alone", entry.Path, entry.Kind)
	}
	return false, nil
}

// claim lets one entry keep a file that has several names, and only as it is:
// a change would show under the others, which may be foreign.
func (d *disk) claim(entry, there Entry, stat unix.Stat_t) bool {
	inode := [2]uint64{stat.Dev, stat.Ino}
	entry = d.renumbered(entry)
	if d.linked[inode] != "" || there.UID != entry.UID || there.GID != entry.GID || there.Mode != entry.Mode ||
		there.Modified != entry.Modified || !maps.EqualFunc(there.Attributes, entry.Attributes, bytes.Equal) {
		return false
	}
	d.linked[inode] = entry.Path
	return true
}

func (d *disk) holds(entry Entry) bool {
	file, err := d.openFile(entry.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	return !slices.ContainsFunc(entry.Chunks, func(chunk Chunk) bool {
		_, err := io.ReadFull(file, d.buffer[:chunk.Size])
		return err != nil || ChunkOf(d.buffer[:chunk.Size]) != chunk
	})
}

// remove never enters what is foreign, and leaves the folders that lead to it.
func (d *disk) remove(name Name) error {
	children, err := d.children(name)
	for i := 0; err == nil && i < len(children); i++ {
		err = d.remove(children[i])
	}
	if err != nil || d.fixed[name] {
		return err
	}
	if err := os.Remove(d.locate(name)); !errors.Is(err, unix.ENOTEMPTY) {
		return unlessGone(err)
	}
	return nil
}
