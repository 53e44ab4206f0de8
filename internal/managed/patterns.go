package managed

import (
	"regexp"
	"sync"
)

// matcher compiles its pattern at the first use, so that no command pays for it at start.
func matcher(mostBytes int, pattern string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(text string) bool { return len(text) <= mostBytes && compiled().MatchString(text) }
}
