package upstream

import (
	"net/http"
	"net/url"
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/secret"
)

func TestChoose(t *testing.T) {
	withPassword, _ := url.Parse("http://alex:%20p%40ss+@set.test:1")
	public, value := SplitPassword(withPassword)
	password := func(key secret.Key) (string, error) {
		if key == PasswordKey(withPassword) {
			return value, nil
		}
		return "", secret.ErrNotFound
	}
	type pairs = map[string]string
	shell := pairs{"https_proxy": "shell.test:2"}
	for name, c := range map[string]struct {
		stored, env pairs
		want        string
	}{
		"nothing":            {nil, nil, ""},
		"a variable":         {nil, shell, "http://shell.test:2"},
		"ALL_PROXY":          {nil, pairs{"ALL_PROXY": "http://all.test:3"}, "http://all.test:3"},
		"NO_PROXY":           {nil, pairs{"HTTPS_PROXY": "shell.test:2", "NO_PROXY": ".example.test"}, ""},
		"a setting":          {pairs{"proxy": public}, shell, withPassword.String()},
		"another proxy":      {pairs{"proxy": "http://alex@other.test:1"}, nil, "http://alex:@other.test:1"},
		"direct":             {pairs{"proxy": "direct"}, shell, ""},
		"for sandboxes":      {pairs{"proxy": "direct", "proxy.sandbox": "system"}, shell, "http://shell.test:2"},
		"for sbx itself":     {pairs{"proxy.daemon": "own.test:4"}, nil, ""},
		"the override":       {pairs{"proxy.sandbox": public}, pairs{settings.ProxyVariable: "over.test:5"}, "http://over.test:5"},
		"the no_proxy key":   {pairs{"proxy": public, "no_proxy": "www.example.test"}, nil, ""},
		"a password, stored": {pairs{"proxy": "http://sam:dropped@set.test:1"}, nil, "http://sam:@set.test:1"},
	} {
		path := filepath.Join(t.TempDir(), "settings.json")
		for key, value := range c.stored {
			if _, err := settings.Set(path, key, value); err != nil {
				t.Fatal(name, err)
			}
		}
		stored, err := settings.Load(path, nil)
		if err != nil {
			t.Fatal(name, err)
		}
		chosen, err := Choose(stored, Sandboxes, ReadVariables(func(name string) string { return c.env[name] }), password)
		if err != nil {
			t.Fatal(name, err)
		}
		got := ""
		if chosen != nil {
			if via, _ := chosen.ProxyFunc()(&http.Request{URL: &url.URL{Scheme: "https", Host: "www.example.test"}}); via != nil {
				got = via.String()
			}
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
