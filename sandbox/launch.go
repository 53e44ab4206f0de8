package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/hint"
)

// launchNew makes and starts an instance, doing without an idmapped mount or a
// GPU where the engine turns out to lack one.
func (s *Sandbox) launchNew(ctx context.Context, backend Backend, report func(Progress)) (*client.Client, error) {
	instance, first := &s.config.Instance, s.previous == nil
	wanted := chooseOwner(backend.Engine().Ownership, instance.sharesFiles(), os.Geteuid(), os.Getegid())
	// Later instances keep the numbers of the files in the volumes.
	if first || s.config.Owner == imageOwner && !s.previous.sharesFiles() && wanted.hasImageNumbers() {
		s.config.Owner = wanted
	}
	if enforcer, ok := backend.(Enforcer); ok {
		for _, text := range enforcer.Unenforced(*instance) {
			report(Progress{Kind: ProgressWarning, Text: text})
		}
	}
	if notice := worktreeNotice(instance.shared()); notice != "" {
		report(Progress{Kind: ProgressNotice, Text: notice})
	}
	ctx, whyRoot := WithReport(ctx, report), "the engine is rootless"
	for {
		guest, err := s.launch(ctx, backend)
		mayUnmap := first && s.config.Owner.Method == OwnerByIDMap
		switch {
		case mayUnmap && errors.Is(err, errNoIDMap):
			s.config.Owner, whyRoot = rootOwner, "you are root, and there is "+err.Error()
		case mayUnmap && errors.Is(err, ErrMountUnseen):
			s.config.Owner, whyRoot = rootOwner, "the engine cannot see an idmapped mount of the workspace"
		case instance.Resources.GPU != "" && errors.Is(err, ErrNoGPU):
			report(Progress{Kind: ProgressWarning, Text: "going on without the GPU that was asked for: " + err.Error()})
			instance.Resources.GPU = ""
		case err != nil && ctx.Err() == nil && instance.Docker != nil && instance.Docker.Optional:
			report(Progress{Kind: ProgressWarning, Text: "going on without a Docker engine inside: " + err.Error()})
			instance.Docker, instance.Privileged = nil, s.config.Plan.Privileged
		case err != nil:
			return nil, explainLaunch(err, *instance)
		default:
			if first && s.config.Owner == rootOwner {
				report(Progress{Kind: ProgressNotice, Text: "the user agent has UID 0 in this sandbox, so that new files belong to you: " + whyRoot})
			}
			return guest, nil
		}
		if err := s.undoLaunch(ctx, backend); err != nil {
			return nil, err
		}
	}
}

// sharesFiles reports whether the agent's numbers matter to the host.
func (i Instance) sharesFiles() bool {
	return slices.ContainsFunc(i.Mounts, Mount.IsShared) || i.Skills.writable()
}

// CheckSharing says why a later instance cannot be given a folder of the host's.
func (s *Sandbox) CheckSharing(ctx context.Context) error {
	if s.config.Owner != imageOwner || s.config.Instance.sharesFiles() {
		return nil
	}
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return err
	}
	if wanted := chooseOwner(backend.Engine().Ownership, true, os.Geteuid(), os.Getegid()); !wanted.hasImageNumbers() {
		return hint.With(fmt.Errorf("sandbox '%s' was made with no folder shared, so its agent is user %[2]d:%[2]d, and your files need %[3]d:%[4]d",
			s.config.Instance.Name, agentID, wanted.UID, wanted.GID), "copy files with `sbx cp`, or create a sandbox with --mount")
	}
	return nil
}

func explainLaunch(err error, instance Instance) error {
	switch {
	case errors.Is(err, ErrMountUnseen):
		return hint.With(err, "use an engine on this machine, or share the folder with the engine's machine under the same path (in Docker Desktop: Settings, Resources, File sharing)")
	case errors.Is(err, errSilent) && instance.SocketFolder != "":
		return hint.With(err, "an engine in a VM cannot use this host's sockets; run: sbx settings set sandbox.transport relay")
	}
	return err
}

func (s *Sandbox) undoLaunch(ctx context.Context, backend Backend) error {
	s.link.drop()
	if s.previous != nil {
		return Prune(ctx, s.host.Backend, *s.previous)
	}
	return errors.Join(backend.Remove(ctx, s.config.Instance.ID), releaseMounts(s.config.Instance.ID))
}

func (s *Sandbox) launch(ctx context.Context, backend Backend) (*client.Client, error) {
	covers, err := s.currentCovers()
	if err != nil {
		return nil, err
	}
	s.config.Covers = covers
	if err := s.chooseStartingImage(ctx, backend); err != nil {
		return nil, err
	}
	instance, err := engineInstance(s.config.Instance, s.config.Owner)
	if err == nil {
		instance, err = s.withCovers(instance)
	}
	if err != nil {
		return nil, err
	}
	if err := backend.Create(ctx, instance); err != nil {
		return nil, err
	}
	guest, err := s.startInstance(ctx, backend, instance)
	if err != nil {
		return nil, err
	}
	s.learnImage(guest.Hello())
	if err := s.confirmMounts(ctx, guest); err != nil {
		return nil, err
	}
	return guest, s.confirmPins(ctx, backend, guest)
}
