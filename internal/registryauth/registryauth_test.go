package registryauth

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/secret"
)

func TestLogin(t *testing.T) {
	h := home.Home{Folder: filepath.Join(t.TempDir(), "state")}
	expect := func(host, want string) {
		t.Helper()
		if username, password, ok, err := Login(h, host); username+":"+password != want || ok != (want != ":") || err != nil {
			t.Errorf("%s: got %q, %q, %t, %v; want %s", host, username, password, ok, err, want)
		}
	}
	expect("r.test", ":")
	if _, err := os.Stat(h.Folder); !os.IsNotExist(err) {
		t.Fatalf("reading made the home: %v", err)
	}
	store := secret.Open(secret.Options{Folder: h.SecretsFolder(), Preferred: func() string { return "file" }})
	put := func(scope, password string, login secret.Registry) {
		if err := store.Put(Key(scope, login), secret.Content{Value: password, Registry: login}); err != nil {
			t.Fatal(err)
		}
	}
	put("box", "own", secret.Registry{Host: "r.test", Shared: true})
	expect("r.test", ":")
	put("", "shared", secret.Registry{Host: "r.test", Shared: true})
	expect("R.test:443", "token:shared")
	put("", "private", secret.Registry{Host: "r.test", Username: "alex"})
	expect("r.test", "alex:private")

	if err := os.Remove(filepath.Join(h.SecretsFolder(), "key.txt")); err != nil {
		t.Fatal(err)
	}
	expect("r.test:5000", ":")
	if _, _, ok, err := Login(h, "r.test"); ok || err == nil {
		t.Error("an unreadable login is not an error")
	}
}

func TestCleanRefusesWithoutRepeating(t *testing.T) {
	for _, login := range []secret.Registry{
		{}, {Host: "alex:hunter2@r.test"}, {Host: "r.test/hunter2"}, {Host: "*.test"}, {Host: "http://r.test"},
		{Host: "r.test", Username: "alex:hunter2"},
		{Host: "r.test", AuthEndpoint: "http://a.test/token"},
		{Host: "r.test", AuthEndpoint: "https://alex:hunter2@a.test/token"},
		{Host: "r.test", AuthEndpoint: "https://a.test/token?hunter2"},
	} {
		if _, err := Clean(login); hint.Of(err) == "" || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", login, err)
		}
	}
}

func TestCovers(t *testing.T) {
	private := secret.Registry{Host: "https://R.test/", AuthEndpoint: "https://a.test:8443"}
	for _, c := range []struct {
		login        secret.Registry
		target, want string
	}{
		{private, "r.test:443", "any"}, {private, "r.test:5000", ""}, {private, "x.r.test:443", ""},
		{private, "a.test:8443", "/"}, {private, "a.test:443", ""},
		{secret.Registry{Host: "[::1]:5000"}, "[::1]:5000", "any"},
		{secret.Registry{Host: hubIndex}, hubAPI + ":443", "any"},
		{secret.Registry{Host: hub}, "auth." + hub + ":443", "/token"},
	} {
		login, err := Clean(c.login)
		target, unusable := policy.ParseTarget(c.target, 0)
		got, ok := Covers(login, target)
		if !ok {
			got = ""
		} else if got == "" {
			got = "any"
		}
		if got != c.want || err != nil || unusable != nil {
			t.Errorf("%+v at %s: %q, %v, %v", c.login, c.target, got, err, unusable)
		}
	}
}
