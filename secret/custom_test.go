package secret

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sbx/sbx/internal/hint"
)

func TestPlaceholderIsKeptWhileItFitsItsTemplate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template := rapid.StringMatching(`([a-z_.-]{0,5}\{rand\}){1,3}[a-z-]{0,3}`).Draw(t, "template")
		made := Placeholder(template, "")
		if err := (Custom{Hosts: []string{"a.test"}, Placeholder: made}).Check(); err != nil {
			t.Fatal(made, err)
		}
		if Placeholder(template, made) != made || Placeholder("", made) != made {
			t.Fatal("not kept:", made)
		}
		if Placeholder(template, "") == made || Placeholder("~"+template, made) == made {
			t.Fatal("not made anew:", made)
		}
	})
}

func TestUnusableCustomSecretsAreRefused(t *testing.T) {
	hosts, long := []string{"a.test"}, "hunter2-hunter2-hunter2"
	for _, custom := range []Custom{
		{Placeholder: long},
		{Hosts: hosts, Placeholder: "hunter2"},
		{Hosts: hosts, Placeholder: long + " " + long},
		{Hosts: hosts, Placeholder: long, Variable: "KEY=hunter2"},
		{Hosts: hosts, Placeholder: long, Variable: "2hunter2"},
	} {
		err := open(t.TempDir(), "file").Put(Key{Service: "c", Kind: KindCustom}, Content{Value: "v", Custom: custom})
		if hint.Of(err) == "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", custom, err)
		}
	}
}

func TestSandboxGetsItsOwnCustomSecretsAndRegistriesBeforeGlobalOnes(t *testing.T) {
	store := open(t.TempDir(), "file")
	for _, key := range []Key{{Service: "a"}, {Service: "b"}, {Scope: "box", Service: "a"}, {Scope: "other", Service: "c"}} {
		custom := Custom{Hosts: []string{"a.test"}, Variable: key.Service, Placeholder: Placeholder("", "")}
		content := Content{Value: "v", Custom: custom, Registry: Registry{Host: key.Service, Shared: true}}
		for _, key.Kind = range []Kind{KindCustom, KindRegistry, KindLogin} {
			must(t, store.Put(key, content))
		}
	}
	must(t, store.Put(Key{Service: "d", Kind: KindRegistry}, Content{Value: "v", Registry: Registry{Host: "host-only"}}))
	for _, list := range []func(string) ([]Entry, error){func(id string) ([]Entry, error) { return store.CustomFor(id) }, store.RegistriesFor} {
		entries, err := list("box")
		must(t, err)
		got := ""
		for _, entry := range entries {
			got += fmt.Sprintf("%s/%s ", entry.Scope, entry.Name())
		}
		if got != "box/a /b " {
			t.Error(got)
		}
	}
	if has, err := store.Has("box", "a"); has || err != nil {
		t.Errorf("another kind passed for an API key: %v", err)
	}
}
