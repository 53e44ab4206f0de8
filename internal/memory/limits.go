package memory

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/plaintext"
)

// Limits of one store.
const (
	MaxNotes      = 2000
	MaxNoteBytes  = 256 << 10
	MaxStoreBytes = 8 << 20
	MaxPathBytes  = 255
	// MaxPathDepth counts the note's own name.
	MaxPathDepth = 8

	MaxVersions     = 50_000
	MaxHistoryBytes = 64 << 20

	// MaxLabelBytes bounds a sandbox's name and a run's ID.
	MaxLabelBytes = 255
)

const maxNameBytes = 63

// bound is how long a history may grow.
type bound struct{ versions, bytes int }

// cost is what a change adds to a history. Its row counts too.
func cost(path string, size int) int { return len(path) + size + 160 }

// CheckName refuses what cannot name a store, which also names a folder and an object.
func CheckName(name string) error {
	odd := func(r rune) bool { return !isPlain(r) && r != '.' }
	if name == "" || len(name) > maxNameBytes || strings.ContainsFunc(name, odd) || strings.ContainsAny(name[:1], "._-") {
		return refuse(ErrInvalid, fmt.Sprintf("use up to %d letters, digits, '.', '_' and '-', and start with a letter or digit", maxNameBytes),
			"%.80q cannot name a memory store", name)
	}
	return nil
}

func isPlain(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' || r == '_'
}

func isPrintable(text string) bool { return utf8.ValidString(text) && plaintext.Line(text) == text }

// CheckPath refuses what cannot be a note's path.
func CheckPath(path string) error {
	var problem string
	switch enclosed := "/" + path + "/"; {
	case len(path) > MaxPathBytes:
		problem = fmt.Sprintf("is longer than %d bytes", MaxPathBytes)
	case !isPrintable(path):
		problem = "has a control character or is not UTF-8"
	case strings.Contains(enclosed, "//"):
		problem = "is not relative, or has an empty part"
	case strings.Contains(enclosed, "/."):
		problem = "has a part that starts with a dot"
	case strings.Count(path, "/") >= MaxPathDepth:
		problem = fmt.Sprintf("has more than %d parts", MaxPathDepth)
	default:
		return nil
	}
	return refuse(ErrInvalid, "use a path such as topics/build.md", "the path %.80q %s", path, problem)
}

// CheckNote refuses what no store can hold.
func CheckNote(path string, content []byte) error {
	switch err := CheckPath(path); {
	case err != nil:
		return err
	case len(content) > MaxNoteBytes:
		return refuse(ErrInvalid, "split it into smaller notes", "the note %s is larger than %d KiB", path, MaxNoteBytes>>10)
	case !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0:
		return refuse(ErrInvalid, "save it as UTF-8", "the note %s is not UTF-8 text", path)
	}
	return nil
}

// CheckLabel refuses what cannot be recorded as a sandbox's name or a run's ID.
func CheckLabel(label string) error {
	if len(label) > MaxLabelBytes || !isPrintable(label) {
		return refuse(ErrInvalid, fmt.Sprintf("use up to %d printable characters", MaxLabelBytes), "%.80q cannot name a sandbox, run or conversation", label)
	}
	return nil
}
