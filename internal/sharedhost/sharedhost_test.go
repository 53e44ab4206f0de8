package sharedhost

import (
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
)

const key = "sbx_0123456789abcdef"

func find(pairs ...string) (*Host, error) {
	variables := map[string]string{"SBX_API_KEY": key}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return Find(func(name string) string { return variables[name] })
}

func expect(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error()+hint.Of(err), words) || hint.Of(err) == "" || strings.Contains(err.Error()+hint.Of(err), key) {
		t.Errorf("got %v (%s), want %q, a hint and no key", err, hint.Of(err), words)
	}
}

func TestBadVariablesNameTheirCause(t *testing.T) {
	for variables, words := range map[string]string{
		"SBX_HOST=a.test:3000":                              "does not start with https://",
		"SBX_HOST=" + key:                                   "does not start with https://",
		"SBX_HOST=https://me:" + key + "@a.test":            "holds a login",
		"SBX_HOST=https://a.test/?key=" + key:               "more after the host",
		"SBX_HOST=https://a.test:" + key:                    "not a URL",
		"SBX_HOST=https://:1":                               "names no host",
		"SBX_HOST=https://a.test:65536":                     "port",
		"SBX_HOST=http://a.test":                            "SBX_ALLOW_HTTP=1",
		"SBX_HOST=https://a.test SBX_API_KEY=":              "SBX_API_KEY is not set",
		"SBX_HOST=https://a.test SBX_API_KEY=é" + key:       "character",
		"SBX_HOST=https://a.test SBX_CA_FILE=/absent":       "no such file",
		"SBX_HOST=https://a.test SBX_CA_FILE=" + os.DevNull: "holds no certificate",
	} {
		_, err := find(strings.Fields(variables)...)
		expect(t, err, words)
	}
	for _, variables := range []string{"SBX_HOST=http://[::1]:1/", "SBX_HOST=http://LocalHost", "SBX_HOST=http://a.test SBX_ALLOW_HTTP=1"} {
		if _, err := find(strings.Fields(variables)...); err != nil {
			t.Errorf("%s: %v", variables, err)
		}
	}
}

func FuzzAnAddressHasOneSpellingAndNothingForAShell(f *testing.F) {
	for _, seed := range []string{"https://A.test:8443/", "http://[::1]", "https://a.test:", "https://a$(b).test", "https://[fe80::1%25a]:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := parse(text)
		if err != nil {
			return
		}
		if again, err := parse(address.String()); err != nil || again != address || strings.ContainsAny(address.String(), "$'\"`;&@ \n") {
			t.Errorf("%q became %q, then %q, %v", text, &address, &again, err)
		}
	})
}

func TestFailuresOfTheServerNameTheirCause(t *testing.T) {
	var answer http.HandlerFunc
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { answer(w, r) })
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	client := func(pairs ...string) func() error {
		h, err := find(pairs...)
		if err != nil {
			t.Fatal(err)
		}
		return func() error {
			_, err := api.NewSharedClient(h).Daemon(t.Context())
			return err
		}
	}
	reply := func(status int, version, body string) {
		answer = func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(api.VersionHeader, version)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, strings.ReplaceAll(body, "KEY", r.Header.Get("Authorization")))
		}
	}
	ask := client("SBX_HOST="+secure.URL, "SBX_CA_FILE="+ca)
	expect(t, client("SBX_HOST="+secure.URL)(), "SBX_CA_FILE")
	expect(t, client("SBX_HOST="+strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), "SBX_CA_FILE="+ca)(), "use a name that it holds")
	expect(t, client("SBX_HOST="+strings.Replace(secure.URL, "https", "http", 1))(), "speaks only TLS")
	expect(t, client("SBX_HOST="+strings.Replace(plain.URL, "http", "https", 1))(), "does not speak TLS")
	for _, c := range []struct {
		status               int
		version, body, words string
	}{
		{200, "", "<html>", "is not sbx"},
		{302, "", "", "is not sbx"},
		{502, "", "", "cannot reach"},
		{200, "99", "{}", `API version "99"`},
		{401, "", `{"code": "unauthorized", "message": "no"}`, "refuses the key in SBX_API_KEY"},
		{400, "", `{"code": "invalid", "message": "odd: KEY", "hint": "KEY"}`, "odd: Bearer ***"},
	} {
		reply(c.status, c.version, c.body)
		expect(t, ask(), c.words)
	}
	reply(200, api.Version, "{}")
	if err := ask(); err != nil {
		t.Fatal(err)
	}
	secure.Close()
	if err := ask(); !errors.Is(err, api.ErrDisconnected) {
		t.Errorf("a server that has gone gave %v", err)
	}
	err := client("SBX_HOST=" + secure.URL)()
	if expect(t, err, "connection refused"); errors.Is(err, api.ErrDisconnected) {
		t.Error("a server that never answered is worth waiting for")
	}
}
