package lockfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/internal/textfile"
)

const (
	formatVersion = 1
	maxBytes      = 1 << 20
	startAfresh   = "restore the lock from version control, or delete it to pin everything afresh"
)

type stored struct {
	Version int `json:"version"`
	Lock
}

// Read returns the lock at path, or nil if there is none.
func Read(path string) (*Lock, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	data, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	lock, err := parse(data)
	if err != nil {
		if hint.Of(err) == "" {
			err = hint.With(err, startAfresh)
		}
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return new(lock.rewritten(absoluteFrom(filepath.Dir(path)))), nil
}

// Write replaces the lock at path in one step, unless it holds the same pins
// already. It refuses what [Read] would, and a symbolic link.
func Write(path string, lock *Lock) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	portable := lock.orEmpty().rewritten(relativeTo(filepath.Dir(path)))
	data := format(portable)
	if _, err := parse(data); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	old, err := read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// By content, since a checkout may have changed the line endings.
	if before, err := parse(old); err == nil && bytes.Equal(format(before), data) {
		return nil
	}
	return atomicfile.Replace(path, data, 0o644)
}

func read(path string) ([]byte, error) {
	notPlain := hint.With(fmt.Errorf("%s is a symbolic link, or else not a plain file", path), "remove it, or put the lock itself there")
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, notPlain
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, notPlain
	}
	return io.ReadAll(io.LimitReader(file, maxBytes+1))
}

func format(lock Lock) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // git references hold "&"
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(stored{formatVersion, Lock{sorted(lock.Kits), sorted(lock.Images), sorted(lock.Repositories)}}) // it holds only text
	return out.Bytes()
}

func sorted[E entry](entries []E) []E {
	entries = append([]E{}, entries...)
	slices.SortFunc(entries, func(a, b E) int { return strings.Compare(a.subject(), b.subject()) })
	return slices.CompactFunc(entries, func(a, b E) bool { return a.subject() == b.subject() && a.version() == b.version() })
}

func parse(data []byte) (Lock, error) {
	if len(data) > maxBytes {
		return Lock{}, fmt.Errorf("it is larger than %d MiB", maxBytes>>20)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return Lock{}, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		if slices.Contains([]string{"<<<<<<<", "=======", ">>>>>>>"}, line[:min(len(line), 7)]) {
			return Lock{}, hint.With(fmt.Errorf("line %d: it holds an unfinished merge", i+1), "keep one side of each conflict, or delete the lock to pin everything afresh")
		}
	}
	var file stored
	// A field of another shape does not keep the version from being read.
	err = json.Unmarshal(text, &file)
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case isSyntax:
		return Lock{}, fmt.Errorf("line %d: it is not JSON: %w", bytes.Count(text[:syntax.Offset], []byte("\n"))+1, err)
	case file.Version > formatVersion:
		return Lock{}, hint.With(fmt.Errorf("a newer release of sbx wrote it (version %d)", file.Version), "upgrade sbx")
	case err != nil, file.Version != formatVersion:
		return Lock{}, errors.New("it is not a lock of sbx's, with a version and lists of kits, images and repositories")
	}
	return file.Lock, file.check()
}

func (l Lock) check() error {
	var problems []error
	need := func(ok bool, list string, i int, key, what string) {
		if !ok {
			problems = append(problems, fmt.Errorf("%s[%d].%s: must be %s", list, i, key, what))
		}
	}
	const digest = "sha256: and 64 hexadecimal digits"
	for i, k := range l.Kits {
		need(k.Source != "", "kits", i, "source", "set")
		need(isDigest(k.Digest), "kits", i, "digest", digest)
	}
	for i, image := range l.Images {
		need(image.Reference != "", "images", i, "reference", "set")
		need(isDigest(image.Digest) || image.Digest == "" && image.ID != "", "images", i, "digest", digest)
		need(isDigest(image.ID) || image.ID == "", "images", i, "id", digest)
	}
	for i, r := range l.Repositories {
		need(r.URL != "", "repositories", i, "url", "set")
		need(safegit.IsCommit(r.Commit), "repositories", i, "commit", "a commit's whole ID, in lower case")
	}
	return errors.Join(append(problems, pinnedTwice(l.Kits), pinnedTwice(l.Images), pinnedTwice(l.Repositories))...)
}

func isDigest(text string) bool {
	digits, found := strings.CutPrefix(text, "sha256:")
	return found && len(digits) == 64 && strings.Trim(digits, "0123456789abcdef") == ""
}

// pinnedTwice catches a merge that kept both sides.
func pinnedTwice[E entry](entries []E) error {
	versions := map[string]string{}
	for _, e := range entries {
		if other, seen := versions[e.subject()]; seen && other != e.version() {
			return fmt.Errorf("%.300q has two different pins", e.subject())
		}
		versions[e.subject()] = e.version()
	}
	return nil
}
