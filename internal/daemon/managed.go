package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

// agentService opens the agents, sessions and schedules when they are first needed.
type agentService struct {
	mu      sync.Mutex
	service *managed.Service
	closed  bool

	// last is whose engine a schedule uses, having no caller of its own.
	callers    sync.Mutex
	last       *sender
	lastStored []byte
}

// sender is what a request says of the environment that it came from.
type sender struct {
	caller api.Caller
	shell  upstream.Variables
}

func senderOf(r *http.Request) (from sender, said bool) {
	caller, said := callerOf(r)
	return sender{caller, callerVariables(r)}, said
}

type senderInContext struct{}

func (d *daemon) managedRoutes() routeTable {
	table := routeTable{}
	for _, route := range managed.Routes() {
		table[route.Pattern] = func(w http.ResponseWriter, r *http.Request) {
			if route.Refusal != "" {
				route.Serve(nil, w, r)
				return
			}
			service, err := d.openService()
			if from, said := senderOf(r); err == nil && said && r.Method == http.MethodPost {
				r, err = r.WithContext(context.WithValue(r.Context(), senderInContext{}, &from)), d.rememberSender(&from)
			}
			if errors.Is(err, managed.ErrClosing) {
				err = &managed.Error{Status: http.StatusServiceUnavailable, Message: err.Error()}
			}
			if err != nil {
				managed.WriteError(w, err)
				return
			}
			route.Serve(service, w, r)
		}
	}
	return table
}

// resumeService takes up the schedules and turns, in a home that has any.
func (d *daemon) resumeService() {
	if _, err := os.Stat(d.home.AgentsFolder()); err == nil {
		if _, err := d.openService(); err != nil && !errors.Is(err, managed.ErrClosing) {
			d.log.Error("cannot open the agents and sessions, so no schedule runs", "error", err)
		}
	}
}

func (d *daemon) openService() (_ *managed.Service, err error) {
	a := &d.service
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return nil, managed.ErrClosing
	} else if a.service != nil {
		return a.service, nil
	}
	if _, err := d.readCaller(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.home.AgentsFolder(), 0o700); err != nil {
		return nil, err
	}
	a.service, err = managed.Open(d.lifetime, managed.Host{
		Folder: d.home.AgentsFolder(), TempFolder: d.home.TempFolder(), Log: d.log, Settings: d.settings.Current,
		LoadKit: d.loadAgentKit, CheckKits: d.checkAgentKits, CheckSentKit: d.checkSentAgentKit, HasSkill: d.hasSkill,
		Secrets: d.secrets, SecretsChanged: func() { d.secretChanged(secret.Key{}) },
		Memory: d.notes.open, ExchangeMemory: d.exchangeStore, MemoryUsers: d.storeUsers,
		Artifacts: d.artifacts, Sandboxes: sessionSandboxes{d}, Governor: sessionGovernor{d},
	})
	return a.service, err
}

func (d *daemon) closeService() {
	a := &d.service
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.service != nil && !a.closed {
		if err := a.service.Close(); err != nil {
			d.log.Warn("cannot close the agents and sessions", "error", err)
		}
	}
	a.closed = true
}

const callerVersion = 1

// storedCaller is the content of [daemon.callerFile].
type storedCaller struct {
	Version int `json:"version"`
	api.Caller
}

// readCaller takes a damaged file for none: the lack of an engine is reported by its user.
func (d *daemon) readCaller() (api.Caller, error) {
	var stored storedCaller
	text, _ := os.ReadFile(d.callerFile())
	_ = json.Unmarshal(text, &stored) // which finds the version in any shape
	return stored.Caller, version.CheckFormat(d.callerFile(), stored.Version, callerVersion)
}

func (d *daemon) callerFile() string { return filepath.Join(d.home.AgentsFolder(), "caller.json") }

// rememberSender stores only what can hold no login.
func (d *daemon) rememberSender(from *sender) error {
	a := &d.service
	a.callers.Lock()
	defer a.callers.Unlock()
	a.last = from
	text, err := json.Marshal(storedCaller{callerVersion, api.Caller{Engine: from.caller.Engine, Cluster: from.caller.Cluster, UserHome: from.caller.UserHome, DockerLogins: from.caller.DockerLogins}})
	if err != nil || bytes.Equal(text, a.lastStored) {
		return err
	}
	if err = atomicfile.Write(d.callerFile(), text, 0o600); err == nil {
		a.lastStored = text
	}
	return err
}

// asSession returns the context and the sender with which a session acts. Whoever began it, it has the limits of an API key.
func (d *daemon) asSession(ctx context.Context) (context.Context, sender) {
	from, _ := ctx.Value(senderInContext{}).(*sender)
	if from == nil {
		d.service.callers.Lock()
		from = d.service.last
		d.service.callers.Unlock()
	}
	if from == nil {
		from = new(sender)
		from.caller, _ = d.readCaller() // the service has not opened with a newer one
	}
	if keyOf(ctx) == "" {
		ctx = asKey(ctx, "session")
	}
	return ctx, *from
}

func (d *daemon) loadAgentKit(ctx context.Context, reference string) (kit.Source, error) {
	ctx, from := d.asSession(ctx)
	current, err := d.settingsOf(from.caller)
	if err != nil {
		return kit.Source{}, err
	}
	return d.loadReference(ctx, current, from.shell, reference, nil)
}

func (d *daemon) settingsOf(caller api.Caller) (*settings.Settings, error) {
	current, err := d.settings.Current()
	if err != nil {
		return nil, err
	}
	return current.With(caller.Overrides)
}

func (d *daemon) checkSentAgentKit(ctx context.Context, source kit.Source) error {
	_, from := d.asSession(ctx)
	current, err := d.settingsOf(from.caller)
	if err != nil || keyOf(ctx) == "" {
		return err
	}
	return asForbidden(checkSentKit(current, source))
}

func (d *daemon) checkAgentKits(ctx context.Context, kits []kit.Source, args map[string]string) (*kit.Plan, error) {
	limited, from := d.asSession(ctx)
	plan, err := kit.Compose(kits, kit.ComposeOptions{Args: args})
	if err != nil {
		return nil, err
	}
	c := checkedRequest{shell: from.shell}
	if c.settings, err = d.settingsOf(from.caller); err == nil {
		err = d.checkTrust(ctx, &c, kits...)
	}
	if err != nil {
		return nil, err
	}
	return plan, asForbidden(d.limitPlan(limited, plan))
}

// asForbidden gives a key's limit the status that it has on the daemon's own routes.
func asForbidden(err error) error {
	if api.HasCode(err, api.CodeForbidden) {
		return &managed.Error{Status: http.StatusForbidden, Message: err.Error() + "; " + hint.Of(err)}
	}
	return err
}

func (d *daemon) hasSkill(name string) bool {
	entries, _ := skills.Store{Folder: d.home.SkillsFolder()}.List() // one that cannot be read is missing
	return slices.ContainsFunc(entries, func(entry skills.Entry) bool { return entry.Name == name })
}
