package bucket

import (
	"errors"
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

const maxKey, maxSegment, maxDepth = 1024, 255, 64

// escaped matches what gocloud would list as another character.
var escaped = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`__0x[0-9a-fA-F]+__`) })

// CheckKey says why a key cannot be both an object's name and a path below a folder.
func CheckKey(key string) error {
	switch {
	case len(key) > maxKey:
		return errors.New("it is longer than 1024 bytes")
	case !utf8.ValidString(key):
		return errors.New("it is not UTF-8")
	case strings.ContainsFunc(key, unicode.IsControl):
		return errors.New("it has a control character")
	case strings.HasPrefix(key, "/"):
		return errors.New("it is absolute")
	case strings.Count(key, "/") >= maxDepth:
		return errors.New("it is more than 64 folders deep")
	case escaped().MatchString(key):
		return errors.New("it has a sequence like __0x2f__, which is reserved")
	}
	for segment := range strings.SplitSeq(key, "/") {
		switch {
		case segment == "" || segment == "." || segment == "..":
			return errors.New("a part of it is empty, . or two dots")
		case len(segment) > maxSegment:
			return errors.New("a part of it is longer than 255 bytes")
		case strings.HasPrefix(segment, draftPrefix):
			return errors.New("a part of it starts with " + draftPrefix + ", which is reserved")
		}
	}
	return nil
}
