package daemon

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/internal/shield"
	"github.com/sbx/sbx/sandbox"
)

// resolveShield is the one time that .sbxignore is read: the agent can edit it.
func (c *checkedRequest) resolveShield() (err error) {
	omitted := c.Shield.Omitted
	if c.Shield, err = shield.Resolve(c.Shield, sandbox.SharedMounts(c.mounts)); err == nil {
		c.Shield.Omitted = omitted
		err = c.Shield.Check(c.mounts)
	}
	if err != nil {
		return invalid(err)
	}
	return nil
}

func (c *checkedRequest) reportShield(ctx context.Context, report func(sandbox.Progress)) {
	shared := sandbox.SharedMounts(c.mounts)
	if len(shared) == 0 {
		return
	}
	warnOfGitLogins(ctx, shared, report)
	var names []string
	for _, name := range c.Shield.Hidden {
		if len(shield.Missing([]string{name})) > 0 {
			report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: name + " does not exist, so it is not hidden until a start at which it does"})
		} else {
			names = append(names, strings.TrimPrefix(name, shared[0].Source+string(filepath.Separator)))
		}
	}
	if committed := safegit.Repository(shared[0].Source).Committed(ctx, c.Shield.Hidden); len(committed) > 0 {
		report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: shield.CommittedWarning(committed)})
	}
	if len(names) > 0 {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "hidden from the sandbox: " + plaintext.Some(names)})
	}
}

// warnOfGitLogins cannot mask the file instead: git replaces it at each edit, which lifts a mask.
func warnOfGitLogins(ctx context.Context, mounts []sandbox.Mount, report func(sandbox.Progress)) {
	for _, mount := range mounts {
		if settings := safegit.Repository(mount.Source).Logins(ctx); len(settings) > 0 {
			report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: shield.LoginsWarning(mount.Source, settings)})
		}
	}
}

// readyToStart finds a sandbox. If it is stopped and its mounts no longer fit
// the workspace, it gets a new container with the same files, and stays stopped.
func (d *daemon) readyToStart(ctx context.Context, name string, report func(sandbox.Progress)) (*entry, error) {
	old, err := d.sandboxes.ready(ctx, name)
	if err != nil || !old.box.Outdated(ctx) {
		return old, err
	}
	d.remounting.Lock() // commands that come together share one new container
	defer d.remounting.Unlock()
	if old, err = d.sandboxes.ready(ctx, name); err != nil || !old.box.Outdated(ctx) {
		return old, err
	}
	warn := func(progress sandbox.Progress) {
		if progress.Kind == sandbox.ProgressWarning {
			report(progress)
		}
	}
	next, err := d.remount(ctx, old, old.snapshot(), warn, func(ctx context.Context, next *entry, previous sandbox.Config) error {
		return next.box.Refit(ctx, previous, warn, d.saver(ctx, next, nil))
	})
	if err != nil {
		return nil, fmt.Errorf("fit the mounts of sandbox %s to its changed workspace: %w", old.name, err)
	}
	return next, nil
}
