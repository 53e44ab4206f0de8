package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/sandbox"
)

const maxRootBytes = 16 << 20

func (d *daemon) snapshotRoutes() routeTable {
	return routeTable{
		"POST /v1/sandboxes/{name}/snapshots":  answerProgress(d.createSnapshot),
		"GET /v1/snapshots":                    answer(d.listSnapshots),
		"GET /v1/snapshots/{snapshot}":         answer(d.snapshotDetail),
		"DELETE /v1/snapshots/{snapshot}":      answer(d.removeSnapshot),
		"GET /v1/snapshots/{snapshot}/chunks":  answer(d.snapshotChunks),
		"POST /v1/snapshots/{snapshot}/export": reads[[]filetree.Chunk](writes[[]byte](bytesType, d.exportChunks)),
		"PUT /v1/snapshots/{snapshot}":         answer(d.importSnapshot),
		"POST /v1/chunks/lacking": answerBody(func(_ *http.Request, chunks []filetree.Chunk) ([]filetree.Chunk, error) {
			return d.snapshots.Lacking(chunks), nil
		}),
	}
}

func (d *daemon) createSnapshot(r *http.Request, request api.SnapshotRequest, report func(sandbox.Progress)) (api.Event, error) {
	if err := d.checkSnapshotName(request); err != nil {
		return api.Event{}, err
	}
	e, err := d.readyToStart(r.Context(), r.PathValue("name"), report)
	if err != nil {
		return api.Event{}, err
	}
	info, err := d.takeSnapshot(r.Context(), e, snapshot.Info{Name: request.Name}, request.Force, settings.SnapshotMaxSizeMB, report)
	if err == nil {
		reportLeftOut(e, report)
	}
	return api.Event{Snapshot: &info}, err
}

func (d *daemon) checkSnapshotName(request api.SnapshotRequest) error {
	if err := snapshot.CheckName(request.Name); err != nil {
		return invalid(err)
	} else if !request.Force {
		return d.snapshots.CheckFree(request.Name)
	}
	return nil
}

// withDraft lets fill make a snapshot, of at most the size that a setting gives.
func (d *daemon) withDraft(limitKey string, fill func(*snapshot.Draft) error) error {
	current, err := d.settings.Current()
	if err != nil {
		return err
	}
	draft, err := d.snapshots.NewDraft(int64(current.Int(limitKey)) << 20)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err = fill(draft); errors.Is(err, snapshot.ErrTooLarge) {
		return hint.With(fmt.Errorf("%w: the limit is %d MiB", snapshot.ErrTooLarge, current.Int(limitKey)), "remove some, or raise the setting %s", limitKey)
	}
	return err
}

func (d *daemon) takeSnapshot(ctx context.Context, e *entry, info snapshot.Info, replace bool, limitKey string, report func(sandbox.Progress)) (snapshot.Info, error) {
	record, err := d.describeForSnapshot(ctx, e)
	if err != nil {
		return info, err
	}
	info.SandboxID = e.id
	err = d.withDraft(limitKey, func(draft *snapshot.Draft) (err error) {
		if err = capture(ctx, e, record, draft, report); err == nil {
			info, err = draft.Commit(info, e.snapshot().Config.Env, replace)
		}
		return err
	})
	if err == nil {
		d.emit(ctx, event.Event{Type: event.Snapshot, Action: event.Saved, Name: info.Name, Sandbox: e.name, SandboxID: e.id})
	}
	return info, err
}

func capture(ctx context.Context, e *entry, record snapshot.Record, draft *snapshot.Draft, report func(sandbox.Progress)) error {
	e.sessions.Add(1)
	defer e.sessions.Add(-1)
	report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Reading the files of " + e.name})
	err := e.box.Scan(ctx, record.Image, func(conn io.ReadWriter) error {
		return draft.Capture(conn, snapshot.Capture{Record: record, SandboxID: e.id, Moved: reportBytes(report)})
	})
	if err != nil && hint.Of(err) == "" {
		err = fmt.Errorf("read the files of sandbox %s: %w", e.name, err)
	}
	return err
}

// reportBytes passes a count on a few times a second.
func reportBytes(report func(sandbox.Progress)) func(done int64) {
	var last time.Time
	return func(done int64) {
		if time.Since(last) > 100*time.Millisecond {
			last = time.Now()
			report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: done})
		}
	}
}

