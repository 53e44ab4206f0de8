package reading

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

// What Go's own URL code makes of a path must be among the readings.
func FuzzPaths(f *testing.F) {
	for _, seed := range []string{"", "a/b", "a/../b", "/a//../b", "a%2F..%2Fb", "%2e%2E/a", "a;b/c", `a\b`, "%", "%252e", "ſ/İ", "a/./%2e/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		raw := "/" + rest
		paths := Paths(raw)
		decoded, err := url.PathUnescape(raw)
		if paths == nil || err != nil {
			return
		}
		for _, cleaned := range []string{path.Clean(raw), path.Clean(decoded)} {
			if want := split(cleaned); !slices.ContainsFunc(paths, func(p Path) bool { return slices.Equal(p, want) }) {
				t.Errorf("%q lacks %q", paths, want)
			}
		}
	})
}

func FuzzGlob(f *testing.F) {
	f.Add("/a/**/b*c/*", "/a/x/y/bxc/d")
	f.Add("/**/**/a", "/a/a/b")
	f.Add("/a%2Fb/*a*a", "/a/b/aa")
	f.Fuzz(func(t *testing.T, pattern, raw string) {
		glob, err := ParseGlob(pattern)
		if err != nil || strings.Count(pattern, "*") > 8 || len(raw) > 64 {
			return
		}
		p := split(raw)
		if want := slices.ContainsFunc(glob.forms, func(form []segmentGlob) bool { return matchByTrial(form, p) }); glob.Match(p) != want {
			t.Errorf("%q against %q: want %v", pattern, p, want)
		}
	})
}

func matchByTrial(form []segmentGlob, p Path) bool {
	switch {
	case len(form) == 0:
		return len(p) == 0
	case form[0] == nil:
		return matchByTrial(form[1:], p) || len(p) > 0 && matchByTrial(form, p[1:])
	}
	return len(p) > 0 && form[0].match(p[0]) && matchByTrial(form[1:], p[1:])
}
