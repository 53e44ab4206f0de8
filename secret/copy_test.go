package secret

import (
	"errors"
	"testing"
)

func TestCopyScopeTakesAllButLogins(t *testing.T) {
	store := open(t.TempDir(), kindFile)
	defer store.Close()
	contents := map[Key]Content{
		{Service: "plain"}:                        {Value: "value"},
		{Service: "fetched"}:                      {Source: sourceIn(t.TempDir(), Source{Command: "echo value"})},
		{Service: "custom", Kind: KindCustom}:     {Value: "value", Custom: Custom{Hosts: []string{"acme.test"}, Placeholder: "sbx-cs-0123456789abcdef"}},
		{Service: "registry", Kind: KindRegistry}: {Value: "value", Registry: Registry{Host: "registry.test"}},
		{Service: "login", Kind: KindLogin}:       {Value: "value"},
	}
	for key, content := range contents {
		key.Scope = "from"
		must(t, store.Put(key, content))
	}
	must(t, store.CopyScope("from", "to"))
	must(t, store.DeleteScope("from"))
	for key := range contents {
		key.Scope = "to"
		value, err := store.Resolve(t.Context(), key)
		if key.Kind == KindLogin && !errors.Is(err, ErrNotFound) || key.Kind != KindLogin && value != "value" {
			t.Errorf("%s: got %q, %v", key.Service, value, err)
		}
	}
}
