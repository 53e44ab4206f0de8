package daemon

import (
	"context"
	"fmt"

	"github.com/sbx/sbx/internal/hostremote"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/sandbox"
)

// remoteOf returns the host's remote for a sandbox, if that works in a clone of a folder here.
func (d *daemon) remoteOf(instance sandbox.Instance) (hostremote.Remote, bool) {
	if sandbox.ClonePath(instance.Mounts) == "" || hasSentClone(instance.Mounts) {
		return hostremote.Remote{}, false
	}
	return hostremote.Remote{Repository: safegit.Repository(instance.Mounts[0].Source), Sandbox: instance.Name, ID: instance.ID, Home: d.home.Folder}, true
}

func (d *daemon) checkClone(ctx context.Context, c *checkedRequest) error {
	if remote, isClone := d.remoteOf(sandbox.Instance{Name: c.Name, Mounts: c.mounts}); isClone {
		if err := remote.Check(ctx); err != nil {
			return invalid(err)
		}
	}
	return nil
}

// startingGit notes where `sbx diff` starts from. A clone finds that out itself.
func startingGit(ctx context.Context, c checkedRequest) sandbox.Git {
	git := sandbox.Git{Name: c.GitName, Email: c.GitEmail}
	if sandbox.HasWorkspace(c.mounts) && sandbox.ClonePath(c.mounts) == "" {
		if git.Base = c.GitBase; c.mounts[0].IsShared() {
			git.Base = safegit.Head(ctx, c.mounts[0].Source)
		}
	}
	return git
}

// withRemote adds the host's remote as the last step of a creation.
func (d *daemon) withRemote(ctx context.Context, isFresh bool, report func(sandbox.Progress), save func(sandbox.Config) error) func(sandbox.Config) error {
	return func(config sandbox.Config) error {
		remote, isClone := d.remoteOf(config.Instance)
		if !isClone {
			return save(config)
		}
		moved, err := "", remote.Add(ctx, hostremote.Command(d.home))
		if err == nil {
			moved, err = remote.SetAside(ctx)
		}
		if err != nil {
			return fmt.Errorf("add the remote %s: %w", remote.Name(), err)
		}
		if moved != "" {
			report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "what you fetched from an earlier sandbox of this name is now under " + moved})
		}
		notice := "get the clone's commits with: git fetch " + remote.Name()
		if isFresh {
			notice = "the clone starts from your last commit, without uncommitted changes; get its commits with: git fetch " + remote.Name()
		}
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: notice})
		return save(config)
	}
}

// repairRemote puts back a remote that was removed, or that names an sbx that has moved.
func (d *daemon) repairRemote(ctx context.Context, e *entry, report func(sandbox.Progress)) {
	if remote, isClone := d.remoteOf(e.snapshot().Config.Instance); isClone {
		if err := remote.Add(ctx, hostremote.Command(d.home)); err != nil {
			report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: "git fetch " + remote.Name() + " may not work: " + err.Error()})
		}
	}
}

// dropRemote never holds up a removal: a remote that is left only fails to fetch.
func (d *daemon) dropRemote(ctx context.Context, instance sandbox.Instance) {
	if remote, isClone := d.remoteOf(instance); isClone {
		if err := remote.Drop(ctx); err != nil {
			d.log.Warn("cannot remove a git remote", "sandbox", instance.Name, "error", err)
		}
	}
}
