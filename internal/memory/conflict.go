package memory

import (
	"cmp"
	"path"
	"strconv"
	"strings"
)

// merge makes a change whose author started from the content with hash was.
// If the note has changed since, a removal is dropped and an edit is kept
// beside it. It returns the path that holds the edit.
func (h *history) merge(at, was string, to text, author string) (string, error) {
	now := h.notes[at].hash
	switch {
	case now == to.hash:
		return at, nil
	case to.hash == "" && now != was:
		return "", nil
	case now == "" && h.blocked(at), now != "" && now != was:
		at = h.beside(at, was, to.hash, author)
	}
	return at, h.set(at, to)
}

// beside returns the path for an edit that conflicts: NAME.AUTHOR.md, numbered
// if that is taken. An author who goes on editing updates the same copy.
func (t *tree) beside(at, was, hash, author string) string {
	const longestAuthor, longestStem, longestExtension, longestNumber = 64, 128, 16, len("-9999")
	author = strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '-'
	}, cmp.Or(clip(author, longestAuthor), "local"))
	extension := path.Ext(at)
	if len(extension) > longestExtension {
		extension = ""
	}
	stem := strings.TrimSuffix(at, extension)
	if t.belowNote(at) || len(at)+len("."+author)+longestNumber > MaxPathBytes {
		stem = clip(path.Base(stem), longestStem)
	}
	for n, suffix := 1, ""; ; n, suffix = n+1, "-"+strconv.Itoa(n+1) {
		candidate := stem + "." + author + suffix + extension
		if held := t.notes[candidate].hash; held == "" && !t.blocked(candidate) || held != "" && (held == was || held == hash) {
			return candidate
		}
	}
}

// clip shortens text to at most so many bytes, between characters.
func clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}
