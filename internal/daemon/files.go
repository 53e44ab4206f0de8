package daemon

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"unicode/utf8"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/sandbox"
)

func (d *daemon) fileRoutes() routeTable {
	return routeTable{
		"PUT /v1/sandboxes/{name}/files":            answer(d.copyIn),
		"GET /v1/sandboxes/{name}/files":            d.copyOut,
		"POST /v1/sandboxes/{name}/mounts":          answerEvents(d.changeMounts),
		"POST /v1/sandboxes/{name}/ports/publish":   answerBody(d.publishPorts),
		"POST /v1/sandboxes/{name}/ports/unpublish": answerBody(d.unpublishPorts),
	}
}

func (d *daemon) workspaceRoutes() routeTable {
	return routeTable{
		"PUT " + api.UploadsPath:              answer(d.upload),
		"DELETE " + api.UploadsPath + "/{id}": answer(d.removeUpload),
		"GET /v1/sandboxes/{name}/baseline":   answer(d.getBaseline),
		"PUT /v1/sandboxes/{name}/baseline":   answerBody(d.setBaseline),
		"POST /v1/sandboxes/{name}/ttl":       answerBody(d.setTTL),
		"GET /v1/artifacts":                   answer(d.listArtifacts),
		"GET /v1/artifacts/{sandbox}/{id}":    d.artifactContent,
		"DELETE /v1/artifacts/{sandbox}/{id}": answer(d.removeArtifact),
	}
}

// duringCopy counts the sandbox as in use while work runs.
func (d *daemon) duringCopy(r *http.Request, work func(box *sandbox.Sandbox, path string) error) error {
	inside := r.URL.Query().Get("path")
	if !path.IsAbs(inside) || !utf8.ValidString(inside+r.URL.Query().Get("name")) {
		return refuse(api.CodeInvalid, "write the whole path, as in SANDBOX:/home/agent/notes.txt", "%q is not an absolute path, or a name is not UTF-8", inside)
	}
	e, _, err := d.prepareUse(r, nil, false, func(sandbox.Progress) {})
	if err != nil {
		return err
	}
	e.sessions.Add(1)
	defer e.sessions.Add(-1)
	if err = work(e.box, inside); errors.Is(err, fs.ErrNotExist) {
		return refuse(api.CodeNotFound, "see what is there with: sbx exec "+e.name+" ls FOLDER", "sandbox %s: %v", e.name, err)
	} else if errors.Is(err, client.ErrQuota) {
		return invalid(fmt.Errorf("sandbox %s: %w", e.name, err))
	} else if err != nil {
		return fmt.Errorf("sandbox %s: %w", e.name, err)
	}
	return nil
}

func (d *daemon) copyIn(r *http.Request) (copied sandbox.Copied, err error) {
	err = d.duringCopy(r, func(box *sandbox.Sandbox, path string) error {
		copied, err = box.CopyIn(r.Context(), path, r.URL.Query().Get("name"), r.Body)
		return err
	})
	return copied, err
}

// copyOut passes the archive through unread. Its receiver notices if it is cut short.
func (d *daemon) copyOut(w http.ResponseWriter, r *http.Request) {
	began := false
	err := d.duringCopy(r, func(box *sandbox.Sandbox, path string) error {
		return box.CopyOut(r.Context(), path, r.URL.Query().Get("follow") == "true", func(archive io.Reader) error {
			began = true
			w.Header().Set("Content-Type", api.ArchiveType)
			_, err := filecopy.Pour(w, archive)
			return err
		})
	})
	if err != nil && !began {
		writeError(w, err)
	}
}
