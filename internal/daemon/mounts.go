package daemon

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/shield"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// changeMounts replaces the container, since an engine cannot change the mounts of one that exists.
func (d *daemon) changeMounts(r *http.Request, request api.MountRequest, report func(sandbox.Progress)) (api.Sandbox, error) {
	ctx := r.Context()
	old, err := d.sandboxes.ready(ctx, r.PathValue("name"))
	if err != nil {
		return api.Sandbox{}, err
	}
	previous := old.snapshot()
	record := previous
	if err := checkRemount(ctx, old, request); err != nil {
		return api.Sandbox{}, err
	}
	if request.Remove {
		err = withoutMount(&record.Config, request.Mount)
	} else {
		err = withMount(&record.Config, request.Mount, d.protectedPaths(request.Caller))
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	if err := d.limitSandbox(ctx, &entry{id: old.id, name: old.name, plan: old.plan, record: record}); err != nil { // as it would be
		return api.Sandbox{}, err
	}
	if slices.Equal(record.Config.Instance.Mounts, previous.Config.Instance.Mounts) {
		return survey(ctx, []*entry{old})[0], nil
	}
	if err := cmp.Or(old.box.CheckSharing(ctx), checkUnused(old, request.Force)); err != nil {
		return api.Sandbox{}, err
	}
	report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "sandbox " + old.name + " restarts in a new container: its files stay, and its processes end"})
	if mounts := record.Config.Instance.Mounts; len(mounts) > len(previous.Config.Instance.Mounts) {
		warnOfGitLogins(ctx, mounts[len(mounts)-1:], report)
	}
	record.StoppedAt = time.Time{}
	d.extendBaseline(ctx, old, record.Config)
	next, err := d.remount(ctx, old, record, report, func(ctx context.Context, next *entry, previous sandbox.Config) error {
		return next.box.Extend(ctx, previous, report, d.saver(ctx, next, nil))
	})
	if err != nil {
		return api.Sandbox{}, err
	}
	action := "mounted"
	if request.Remove {
		action = "unmounted"
	}
	d.auditChange(ctx, next, action, request.Mount.Source, nil)
	d.emitSandbox(ctx, next, event.Recreated, "its mounts changed")
	return summarise(next, string(sandbox.StateRunning)), nil
}

// checkRemount refuses copies, which are made only at creation, and folders that the back end cannot share.
func checkRemount(ctx context.Context, e *entry, request api.MountRequest) error {
	record := e.snapshot()
	isCopy := func(m sandbox.Mount) bool {
		return m.Sent && m.Source == request.Mount.Source && (request.Remove || m.Target == cmp.Or(request.Mount.Target, m.Source))
	}
	if request.Mount.Sent || slices.ContainsFunc(record.Config.Instance.Mounts, isCopy) {
		return refuse(api.CodeInvalid, "move files in and out with `sbx cp`", "a workspace that is sent is fixed at creation, and is no mount to change")
	}
	backend, err := e.backend(ctx)
	if limited, ok := backend.(sandbox.Limited); ok && !request.Remove && limited.Lacks()[sandbox.AbilityMounts] != "" {
		return refuse(api.CodeCannotMount, "copy it in with `sbx cp`", "the %s back end cannot %s: %s", record.Target.Name(), sharing, limited.Lacks()[sandbox.AbilityMounts])
	}
	return err
}

// remount gives a sandbox a container as record describes it, with the old one's files.
func (d *daemon) remount(ctx context.Context, old *entry, record store.Sandbox, report func(sandbox.Progress),
	build func(ctx context.Context, next *entry, previous sandbox.Config) error,
) (*entry, error) {
	previous := old.snapshot().Config
	d.nextGeneration(&record)
	next := d.newEntry(record)
	err := d.replace(ctx, old, next, report, func(ctx context.Context) error {
		if err := d.openSandbox(next, record.Config); err != nil {
			return err
		}
		return build(ctx, next, previous)
	})
	if err != nil {
		return nil, err
	}
	d.log.Info("sandbox remounted", "sandbox", next.name, "id", next.id)
	return next, nil
}

// withMount makes every check that a workspace gets at creation. A folder that
// is mounted at that place already may change between read-only and writable.
func withMount(config *sandbox.Config, added sandbox.Mount, protected []sandbox.Protected) (err error) {
	instance := &config.Instance
	added.Extra = !sandbox.HasWorkspace(instance.Mounts)
	mounts := slices.Clone(instance.Mounts)
	same := slices.IndexFunc(mounts, func(m sandbox.Mount) bool {
		return m.Source == added.Source && m.Target == cmp.Or(added.Target, added.Source)
	})
	switch {
	case same < 0:
		mounts = append(mounts, added)
	case same == 0 && !added.Extra && mounts[0].ReadOnly != added.ReadOnly:
		return errFirstWorkspace(*instance)
	default:
		mounts[same].ReadOnly = added.ReadOnly
	}
	if mounts, err = sandbox.ResolveMounts(mounts, protected); err != nil {
		return invalid(err)
	}
	if same < 0 { // only the new folder's .sbxignore is read: the agent can edit the others
		own, err := shield.Resolve(sandbox.Shield{}, mounts[len(mounts)-1:])
		if err != nil {
			return invalid(err)
		}
		config.Shield.Hidden = slices.Compact(slices.Sorted(slices.Values(slices.Concat(config.Shield.Hidden, own.Hidden))))
	}
	if err := cmp.Or(sandbox.CheckVolumes(instance.Volumes, mounts), config.Shield.Check(mounts)); err != nil {
		return invalid(err)
	}
	for _, volume := range instance.Volumes {
		if volume.Apart && sandbox.CheckApart(volume.Path, config.Workspace(), mounts, nil) != nil {
			return refuse(api.CodeInvalid, "mount it at another path, written as PATH:TARGET",
				"cannot mount %s in %s, which holds the sandbox's notes or a bucket", added.Source, volume.Path)
		}
	}
	instance.Mounts = mounts
	return nil
}

func withoutMount(config *sandbox.Config, removed sandbox.Mount) error {
	instance := &config.Instance
	matches := func(m sandbox.Mount) bool {
		return m.Source == removed.Source && (removed.Target == "" || m.Target == removed.Target)
	}
	fixed := 0
	if sandbox.HasWorkspace(instance.Mounts) {
		fixed = 1
	}
	switch {
	case !slices.ContainsFunc(instance.Mounts, matches):
		return refuse(api.CodeNotFound, "list its mounts with: sbx inspect "+instance.Name, "sandbox '%s' has no such mount of %s", instance.Name, removed.Source)
	case !slices.ContainsFunc(instance.Mounts[fixed:], matches):
		return errFirstWorkspace(*instance)
	}
	instance.Mounts = slices.Concat(instance.Mounts[:fixed], slices.DeleteFunc(slices.Clone(instance.Mounts[fixed:]), matches))
	return nil
}

func errFirstWorkspace(instance sandbox.Instance) error {
	return refuse(api.CodeInvalid, "create another sandbox for that", "%s is the working directory of sandbox '%s', which cannot change", instance.Mounts[0].Source, instance.Name)
}
