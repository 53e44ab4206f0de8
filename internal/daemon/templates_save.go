package daemon

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox/docker"
)

// saveTemplate makes one new layer of all the files. Layers on top of the
// sandbox's image would still hold what they delete.
func (d *daemon) saveTemplate(r *http.Request, request api.TemplateRequest) (saved api.Template, err error) {
	ctx := r.Context()
	tag, err := shortTag(request.Reference)
	if err != nil {
		return saved, err
	}
	if strings.HasPrefix(tag, "sbx-snapshot/") {
		return saved, refuse(api.CodeInvalid, "choose another name", "sbx keeps the names under sbx-snapshot/ for itself")
	}
	e, err := d.sandboxes.ready(ctx, request.Sandbox)
	if err != nil {
		return saved, err
	}
	if backend := e.snapshot().Target.Name(); backend != placement.Docker {
		return saved, refuse(api.CodeInvalid, "use `sbx snapshot create`, which works on every back end", "the %s back end cannot save a template", backend)
	}
	engine, err := asDocker(e.backend(ctx))
	if err != nil {
		return saved, err
	}
	before, err := d.templateRows(ctx, engine)
	if err != nil {
		return saved, err
	}
	if !request.Force && slices.ContainsFunc(before, func(row templateRow) bool { return row.name == tag && !row.saved }) {
		return saved, refuse(api.CodeExists, "choose another name, or add -f to take this one from that image", "the engine has an image named %s, which this sbx did not save", tag)
	}
	if err := d.flatten(ctx, e, engine, tag); err != nil {
		return saved, err
	}
	rows, err := d.adoptTemplates(context.WithoutCancel(ctx), engine, e.snapshot().Target.Endpoint, before, []string{tag})
	if err != nil || len(rows) == 0 {
		return saved, cmp.Or(err, fmt.Errorf("the engine does not list %s after storing it", tag))
	}
	d.emit(r.Context(), event.Event{Type: event.Template, Action: event.Saved, Name: tag, Sandbox: e.name, SandboxID: e.id})
	return rows[0].Template, nil
}

func (d *daemon) flatten(ctx context.Context, e *entry, engine *docker.Backend, tag string) error {
	if err := os.MkdirAll(d.home.TempFolder(), 0o700); err != nil {
		return err
	}
	layer, err := os.CreateTemp(d.home.TempFolder(), "template-")
	if err != nil {
		return err
	}
	defer layer.Close()
	if err := os.Remove(layer.Name()); err != nil { // so that not even a crash leaves it
		return err
	}
	buffered := bufio.NewWriterSize(layer, 1<<20)
	if err := cmp.Or(e.box.Export(ctx, buffered), buffered.Flush()); err != nil {
		return err
	}
	return engine.Flatten(ctx, layer, e.snapshot().Config.Instance.Image, tag, e.plan.Agent)
}

// adoptTemplates records new names as this home's. An image that the engine
// already had under that name stays the user's.
func (d *daemon) adoptTemplates(ctx context.Context, engine *docker.Backend, endpoint docker.Endpoint, before []templateRow, names []string) ([]templateRow, error) {
	all, err := d.templateRows(ctx, engine)
	if err != nil {
		return nil, err
	}
	rows := slices.DeleteFunc(slices.Clone(all), func(row templateRow) bool { return !slices.Contains(names, row.name) })
	for _, row := range rows {
		at := slices.IndexFunc(before, func(old templateRow) bool { return old.name == row.name })
		if at >= 0 && before[at].ID == row.ID {
			continue
		}
		err = errors.Join(err, d.store.PutTemplate(ctx, store.Template{Endpoint: endpoint, EngineID: engine.Engine().ID, Reference: row.name, ImageID: row.ID}))
		if at < 0 || !before[at].saved {
			continue
		}
		// The image that has just lost its only name is ours to clear, now or when no sandbox needs it.
		if old := before[at].ID; slices.ContainsFunc(all, func(row templateRow) bool { return row.name == old }) && engine.RemoveImage(ctx, old, false) != nil {
			err = errors.Join(err, d.store.PutTemplate(ctx, store.Template{Endpoint: endpoint, EngineID: engine.Engine().ID, Reference: old, ImageID: old}))
		}
	}
	return rows, err
}

func (d *daemon) loadTemplate(r *http.Request) ([]string, error) {
	load := d.loadIntoEngine
	if r.URL.Query().Get("backend") == placement.Local {
		load = d.loadLocally
	}
	names, err := load(r)
	for _, name := range names {
		d.emit(r.Context(), event.Event{Type: event.Template, Action: event.Loaded, Name: name})
	}
	return names, err
}

func (d *daemon) loadIntoEngine(r *http.Request) ([]string, error) {
	var endpoint docker.Endpoint
	if err := json.Unmarshal([]byte(r.URL.Query().Get("engine")), &endpoint); err != nil {
		return nil, refuse(api.CodeInvalid, "", "the request names no engine")
	}
	engine, err := asDocker(d.backends.live(r.Context(), placement.OnDocker(endpoint)))
	if err != nil {
		return nil, err
	}
	before, err := d.templateRows(r.Context(), engine)
	if err != nil {
		return nil, err
	}
	names, err := blameArchive(engine.Load(r.Context(), r.Body))
	_, unrecorded := d.adoptTemplates(context.WithoutCancel(r.Context()), engine, endpoint, before, names)
	return names, cmp.Or(err, unrecorded)
}

func (d *daemon) loadLocally(r *http.Request) ([]string, error) {
	backend, err := d.localFiles(r.Context())
	if err != nil {
		return nil, err
	}
	return blameArchive(backend.Load(r.Context(), r.Body))
}

func blameArchive(loaded []string, err error) ([]string, error) {
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, "give a whole archive that `sbx template save -o` or `docker save` wrote")
	}
	return loaded, err
}

func (d *daemon) exportTemplate(w http.ResponseWriter, r *http.Request) {
	var engine *docker.Backend
	var archive io.ReadCloser
	request, err := readBody[api.TemplateRequest](r)
	if err == nil {
		engine, err = d.templateEngine(r.Context(), request)
	}
	if err == nil {
		archive, err = engine.Save(r.Context(), request.Reference)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	defer archive.Close()
	w.Header().Set("Content-Type", "application/x-tar")
	if _, err := io.Copy(w, archive); err != nil {
		panic(http.ErrAbortHandler) // half an archive must not pass for a whole one
	}
}
