package secret

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/secret/internal/bindingfile"
)

const someBindings = `# my approvals
bindings:
  acme:
    apiKey: {domains: [API.acme.test, '*.acme.test']} # reviewed
    oauth: {domains: [login.acme.test]}
  old:
    discovery:
      - env: [OLD_KEY]
    allowedDomains:
      - old.test
other: kept
`

func newBindings(t *testing.T, content string) (bindings *Bindings, read func() string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "credentials.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return NewBindings(path), func() string { data, _ := os.ReadFile(path); return string(data) }
}

func expectAllows(t *testing.T, b *Bindings, service, domain string, want bool) {
	t.Helper()
	if got, err := b.Allows(service, domain); got != want || err != nil {
		t.Errorf("%s, %s: got %t, %v", service, domain, got, err)
	}
}

func TestBindingsApproveExactlyWhatTheyList(t *testing.T) {
	b, _ := newBindings(t, "\ufeff"+strings.ReplaceAll(someBindings, "\n", "\r\n"))
	for domain, want := range map[string]bool{"api.ACME.test": true, "*.acme.test": true, "www.acme.test": false, "login.acme.test": false, "old.test": false, "": false} {
		expectAllows(t, b, "acme", domain, want)
	}
	expectAllows(t, b, "old", "old.test", true)
	must(t, os.Remove(b.path))
	expectAllows(t, b, "old", "old.test", false)
}

func TestApproveKeepsTheRest(t *testing.T) {
	b, read := newBindings(t, someBindings)
	must(t, b.Approve("acme", []string{"api.acme.test", "eu.acme.test"}))
	must(t, b.Approve("old", []string{"new.test"}))
	want := strings.NewReplacer("test']", "test', eu.acme.test]", "- old.test", "- old.test\n      - new.test").Replace(someBindings)
	if got := read(); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestApproveFillsAnEmptyFile(t *testing.T) {
	for _, content := range []string{"", "# mine", "---\n", "bindings:\n", "bindings: {}", "bindings:\n  acme: # mine\n"} {
		b, read := newBindings(t, content)
		must(t, b.Approve("acme", []string{"**.acme.test"}))
		expectAllows(t, b, "acme", "**.acme.test", true)
		if strings.Contains(content, "# mine") != strings.Contains(read(), "# mine") {
			t.Errorf("%q became %q", content, read())
		}
	}
}

func TestBadBindingsDenyAndStay(t *testing.T) {
	for _, content := range []string{"bindings: [", "bindings: {acme: hush}", "hush", someBindings + "---\na: b", someBindings + "bindings: {}"} {
		b, read := newBindings(t, content)
		allowed, err := b.Allows("acme", "api.acme.test")
		expectFailure(t, err)
		expectFailure(t, b.Approve("acme", []string{"a.test"}))
		if allowed || read() != content || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q: %t, %v", content, allowed, err)
		}
	}
}

func TestApprovalDoesNotSpreadThroughAnAnchor(t *testing.T) {
	b, _ := newBindings(t, "bindings:\n  acme: &both {apiKey: {domains: [a.test]}}\n  other: *both\n")
	expectFailure(t, b.Approve("acme", []string{"b.test"}))
	expectAllows(t, b, "other", "b.test", false)
}

func FuzzBindings(f *testing.F) {
	f.Add(someBindings, "*.new.test")
	f.Fuzz(func(t *testing.T, content, domain string) {
		added, err := bindingfile.Add([]byte(content), bindingfile.APIKey, "acme", []string{domain})
		if err != nil {
			return
		}
		before, _ := bindingfile.Parse([]byte(content))
		if after, err := bindingfile.Parse(added); !after.Has(bindingfile.APIKey, "acme", domain) || len(after) > len(before)+1 {
			t.Fatalf("%q: %v", added, err)
		}
	})
}

func TestRemovingBindingsKeepsTheRest(t *testing.T) {
	b, read := newBindings(t, someBindings)
	if must(t, b.Remove("absent")); read() != someBindings {
		t.Errorf("the file changed:\n%s", read())
	}
	must(t, b.Remove("acme"))
	expectAllows(t, b, "acme", "api.acme.test", false)
	expectAllows(t, b, "old", "old.test", true)
	if text := read(); strings.Contains(text, "acme") || !strings.Contains(text, "# my approvals") || !strings.Contains(text, "other: kept") {
		t.Errorf("got:\n%s", text)
	}

	const shared = "bindings:\n  a: &both {apiKey: {domains: [x.test]}}\n  b: *both\n"
	if b, read = newBindings(t, shared); b.Remove("a") == nil || read() != shared {
		t.Errorf("an entry that another refers to was removed:\n%s", read())
	}
}
