package personal

import (
	"regexp"
	"strings"
	"sync"
)

// shortestSecret keeps words such as "true" from counting as one.
const shortestSecret = 12

var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)token|secret|passw|credential|authorization|(api|access|private)[_-]?key|[_-]key$`)
})

var secretShape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(strings.Join([]string{
		`-----BEGIN [A-Z ]*PRIVATE KEY`,
		`\b(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|npm_|pypi-|hf_|dckr_pat_|AIza|ya29\.)[\w-]{20,}`,
		`\b(AKIA|ASIA)[A-Z0-9]{16}\b`,
		`\beyJ[\w-]{8,}\.[\w-]{8,}\.`,
		`://[^/\s:@]+:[^/\s@$<{]{6,}@`,
		`(?i:bearer|basic) [\w.~+/-]{10,}\d[\w.~+/=-]{8,}`,
		`(?i:token|secret|password|passwd|api[_-]?key|access[_-]?key)["']?\s*[:=]\s*["']?([\w+/-]{11,}\d|[\w+/-]*\d[\w+/-]{11,})`,
	}, "|"))
})

// detector knows credentials by their shape, and by having seen them.
type detector struct{ known []string }

// learn remembers each string in value that has a secret's name.
func (d *detector) learn(name string, value any) {
	switch value := value.(type) {
	case string:
		if len(value) >= shortestSecret && secretName().MatchString(name) && !strings.HasPrefix(value, "/") {
			d.known = append(d.known, strings.TrimPrefix(value, "Bearer "))
		}
	case map[string]any:
		for key, inner := range value {
			d.learn(key, inner)
		}
	case []any:
		for _, inner := range value {
			d.learn(name, inner)
		}
	}
}

// line returns the number of a line that seems to hold a credential, or 0.
func (d *detector) line(text string) int {
	at := -1
	if found := secretShape().FindStringIndex(text); found != nil {
		at = found[0]
	}
	for _, value := range d.known {
		at = max(at, strings.Index(text, value))
	}
	if at < 0 {
		return 0
	}
	return strings.Count(text[:at], "\n") + 1
}
