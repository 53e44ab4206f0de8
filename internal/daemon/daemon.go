// Package daemon is the trusted, long-lived half of sbx. It owns the state,
// the secrets, the policy, the proxy and the log, and serves them as the API of
// package api. Sandboxes outlive it, and have no way out while it is down.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/egresslog"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/mcpgateway"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/telemetry"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/internal/unixsock"
	"github.com/sbx/sbx/internal/usage"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/secret"
)

// ErrAlreadyRunning means that another daemon serves the home.
var ErrAlreadyRunning = errors.New("the daemon is already running")

const (
	// lockPatience outlasts a command that only tests whether the lock is free.
	lockPatience = 200 * time.Millisecond
	// cleanupTimeout bounds the undoing of an operation whose client has left.
	cleanupTimeout = 2 * time.Minute
	homeCheckEvery = 2 * time.Second
)

type daemon struct {
	// remounting is held while a sandbox gets a container with other covers.
	remounting sync.Mutex
	// working is read-locked by each request at work, and locked for good on retiring.
	working sync.RWMutex

	home     home.Home
	id       string
	log      *slog.Logger
	lifetime context.Context
	shutdown context.CancelFunc
	// startedAt is when this process began to serve.
	startedAt time.Time
	// background is for work that no request waits for.
	background sync.WaitGroup

	store     *store.Store
	settings  *settings.Watcher
	secrets   *secret.Store
	bindings  *secret.Bindings
	egressLog *egresslog.Log
	timeline  *timeline.Log
	rules     *ruleBook
	network   *network
	proxy     *proxy.Proxy
	proxyCA   []byte
	backends  *backends

	snapshots *snapshot.Store
	artifacts *artifact.Store
	mcp       *mcpgateway.Registry
	notes     notebook
	usage     *usage.Ledger
	spans     telemetry.Queue
	service   agentService

	sandboxes registry
	sweeping  sync.Mutex
	approvals approvalQueue
	askers    askers
	noteDiffs noteDiffs
	commands  commandBook
	halts     halts
	logins    logins
	shells    shells
	holds     holds
	browsers  sync.Map // sandbox ID to *browser
	// ownersFiles is what the timeline knows of the settings and the API keys.
	ownersFiles ownersFiles
	// proxyPasswords counts the changes to upstream proxies' passwords.
	proxyPasswords atomic.Int64
	// interrupted holds, by name and briefly, the step at which a creation's client left.
	interrupted sync.Map

	proxyLog   *slog.Logger
	levels     logLevels
	newEvents  bell
	newRecords bell
	shrink     shrinker
	wasReset   atomic.Bool
	// callersSSHAgent is the last SSH_AUTH_SOCK that a client sent.
	callersSSHAgent atomic.Value
}

// Run serves the home until ctx ends or a client asks it to stop.
func Run(ctx context.Context, h home.Home) error {
	if err := h.Ensure(); err != nil {
		return err
	}
	lock := flock.New(h.DaemonLock())
	patience, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	if _, err := lock.TryLockContext(patience, lockPatience/10); errors.Is(err, context.DeadlineExceeded) {
		return ErrAlreadyRunning
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", h.DaemonLock(), err)
	}
	defer lock.Close()

	atomicfile.ShareLooks()
	d := &daemon{home: h, startedAt: time.Now(), settings: settings.NewWatcher(h.SettingsFile())}
	d.lifetime, d.shutdown = context.WithCancel(ctx)
	defer d.shutdown()
	d.makeRoom()
	logFile := d.openLog()
	defer logFile.Close()
	err := d.run(d.lifetime)
	if err != nil {
		d.log.Error("daemon failed", "error", err)
	}
	return errors.Join(err, d.finishReset())
}

