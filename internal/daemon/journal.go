package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/proxy"
	"github.com/sbx/sbx/sandbox"
)

// newEntry gives a sandbox its own gateway, which is how the proxy knows it.
func (d *daemon) newEntry(record store.Sandbox) *entry {
	instance, plan := record.Config.Instance, record.Config.Plan
	e := &entry{
		id: instance.ID, name: instance.Name, plan: plan, record: record, ties: record.Session,
		ownRules: kitRules(plan, instance.Name), routes: planRoutes(plan), backend: d.backends.holding(record),
		settled: make(chan struct{}), cancelCreation: func(error) {}, results: make(chan struct{}, 1),
	}
	e.policy = d.rules.follow(e)
	e.budget.maxTokens.Store(record.MaxTokens)
	e.gateway = d.proxy.Open(proxy.Sandbox{
		ID: e.id, Name: e.name, Policy: d.halts.guardPolicy(e),
		Upstream: d.upstreamFor(e.id), Services: d.halts.guardServices(e, d.services(e)),
		Mediate:  func(target policy.Target) proxy.Mediator { return d.mediatorFor(e, target) },
		MustRead: e.mustRead,
		Watch:    func(target policy.Target, r *http.Request) *proxy.Watch { return d.watchModel(e, target, r) },
		Credentials: func(ctx context.Context, target policy.Target) ([]proxy.Credential, error) {
			return d.credentialsFor(ctx, e, target)
		},
	})
	return e
}

func (d *daemon) openSandbox(e *entry, config sandbox.Config) (err error) {
	e.box, err = sandbox.Open(config, sandbox.Host{
		Backend: e.backend, Egress: func(conn net.Conn) { e.gateway.ServeConn(conn) },
		ProxyCA: d.proxyCA, Certificates: d.network.trusted,
		Injects:        func(service string) (bool, error) { return d.injects(e, service) },
		Supply:         func() (sandbox.Supply, error) { return d.supply(e) },
		CredentialFile: func(c kit.Credential, current []byte) ([]byte, bool, error) { return d.credentialFile(e, c, current) },
		BlockedHosts: func(ctx context.Context, since time.Time) []string {
			hosts, err := d.egressLog.BlockedHosts(ctx, e.id, since)
			if err != nil {
				d.log.Warn("cannot list blocked hosts", "sandbox", e.name, "error", err)
			}
			return hosts
		},
		Guidance:   func(ctx context.Context) string { return d.guidance(ctx, e) },
		MaskFolder: filepath.Join(d.home.Folder, "masks"),
		Log:        d.outputLog(e), Restarted: func(ctx context.Context) { d.noteRestart(ctx, e) },
		BackupFolder: filepath.Join(d.home.BackupFolder(), e.name+"-"+config.Instance.Key()),
	})
	return err
}

// journalled records the entry before build makes anything. Unless build has
// made the sandbox ready, all that it made is cleared away.
func (d *daemon) journalled(ctx context.Context, e *entry, kits []kit.Source, build func(context.Context) error) (err error) {
	ctx, e.cancelCreation = context.WithCancelCause(ctx)
	defer e.cancelCreation(nil)
	defer close(e.settled)
	if err := d.sandboxes.add(e); err != nil {
		d.closeGateway(e)
		return err
	}
	defer func() {
		e.consenting.Store(false)
		if e.snapshot().Phase == store.Ready {
			return
		}
		if cause := context.Cause(ctx); errors.Is(cause, sandbox.ErrRemoved) || errors.Is(cause, errHalted) {
			err = cause
		}
		if left := d.discard(ctx, e); left != nil {
			err = errors.Join(err, fmt.Errorf("clearing up failed, and will be tried again: %w", left))
		}
		d.sandboxes.remove(e) // even if the journal could not be written
	}()
	if err := d.store.AddSandbox(ctx, e.snapshot(), kits); err != nil {
		return err
	}
	return build(ctx)
}

// update stores a change to a sandbox's record, and only then makes it. Nil
// kits leave the stored ones.
func (d *daemon) update(ctx context.Context, e *entry, kits []kit.Source, change func(*store.Sandbox)) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	record := e.record
	change(&record)
	if err := d.store.UpdateSandbox(context.WithoutCancel(ctx), record, kits); err != nil {
		return err
	}
	e.record = record
	e.budget.maxTokens.Store(record.MaxTokens)
	return nil
}

