package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// By default a sandbox gets half the engine's memory, within these bounds.
const (
	leastDefaultMemory = 512 << 20
	mostDefaultMemory  = 32 << 30
)

func (d *daemon) createSandbox(r *http.Request, request api.CreateRequest, report func(sandbox.Progress)) (api.Sandbox, error) {
	return d.create(r.Context(), callerVariables(r), request, report)
}

func (d *daemon) create(ctx context.Context, shell upstream.Variables, request api.CreateRequest, report func(sandbox.Progress)) (api.Sandbox, error) {
	defer d.dropUploads(request)
	ctx, release := d.halts.watch(ctx)
	defer release()
	checked, err := d.check(ctx, shell, request)
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := checked.authorise(nil, report); err != nil {
		return api.Sandbox{}, err
	}
	d.sweepSoon(d.lifetime)
	record := d.newRecord(checked, request.Name, checked.review.Plan)
	record.Detached, record.Ephemeral, record.Docker = checked.Detached, checked.Ephemeral, checked.Docker
	record.Config.Shield, record.Key, record.Session = checked.Shield, checked.key, tiesOf(ctx)
	checked.reportShield(ctx, report)
	record.Config.Git = startingGit(ctx, checked)
	record.Config.Ports.Published = checked.ports
	chooseRuntime(&record.Config.Instance, checked)
	configureLasting(&record, checked)
	configure(&record, checked)

	e := d.newEntry(record)
	e.consenting.Store(checked.Consent != "")
	err = d.journalled(ctx, e, checked.Kits, func(building context.Context) error {
		d.auditPlan(building, e, checked)
		return d.noteInterruption(ctx, e, d.build(building, e, checked, report))
	})
	if err != nil {
		d.shells.bySandbox.Delete(e.id)
		d.auditFailure(ctx, e, "it was not created")
		d.log.Warn("creation failed", "sandbox", e.name, "id", e.id)
		return api.Sandbox{}, err
	}
	d.watchRuns(record)
	d.exchangeNotes(ctx, e)
	d.emitSandbox(ctx, e, event.Created, "")
	d.log.Info("sandbox created", "sandbox", e.name, "id", e.id, "plan", checked.review.Digest)
	return summarise(e, string(sandbox.StateRunning)), nil
}

// noteInterruption keeps the step at which a client left, for it to ask about.
func (d *daemon) noteInterruption(ctx context.Context, e *entry, err error) error {
	if step, inStep := errors.AsType[*sandbox.StepError](err); inStep && ctx.Err() != nil {
		explained := explain(step)
		d.interrupted.Store(e.name, explained)
		time.AfterFunc(cleanupTimeout, func() { d.interrupted.CompareAndDelete(e.name, explained) })
	}
	return err
}

// configureLasting fills in what no change of kits changes.
func configureLasting(record *store.Sandbox, c checkedRequest) {
	config := &record.Config
	config.Workdir, config.QuotaBytes, config.Accounts, config.Command = c.workdir, c.QuotaBytes, c.Accounts, c.Command
	record.Memory, record.Remember, record.MaxTokens = c.Memory, c.Remember, c.MaxTokens
	record.MCP, record.OwnersMaxTokens = c.MCP, c.ownersMaxTokens()
	if len(c.Memory) > 0 {
		record.Run = newRunID()
	}
	if c.TTL > 0 {
		record.Lifetime = &api.Lifetime{TTL: c.TTL, OnTimeout: cmp.Or(c.OnTimeout, api.OnTimeoutStop)}
	}
	for _, bucket := range c.Buckets {
		record.Buckets = append(record.Buckets, bucket.Bucket)
	}
}

// configure fills in all that follows from the request and its plan.
func configure(record *store.Sandbox, checked checkedRequest) {
	plan, instance := checked.review.Plan, &record.Config.Instance
	record.Template, record.CPUs, record.MemoryBytes, record.GPU = checked.Template, checked.CPUs, checked.MemoryBytes, checked.GPU
	record.Config.Plan, record.Config.Env = plan, checked.env.plain
	instance.Mounts, instance.Volumes, instance.Privileged = checked.mounts, checked.volumes(plan), plan.Privileged
	instance.Docker, instance.Privileged = checked.docker, instance.Privileged || checked.docker != nil
	instance.Skills = checked.mountableSkills()
	if checked.origin != nil {
		checked.origin.continueIn(record)
	}
	instance.Resources = chooseResources(checked.CreateRequest, plan.Resources, checked.backend.Engine())
}

// socketFolder differs for each generation, so that a container left by a
// replacement cannot pass for the sandbox.
func (d *daemon) socketFolder(instance sandbox.Instance) string {
	return filepath.Join(d.home.SandboxFolder(instance.ID), strconv.Itoa(instance.Generation))
}

