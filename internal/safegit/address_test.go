package safegit_test

import (
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/safegit"
)

func TestCheckURL(t *testing.T) {
	for verdict, addresses := range map[string][]string{
		"": {
			"https://example.test/a.git", "https://me@example.test/a", "ssh://git@example.test:2222/a", "git@example.test:team/a.git",
			"work:a", "git@[::1]:a", "file:///srv/a", "/srv/my app", "http://127.0.0.1:8080/a",
		},
		"password or token": {
			"https://me:SECRET@example.test/a", "https://SECRET78901234567890@example.test/a", "ssh://me:SECRET@example.test/a",
			"https://example.test/a?token=SECRET", "me:SECRET@example.test:a",
		},
		"remote helper": {"ext::true", "fd::3", "https::example.test/a"},
		"on the way":    {"http://example.test/a", "git://example.test/a"},
		"# part":        {"https://example.test/a#main"},
		"not the address": {
			"", "app", "example.test/team/a", "-u:a", "me@-o:a", "ssh://-o/a", "other://example.test/a", "HTTPS://example.test/a",
			"file://host/a", "https:///a", "https://me:SECRET/x@example.test/a", "/a\nb",
		},
	} {
		for _, address := range addresses {
			err := safegit.CheckURL(address)
			if (err == nil) != (verdict == "") || err != nil && (!strings.Contains(err.Error(), verdict) || strings.Contains(err.Error(), "SECRET") || hint.Of(err) == "") {
				t.Errorf("%q: want %q, got %v", address, verdict, err)
			}
		}
	}
}