func (d *daemon) run(ctx context.Context) (err error) {
	if d.store, err = store.Open(ctx, d.home.StateDatabase()); err != nil {
		return err
	}
	defer d.store.Close()
	lastCopy, err := d.keepSafe(ctx)
	if err != nil {
		return err
	}
	defer lastCopy()
	defer d.openTimeline()()
	retention := func() int { return setting(d, (*settings.Settings).Int, settings.LogRetentionRecords) }
	if d.egressLog, err = egresslog.Open(ctx, d.home.EgressDatabase(), retention); err != nil {
		return err
	}
	defer d.egressLog.Close()
	d.egressLog.Observe(d.auditRequests)
	context.AfterFunc(ctx, func() { d.egressLog.Hurry("") })
	if err := d.assemble(ctx); err != nil {
		return err
	}
	defer d.backends.close()
	defer d.notes.close()
	defer d.closeUsage()
	defer d.closeSandboxes()
	defer d.background.Wait()
	defer d.secrets.Close()
	defer d.shutdown()
	defer d.closeService()
	if err := d.recover(ctx); err != nil {
		return err
	}
	d.background.Go(d.resumeService)
	d.background.Go(func() { d.watchOrg(ctx) })
	d.background.Go(func() { d.watchOwnersFiles(ctx) })
	d.background.Go(func() { d.watchIdle(ctx) })
	d.background.Go(func() { d.watchApprovals(ctx) })
	d.background.Go(func() { d.watchUsage(ctx) })
	d.background.Go(func() { d.exportSpans(ctx) })
	d.background.Go(func() { d.watchNotes(ctx) })
	d.background.Go(func() { d.watchExpiry(ctx) })
	return d.serve(ctx)
}

func (d *daemon) assemble(ctx context.Context) (err error) {
	if d.id, err = d.loadHomeID(ctx); err != nil {
		return err
	}
	d.secrets = secret.Open(secret.Options{
		Folder: d.home.SecretsFolder(), HomeID: d.id,
		Preferred: func() string { return setting(d, (*settings.Settings).String, settings.SecretStore) },
	})
	d.mcp = mcpgateway.NewRegistry(d.home.MCPServersFile(), d.secrets)
	d.bindings = secret.NewBindings(d.home.BindingsFile)
	d.backends = newBackends(d.id, d.home)
	d.snapshots = snapshot.NewStore(d.home.SnapshotsFolder(), d.home.TempFolder())
	d.artifacts = artifact.NewStore(d.home.ArtifactsFolder(), d.home.TempFolder())
	d.usage = usage.NewLedger(d.home.UsageDatabase())
	d.notes.path = d.home.MemoryDatabase()
	d.network = &network{settings: d.settings}
	if d.rules, err = loadRules(ctx, d.store, d.settings.Org); err != nil {
		return err
	}
	if err := errors.Join(d.approvals.load(ctx, d.store), d.loadCommandRules(ctx), d.loadHalts(ctx), d.loadOwnersFiles(ctx)); err != nil {
		return err
	}
	authority, err := loadAuthority(ctx, d.store)
	if err != nil {
		return err
	}
	d.proxyCA = authority.CertificatePEM()
	d.proxy, err = proxy.New(proxy.Config{Authority: authority, Network: d.network.forProxy, Record: d.recordEgress, Logger: d.proxyLog})
	return err
}

// setting returns the zero value when the settings cannot be read.
func setting[T any](d *daemon, get func(*settings.Settings, string) T, key string) (value T) {
	if current, err := d.settings.Current(); err == nil {
		value = get(current, key)
	}
	return value
}

func (d *daemon) serve(ctx context.Context) error {
	listener, err := unixsock.Listen(d.home.DaemonSocket())
	if err != nil {
		return err
	}
	socket, err := os.Stat(d.home.DaemonSocket())
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	server := &http.Server{
		Handler:           d.routes(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	build, revision := version.Current()
	d.log.Info("daemon started", "version", build, "revision", revision, "pid", os.Getpid())

	err = d.awaitEnd(ctx, socket, failed)
	d.shutdown()
	// Requests see ctx end and undo their work; Shutdown waits for that.
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace))
}

// awaitEnd also returns when the socket is deleted, as it is with the home,
// since nobody could ever reach this daemon to stop it.
func (d *daemon) awaitEnd(ctx context.Context, socket os.FileInfo, failed <-chan error) error {
	for ticks := time.Tick(homeCheckEvery); ; {
		select {
		case err := <-failed:
			return err
		case <-ctx.Done():
			d.log.Info("daemon stopping")
			return os.Remove(d.home.DaemonSocket())
		case <-ticks:
			if now, err := os.Stat(d.home.DaemonSocket()); errors.Is(err, os.ErrNotExist) || err == nil && !os.SameFile(now, socket) {
				return nil
			}
		}
	}
}
