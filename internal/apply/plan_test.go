package apply

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

// bench is the real service, with no sandboxes, and a folder that holds the starter's files.
type bench struct {
	Options
	t      *testing.T
	folder string
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type noSandboxes struct{ managed.Sandboxes }

func (noSandboxes) Names() []string { return nil }

func newBench(t *testing.T) *bench {
	state := t.TempDir()
	service, err := managed.Open(t.Context(), managed.Host{
		Folder: state, TempFolder: state, Log: slog.New(slog.DiscardHandler), Settings: settings.NewWatcher(filepath.Join(state, "settings.json")).Current,
		LoadKit: func(ctx context.Context, name string) (kit.Source, error) {
			return kit.Load(ctx, name, kit.LoadOptions{Remote: kit.Remote{Offline: true}})
		},
		CheckKits: func(_ context.Context, kits []kit.Source, args map[string]string) (*kit.Plan, error) {
			return kit.Compose(kits, kit.ComposeOptions{Args: args})
		},
		Secrets:        secret.Open(secret.Options{Folder: filepath.Join(state, "secrets"), HomeID: "test", Preferred: func() string { return "file" }}),
		SecretsChanged: func() {}, Sandboxes: noSandboxes{},
		CheckSentKit: func(context.Context, kit.Source) error { return nil },
	})
	check(t, err)
	mux := http.NewServeMux()
	for _, route := range managed.Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { route.Serve(service, w, r) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.Close()
		check(t, service.Close())
	})
	b := &bench{t: t, folder: t.TempDir(), Options: Options{Home: state, Client: api.NewClient(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	})}}
	for _, file := range Starter(b.folder, "a") {
		check(t, os.WriteFile(file.Path, file.Content, 0o644))
	}
	return b
}

func (b *bench) edit(name, old, replacement string) {
	text, _ := os.ReadFile(filepath.Join(b.folder, name)) // a missing one is made
	check(b.t, os.WriteFile(filepath.Join(b.folder, name), []byte(strings.Replace(string(text), old, replacement, 1)), 0o644))
}

// apply expects the actions of the environment, the agent and the deployment, or words of an error.
func (b *bench) apply(wants ...string) {
	b.t.Helper()
	documents, _, err := Read([]string{b.folder})
	check(b.t, err)
	plan, err := NewPlan(b.t.Context(), documents, b.Options)
	got := fmt.Sprint(err)
	if err == nil {
		foreseen := ""
		for _, step := range plan.Steps {
			foreseen += " " + step.Action
		}
		got = ""
		if check(b.t, plan.Commit(b.t.Context(), func(step *Step) { got += " " + step.Action })); got != foreseen {
			b.t.Errorf("the plan said%s, and it did%s", foreseen, got)
		}
	}
	for _, want := range wants {
		if !strings.Contains(got, want) {
			b.t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func (b *bench) only(kind string) api.Resource {
	b.t.Helper()
	all, err := b.Client.Resources(b.t.Context(), kind, false)
	if check(b.t, err); len(all) != 1 {
		b.t.Fatalf("there are %d %ss", len(all), kind)
	}
	return all[0]
}

const nothing = "unchanged unchanged unchanged"

func TestSecondRunsUpdate(t *testing.T) {
	b := newBench(t)
	b.edit("README.md", "", "# Not ours")
	b.apply("created created created")
	b.apply(nothing)
	if status := b.only(Deployment).Status; status != "paused" {
		t.Errorf("the starter's deployment is %s", status)
	}
	b.edit("agent.md", "description: A first agent, to edit.", "metadata: {team: x}")
	b.apply("unchanged updated updated")
	b.edit("agent.md", "metadata: {team: x}", "")
	b.edit("environment.yaml", "networking:\n  allowed_hosts: [github.com, api.github.com]\n  allow_package_managers: true", "")
	b.edit("deployment.md", "paused: true", "paused: false\ntimeout_seconds: 60")
	b.apply("updated updated updated")
	b.apply(nothing)
	b.edit("deployment.md", "timeout_seconds: 60", "")
	b.apply("unchanged unchanged updated")
	b.edit("deployment.md", "a-daily", "renamed")
	b.apply("unchanged unchanged updated")
	agent, deployment := b.only(Agent), b.only(Deployment)
	if agent.Version != 3 || agent.Fields["description"] != nil || len(agent.Metadata) != 1 || deployment.Status != "active" ||
		!covers(deployment.Fields, object{"name": "renamed", "agent": object{"version": 3}, "timeout_seconds": 3600}) {
		t.Errorf("got %v and %v", agent.Fields, deployment.Fields)
	}
}

func TestLocksAndMarks(t *testing.T) {
	b := newBench(t)
	b.apply("created created created")
	check(t, os.Remove(filepath.Join(b.folder, lockName)))
	b.apply(nothing)

	colleague := newBench(t)
	colleague.folder = b.folder
	colleague.apply("created created created")
	checkout := t.TempDir()
	check(t, os.CopyFS(checkout, os.DirFS(b.folder)))
	b.folder = checkout
	b.apply(nothing)
	check(t, os.Remove(filepath.Join(checkout, lockName)))
	b.apply("agent.md:2: name: the agent a was applied from", "--adopt")
	b.Adopt = true
	b.apply(nothing)

	b.edit(lockName, `"version": 1`, `"version": 2`)
	b.apply("version 2, which this sbx does not know")
	b.edit(lockName, "{", "<<<<<<<")
	b.apply("cannot be read")
}

func TestFaultsChangeNothing(t *testing.T) {
	b := newBench(t)
	b.edit("agent.md", "web_search: off", "wed_search: off")
	b.edit("deployment.md", "0 9 * * 1-5", "often")
	b.edit("deployment.md", `environment: "a"`, "environment: other")
	b.edit("z.yaml", "", "networking:\n- a.test\n- not a host\n")
	b.apply("agent.md:10: tools[0].configs[0].name: ", "deployment.md:5: schedule.expression: ",
		`deployment.md:4: environment_id: there is no environment "other"`, "z.yaml:3: config.networking.allowed_hosts[1]: ")
	if all, err := b.Client.Resources(t.Context(), Environment, true); err != nil || len(all) > 0 {
		t.Errorf("%v, and these were made: %v", err, all)
	}
}