func (d *daemon) describeForSnapshot(ctx context.Context, e *entry) (record snapshot.Record, err error) {
	stored := e.snapshot()
	config := stored.Config
	record = snapshot.Record{
		Sandbox: e.name, Agent: e.plan.Agent, CreatedAt: time.Now().UTC(), KitArgs: e.plan.GivenArgs(), Template: stored.Template,
		Owner: config.Owner, Workspace: config.Workspace(), HasWorkspace: config.OwnsWorkspace(), Volumes: config.SavedVolumes(),
		Accounts: config.Accounts, Command: config.Command,
	}
	if record.HasWorkspace {
		record.GitBase = config.Git.Base
	}
	for _, variable := range config.Env {
		if name, value, _ := strings.Cut(variable, "="); !sandbox.IsPlaceholder(value) {
			record.Variables = append(record.Variables, name)
		}
	}
	backend, err := e.backend(ctx)
	if err != nil {
		return record, err
	}
	if record.Image, err = backend.Image(ctx, config.Instance.Image); err != nil {
		return record, err
	}
	if base := config.Instance.Base; base != nil {
		record.Image.ImageConfig, record.Image.Volumes = base.ImageConfig, base.Volumes
	}
	record.Kits, err = d.store.Kits(ctx, e.id)
	return record, err
}

func reportLeftOut(e *entry, report func(sandbox.Progress)) {
	record := e.snapshot()
	var left []string
	for _, mount := range record.Config.Instance.Mounts {
		if mount.IsShared() && mount.CloneAt == "" {
			left = append(left, "your folder "+mount.Source)
		}
	}
	for _, bucket := range record.Buckets {
		left = append(left, "the bucket at "+bucket.Path)
	}
	for _, service := range record.Config.Instance.Services {
		left = append(left, "the data of service "+service.Name)
	}
	if record.Config.Instance.Docker != nil {
		left = append(left, "the images and containers of the engine inside")
	}
	if len(left) > 0 {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "not in the snapshot: " + strings.Join(left, ", ")})
	}
}

func (d *daemon) listSnapshots(*http.Request) (list api.Snapshots, _ error) {
	var err error
	if list.Snapshots, err = d.snapshots.List(); err != nil {
		list.Problem = explain(err)
	}
	return list, nil
}

func (d *daemon) snapshotDetail(r *http.Request) (api.SnapshotDetail, error) {
	from, err := d.openOrigin(r.Context(), r.PathValue("snapshot"))
	if err != nil {
		return api.SnapshotDetail{}, err
	}
	return api.SnapshotDetail{
		Info: from.files.Info, Kits: from.Kits, KitArgs: from.KitArgs, Template: from.Template, Workspace: from.Workspace, HasWorkspace: from.HasWorkspace,
	}, nil
}

func (d *daemon) removeSnapshot(r *http.Request) (struct{}, error) {
	err := d.snapshots.Remove(r.PathValue("snapshot"))
	if err == nil {
		d.emit(r.Context(), event.Event{Type: event.Snapshot, Action: event.Removed, Name: r.PathValue("snapshot")})
	}
	return struct{}{}, err
}

func (d *daemon) snapshotChunks(r *http.Request) (api.SnapshotChunks, error) {
	opened, err := d.snapshots.Open(r.PathValue("snapshot"))
	if err != nil {
		return api.SnapshotChunks{}, err
	}
	defer opened.Close()
	chunks, err := opened.Distinct()
	return api.SnapshotChunks{Root: opened.Root, Chunks: chunks}, err
}

func (d *daemon) exportChunks(w http.ResponseWriter, r *http.Request) {
	var opened *snapshot.Snapshot
	wanted, err := readBody[[]filetree.Chunk](r)
	if err == nil {
		opened, err = d.snapshots.Open(r.PathValue("snapshot"))
	}
	if err != nil {
		writeError(w, err)
		return
	}
	defer opened.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", api.ErrorTrailer)
	if err := opened.Export(w, wanted); err != nil {
		text, _ := json.Marshal(explain(err)) // only strings
		w.Header().Set(api.ErrorTrailer, url.QueryEscape(string(text)))
	}
}

func (d *daemon) importSnapshot(r *http.Request) (info snapshot.Info, err error) {
	const longestSource = 2048
	request := api.SnapshotRequest{Name: r.PathValue("snapshot"), Force: r.URL.Query().Get("force") == "true"}
	info = snapshot.Info{Name: request.Name, Source: r.URL.Query().Get("source")}
	if err := d.checkSnapshotName(request); err != nil {
		return info, err
	}
	var root snapshot.Root
	head := json.NewDecoder(io.LimitReader(r.Body, maxRootBytes))
	if err := head.Decode(&root); err != nil || len(info.Source) > longestSource {
		return info, refuse(api.CodeInvalid, "", "the request starts with no root of a snapshot, or its source is too long")
	}
	err = d.withDraft(settings.SnapshotMaxSizeMB, func(draft *snapshot.Draft) (err error) {
		if err = draft.Import(root, io.MultiReader(head.Buffered(), r.Body)); err == nil {
			info, err = draft.Commit(info, nil, request.Force)
		}
		return err
	})
	if err == nil {
		d.emit(r.Context(), event.Event{Type: event.Snapshot, Action: event.Loaded, Name: info.Name})
	}
	return info, err
}
