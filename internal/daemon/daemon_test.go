package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/enginetest"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/unixsock"
	"github.com/sbx/sbx/kit"
)

type served struct {
	*api.Client
	home  home.Home
	dial  func(context.Context) (net.Conn, error)
	ended chan struct{}
}

func serve(t *testing.T) served {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "state")
	s := served{home: home.Home{Folder: folder, BindingsFile: filepath.Join(folder, "credentials.yaml")}, ended: make(chan struct{})}
	s.dial = func(ctx context.Context) (net.Conn, error) { return unixsock.Dial(ctx, s.home.DaemonSocket()) }
	s.Client = api.NewClient(s.dial)
	go func() {
		defer close(s.ended)
		if err := Run(t.Context(), s.home); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { <-s.ended })
	for {
		if _, err := s.Daemon(t.Context()); err == nil {
			return s
		}
		select {
		case <-s.ended:
			t.FailNow()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func TestOneDaemonServesAHomeUntilTheHomeIsDeleted(t *testing.T) {
	s := serve(t)
	if err := Run(t.Context(), s.home); !errors.Is(err, ErrAlreadyRunning) {
		t.Errorf("a second daemon: %v", err)
	}
	if err := os.RemoveAll(s.home.Folder); err != nil {
		t.Fatal(err)
	}
	<-s.ended
}

func TestOtherAPIVersionsCanOnlyAskAndStop(t *testing.T) {
	s := serve(t)
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return s.dial(ctx) }}
	for path, want := range map[string]int{"/v1/daemon": http.StatusOK, "/v1/sandboxes": http.StatusConflict} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://sbx"+path, nil)
		request.Header.Set(api.VersionHeader, "99")
		response, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s: %s", path, response.Status)
		}
	}
}

func TestConsentIsBoundToThePlan(t *testing.T) {
	s := serve(t)
	shell, err := kit.Load(t.Context(), "shell", kit.LoadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	request := func(body string) api.CreateRequest {
		mixin := kit.Source{Reference: "/kits/m", SpecName: "spec.yaml", Spec: []byte("schemaVersion: \"2\"\nkind: mixin\nname: m\n" + body)}
		return api.CreateRequest{Name: "box", Kits: []kit.Source{shell, mixin}, Pull: "never", Template: "no-such-image",
			Caller: api.Caller{Engine: enginetest.Endpoint(t)}}
	}
	shown, err := s.Review(t.Context(), request("permissions: {network: {allow: [a.test]}}"))
	if err != nil || !shown.NeedsConsent {
		t.Fatalf("review: %+v, %v", shown, err)
	}
	swapped := request("permissions: {network: {allow: [b.test]}}")
	swapped.Consent = shown.Digest
	for name, refused := range map[string]api.CreateRequest{"another plan": swapped, "privileged": request("security: {privileged: true}")} {
		if _, err := s.Create(t.Context(), refused, nil); !api.HasCode(err, api.CodeConsent) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMalformedCredentialVariableIsNotRepeated(t *testing.T) {
	plan := &kit.Plan{Credentials: []kit.Credential{{Service: "acme", Variable: "KEY"}}}
	for _, entry := range []string{"hunter2", "=hunter2", "KEY=hunter2\nhunter2"} {
		if _, err := splitEnv(plan, []string{entry}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", entry, err)
		}
	}
}
