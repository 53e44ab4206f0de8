package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

func (d *daemon) reviewChange(r *http.Request, request api.ChangeRequest) (api.Review, error) {
	_, checked, err := d.checkChange(r, request)
	return checked.review, err
}

func (d *daemon) checkChange(r *http.Request, request api.ChangeRequest) (old *entry, c checkedRequest, err error) {
	ctx := r.Context()
	if old, err = d.sandboxes.ready(ctx, r.PathValue("name")); err != nil {
		return nil, c, err
	}
	if request.Kits, request.KitArgs, err = d.withMandatoryMixins(ctx, request.Kits, request.KitArgs); err != nil {
		return nil, c, err
	}
	record := old.snapshot()
	c.mounts, c.shell = record.Config.Instance.Mounts, callerVariables(r)
	c.CreateRequest = api.CreateRequest{
		Caller: request.Caller, Name: old.name, Kits: request.Kits, Env: record.Config.Env, Pull: request.Pull, Consent: request.Consent,
		Template: cmp.Or(request.Template, record.Template), CPUs: cmp.Or(request.CPUs, record.CPUs), MemoryBytes: cmp.Or(request.MemoryBytes, record.MemoryBytes),
	}
	c.Docker = dockerAfter(request, record.Docker, record.Config.Instance)
	c.Caller.Engine, c.target = record.Target.Endpoint, record.Target
	c.Skills, c.GPU = record.Config.Instance.Skills.Mode, record.GPU
	c.workdir = record.Config.Workdir
	// Buckets and memory stores keep their place, whichever kit asks for it.
	c.moreVolumes = slices.DeleteFunc(slices.Clone(record.Config.Instance.Volumes), func(v sandbox.Volume) bool { return !v.Apart })
	if request.Snapshot != "" {
		if err := d.takeRestore(ctx, &c, request.Snapshot, record); err != nil {
			return nil, c, err
		}
	}
	plan, err := d.composeChange(ctx, old, request, &c)
	if err != nil {
		return nil, c, err
	}
	if err := cmp.Or(checkOptions(c.CreateRequest), limitChange(ctx, old, plan), checkUnused(old, request.Force)); err != nil {
		return nil, c, err
	}
	if err := d.checkPlan(ctx, &c, plan, old.id); err != nil {
		return nil, c, err
	}
	loaded := c.Kits
	if request.Add != nil { // the kits that it has are not applied again
		c.build, loaded = nil, []kit.Source{*request.Add}
	}
	if err := d.checkTrust(ctx, &c, loaded...); err != nil {
		return nil, c, err
	}
	if request.Add == nil { // adding a kit takes none away
		if err := d.checkMandatory(ctx, &c); err != nil {
			return nil, c, err
		}
	}
	c.review.Changes = kit.Diff(old.plan, plan)
	if c.backend, err = old.backend(ctx); err != nil {
		return nil, c, err
	}
	return old, c, c.checkAbilities()
}

func (d *daemon) composeChange(ctx context.Context, old *entry, request api.ChangeRequest, c *checkedRequest) (plan *kit.Plan, err error) {
	switch {
	case c.origin != nil && (request.Add != nil || request.Template != ""):
		err = errors.New("a snapshot brings its own image, and no kit can be added with it")
	case c.origin != nil:
		plan, err = kit.Compose(c.Kits, kit.ComposeOptions{Args: request.KitArgs, Remembered: c.origin.KitArgs})
	case request.Add == nil:
		plan, err = kit.Compose(request.Kits, kit.ComposeOptions{Args: request.KitArgs, Remembered: old.plan.GivenArgs()})
	case len(request.Kits) > 0 || request.Template != "" || request.Pull != "" || request.CPUs != 0 || request.MemoryBytes != 0:
		err = errors.New("adding a kit changes nothing else")
	default:
		if c.Kits, err = d.store.Kits(ctx, old.id); err != nil {
			return nil, err
		}
		plan, err = kit.Add(c.Kits, old.plan, *request.Add, request.KitArgs)
		c.Kits = append(c.Kits, *request.Add)
	}
	if err != nil {
		return nil, invalid(err)
	}
	return plan, nil
}

