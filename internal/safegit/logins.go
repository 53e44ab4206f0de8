package safegit

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// shortestToken tells a token that stands alone before the @ from a user's name.
const shortestToken = 20

var webLogin = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(https?://)([^/\s]+)@`) })

// Logins names the settings in the repository's own configuration that seem to
// hold a password or token. The names hold none. A failure is an empty answer.
func (r Repository) Logins(ctx context.Context) (names []string) {
	if info, err := os.Lstat(filepath.Join(string(r), ".git", "config")); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	entries, _ := r.Git(ctx, "", "config", "--local", "--null", "--list")
	for entry := range strings.SplitSeq(entries, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		header := strings.HasSuffix(key, ".extraheader") && strings.Contains(strings.ToLower(value), "authorization:")
		if name := webLogin().ReplaceAllString(key, "${1}"); (header || holdsLogin(entry)) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func holdsLogin(text string) bool {
	return slices.ContainsFunc(webLogin().FindAllStringSubmatch(text, -1), func(match []string) bool {
		user, password, _ := strings.Cut(match[2], ":")
		return password != "" || len(user) >= shortestToken
	})
}
