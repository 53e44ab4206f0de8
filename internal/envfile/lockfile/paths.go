package lockfile

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/kit"
)

// rewrite changes the host path in a reference, if it has one.
func rewrite(reference string, change func(path string) string) string {
	for _, scheme := range []string{"file://", "git+file://"} {
		if rest, found := strings.CutPrefix(reference, scheme); found {
			escaped, fragment, _ := strings.Cut(rest, "#")
			if strings.HasPrefix(escaped, "localhost/") {
				escaped = escaped[len("localhost"):]
			}
			if path, err := url.PathUnescape(escaped); err == nil && isPath(path) {
				return strings.TrimSuffix(scheme+(&url.URL{Path: change(path)}).EscapedPath()+"#"+fragment, "#")
			}
		}
	}
	if isPath(reference) {
		return change(reference)
	}
	return reference
}

func isPath(text string) bool {
	first, _, _ := strings.Cut(text, "/")
	return filepath.IsAbs(text) || first == "." || first == ".."
}

func canonical(reference string) string { return rewrite(reference, filepath.Clean) }

// rewritten returns a copy with every host path changed, and no login.
func (l Lock) rewritten(change func(path string) string) Lock {
	out := Lock{Kits: []Kit{}, Images: append([]Image{}, l.Images...), Repositories: []Repository{}}
	for _, k := range l.Kits {
		out.Kits = append(out.Kits, Kit{rewrite(kit.Redact(k.Source), change), rewrite(kit.Redact(k.Pinned), change), k.Digest})
	}
	for _, r := range l.Repositories {
		out.Repositories = append(out.Repositories, Repository{rewrite(r.URL, change), r.Ref, r.Commit})
	}
	return out
}

func relativeTo(folder string) func(string) string {
	return func(path string) string {
		relative, err := filepath.Rel(folder, path)
		switch {
		case err != nil:
			return path
		case isPath(relative):
			return relative
		}
		return "./" + relative
	}
}

func absoluteFrom(folder string) func(string) string {
	return func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(folder, path)
	}
}