func checkUnused(e *entry, force bool) error {
	if !force && e.sessions.Load() > 0 {
		return refuse(api.CodeInUse, "leave the agent first, or pass --force to end it", "sandbox '%s' is in use, and a new container ends its processes", e.name)
	}
	return nil
}

func (d *daemon) change(r *http.Request, request api.ChangeRequest, report func(sandbox.Progress)) (api.Sandbox, error) {
	old, checked, err := d.checkChange(r, request)
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := checked.authorise(old.plan.Warnings, report); err != nil {
		return api.Sandbox{}, err
	}
	previous := old.snapshot()
	record, apply := d.successor(previous, checked, report), (*sandbox.Sandbox).Extend
	switch {
	case checked.origin != nil:
		if err := checked.origin.verify(report); err != nil {
			return api.Sandbox{}, err
		}
		apply = func(box *sandbox.Sandbox, ctx context.Context, previous sandbox.Config, report func(sandbox.Progress), save func(sandbox.Config) error) error {
			return box.Restore(ctx, previous, checked.origin.saved(checked.review.Plan, report), report, d.savePulledConsent(ctx, checked, save))
		}
	case request.Add == nil: // the old container works on while this takes its time
		image, err := d.resolveImage(r.Context(), checked, report)
		if err != nil {
			return api.Sandbox{}, err
		}
		useImage(&record.Config, record.Target, image)
		record.ImageDigests, apply = image.Digests, (*sandbox.Sandbox).Recreate
	default:
		record.Config.Instance.Resources = previous.Config.Instance.Resources
	}
	if err := checkUnused(old, request.Force); err != nil {
		return api.Sandbox{}, err
	}
	d.shells.note(old.id, checked.shell, true)
	next := d.newEntry(record)
	next.consenting.Store(checked.Consent != "")
	d.auditPlan(r.Context(), next, checked)
	err = d.replace(r.Context(), old, next, report, func(ctx context.Context) error {
		if err := d.keepSecrets(ctx, next, checked.env, report); err != nil {
			return err
		}
		if err := d.openSandbox(next, record.Config); err != nil {
			return err
		}
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Recreating sandbox " + next.name})
		return d.noteInterruption(r.Context(), next, apply(next.box, ctx, previous.Config, report, d.saver(ctx, next, checked.Kits)))
	})
	if err != nil {
		d.auditFailure(r.Context(), next, "it keeps its old kits")
		return api.Sandbox{}, err
	}
	if checked.origin != nil {
		d.emit(r.Context(), event.Event{Type: event.Snapshot, Action: event.Restored, Name: checked.origin.files.Name, Sandbox: next.name, SandboxID: next.id})
	}
	d.emitSandbox(r.Context(), next, event.Recreated, "")
	d.log.Info("sandbox changed", "sandbox", next.name, "id", next.id, "plan", checked.review.Digest)
	return summarise(next, string(sandbox.StateRunning)), nil
}

// successor returns the record of a sandbox's next generation.
func (d *daemon) successor(previous store.Sandbox, checked checkedRequest, report func(sandbox.Progress)) store.Sandbox {
	record := previous
	record.StoppedAt = time.Time{}
	d.nextGeneration(&record)
	configure(&record, checked)
	instance := &record.Config.Instance
	for _, volume := range previous.Config.Instance.Volumes {
		samePath := func(other sandbox.Volume) bool { return path.Clean(other.Path) == path.Clean(volume.Path) }
		if volume.Tmpfs || slices.ContainsFunc(instance.Volumes, samePath) {
			continue
		}
		instance.Volumes = append(instance.Volumes, volume)
		if checked.origin == nil && slices.ContainsFunc(checked.volumes(previous.Config.Plan), samePath) {
			report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "no kit asks for the volume at " + volume.Path + " any more; it stays, with its files"})
		}
	}
	return record
}

