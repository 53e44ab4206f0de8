package managed

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

type object = map[string]any

// rig is a service over real stores, behind a server on loopback.
type rig struct {
	*Service
	t      *testing.T
	url    string
	client http.Client
	boxes  *fakeSandboxes
	// adjust, if any, changes each service before it opens.
	adjust func(*Service)
}

// newRig lets a test change the host before the service opens.
func newRig(t *testing.T, adjust ...func(*Host)) *rig {
	t.Helper()
	r := &rig{t: t}
	r.serve(adjust...)
	return r
}

func (r *rig) serve(adjust ...func(*Host)) {
	t := r.t
	t.Helper()
	folder := t.TempDir()
	r.boxes = &fakeSandboxes{specs: map[string]SandboxSpec{}, files: map[string]string{}}
	notes, err := memory.Open(t.Context(), filepath.Join(folder, "memory.db"))
	check(t, err)
	t.Cleanup(func() { _ = notes.Close() })
	host := Host{
		Folder: folder, TempFolder: filepath.Join(folder, "tmp"), Log: slog.New(slog.DiscardHandler),
		Settings: settings.NewWatcher(filepath.Join(folder, "settings.json")).Current,
		LoadKit: func(ctx context.Context, reference string) (kit.Source, error) {
			return kit.Load(ctx, reference, kit.LoadOptions{Remote: kit.Remote{Offline: true}})
		},
		CheckKits: func(_ context.Context, kits []kit.Source, args map[string]string) (*kit.Plan, error) {
			return kit.Compose(kits, kit.ComposeOptions{Args: args})
		},
		CheckSentKit:   func(context.Context, kit.Source) error { return nil },
		HasSkill:       func(name string) bool { return name == "review" },
		Secrets:        secret.Open(secret.Options{Folder: filepath.Join(folder, "secrets"), HomeID: "test", Preferred: func() string { return "file" }}),
		SecretsChanged: func() {},
		Memory:         func(context.Context) (*memory.DB, error) { return notes, nil },
		ExchangeMemory: func(context.Context, string) {},
		MemoryUsers:    func(string) []string { return nil },
		Artifacts:      artifact.NewStore(filepath.Join(folder, "artifacts"), filepath.Join(folder, "tmp")),
		Sandboxes:      r.boxes,
	}
	for _, change := range adjust {
		change(&host)
	}
	r.start(host)
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, request *http.Request) { route.Serve(r.Service, w, request) })
	}
	server := httptest.NewServer(mux)
	r.url = server.URL
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		check(t, r.Close())
	})
}

func (r *rig) start(host Host) {
	r.t.Helper()
	s := newService(host)
	if r.adjust != nil {
		r.adjust(s)
	}
	check(r.t, s.open(r.t.Context()))
	r.Service = s
}

// restart is what a new daemon does.
func (r *rig) restart() {
	r.t.Helper()
	check(r.t, r.Close())
	r.start(r.host)
}

// call takes "METHOD /path", and a body that is nil, raw text or a value.
func (r *rig) call(route string, body any) (status int, answer object) {
	r.t.Helper()
	text, raw := body.(string)
	if !raw && body != nil {
		encoded, err := json.Marshal(body)
		check(r.t, err)
		text = string(encoded)
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(text))
	check(r.t, err)
	response, err := r.client.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(r.t, err)
	if err := json.NewDecoder(bytes.NewReader(data)).Decode(&answer); err != nil {
		r.t.Fatalf("%s: %v in %.300s", route, err, data)
	}
	return response.StatusCode, answer
}

func (r *rig) must(route string, body any) object {
	r.t.Helper()
	status, answer := r.call(route, body)
	if status != http.StatusOK {
		r.t.Fatalf("%s: %d %v", route, status, answer)
	}
	return answer
}

// refused expects a status, and these words in the message.
func (r *rig) refused(route string, body any, status int, words ...string) {
	r.t.Helper()
	got, answer := r.call(route, body)
	failure, _ := answer["error"].(object)
	if got != status || answer["type"] != "error" {
		r.t.Fatalf("%s: got %d %v, want %d", route, got, answer, status)
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(failure["message"]), word) {
			r.t.Errorf("%s: no %q in: %v", route, word, failure["message"])
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
