package managed

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/artifact"
)

const maxFileIDs = 100

// File describes an upload, or an artifact that a session published.
type File struct {
	ID           string     `json:"id"`
	Type         string     `json:"type"`
	CreatedAt    time.Time  `json:"created_at"`
	ExpiresAt    *time.Time `json:"expires_at"`
	Filename     string     `json:"filename"`
	MimeType     string     `json:"mime_type"`
	SizeBytes    int64      `json:"size_bytes"`
	Downloadable bool       `json:"downloadable"`
	Scope        *FileScope `json:"scope"`

	// sandboxID finds an artifact, and is empty for an upload.
	sandboxID string
}

// FileScope names the session that made a file.
type FileScope struct {
	ID   string `json:"id"`
	Type string `json:"type"`
}

// DeletedFile confirms a deletion.
type DeletedFile struct {
	ID   string `json:"id"`
	Type string `json:"type"`
}

func fileRoutes() []Route {
	return []Route{
		{Pattern: "POST /v1/files", Summary: "Upload a file, as a multipart form", Out: reflect.TypeFor[File](), Serve: (*Service).serveUpload},
		answer("GET /v1/files", "List uploads, and the artifacts of sessions", (*Service).listFiles),
		answer("GET /v1/files/{file_id}", "Describe a file", func(s *Service, r *http.Request) (File, error) {
			return s.findFile(r.Context(), r.PathValue("file_id"))
		}),
		{Pattern: "GET /v1/files/{file_id}/content", Summary: "Download a file", Serve: (*Service).serveDownload},
		answer("DELETE /v1/files/{file_id}", "Delete a file", (*Service).deleteFile),
	}
}

// SandboxName is the name of a session's sandbox.
func SandboxName(sessionID string) string {
	return "session-" + strings.TrimPrefix(sessionID, "sesn_")
}

// sessionOfSandbox is the inverse of [SandboxName]. A user's own "session-notes" is no session's.
func sessionOfSandbox(name string) (sessionID string, ok bool) {
	random, ok := strings.CutPrefix(name, "session-")
	if !ok || len(random) != 24 || strings.Trim(random, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return "", false
	}
	return "sesn_" + random, true
}

func (s *Service) uploads() table[File] { return table[File]{s, "file"} }

func (s *Service) uploadPath(id string) string { return filepath.Join(s.host.Folder, "files", id) }

func (f File) hasExpired() bool { return f.ExpiresAt != nil && f.ExpiresAt.Before(now()) }

func (f File) artifactID() string { return strings.TrimPrefix(f.ID, "file_") }

func mimeTypeOf(filename string) string {
	known, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(filename)), ";")
	return cmp.Or(known, "application/octet-stream")
}

// liveUploads deletes the uploads that have expired, and returns the others.
func (s *Service) liveUploads(ctx context.Context) ([]File, error) {
	files, err := s.uploads().all(ctx, "")
	for _, file := range files {
		if file.hasExpired() {
			err = errors.Join(err, s.removeUpload(ctx, file.ID))
		}
	}
	return slices.DeleteFunc(files, File.hasExpired), err
}

func (s *Service) removeUpload(ctx context.Context, id string) error {
	if err := os.Remove(s.uploadPath(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.uploads().remove(ctx, id)
}

func (s *Service) sessionFiles() (files []File, err error) {
	artifacts, err := s.host.Artifacts.List(now())
	for _, a := range artifacts {
		if sessionID, ok := sessionOfSandbox(a.Sandbox); ok {
			files = append(files, File{
				ID: "file_" + a.ID, Type: "file", CreatedAt: a.CreatedAt.UTC(), ExpiresAt: new(a.ExpiresAt.UTC()), Filename: a.Name, MimeType: mimeTypeOf(a.Name),
				SizeBytes: a.Bytes, Downloadable: true, Scope: &FileScope{ID: sessionID, Type: "session"}, sandboxID: a.SandboxID,
			})
		}
	}
	return files, err
}

func (s *Service) findFile(ctx context.Context, id string) (File, error) {
	file, err := s.uploads().get(ctx, id)
	if file.hasExpired() {
		return File{}, cmp.Or(s.removeUpload(ctx, id), notFound("file", id))
	} else if !hasStatus(err, http.StatusNotFound) {
		return file, err
	}
	files, unread := s.sessionFiles()
	if i := slices.IndexFunc(files, func(f File) bool { return f.ID == id }); i >= 0 {
		return files[i], nil
	}
	return File{}, cmp.Or(unread, err)
}

// openFile returns a file's content, which the caller must close.
func (s *Service) openFile(ctx context.Context, id string) (content *os.File, file File, err error) {
	if file, err = s.findFile(ctx, id); err != nil {
		return nil, file, err
	}
	if file.sandboxID == "" {
		content, err = os.Open(s.uploadPath(file.ID))
	} else {
		content, _, err = s.host.Artifacts.Open(file.sandboxID, file.artifactID())
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, artifact.ErrNotFound) {
		err = notFound("file", id)
	}
	return content, file, err
}

func (s *Service) listFiles(r *http.Request) (page Page[File], err error) {
	p, err := readPaging(r, "desc")
	if err != nil {
		return page, err
	}
	query, ids := r.URL.Query(), slices.Compact(slices.Sorted(slices.Values(readList(r, "ids"))))
	switch {
	case len(ids) > maxFileIDs:
		return page, invalid("ids", "it has more than the limit of %d entries", maxFileIDs)
	case len(ids) > 0 && (query.Has("page") || query.Has("limit")):
		return page, invalid("ids", "it gives one page, so leave out page and limit")
	case len(ids) > 0:
		p.Limit = maxFileIDs
	}
	uploads, err := s.liveUploads(r.Context())
	published, unread := s.sessionFiles()
	files := slices.Concat(uploads, published)
	slices.SortStableFunc(files, func(a, b File) int { return a.CreatedAt.Compare(b.CreatedAt) })
	var wanted []positioned[File]
	var position int64
	for _, file := range files {
		position = max(position+1, file.CreatedAt.UnixMicro())
		inScope := query.Get("scope_id") == "" || file.Scope != nil && file.Scope.ID == query.Get("scope_id")
		if inScope && p.spans(file.CreatedAt) && (len(ids) == 0 || slices.Contains(ids, file.ID)) {
			wanted = append(wanted, positioned[File]{position, file})
		}
	}
	return pageOf(p, wanted), cmp.Or(err, unread)
}

// serveDownload never lets a browser show the content, which an agent may have written.
func (s *Service) serveDownload(w http.ResponseWriter, r *http.Request) {
	content, file, err := s.openFile(r.Context(), r.PathValue("file_id"))
	if err != nil {
		WriteError(w, err)
		return
	}
	defer content.Close()
	w.Header().Set("Content-Type", file.MimeType)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": file.Filename}))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox")
	http.ServeContent(w, r, "", file.CreatedAt, content)
}

func (s *Service) deleteFile(r *http.Request) (DeletedFile, error) {
	file, err := s.findFile(r.Context(), r.PathValue("file_id"))
	if err == nil && file.sandboxID == "" {
		err = s.removeUpload(r.Context(), file.ID)
	} else if err == nil {
		if _, err = s.host.Artifacts.Remove(file.sandboxID, file.artifactID()); errors.Is(err, artifact.ErrNotFound) {
			err = notFound("file", file.ID)
		}
	}
	return DeletedFile{ID: file.ID, Type: "file_deleted"}, err
}
