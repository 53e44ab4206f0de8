package safegit

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestLoginsAreNamedWithoutTheirValues(t *testing.T) {
	folder := t.TempDir()
	if got := Repository(folder).Logins(t.Context()); got != nil {
		t.Errorf("a plain folder has %q", got)
	}
	if output, err := exec.Command("git", "init", "-q", folder).CombinedOutput(); err != nil {
		t.Fatal(err, string(output))
	}
	const config = `
[remote "password"] url = https://zoe:p@ss@example.com/a.git
[remote "token"] pushurl = HTTPS://0123456789abcdefghij@example.com/a.git
[remote "name"] url = https://zoe@example.com/a.git
[remote "path"] url = https://example.com:8443/a@b.git
[remote "ssh"] url = ssh://git@example.com/a.git
[url "https://x:secret@example.com/"] insteadOf = https://example.com/
[http "https://example.com/"] extraHeader = AUTHORIZATION: basic c2VjcmV0
[http] extraHeader = X-Trace: 1
`
	if err := os.WriteFile(filepath.Join(folder, ".git", "config"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	want := []string{"remote.password.url", "remote.token.pushurl", "url.https://example.com/.insteadof", "http.https://example.com/.extraheader"}
	if got := Repository(folder).Logins(t.Context()); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