// newRecord starts the record of a sandbox on the request's engine.
func (d *daemon) newRecord(checked checkedRequest, name string, plan *kit.Plan) store.Sandbox {
	engine, now := checked.backend.Engine(), time.Now()
	instance := sandbox.Instance{ID: uuid.NewString(), Name: name}
	d.shells.note(instance.ID, checked.shell, true)
	transport := checked.settings.String(settings.SandboxTransport)
	if checked.target.Name() != placement.Docker { // the others have only one
		transport = "auto"
	}
	if transport == "socket" || transport == "auto" && engine.SharesSockets {
		instance.SocketFolder = d.socketFolder(instance)
	}
	return store.Sandbox{
		Phase: store.Creating, CreatedAt: now, LastUsedAt: now, Target: checked.target, EngineID: engine.ID,
		Config: sandbox.Config{Plan: plan, Instance: instance},
	}
}

func (d *daemon) build(ctx context.Context, e *entry, checked checkedRequest, report func(sandbox.Progress)) error {
	if len(checked.denied) > 0 {
		if _, err := d.storeRule(ctx, newRule(policy.Deny, checked.denied, api.HTTPMatch{}, e)); err != nil {
			return err
		}
	}
	if err := d.keepSecrets(ctx, e, checked.env, report); err != nil {
		return err
	}
	for _, request := range checked.Secrets {
		request.Sandbox, request.Overwrite = e.id, true
		if _, err := d.storeSecret(ctx, request); err != nil {
			return err
		}
	}
	if err := d.prepareStores(ctx, checked.Memory, report); err != nil {
		return err
	}
	image, err := d.firstImage(ctx, checked, report)
	if err != nil {
		return err
	}
	if err := d.resolveServices(ctx, e, checked, report); err != nil {
		return err
	}
	if err := d.openWithImage(e, image); err != nil {
		return err
	}
	save := d.withRemote(ctx, checked.origin == nil, report, d.savePulledConsent(ctx, checked, d.saver(ctx, e, nil)))
	create := func() error { return d.fill(ctx, e, checked, report, save) }
	if checked.Fork != "" {
		return d.fork(ctx, e, checked, report, create)
	}
	return create()
}

// saver returns the step that makes a sandbox's new configuration final.
func (d *daemon) saver(ctx context.Context, e *entry, kits []kit.Source) func(sandbox.Config) error {
	return func(config sandbox.Config) error {
		if e.consenting.Load() && keyOf(ctx) == "" { // a key's consent must not pass for the owner's
			if err := d.recordConsent(context.WithoutCancel(ctx), e.plan); err != nil {
				return err
			}
		}
		return d.update(ctx, e, kits, func(record *store.Sandbox) {
			record.Phase, record.Config = store.Ready, config
			startClock(record)
		})
	}
}

func (d *daemon) openWithImage(e *entry, image sandbox.Image) error {
	e.mu.Lock()
	e.record.ImageDigests = image.Digests
	config := e.record.Config
	useImage(&config, e.record.Target, image)
	e.mu.Unlock()
	return d.openSandbox(e, config)
}

// volumes adds one for a workspace that is the sandbox's own, so that the work
// does not depend on the container.
func (c *checkedRequest) volumes(plan *kit.Plan) []sandbox.Volume {
	var volumes []sandbox.Volume
	for _, volume := range plan.Volumes {
		volumes = append(volumes, sandbox.Volume{Path: volume.Path, Tmpfs: volume.Tmpfs, SizeBytes: volume.SizeBytes, Mode: volume.Mode})
	}
	add := func(volume sandbox.Volume, overKits bool) {
		if at := slices.IndexFunc(volumes, func(v sandbox.Volume) bool { return path.Clean(v.Path) == volume.Path }); at < 0 {
			volumes = append(volumes, volume)
		} else if overKits {
			volumes[at] = volume
		}
	}
	if layout := c.layout(); layout.OwnsWorkspace() {
		add(sandbox.Volume{Path: layout.Workspace()}, sandbox.ClonePath(c.mounts) != "")
	}
	for _, mount := range c.mounts {
		if mount.Sent {
			add(sandbox.Volume{Path: mount.Target}, true)
		}
	}
	for _, volume := range c.moreVolumes {
		add(volume, volume.Apart)
	}
	return volumes
}

func chooseResources(request api.CreateRequest, asked kit.Resources, engine sandbox.Engine) sandbox.Resources {
	if request.GPU {
		asked.GPU = "all"
	}
	if asked.MemoryBytes == 0 && engine.MemoryBytes > 0 {
		asked.MemoryBytes = min(max(engine.MemoryBytes/2, leastDefaultMemory), mostDefaultMemory)
	}
	return sandbox.Resources{CPUs: cmp.Or(request.CPUs, asked.CPU), MemoryBytes: cmp.Or(request.MemoryBytes, asked.MemoryBytes), GPU: asked.GPU}
}