// discard removes a sandbox, even if ctx has ended. Once the journal has the
// removal, [daemon.sweep] finishes whatever fails here.
func (d *daemon) discard(ctx context.Context, e *entry) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	d.makeRoom()
	err := d.store.BeginRemoval(ctx, e.id)
	if err != nil && e.snapshot().Phase == store.Ready {
		return err
	}
	e.mu.Lock()
	e.record.Phase = store.Removing
	e.mu.Unlock()
	defer d.sandboxes.remove(e)
	defer d.rules.forget(e.id)
	defer d.logins.browsed.Delete(e.id)
	defer d.forgetNotes(ctx, e)
	d.closeGateway(e)
	d.dropRemote(ctx, e.snapshot().Config.Instance)
	if e.box == nil { // nothing reached the engine
		return d.forget(ctx, e.id, err)
	}
	return d.forget(ctx, e.id, errors.Join(err, e.box.Remove(ctx)))
}

// forget deletes a sandbox's secrets and, if nothing else is left, its record.
func (d *daemon) forget(ctx context.Context, id string, left error) error {
	d.timeline.Scrub()
	if err := errors.Join(left, d.secrets.DeleteScope(id), os.RemoveAll(d.home.SandboxFolder(id))); err != nil {
		return err
	}
	return d.store.FinishRemoval(ctx, id)
}

// recover serves the stored sandboxes again, and gives up the creations that
// an earlier daemon did not finish. It does not wait for any engine.
func (d *daemon) recover(ctx context.Context) error {
	unfinished, err := d.store.Sandboxes(ctx, store.Creating)
	if err != nil {
		return err
	}
	for _, record := range unfinished {
		if err := d.store.BeginRemoval(ctx, record.Config.Instance.ID); err != nil {
			return err
		}
		d.rules.forget(record.Config.Instance.ID)
	}
	records, err := d.store.Sandboxes(ctx, store.Ready)
	if err != nil {
		return err
	}
	for _, record := range records {
		e := d.newEntry(record)
		close(e.settled)
		if err := errors.Join(d.sandboxes.add(e), d.openSandbox(e, record.Config)); err != nil {
			return fmt.Errorf("open sandbox %s: %w", e.name, err)
		}
		d.watchRuns(record)
		if record.Unpruned {
			unfinished = append(unfinished, record)
		}
	}
	if err := os.RemoveAll(d.home.TempFolder()); err != nil {
		d.log.Warn("cannot clear the temporary folder", "error", err)
	}
	d.sweepSoon(ctx)
	d.background.Go(func() { d.watchForStragglers(ctx, unfinished) })
	d.background.Go(func() {
		if err := d.secrets.Tidy(); err != nil {
			d.log.Warn("cannot tidy the secrets", "error", err)
		}
	})
	return nil
}

// sweepSoon starts a sweep, unless one is under way.
func (d *daemon) sweepSoon(ctx context.Context) {
	if d.sweeping.TryLock() {
		d.background.Go(func() {
			defer d.sweeping.Unlock()
			d.sweep(ctx)
		})
	}
}

// sweep finishes the removals and replacements in the journal. It deletes
// nothing else.
func (d *daemon) sweep(ctx context.Context) {
	for _, e := range d.sandboxes.listed() {
		if e.isSettled() && e.snapshot().Unpruned {
			if err := d.prune(ctx, e); err != nil {
				d.log.Warn("cannot finish a replacement", "sandbox", e.name, "id", e.id, "error", err)
			}
		}
	}
	records, err := d.store.Sandboxes(ctx, store.Removing)
	if err != nil && ctx.Err() == nil {
		d.log.Warn("cannot read the journal", "error", err)
	}
	for _, record := range records {
		instance := record.Config.Instance
		if _, err := d.sandboxes.find(instance.ID); err == nil {
			continue // a request is removing it
		}
		d.dropRemote(ctx, instance)
		if err := d.forget(ctx, instance.ID, sandbox.Discard(ctx, d.backends.holding(record), instance)); err != nil {
			d.log.Warn("cannot finish a removal", "sandbox", instance.Name, "id", instance.ID, "error", err)
		}
	}
}
