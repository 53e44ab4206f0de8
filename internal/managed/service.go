// Package managed serves agents, sessions and all that goes with them in the
// shape of the Claude Managed Agents API, so that Anthropic's SDKs work against
// sbx. Start with [Open] and [Routes]. Package session runs the turns.
package managed

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/session"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

// Host is what the service needs of the daemon.
type Host struct {
	// Folder is the service's own. TempFolder is on the same file system, and is emptied at each start.
	Folder, TempFolder string
	Log                *slog.Logger
	Settings           func() (*settings.Settings, error)

	// LoadKit takes a built-in kit's name or a remote reference, and never a path on the host.
	LoadKit func(ctx context.Context, reference string) (kit.Source, error)
	// CheckKits composes kits, and refuses those that the trust policy or the limits of a key do.
	CheckKits func(ctx context.Context, kits []kit.Source, args map[string]string) (*kit.Plan, error)
	// CheckSentKit refuses a kit that came as bytes, if its sender cannot vouch for where it is from.
	CheckSentKit func(ctx context.Context, source kit.Source) error
	// HasSkill reports whether the shared skills have one of that name.
	HasSkill func(name string) bool

	// Secrets holds a vault's credentials as custom secrets, in the scope of the vault's ID.
	Secrets *secret.Store
	// SecretsChanged makes a change reach the connections that are open.
	SecretsChanged func()

	Memory func(context.Context) (*memory.DB, error)
	// ExchangeMemory brings a store and the running sandboxes up to date with each other.
	ExchangeMemory func(ctx context.Context, store string)
	// MemoryUsers names the sandboxes that have a store.
	MemoryUsers func(store string) []string

	Artifacts *artifact.Store
	Sandboxes Sandboxes
	// Governor may be nil.
	Governor Governor
}

// Service is the state behind the routes. It is safe for concurrent use.
type Service struct {
	host      Host
	db        *sql.DB
	engine    *session.Engine
	scheduler *scheduler
	// provisions maps a session's ID to its *provisioning.
	provisions sync.Map
	// lifetime ends with Close, which waits for background.
	lifetime   context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	spawning   sync.Mutex
	locks      sync.Map
}

// Open opens the state, and takes up the schedules and turns that it holds.
func Open(ctx context.Context, host Host) (*Service, error) {
	s := newService(host)
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

const afterDamage = "run `sbx daemon stop`, move that file's folder away, and run `sbx apply` again"

func databases(folder string) (objects, sessions string) {
	return filepath.Join(folder, "objects.db"), filepath.Join(folder, "sessions.db")
}

// Verify is [database.Verify] for the databases in a [Host.Folder].
func Verify(ctx context.Context, folder string) error {
	objects, sessions := databases(folder)
	if err := database.Verify(ctx, objects); err != nil {
		return database.IfDamaged(err, objects, afterDamage)
	}
	return database.IfDamaged(database.Verify(ctx, sessions), sessions, afterDamage)
}

func newService(host Host) *Service {
	s := &Service{host: host}
	s.scheduler = &scheduler{Service: s, clock: wallClock{}, sessions: s, opened: now()}
	return s
}

func (s *Service) open(ctx context.Context) (err error) {
	host := s.host
	objects, sessions := databases(host.Folder)
	if s.db, err = database.Open(ctx, objects, migrations); err != nil {
		return database.IfDamaged(err, objects, afterDamage)
	}
	if s.engine, err = session.Open(ctx, sessions, s.engineHost(), host.Log); err != nil {
		return errors.Join(database.IfDamaged(err, sessions, afterDamage), s.db.Close())
	}
	s.lifetime, s.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.engine.Resume(ctx); err != nil {
		host.Log.Warn("cannot take up every session's turn", "error", err)
	}
	s.spawn(func() { s.keepSchedules(s.lifetime) })
	s.spawn(func() { s.finishEndings(s.lifetime) })
	return nil
}

// spawn starts work that Close waits for. A request may outlast Close, and then starts nothing.
func (s *Service) spawn(work func()) (started bool) {
	s.spawning.Lock()
	defer s.spawning.Unlock()
	if started = s.lifetime.Err() == nil; started {
		s.background.Go(work)
	}
	return started
}

// Close leaves the agents working, for the next Open to find.
func (s *Service) Close() error {
	s.spawning.Lock()
	s.end()
	s.spawning.Unlock()
	s.engine.Stop()
	s.background.Wait()
	return errors.Join(s.engine.Close(), s.db.Close())
}

// lock takes turns by name. Names are few.
func (s *Service) lock(name string) (unlock func()) {
	found, _ := s.locks.LoadOrStore(name, new(sync.Mutex))
	found.(*sync.Mutex).Lock()
	return found.(*sync.Mutex).Unlock
}

// Route is one operation of the SDKs.
type Route struct {
	// Pattern is for [http.ServeMux], and Summary says in a line what it does here.
	Pattern, Summary string
	// In and Out are the types of its JSON, or nil.
	In, Out reflect.Type
	// Refusal, if any, says why sbx does not have it. Serve is then given no service.
	Refusal string
	Serve   func(*Service, http.ResponseWriter, *http.Request)
}

// Routes returns every route that the SDKs know, and the few that sbx adds.
func Routes() []Route {
	return slices.Concat(agentRoutes(), environmentRoutes(), sessionRoutes(), fileRoutes(), vaultRoutes(), memoryRoutes(), deploymentRoutes(), refusedRoutes())
}

func answer[Out any](pattern, summary string, handle func(*Service, *http.Request) (Out, error)) Route {
	return Route{Pattern: pattern, Summary: summary, Out: reflect.TypeFor[Out](), Serve: func(s *Service, w http.ResponseWriter, r *http.Request) {
		if result, err := handle(s, r); err != nil {
			WriteError(w, err)
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	}}
}

func answerBody[In, Out any](pattern, summary string, handle func(*Service, *http.Request, In) (Out, error)) Route {
	route := answer(pattern, summary, func(s *Service, r *http.Request) (result Out, err error) {
		body, err := readBody[In](r)
		if err != nil {
			return result, err
		}
		return handle(s, r, body)
	})
	route.In = reflect.TypeFor[In]()
	return route
}
