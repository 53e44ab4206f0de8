package sandbox

import (
	"strings"
	"testing"
)

func TestDefaultName(t *testing.T) {
	for _, c := range []struct {
		workspace string
		attempt   int
		want      string
	}{
		{"/src/MyApp", 1, "claude-MyApp"},
		{"/src/MyApp", 2, "claude-MyApp-2"},
		{"/src/.dotfiles", 1, "claude-dotfiles"},
		{"/src/café au_lait (2)", 1, "claude-cafe-au-lait-2"},
		{"/src/site.example.com", 1, "claude-site.example.com"},
		{"/src/日本語", 1, "claude-sandbox"},
		{"", 1, "claude-sandbox"},
		{"/" + strings.Repeat("a", 90), 12, "claude-" + strings.Repeat("a", 53) + "-12"},
	} {
		if got := DefaultName("claude", c.workspace, c.attempt); got != c.want {
			t.Errorf("DefaultName(%q, %d) = %q, want %q", c.workspace, c.attempt, got, c.want)
		}
	}
}

func TestCheckNameRefuses(t *testing.T) {
	for _, name := range []string{"", "a", "default", "a_b", "a b", "-a", "a-", "a..b", "a.-b", "../a", "é1", strings.Repeat("a", 64)} {
		if CheckName(name) == nil {
			t.Errorf("accepted %q", name)
		}
	}
}

func FuzzDefaultNameIsValid(f *testing.F) {
	f.Add("/a/-.-b.", 1)
	f.Add("/"+strings.Repeat("a.", 40), 3)
	f.Fuzz(func(t *testing.T, workspace string, attempt int) {
		if err := CheckName(DefaultName("x", workspace, attempt)); err != nil {
			t.Fatal(err)
		}
	})
}
