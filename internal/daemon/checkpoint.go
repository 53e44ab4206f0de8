package daemon

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/sandbox"
)

// checkpoint names its snapshot SANDBOX.NAME. NAME has no dot, so no other sandbox can claim that.
func (d *daemon) checkpoint(r *http.Request, e *entry, current *settings.Settings, expires time.Time) (string, error) {
	const longest = 60
	name := r.URL.Query().Get("name")
	if snapshot.CheckName(name) != nil || strings.Contains(name, ".") || len(name) > longest {
		return "", refusalf("a checkpoint's name has up to %d letters, digits, hyphens and underscores, and starts with a letter or digit", longest)
	}
	if !e.isReady() {
		return "", refusalf("the sandbox is still being set up")
	}
	if len(e.plan.Passthrough()) > 0 {
		return "", refusalf("this sandbox is given real tokens, which a checkpoint must not hold; hand results out with sbx-publish")
	}
	name = e.name + "." + name
	all, _ := d.snapshots.List() // one that cannot be read is not replaced
	own := slices.DeleteFunc(all, func(info snapshot.Info) bool { return info.SandboxID != e.id || info.ExpiresAt.IsZero() })
	replaces := slices.ContainsFunc(own, func(info snapshot.Info) bool { return strings.EqualFold(info.Name, name) })
	if most := current.Int(settings.CheckpointMaxCount); !replaces && len(own) >= most {
		return "", refusalf("a sandbox may have %d checkpoints; reuse a name, or ask the user to raise the setting %s", most, settings.CheckpointMaxCount)
	}
	if !replaces && d.snapshots.CheckFree(name) != nil {
		return "", refusalf("the snapshot %s exists, and is not this sandbox's to replace; choose another name", name)
	}
	_, err := d.takeSnapshot(r.Context(), e, snapshot.Info{Name: name, ExpiresAt: expires}, replaces, settings.CheckpointMaxSizeMB, func(sandbox.Progress) {})
	if errors.Is(err, snapshot.ErrTooLarge) {
		return "", refusalf("%w; %s", err, hint.Of(err))
	}
	return "Saved the checkpoint as the snapshot " + name, err
}