// nextGeneration makes a record that of a container which is yet to be made.
func (d *daemon) nextGeneration(record *store.Sandbox) {
	record.Phase, record.Unpruned, record.Config.Owner = store.Creating, true, sandbox.Owner{}
	instance := &record.Config.Instance
	instance.Generation++
	if instance.SocketFolder != "" {
		instance.SocketFolder = d.socketFolder(*instance)
	}
}

// replace puts next in old's place while build makes its container. Unless
// build has made it ready, the old container is put back as it was.
func (d *daemon) replace(ctx context.Context, old, next *entry, report func(sandbox.Progress), build func(context.Context) error) error {
	ctx, next.cancelCreation = context.WithCancelCause(ctx)
	defer next.cancelCreation(nil)
	defer close(next.settled)
	if old.claimed.Swap(true) {
		d.closeSandbox(next)
		return errClaimed(old.name)
	}
	d.sweeping.Lock() // a sweep under way would take the new container for a leftover
	d.sandboxes.swap(old, next)
	d.sweeping.Unlock()
	latest := old.snapshot() // `sbx ttl` may have run while an image was pulled
	next.mu.Lock()
	next.record.Lifetime, next.record.MaxTokens, next.record.OwnersMaxTokens = latest.Lifetime, latest.MaxTokens, latest.OwnersMaxTokens
	next.budget.maxTokens.Store(latest.MaxTokens)
	next.mu.Unlock()
	states, err := engineStates(ctx, old)
	wasRunning := states[old.snapshot().Config.Instance.Key()] == sandbox.StateRunning
	if err == nil {
		err = d.update(ctx, old, nil, func(record *store.Sandbox) { record.Unpruned = true })
	}
	if err == nil {
		err = old.box.Stop(ctx)
	}
	d.closeSandbox(old)
	if err == nil {
		err = build(ctx)
	}
	next.consenting.Store(false)

	removing := errors.Is(context.Cause(ctx), sandbox.ErrRemoved)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err != nil {
		d.closeSandbox(next)
		if left := d.putBack(ctx, old.snapshot(), next, wasRunning && !removing); left != nil {
			return errors.Join(err, fmt.Errorf("the sandbox keeps its old kits, but putting it back in order failed: %w", left))
		}
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "rolled back: sandbox " + old.name + " has its old container and kits"})
		return err
	}
	if err := d.prune(ctx, next); err != nil {
		report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: "the old container will be removed later: " + err.Error()})
	}
	return nil
}

func (d *daemon) putBack(ctx context.Context, record store.Sandbox, failed *entry, start bool) error {
	e := d.newEntry(record)
	defer close(e.settled)
	if err := d.openSandbox(e, record.Config); err != nil {
		d.sandboxes.remove(failed) // the next daemon finds it in the store
		d.closeGateway(e)
		return err
	}
	d.sandboxes.swap(failed, e)
	if err := d.prune(ctx, e); err != nil {
		return err
	}
	if start {
		return e.box.Start(ctx)
	}
	return e.box.Stop(ctx) // releases the mounts
}

// prune clears away the generations that lost a replacement.
func (d *daemon) prune(ctx context.Context, e *entry) error {
	keep := e.snapshot().Config.Instance
	if err := sandbox.Prune(ctx, e.backend, keep); err != nil {
		return err
	}
	folders, _ := os.ReadDir(d.home.SandboxFolder(e.id)) // a sandbox on the relay has none
	for _, folder := range folders {
		if name := filepath.Join(d.home.SandboxFolder(e.id), folder.Name()); folder.IsDir() && name != keep.SocketFolder {
			if err := os.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	return d.update(ctx, e, nil, func(record *store.Sandbox) { record.Unpruned = false })
}
