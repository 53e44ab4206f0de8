package apikey

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeyIsStoredOnlyAsAHash(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.json")
	store := NewStore(path)
	secret, err := store.Create("ci")
	if stored, _ := os.ReadFile(path); err != nil || strings.Contains(string(stored), secret) {
		t.Fatalf("%v, with %s", err, stored)
	}
	keys, _ := store.List()
	if key, _ := Find(keys, secret); key.Name != "ci" {
		t.Error("the key is not found")
	}
	for _, wrong := range []string{"", secret[1:], keys[0].SHA256} {
		if _, ok := Find(keys, wrong); ok {
			t.Errorf("%q passes for the key", wrong)
		}
	}
	for _, name := range []string{"ci", "", "a b", "a\nb", Variable} {
		if _, err := store.Create(name); err == nil {
			t.Errorf("made a key named %q", name)
		}
	}
	if store.Remove("ci") != nil || store.Remove("ci") == nil {
		t.Error("a key is not removed exactly once")
	}
	for _, unusable := range []string{`{"version": 2, "keys": {}}`, "{"} {
		if err := os.WriteFile(path, []byte(unusable), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := store.Create("next"); err == nil {
			t.Errorf("overwrote %s", unusable)
		}
	}
}
