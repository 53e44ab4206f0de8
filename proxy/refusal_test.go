package proxy

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func TestDeniedHostIsExplainedAndNeverContacted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w *world, client *http.Client) {
		w.addRule(policy.Rule{ID: "7", Effect: policy.Deny, Resources: []string{"mine.test"}, Source: policy.SourceLocal, Sandbox: "box"})
		w.addRule(policy.Rule{Name: "no-ads", Effect: policy.Deny, Resources: []string{"ads.test"}, Source: policy.SourceKit, Kit: "team"})
		for address, want := range map[string][]string{
			"https://Example.COM./": {"Approval required for example.com:443.\n", "sbx policy approval ls\n", "sbx policy allow network --sandbox box example.com:443\n"},
			"http://example.com/":   {"Approval required for example.com:80.\n"},
			"https://mine.test/":    {"Blocked by local rule for mine.test:443\n", "sbx policy rm network --id 7 --sandbox box\n"},
			"https://ads.test/":     {"Blocked by local rule for ads.test:443\n", `"no-ads"`, `kit "team"`, "without that kit"},
			"https://192.0.2.7/":    {"Approval required for 192.0.2.7:443.\n"},
		} {
			before := len(w.log())
			got := get(client, address)
			got.expect(t, http.StatusForbidden, want...)
			if records := w.log()[before:]; !strings.HasPrefix(got.text, want[0]) || len(records) != 1 || records[0].Allowed {
				t.Errorf("%s: got %q and records %+v", address, got.text, records)
			}
		}
		if got := w.contacted(); got != "" {
			t.Errorf("contacted %s", got)
		}
	})
}

func TestDeniedConnectionWithoutTLS(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ask(w.connect("example.com:8080", ""), "example.com").expect(t, http.StatusForbidden, "example.com:8080")
	for _, opening := range []string{"SSH-2.0-client\r\n", ""} {
		if got, err := io.ReadAll(w.connect("example.com:22", opening)); err != nil || len(got) > 0 {
			t.Errorf("after %q: %q, %v", opening, got, err)
		}
	}
}

func TestAnErrorDenies(t *testing.T) {
	broken := errors.New("disk trouble")
	for _, breakIt := range []func(*state){
		func(s *state) { s.policyErr = broken }, func(s *state) { s.networkErr = broken }, func(s *state) { s.credentialErr = broken },
	} {
		w := newWorld(t)
		w.serveWeb(tellCredential)
		open := w.client(false)
		get(open, "https://api.test/").expect(t, http.StatusOK)
		w.change(breakIt)
		get(open, "https://api.test/").expect(t, http.StatusForbidden, "could not be read")
		get(w.client(false), "https://api.test/").expect(t, http.StatusForbidden, "could not be read")
		w.awaitRecord(func(r Record) bool { return !r.Allowed && r.Error == "disk trouble" })
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(tellCredential)
	w.change(func(s *state) { s.resolvesTo = []string{"10.0.0.5"} })
	get(w.client(false), "https://a.test/").expect(t, http.StatusForbidden, "private address", "--sandbox box 10.0.0.5:443")
	get(w.client(false), "http://host.docker.internal/").expect(t, http.StatusForbidden, "--sandbox box localhost:80")

	w.change(func(s *state) { s.resolvesTo = []string{"10.0.0.5", "2001:db8::1", "192.0.2.9"} })
	get(w.client(false), "https://b.test/").expect(t, http.StatusOK)

	w.addRule(rule(policy.Allow, "localhost:80"))
	get(w.client(false), "http://host.docker.internal/").expect(t, http.StatusOK)

	w.change(func(s *state) { s.network.Hosts = map[string]netip.Addr{"API.test.": netip.MustParseAddr("127.0.0.9")} })
	get(w.client(false), "https://api.test/").expect(t, http.StatusOK, "credential=true")

	got := strings.Replace(w.contacted(), " [::1]:80", "", 1) // tried only if IPv4 is slow
	if want := "a.test b.test [2001:db8::1]:443 192.0.2.9:443 127.0.0.1:80 127.0.0.9:443"; got != want {
		t.Errorf("contacted %s, want %s", got, want)
	}
}

func TestUpstreamFailureIsA502WithItsCause(t *testing.T) {
	w := newWorld(t)
	for _, address := range []string{"https://a.test/", "https://api.test/", "http://a.test/"} {
		get(w.client(true), address).expect(t, http.StatusBadGateway, "connection refused")
	}
	w.serveWeb(func(http.ResponseWriter, *http.Request) { t.Error("a request reached an unverified host") })
	w.change(func(s *state) { s.network.Roots = nil })
	get(w.client(true), "https://api.test/").expect(t, http.StatusBadGateway, "certificate")
	w.change(func(s *state) { s.resolvesTo = nil })
	get(w.client(true), "https://a.test/").expect(t, http.StatusBadGateway, "no addresses")
}

func TestMalformedRequests(t *testing.T) {
	w := newWorld(t)
	direct := &http.Client{Transport: &http.Transport{}}
	get(direct, "http://"+w.address).expect(t, http.StatusBadRequest, "this is a proxy")
	get(w.client(false), "http://a..test/").expect(t, http.StatusBadRequest, "invalid target")
	get(w.client(false), "http://a.test/", "Big", strings.Repeat("a", maxHeaderBytes+8192)).expect(t, http.StatusRequestHeaderFieldsTooLarge)
}
