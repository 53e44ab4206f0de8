package kit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/spec"
)

const (
	ignoreFile        = ".dockerignore"
	maxIgnoreBytes    = 64 << 10
	maxIgnorePatterns = 500
)

// readContext returns nil if the Dockerfile is absent.
func (d *directoryReader) readContext(ctx context.Context, build *spec.Build) *BuildContext {
	dir, dockerfile := buildPaths(build)
	if !d.exists(path.Join(dir, dockerfile)) {
		return nil
	}
	if _, err := d.root.Stat(dir); err != nil {
		d.unreadable(dir, err)
		return nil
	}
	if info, err := d.root.Stat(path.Join(dir, dockerfile)); err == nil && info.IsDir() {
		d.problem(path.Join(dir, dockerfile), "is a folder, and sandbox.build.dockerfile names a file")
		return nil
	}
	ignorePath := path.Join(dir, ignoreFile)
	matcher, err := d.readIgnoreFile(ignorePath)
	if err != nil {
		d.unreadable(ignorePath, err)
		return nil
	}
	prefix := when(dir != ".", dir+"/")
	ignored := func(name string) (itself, below bool) {
		relative := strings.TrimPrefix(name, prefix)
		switch {
		case relative == ignoreFile || relative == dockerfile:
			return false, false
		case name == ".git" || name == embeddedFolder || path.Base(name) == SignatureFile:
			// Cloning, packing or signing a kit must not change its digest.
			return true, true
		}
		itself, err := matcher.MatchesOrParentMatches(relative)
		if err != nil {
			d.unreadable(ignorePath, err)
			d.entries = -1
			return true, true
		}
		return itself, itself && !strings.HasPrefix(dockerfile, relative+"/") && !hasExceptionBelow(matcher, relative)
	}
	files := d.readTree(ctx, tree{top: dir, ignored: ignored, tooManyFiles: tooManyContextFiles(), tooManyBytes: tooManyContextBytes()})
	for i := range files {
		files[i].Path = strings.TrimPrefix(files[i].Path, prefix)
	}
	return &BuildContext{Dir: dir, Files: files}
}

func (d *directoryReader) readIgnoreFile(name string) (*patternmatcher.PatternMatcher, error) {
	if !d.exists(name) {
		return patternmatcher.New(nil)
	}
	tooLarge := fmt.Errorf("it passes %d KiB or %d patterns; give the build a folder of its own in sandbox.build.context", maxIgnoreBytes>>10, maxIgnorePatterns)
	text, _, err := d.readFile(name, maxIgnoreBytes)
	if errors.Is(err, errTooLarge) {
		return nil, tooLarge
	} else if err != nil {
		return nil, err
	}
	if text, err = textfile.Decode(text); err != nil {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	if len(patterns) > maxIgnorePatterns {
		return nil, tooLarge
	}
	for _, pattern := range patterns {
		if _, err := patternmatcher.New([]string{pattern}); err != nil {
			return nil, fmt.Errorf("correct the line %.80q: %w", pattern, err)
		}
	}
	return patternmatcher.New(patterns)
}

// hasExceptionBelow reports whether a "!" line could match inside an ignored
// folder. If none can, the folder is not listed, however large it is.
func hasExceptionBelow(matcher *patternmatcher.PatternMatcher, folder string) bool {
	for _, pattern := range matcher.Patterns() {
		if pattern.Exclusion() && reachesBelow(strings.Split(pattern.String(), "/"), strings.Split(folder, "/")) {
			return true
		}
	}
	return false
}

func reachesBelow(pattern, folder []string) bool {
	for i, part := range pattern {
		if i == len(folder) || strings.Contains(part, "**") {
			return true
		}
		if matches, _ := path.Match(part, folder[i]); !matches { // The matcher has checked the syntax.
			return false
		}
	}
	return false
}
