package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/hostrun"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/sandbox"
)

const (
	// hostRunPatience bounds the search of a large workspace.
	hostRunPatience = 2 * time.Second
	baselineVersion = 1
)

// baseline is the files that the host may run, as the user last heard of them.
// It is stored, because an agent outlives both its client and the daemon.
type baseline struct {
	Version int `json:"version"`
	hostrun.Snapshot
}

func (d *daemon) baselinePath(e *entry) string {
	return filepath.Join(d.home.SandboxFolder(e.id), "host-run.json")
}

func writableFolders(config sandbox.Config) (folders []string) {
	for _, mount := range config.Instance.Mounts {
		if mount.IsShared() && !mount.ReadOnly {
			folders = append(folders, mount.Source)
		}
	}
	return folders
}

func searchHostRun(ctx context.Context, config sandbox.Config) hostrun.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, hostRunPatience)
	defer cancel()
	return hostrun.Take(ctx, writableFolders(config), config.Shield.Private)
}

func (d *daemon) saveBaseline(e *entry, snapshot hostrun.Snapshot) {
	data, err := json.Marshal(baseline{baselineVersion, snapshot})
	if err == nil {
		err = errors.Join(os.MkdirAll(d.home.SandboxFolder(e.id), 0o700), atomicfile.Write(d.baselinePath(e), data, 0o600))
	}
	if err != nil {
		d.log.Warn("cannot record the files that the host may run", "sandbox", e.name, "error", err)
	}
}

// ensureBaseline takes the first one before the sandbox's first command.
func (d *daemon) ensureBaseline(ctx context.Context, e *entry) {
	if _, err := os.Stat(d.baselinePath(e)); errors.Is(err, fs.ErrNotExist) && len(writableFolders(e.snapshot().Config)) > 0 {
		d.saveBaseline(e, searchHostRun(ctx, e.snapshot().Config))
	}
}

// extendBaseline takes in the folders that a sandbox is about to get, whose
// files would otherwise all count as changed.
func (d *daemon) extendBaseline(ctx context.Context, e *entry, next sandbox.Config) {
	var before baseline
	if data, err := os.ReadFile(d.baselinePath(e)); err != nil || json.Unmarshal(data, &before) != nil || before.Version != baselineVersion || before.Files == nil {
		return
	}
	had := writableFolders(e.snapshot().Config)
	isOld := func(name string) bool {
		return slices.ContainsFunc(had, func(folder string) bool { return strings.HasPrefix(name+"/", folder+"/") })
	}
	next.Instance.Mounts = slices.DeleteFunc(slices.Clone(next.Instance.Mounts), func(mount sandbox.Mount) bool { return isOld(mount.Source) })
	for name, fingerprint := range searchHostRun(ctx, next).Files {
		if !isOld(name) {
			before.Files[name] = fingerprint
		}
	}
	d.saveBaseline(e, before.Snapshot)
}

func (d *daemon) hostRunChanges(r *http.Request) (api.HostRunChanges, error) {
	changes := api.HostRunChanges{Files: []string{}}
	e, err := d.sandboxes.find(r.PathValue("name"))
	if err != nil || len(writableFolders(e.snapshot().Config)) == 0 {
		return changes, err
	}
	config := e.snapshot().Config
	if sandbox.HasWorkspace(config.Instance.Mounts) {
		changes.Workspace = config.Instance.Mounts[0].Source
	}
	// Without a usable baseline every such file is named, which errs on the safe side.
	var before baseline
	data, err := os.ReadFile(d.baselinePath(e))
	if errors.Is(err, fs.ErrNotExist) {
		return changes, nil // no command has run
	}
	_ = json.Unmarshal(data, &before) // which finds the version in any shape
	if err := version.CheckFormat(d.baselinePath(e), before.Version, baselineVersion); err != nil {
		return changes, err
	}
	now := searchHostRun(r.Context(), config)
	changes.Files, changes.Partial = append(changes.Files, now.ChangedSince(before.Snapshot)...), now.Partial
	if len(changes.Files) > 0 && agentsHaveEnded(r.Context(), e) && r.Context().Err() == nil {
		if now.Partial { // what this search missed must still be compared by the next
			now.Taken = before.Taken
			for name, fingerprint := range before.Files {
				if _, found := now.Files[name]; !found && filepath.Base(name) != ".sbxignore" {
					now.Files[name] = fingerprint
				}
			}
		}
		d.saveBaseline(e, now)
	}
	return changes, nil
}

// agentsHaveEnded is false for a sandbox that does not say so at once.
func agentsHaveEnded(ctx context.Context, e *entry) bool {
	if !e.isSettled() || e.box == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, hostRunPatience)
	defer cancel()
	agents, err := e.box.Labelled(ctx, agentLabel)
	return err == nil && !slices.ContainsFunc(agents, func(agent sandbox.ProcessState) bool { return !agent.Exited })
}
