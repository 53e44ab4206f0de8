package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

// reset goes on after a failure, and to its end if the client leaves.
func (d *daemon) reset(r *http.Request, request api.ResetRequest) (result api.ResetResult, err error) {
	ctx := d.lifetime
	d.closeService() // or a schedule would make more
	leave := func(what string, err error) {
		if err != nil {
			result.Left = append(result.Left, fmt.Sprintf("%s: %v", what, err))
		}
	}
	for _, e := range d.sandboxes.listed() {
		removal := r.Clone(ctx)
		removal.URL.RawQuery = "force=true"
		removal.SetPathValue("name", e.id)
		if _, err := d.removeSandbox(removal); err != nil {
			leave("sandbox "+e.name, err)
		} else {
			result.Sandboxes++
		}
	}
	d.sweeping.Lock()
	d.sweep(ctx)
	d.sweeping.Unlock()
	unfinished, err := d.store.Sandboxes(ctx, store.Removing)
	leave("the journal", err)
	for _, record := range unfinished {
		leave("sandbox "+record.Config.Instance.Name, fmt.Errorf("%s did not remove it", record.Target))
	}
	// With no engine running, there is nothing to say of what no record names.
	if engine, err := d.usualBackend(ctx, request.Caller); err == nil {
		leave("containers that have no record", d.removeUnrecorded(ctx, engine))
		if engine, err := asDocker(engine, nil); err == nil {
			_, err = d.clearCached(ctx, engine, false)
			leave("the install cache", err)
		}
	}
	result.Templates, err = d.clearLocal(ctx)
	leave("the local back end's files", err)
	templates, err := d.store.Templates(ctx)
	leave("the templates", err)
	for _, owned := range templates {
		removed, err := d.removeOwned(ctx, owned)
		if leave("template "+owned.Reference, err); removed {
			result.Templates++
		}
	}
	if !request.PreserveSecrets {
		result.Secrets, err = d.removeSecrets()
		leave("the secrets", err)
		leave("the MCP servers", os.RemoveAll(d.home.MCPServersFile()))
		leave("the API keys", os.RemoveAll(d.home.APIKeysFile()))
	} else {
		leave("the vaults' secrets", d.removeScopedSecrets())
	}
	leave("the rules", d.store.Reset(ctx, homeIDFact))
	d.wasReset.Store(true)
	d.shutdown()
	return result, nil
}

// removeScopedSecrets is for those of vaults, sessions and deployments, which nothing would name any more.
func (d *daemon) removeScopedSecrets() error {
	entries, err := d.secrets.List()
	for _, stored := range entries {
		if stored.Scope != "" && uuid.Validate(stored.Scope) != nil {
			err = errors.Join(err, d.secrets.DeleteScope(stored.Scope))
		}
	}
	return err
}

// removeUnrecorded clears what bears this home's label, as after the state was restored from a backup.
func (d *daemon) removeUnrecorded(ctx context.Context, engine sandbox.Backend) error {
	states, err := engine.States(ctx)
	for key := range states {
		id, _, _ := strings.Cut(key, ".")
		if uuid.Validate(id) != nil { // it becomes part of a path
			continue
		}
		left := sandbox.Discard(ctx, func(context.Context) (sandbox.Backend, error) { return engine, nil }, sandbox.Instance{ID: id})
		err = errors.Join(err, d.forget(ctx, id, left))
	}
	return err
}

// removeOwned leaves a name that the user has since given to another image.
func (d *daemon) removeOwned(ctx context.Context, owned store.Template) (removed bool, err error) {
	engine, err := asDocker(d.backends.live(ctx, placement.OnDocker(owned.Endpoint)))
	if err != nil {
		return false, err
	}
	switch image, err := engine.Image(ctx, owned.Reference); {
	case err != nil && !errors.Is(err, sandbox.ErrNoImage):
		return false, err
	case image.ID == owned.ImageID && engine.Engine().ID == owned.EngineID:
		if err := engine.RemoveImage(ctx, owned.Reference, false); err != nil {
			return false, err
		}
		removed = true
	}
	return removed, d.store.DeleteTemplate(ctx, owned.EngineID, owned.Reference)
}

func (d *daemon) removeSecrets() (count int, err error) {
	entries, err := d.secrets.List()
	for _, stored := range entries {
		if failure := d.secrets.Delete(stored.Key); failure != nil {
			err = errors.Join(err, failure)
		} else {
			count++
		}
	}
	// Outside the state folder, Docker's sbx reads the same file.
	if filepath.Dir(d.home.BindingsFile) == d.home.Folder {
		err = errors.Join(err, os.RemoveAll(d.home.BindingsFile))
	}
	return count, err
}

// finishReset deletes the files that were open while the daemon served. It
// names each, since the folder may hold things of the user's.
func (d *daemon) finishReset() (err error) {
	if !d.wasReset.Load() {
		return nil
	}
	err = errors.Join(database.Remove(d.home.UsageDatabase()), database.Remove(d.home.EgressDatabase()))
	for _, path := range append(d.home.RotatedDaemonLogs(), d.home.TimelineFolder(), d.home.AgentsFolder(), d.home.CacheFolder(), d.home.TempFolder(), d.home.KubernetesSocket(), d.home.DaemonLog()) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}
