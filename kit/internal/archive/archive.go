// Package archive reads and writes the ZIP files and tar layers that carry
// kits. It works in memory, writes no file, and trusts nothing that it reads.
package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Limits on one archive.
const (
	// MaxBytes is the most that the files may hold in all.
	MaxBytes = 256 << 20
	// MaxEntries is the most files and folders.
	MaxEntries = 50_000
	// MaxPackedBytes is the size of the largest archive: the files, with room for headers.
	MaxPackedBytes = MaxBytes + 64<<20

	maxPathBytes = 2048
	maxPathDepth = 64
)

var (
	errTooLarge = fmt.Errorf("it expands to more than %d MiB", MaxBytes>>20)
	errTooMany  = fmt.Errorf("it holds more than %d files and folders", MaxEntries)
)

// File is a regular file with a clean, relative, slash-separated path.
type File struct {
	Path       string
	Executable bool
	Content    []byte
}

// Mode is 0644 or 0755.
func (f File) Mode() fs.FileMode {
	if f.Executable {
		return 0o755
	}
	return 0o644
}

// Check refuses files that the readers would refuse as an archive.
func Check(files []File) error {
	var seen contents
	for _, file := range files {
		if err := seen.admit(file.Path, 0, uint64(len(file.Content))); err != nil {
			return err
		}
	}
	return nil
}

func sorted(files []File) []File {
	return slices.SortedFunc(slices.Values(files), func(a, b File) int { return cmp.Compare(a.Path, b.Path) })
}

// contents holds the names and sizes seen so far in one archive.
type contents struct {
	// byFoldedName has the names as a file system that ignores case sees them.
	byFoldedName map[string]entry
	bytes        uint64
}

type entry struct {
	name string
	// An implied folder has no entry of its own, so far.
	folder, implied bool
}

// admit checks an entry's header, before its content is read.
func (c *contents) admit(name string, mode fs.FileMode, size uint64) error {
	if err := checkName(name); err != nil {
		return err
	}
	switch {
	case mode&fs.ModeSymlink != 0:
		return fmt.Errorf("%.200q is a link, and a packed kit holds only files and folders", name)
	case !mode.IsRegular() && !mode.IsDir():
		return fmt.Errorf("%.200q is not a file or a folder", name)
	case size > MaxBytes-c.bytes:
		return errTooLarge
	}
	c.bytes += size
	if c.byFoldedName == nil {
		c.byFoldedName = map[string]entry{}
	}
	for next := (entry{name: name, folder: mode.IsDir()}); next.name != "."; next = (entry{path.Dir(next.name), true, true}) {
		if known, err := c.record(next); known || err != nil {
			return err
		}
	}
	return nil
}

func (c *contents) record(next entry) (known bool, err error) {
	key := norm.NFC.String(cases.Fold().String(norm.NFD.String(next.name)))
	earlier, known := c.byFoldedName[key]
	switch {
	case !known && len(c.byFoldedName) == MaxEntries:
		return false, errTooMany
	case !known:
	case earlier.name != next.name:
		return true, fmt.Errorf("%.200q and %.200q are one name on a system that ignores case", earlier.name, next.name)
	case earlier.folder != next.folder:
		return true, fmt.Errorf("%.200q is both a file and a folder", next.name)
	case next.implied:
		return true, nil
	case !earlier.implied:
		return true, fmt.Errorf("%.200q is listed twice", next.name)
	}
	c.byFoldedName[key] = next
	return known, nil
}

func checkName(name string) error {
	switch {
	case len(name) > maxPathBytes || strings.Count(name, "/") >= maxPathDepth:
		return fmt.Errorf("the path %.80q is longer than %d bytes or more than %d levels deep", name, maxPathBytes, maxPathDepth)
	case name == "." || !fs.ValidPath(name) || hasDrive(name):
		return fmt.Errorf(`the path %.200q must be UTF-8 and stay inside the archive, with no "..", "." or empty part`, name)
	case strings.Contains(name, `\`) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the path %.200q holds a backslash or a control character", name)
	}
	return nil
}

func hasDrive(name string) bool { return len(name) > 2 && name[1:3] == ":/" }

// readContent allocates as bytes arrive, since size is only a claim.
func readContent(name string, from io.Reader, size uint64) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(from, int64(size)+1))
	if err == nil && uint64(len(content)) != size {
		err = errors.New("its size is not the stated one")
	}
	if err != nil {
		return nil, fmt.Errorf("%.200q is damaged: %w", name, err)
	}
	return content, nil
}
