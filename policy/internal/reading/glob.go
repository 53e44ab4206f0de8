package reading

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const maxGlobLength = 2 << 10

// Glob is a set of paths.
type Glob struct {
	// A glob with %2F has two forms, since a path that spells it so has two readings.
	forms [][]segmentGlob
}

// segmentGlob holds the texts around a segment's stars. It is nil for "**".
type segmentGlob []string

// ParseGlob reads a path in which * stands for any text within one segment
// and ** for any number of segments.
func ParseGlob(s string) (Glob, error) {
	switch {
	case len(s) > maxGlobLength:
		return Glob{}, fmt.Errorf("it is longer than %d bytes", maxGlobLength)
	case !strings.HasPrefix(s, "/"):
		return Glob{}, errors.New("it must start with a slash, as in /v1/**")
	case strings.ContainsAny(s, "?#"):
		return Glob{}, errors.New("it cannot hold a query or a fragment; give each name=value as a query condition")
	case strings.ContainsAny(s, `;\`) || strings.ContainsFunc(s, unicode.IsControl):
		return Glob{}, errors.New("it cannot hold a semicolon, a backslash or a control character; write * in its place")
	}
	var g Glob
	for _, spelling := range slices.Compact([]string{s, unescapeSlashes(s)}) {
		var form []segmentGlob
		for segment := range strings.SplitSeq(spelling, "/") {
			switch text := unescape(segment); {
			case text == "":
			case text == "." || text == "..":
				return Glob{}, errors.New("it cannot hold . or .. as a segment; write the path that they lead to")
			case segment == "**":
				form = append(form, nil)
			case strings.Contains(segment, "**"):
				return Glob{}, errors.New("** must be a whole segment, as in /v1/**; use * inside a segment")
			default:
				parts := strings.Split(segment, "*")
				for i, part := range parts {
					parts[i] = fold(unescape(part))
				}
				form = append(form, parts)
			}
		}
		g.forms = append(g.forms, form)
	}
	return g, nil
}

// Match reports whether path is in the set.
func (g Glob) Match(path Path) bool {
	return slices.ContainsFunc(g.forms, func(form []segmentGlob) bool { return matchForm(form, path) })
}

// matchForm only ever goes back to the last "**", so its cost is at most the
// product of the two lengths.
func matchForm(form []segmentGlob, path Path) bool {
	f, deep, resume := 0, -1, 0
	for p := 0; p < len(path); {
		switch {
		case f < len(form) && form[f] == nil:
			deep, resume, f = f, p, f+1
		case f < len(form) && form[f].match(path[p]):
			f, p = f+1, p+1
		case deep >= 0:
			resume++
			f, p = deep+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(form[f:], func(g segmentGlob) bool { return g != nil })
}

func (g segmentGlob) match(segment string) bool {
	if len(g) == 1 {
		return segment == g[0]
	}
	rest, ok := strings.CutPrefix(segment, g[0])
	for _, part := range g[1 : len(g)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, g[len(g)-1])
}

// Cover returns a narrow glob that matches all of paths.
func Cover(paths []Path) string {
	if len(paths) == 0 {
		return "/**"
	}
	var glob string
	for i, segment := range paths[0] {
		differs := func(other Path) bool { return i >= len(other) || other[i] != segment }
		escaped := "/" + url.PathEscape(segment)
		if slices.ContainsFunc(paths, differs) || segment == ".." || strings.Contains(segment, "/") ||
			len(glob)+len(escaped)+len("/**") > maxGlobLength {
			return glob + "/**"
		}
		glob += escaped
	}
	if len(paths) > 1 {
		return glob + "/**"
	}
	return "/" + strings.TrimPrefix(glob, "/")
}
