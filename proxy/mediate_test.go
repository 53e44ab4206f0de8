//nolint:bodyclose // the linter cannot follow a response through must and read
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sbx/sbx/policy"
)

func mediating(host string, m Mediator) func(*Gateway) {
	return func(g *Gateway) {
		g.sandbox.Mediate = func(to policy.Target) Mediator {
			if to.Host == host {
				return m
			}
			return nil
		}
	}
}

type publicError struct{}

func (publicError) Error() string  { return "a file on the host is locked" }
func (publicError) Public() string { return "sign in again" }

func TestMediatorChangesOrAnswersARequest(t *testing.T) {
	w := newWorld(t, mediating("api.test", func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		switch r.URL.Path {
		case "/answered":
			return &http.Response{StatusCode: http.StatusCreated, Body: io.NopCloser(strings.NewReader(r.Header.Get("Authorization")))}, nil
		case "/failed":
			return nil, publicError{}
		case "/clear":
			r.URL.Scheme = "http"
		}
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader("changed")), 7
		return next.RoundTrip(r)
	}))
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) { _, _ = rw.Write(must(io.ReadAll(r.Body))) })
	for _, client := range []*http.Client{w.client(false), w.client(true)} {
		post := func(path string) answer {
			return read(must(client.Post("https://api.test"+path, "", strings.NewReader("sent"))))
		}
		post("/").expect(t, http.StatusOK, "changed")
		post("/answered").expect(t, http.StatusCreated, "Bearer "+hidden)
		post("/failed").expect(t, http.StatusBadGateway, ": sign in again\n")
		post("/clear").expect(t, http.StatusBadGateway, "must use https")
	}
}

func TestMediatedHostCannotBeReachedAroundItsMediator(t *testing.T) {
	w := newWorld(t, mediating("login.test", func(*http.Request, http.RoundTripper) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusTeapot}, nil
	}))
	get(w.client(true), "https://login.test/").expect(t, http.StatusTeapot)
	get(w.client(true), "http://login.test/").expect(t, http.StatusForbidden, "only over TLS")
	ask(w.connect("login.test:80", ""), "login.test").expect(t, http.StatusForbidden, "only over TLS")
	ask(w.connectTLS("login.test:443", ""), "login.test").expect(t, http.StatusForbidden, "only over TLS")
	_, _ = io.ReadAll(w.connect("login.test:443", "\x80other"))
	w.awaitRecord(func(r Record) bool { return r.DenyKind == "uninspectable" })
	if got := w.contacted(); strings.Contains(got, "192.0.2.1") {
		t.Errorf("contacted %s", got)
	}

	w.serveWeb(tellCredential)
	w.addRule(rule(policy.Allow, "192.0.2.1"))
	ask(w.connectTLS("192.0.2.1:443", "login.test"), "login.test").expect(t, http.StatusForbidden, "TLS server name")
}

func TestOwnRequestsFollowThePolicyAndAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(rw, "[%s] %s %s", r.Header.Get("Authorization"), must(io.ReadAll(r.Body)), secret)
	})
	w.addRule(httpRule(policy.Deny, "api.test", "POST", "/closed"))
	own := &http.Client{Transport: w.gateway}
	read(must(own.Post("https://api.test/token?code=private", "", strings.NewReader("grant")))).expect(t, http.StatusOK, "[] grant "+secret)
	w.awaitRecord(func(r Record) bool {
		return r.Path == "/token" && r.Allowed && r.BytesSent == 5 && r.Note == "made by sbx itself"
	})
	for address, want := range map[string]string{
		"https://example.com/": "Approval required", "https://api.test/closed": "Blocked by local rule", "http://api.test/": "only over https",
	} {
		if _, err := own.Post(address, "", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
	_ = w.gateway.Close()
	if _, err := own.Get("https://api.test/"); !errors.Is(err, errGatewayClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestOwnRequestOutlastsADenyAndTheGateway(t *testing.T) {
	w, closed := newWorld(t), make(chan error, 1)
	w.serveWeb(func(rw http.ResponseWriter, _ *http.Request) {
		idle := w.dialProxy()
		w.addRule(rule(policy.Deny, "login.test"))
		w.gateway.Recheck()
		go func() { closed <- w.gateway.Close() }()
		_, _ = io.ReadAll(idle) // until the sandbox is cut off
		fmt.Fprint(rw, "new tokens")
	})
	read(must(w.gateway.RoundTrip(request("POST", "https://login.test/", nil)))).expect(t, http.StatusOK, "new tokens")
	if err := <-closed; err != nil {
		t.Error(err)
	}
	w.awaitRecord(func(r Record) bool { return r.Host == "login.test" && r.Status == http.StatusOK })
}

func TestCredentialsMayRefreshThroughTheGateway(t *testing.T) {
	w := newWorld(t, func(g *Gateway) {
		g.sandbox.Credentials = func(ctx context.Context, _ policy.Target) ([]Credential, error) {
			fresh := read(must(g.RoundTrip(request("POST", "https://login.test/", nil).WithContext(ctx))))
			return []Credential{{Service: "api", Header: "Authorization", Format: "Bearer %s", Secret: fresh.text}}, nil
		}
	})
	w.serveWeb(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			fmt.Fprint(rw, secret)
		} else {
			tellCredential(rw, r)
		}
	})
	get(w.client(true), "https://api.test/").expect(t, http.StatusOK, "credential=true")
}

func TestServicesNeedNoRuleAndDialNothing(t *testing.T) {
	w := newWorld(t, func(g *Gateway) {
		g.sandbox.Services = http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, "service ", r.URL.Path) })
	})
	get(w.client(false), "http://"+ServicesHost+"/a").expect(t, http.StatusOK, "service /a")
	ask(w.connect("Gateway.Docker.Internal.:80", ""), ServicesHost).expect(t, http.StatusOK, "service /")
	get(&http.Client{Transport: &http.Transport{}}, "http://"+w.address+"/b").expect(t, http.StatusOK, "service /b")
	get(w.client(false), "https://"+ServicesHost).expect(t, http.StatusBadRequest, "use http://")
	ask(w.connect(ServicesHost+":80", ""), "example.com").expect(t, http.StatusForbidden, "Host header")
	w.awaitRecord(func(r Record) bool {
		return r.Host == ServicesHost && r.Path == "/a" && r.Allowed && r.BytesReceived == 10
	})
	if d := w.gateway.Check(t.Context(), policy.Target{Host: ServicesHost, Port: 80}, nil); !d.Allowed || w.contacted() != "" {
		t.Errorf("Check gives %+v, and the proxy contacted %q", d, w.contacted())
	}
	get(newWorld(t).client(false), "http://"+ServicesHost).expect(t, http.StatusNotFound)
}
