// Package reading lists the ways in which servers may understand one HTTP
// request, and matches rules against them.
package reading

import (
	"slices"
	"strconv"
	"strings"
)

// Past these limits a path is not judged at all.
const (
	maxSpellings = 512
	maxTotalSize = 1 << 20
)

// Path is one reading of a path: its segments, decoded, in one case, and
// without the empty ones.
type Path []string

// Paths returns every reading of a path as it was sent, or nil if there are
// too many. Servers, and chains of them, apply any of the rewrites below in
// any order.
func Paths(raw string) []Path {
	if !strings.HasPrefix(raw, "/") {
		raw = "/" + raw
	}
	rewrites := [...]func(string) string{
		unescape, unescapeSlashes, unescapeDots, turnBackslashes, dropParameters,
		mergeSlashes, resolveDots, dropAuthority, dropTail,
	}
	spellings, size := []string{raw}, len(raw)
	var paths []Path
	for i := 0; i < len(spellings); i++ {
		if len(spellings) > maxSpellings || size > maxTotalSize {
			return nil
		}
		for _, rewrite := range rewrites {
			if next := rewrite(spellings[i]); !slices.Contains(spellings, next) {
				spellings, size = append(spellings, next), size+len(next)
			}
		}
		path := split(spellings[i])
		if !slices.ContainsFunc(paths, func(other Path) bool { return slices.Equal(other, path) }) {
			paths = append(paths, path)
		}
	}
	return paths
}

func split(spelling string) (path Path) {
	for segment := range strings.SplitSeq(spelling, "/") {
		if segment = fold(unescape(segment)); segment != "" && segment != "." {
			path = append(path, segment)
		}
	}
	return path
}

// fold goes by way of upper case, where some servers take ſ for s.
func fold(s string) string { return strings.ToLower(strings.ToUpper(s)) }

// unescape decodes once and, as lenient servers do, keeps a stray percent sign.
func unescape(s string) string {
	if !strings.Contains(s, "%") {
		return s
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c == '%' && i+2 < len(s) {
			if n, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		out = append(out, c)
	}
	return string(out)
}

func unescapeSlashes(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "%2F", "/"), "%2f", "/")
}

func unescapeDots(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "%2E", "."), "%2e", ".")
}

func turnBackslashes(s string) string { return strings.ReplaceAll(s, `\`, "/") }

func dropParameters(s string) string {
	if !strings.Contains(s, ";") {
		return s
	}
	segments := strings.Split(s, "/")
	for i := range segments {
		segments[i], _, _ = strings.Cut(segments[i], ";")
	}
	return strings.Join(segments, "/")
}

func mergeSlashes(s string) string {
	for strings.Contains(s, "//") {
		s = strings.ReplaceAll(s, "//", "/")
	}
	return s
}

// resolveDots follows RFC 3986 section 5.2.4, where ".." also undoes an empty segment.
func resolveDots(s string) string {
	if !strings.Contains(s, "/.") {
		return s
	}
	var kept []string
	for segment := range strings.SplitSeq(s[1:], "/") {
		if segment == ".." {
			kept = kept[:max(0, len(kept)-1)]
		} else if segment != "." {
			kept = append(kept, segment)
		}
	}
	return "/" + strings.Join(kept, "/")
}

// dropAuthority reads //a/b as a URL parser does: the host a and the path /b.
func dropAuthority(s string) string {
	if !strings.HasPrefix(s, "//") {
		return s
	}
	_, rest, _ := strings.Cut(strings.TrimLeft(s, "/"), "/")
	return "/" + rest
}

func dropTail(s string) string {
	if i := strings.IndexAny(s, "?#\x00"); i >= 0 {
		return s[:i]
	}
	return s
}
