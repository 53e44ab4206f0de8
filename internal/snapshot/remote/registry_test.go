package remote

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/sandbox"
)

// fakeNetwork answers every request itself, and dials nothing.
type fakeNetwork func(http.ResponseWriter, *http.Request) error

func (f fakeNetwork) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	if err := f(recorder, request); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = request
	return response, nil
}

func challenge(w http.ResponseWriter, text string) error {
	w.Header().Set("WWW-Authenticate", text)
	w.WriteHeader(http.StatusUnauthorized)
	return nil
}

func TestRegistryLeadsToNoPlainHTTPOffLoopbackAndNoLoop(t *testing.T) {
	noTLS := func(http.ResponseWriter, *http.Request) error { return errors.New("no TLS here") }
	redirect := func(to string) fakeNetwork {
		return func(w http.ResponseWriter, r *http.Request) error {
			if r.Header.Get("Authorization") == "" {
				return challenge(w, "Basic")
			}
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
			return nil
		}
	}
	for name, test := range map[string]struct {
		host    string
		overTLS fakeNetwork
	}{
		"private address":      {"10.0.0.1:5000", noTLS},
		"local name":           {"registry.local", noTLS},
		"name like localhost":  {"localhost.example.test:5000", noTLS},
		"redirect":             {"registry.test", redirect("http://mirror.test/v2/")},
		"endless redirects":    {"registry.test", redirect("http://registry.test/v2/")},
		"redirect to loopback": {"registry.test", redirect("http://localhost:1/")},
		"plain token service": {"registry.test", func(w http.ResponseWriter, _ *http.Request) error {
			return challenge(w, `Bearer realm="http://login.test/token"`)
		}},
	} {
		var asked atomic.Int32
		place := connect(t, test.host, sandbox.RegistryLogin{Username: "me", Password: "hunter2"}, fakeNetwork(func(w http.ResponseWriter, r *http.Request) error {
			if asked.Add(1) > 200 || r.URL.Scheme != "https" {
				t.Errorf("%s: request %d asks %s", name, asked.Load(), r.URL)
				return errBroken
			}
			return test.overTLS(w, r)
		}))
		_, unread := place.Parcel(t.Context(), "one")
		for _, err := range []error{unread, place.Put(t.Context(), Blob{}, []byte("text"))} {
			if err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestWrongLoginIsNamed(t *testing.T) {
	place := connect(t, "registry.test", sandbox.RegistryLogin{Username: "me", Password: "wrong"}, fakeNetwork(func(w http.ResponseWriter, _ *http.Request) error {
		return challenge(w, "Basic")
	}))
	if _, err := (Push{Name: "one"}).To(t.Context(), place); err == nil || !strings.Contains(err.Error(), "registry.test refuses access") {
		t.Error(err)
	}
}

func TestParseRegistry(t *testing.T) {
	sum := "sha256:" + strings.Repeat("a", 64)
	for text, want := range map[string]string{
		"registry.test/team/shop":           "registry.test/team/shop ",
		"oci://localhost:5000/shop:monday":  "localhost:5000/shop monday",
		"localhost/shop":                    "localhost/shop ",
		"registry.test/shop@" + sum:         "registry.test/shop " + sum,
		"shop":                              "",
		"team/shop":                         "",
		"registry.test":                     "",
		"https://registry.test/shop":        "",
		"me:hunter2@registry.test/our/shop": "",
	} {
		repository, which, err := ParseRegistry(text)
		if err == nil && repository.Name()+" "+which != want || err != nil && (want != "" || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: %s %s, %v", text, repository.Name(), which, err)
		}
	}
}
