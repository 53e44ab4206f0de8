// Package sbxignore finds the paths that a workspace's .sbxignore hides.
package sbxignore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
)

// Name is the file's name, at the top of a workspace.
const Name = ".sbxignore"

const (
	maxBytes    = 256 << 10
	maxPatterns = 1000
	maxEntries  = 2_000_000
)

// rule is one line. The globs are doublestar's: go-git's gitignore matcher
// misses files that git finds, such as a/x/a/b for **/a/b, and a miss is a leak.
type rule struct {
	glob string
	// A rule without a slash is about the name alone.
	anyDepth, negated, foldersOnly bool
}

type rules []rule

func parse(data []byte) (parsed rules, err error) {
	if data, err = textfile.Decode(data); err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(data), "\n") {
		text := strings.TrimRight(line, " \t")
		if escapes := len(text) - len(strings.TrimRight(text, `\`)); escapes%2 == 1 && text != line {
			text = line[:len(text)+1]
		}
		// Unlike git, forgive indentation and "./": they would silently hide nothing.
		if text = strings.TrimLeft(text, " \t"); text == "" || text[0] == '#' {
			continue
		}
		var r rule
		text, r.negated = strings.CutPrefix(text, "!")
		text, r.foldersOnly = strings.CutSuffix(text, "/")
		r.anyDepth = !strings.Contains(text, "/")
		text = strings.TrimPrefix(strings.TrimPrefix(text, "./"), "/")
		if strings.HasSuffix(text, "/**") { // all that is inside, and not the folder itself
			text += "/*"
		}
		if r.glob = escapeBraces(text); !doublestar.ValidatePattern(r.glob) || strings.Contains(text, "[:") {
			return nil, fmt.Errorf("line %d: %q is not a pattern; close each [ ], use ranges such as [0-9], and write paths with /", i+1, line)
		}
		if parsed = append(parsed, r); len(parsed) > maxPatterns {
			return nil, fmt.Errorf("it has more than %d patterns", maxPatterns)
		}
	}
	return parsed, nil
}

// escapeBraces makes braces ordinary characters, as they are to git.
func escapeBraces(pattern string) string {
	var escaped strings.Builder
	afterBackslash := false
	for _, r := range pattern {
		if !afterBackslash && (r == '{' || r == '}') {
			escaped.WriteByte('\\')
		}
		afterBackslash = r == '\\' && !afterBackslash
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// hide lets the last rule that matches decide.
func (all rules) hide(name string, folder bool) bool {
	for _, r := range slices.Backward(all) {
		subject := name
		if r.anyDepth {
			subject = path.Base(name)
		}
		if (folder || !r.foldersOnly) && doublestar.MatchUnvalidated(r.glob, subject) {
			return !r.negated
		}
	}
	return false
}

func read(workspace string) (rules, error) {
	if _, err := os.Lstat(filepath.Join(workspace, Name)); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(Name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a plain file")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d KiB", maxBytes>>10)
	}
	return parse(data)
}

// Find returns the absolute paths in a workspace that its file hides, and stops
// once it has more than limit. It does not look in .git or in the folders to
// skip. A folder that cannot be listed is hidden whole.
func Find(workspace string, skip []string, limit int) (hidden []string, err error) {
	file := filepath.Join(workspace, Name)
	all, err := read(workspace)
	if err != nil {
		return nil, hint.With(fmt.Errorf("%s: %w", file, err), "correct that file; no sandbox is made without its masks")
	}
	if len(all) == 0 {
		return nil, nil
	}
	entries := 0
	err = filepath.WalkDir(workspace, func(name string, entry fs.DirEntry, err error) error {
		entries++
		switch {
		case name == workspace:
			return err
		case entries > maxEntries:
			return hint.With(fmt.Errorf("%s: the workspace has more than %d files to search", file, maxEntries), "share a smaller folder, or name the paths with --hide instead")
		case len(hidden) > limit:
			return fs.SkipAll
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case entry.IsDir() && slices.Contains(skip, name):
			return fs.SkipDir
		case err != nil || all.hide(name[len(workspace)+1:], leadsToFolder(name, entry)):
			hidden = append(hidden, name)
		case entry.Name() != ".git":
			return nil
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return hidden, err
}

func leadsToFolder(name string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
