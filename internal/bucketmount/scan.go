package bucketmount

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
)

const (
	// maxChangedBytes bounds what a sandbox can make the host store.
	maxChangedBytes = 64 << 30
	maxSkippedName  = 1024
)

// Scan compares a baseline with filecopy.Pack's archive of a mount's folder.
// New content is kept in the folder spool, which the caller removes, or nowhere
// if that is "". skipped names links and unusable names, and is untrusted text;
// what they replaced does not count as deleted. Both results are sorted.
func Scan(archive io.Reader, baseline []File, spool string) (changes []Change, skipped []string, err error) {
	s := scanner{archive: filecopy.NewReader(archive), base: byPath(baseline), spool: spool, kinds: map[string]byte{".": tar.TypeDir}}
	if err := s.scan(); err != nil {
		return nil, nil, fmt.Errorf("read the mount's files: %w", err)
	}
	for _, file := range baseline {
		if s.deleted(file.Path) {
			s.changes = append(s.changes, Change{Path: file.Path, Kind: Deleted, base: file, expected: bucket.Condition{Version: file.Version}})
		}
	}
	slices.SortFunc(s.changes, func(a, b Change) int { return strings.Compare(a.Path, b.Path) })
	slices.Sort(s.skipped)
	return s.changes, s.skipped, nil
}

type scanner struct {
	archive filecopy.Reader
	base    map[string]File
	spool   string
	kinds   map[string]byte // of the entries with usable names
	files   int
	bytes   int64
	changes []Change
	skipped []string
}

func (s *scanner) scan() error {
	first, err := s.archive.Next()
	if errors.Is(err, io.EOF) || err == nil && first.Typeflag != tar.TypeDir {
		return hint.With(errors.New("the mount is no longer a folder"), "put the folder back in the sandbox")
	} else if err != nil {
		return err
	}
	if s.spool != "" {
		if err := os.MkdirAll(s.spool, 0o700); err != nil {
			return err
		}
	}
	top := strings.TrimPrefix(path.Clean(first.Name)+"/", "./")
	for count := 0; count <= 2*MaxObjects && s.files <= MaxObjects; count++ {
		header, err := s.archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name, below := strings.CutPrefix(strings.TrimSuffix(header.Name, "/"), top)
		_, twice := s.kinds[name]
		inFolder := s.kinds[path.Dir(name)] == tar.TypeDir
		switch {
		case !below || twice || path.Clean(name) != name || path.IsAbs(name) || strings.HasPrefix(name+"/", "../"):
			return fmt.Errorf("the archive's entry %.200q is out of place", header.Name)
		case checkName(name) != nil:
			if inFolder { // else its folder has been named
				s.skipped = append(s.skipped, strings.Clone(name[:min(len(name), maxSkippedName)]))
			}
			continue
		case !inFolder:
			return fmt.Errorf("the archive's entry %.200q does not lie in one of its folders", header.Name)
		}
		name = strings.Clone(name) // or it would keep a header of any size
		s.kinds[name] = header.Typeflag
		if header.Typeflag == tar.TypeReg {
			if err := s.compare(name, header.Size); err != nil {
				return err
			}
		} else if header.Typeflag != tar.TypeDir {
			s.skipped = append(s.skipped, name)
		}
	}
	return hint.With(fmt.Errorf("it has more than the limit of %d files or folders", MaxObjects), "remove some in the sandbox")
}

func (s *scanner) compare(name string, size int64) (err error) {
	s.files++
	base, known := s.base[name]
	if (!known || size != base.Size) && size > maxChangedBytes-s.bytes {
		return hint.With(fmt.Errorf("the changes pass the limit of %d GiB at %q", maxChangedBytes>>30, name), "move some out of the mount, and sync in parts")
	}
	change := Change{Path: name, Kind: Added, Size: size, base: base, expected: bucket.Condition{Absent: !known, Version: base.Version}}
	if known {
		change.Kind = Changed
	}
	if s.spool == "" {
		change.SHA256, err = copyHashed(io.Discard, s.archive)
	} else {
		var kept *os.File
		if kept, err = os.CreateTemp(s.spool, "change-"); err != nil {
			return err
		}
		change.spooled = kept.Name()
		change.SHA256, err = copyHashed(kept, s.archive)
		if err = errors.Join(err, kept.Close()); change.SHA256 == base.SHA256 {
			_ = os.Remove(kept.Name())
		}
	}
	if change.SHA256 != base.SHA256 {
		s.changes, s.bytes = append(s.changes, change), s.bytes+size
	}
	return err
}

// deleted is false for a file that is there, or that a skipped entry hides.
func (s *scanner) deleted(name string) bool {
	if s.kinds[name] == tar.TypeReg || checkName(name) != nil {
		return false
	}
	for ; name != "."; name = path.Dir(name) {
		if kind, found := s.kinds[name]; found && kind != tar.TypeDir && kind != tar.TypeReg {
			return false
		}
	}
	return true
}
