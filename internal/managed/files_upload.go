package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/artifact"
)

const (
	// MaxFileBytes bounds one upload.
	MaxFileBytes = 500 << 20
	// MaxUploadBytes bounds the request that carries it.
	MaxUploadBytes = MaxFileBytes + 1<<20

	maxUploads, maxUploadedBytes = 10_000, 10 << 30
	minExpiry, maxExpiry         = 3600, 90 * 24 * 3600
	maxMimeType                  = 255
)

func fileTooLarge() error {
	return &Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("file: it is larger than the limit of %d MiB; compress or split it", MaxFileBytes>>20)}
}

func (s *Service) serveUpload(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, MaxUploadBytes)
	if file, err := s.upload(r); err != nil {
		WriteError(w, err)
	} else {
		writeJSON(w, http.StatusOK, file)
	}
}

func (s *Service) upload(r *http.Request) (file File, err error) {
	if r.ContentLength > MaxUploadBytes {
		return file, fileTooLarge()
	}
	form, err := r.MultipartReader()
	if err != nil {
		return file, invalid("body", "send it as multipart/form-data, with a part named file")
	}
	if err := cmp.Or(s.checkUploadRoom(r.Context(), 0), os.MkdirAll(s.host.TempFolder, 0o700)); err != nil {
		return file, err
	}
	draft, err := os.CreateTemp(s.host.TempFolder, "upload-")
	if err != nil {
		return file, err
	}
	defer os.Remove(draft.Name())
	file, expiry, err := readUploadForm(form, draft)
	if err := cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		return file, err
	}

	defer s.lock("uploads")()
	if file.ID, file.CreatedAt = newID("file"), now(); expiry > 0 {
		file.ExpiresAt = new(file.CreatedAt.Add(expiry))
	}
	path := s.uploadPath(file.ID)
	if err := cmp.Or(s.checkUploadRoom(r.Context(), file.SizeBytes), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return file, err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return file, err
	}
	if err := s.uploads().add(r.Context(), "", file.ID, file.CreatedAt, file); err != nil {
		return file, errors.Join(err, os.Remove(path))
	}
	return file, nil
}

func (s *Service) checkUploadRoom(ctx context.Context, bytes int64) error {
	files, err := s.liveUploads(ctx)
	for _, file := range files {
		bytes += file.SizeBytes
	}
	if len(files) >= maxUploads || bytes > maxUploadedBytes {
		return &Error{Status: http.StatusRequestEntityTooLarge, Code: "storage_quota_exceeded",
			Message: fmt.Sprintf("file: all uploads together are limited to %d files and %d GiB; delete some first", maxUploads, maxUploadedBytes>>30)}
	}
	return err
}

// readUploadForm takes the parts in any order.
func readUploadForm(form *multipart.Reader, content io.Writer) (file File, expiry time.Duration, err error) {
	for {
		part, err := form.NextPart()
		switch {
		case err == io.EOF && file.Type == "": //nolint:errorlint // a form that is cut short wraps it
			return file, 0, invalid("file", "it is required")
		case err == io.EOF: //nolint:errorlint // likewise
			return file, expiry, nil
		case err != nil:
			err = unreadUpload(err)
		case part.FormName() == "file" && file.Type == "":
			file, err = readFilePart(part, content)
		case part.FormName() == "expires_in_seconds" && expiry == 0:
			expiry, err = readExpiry(part)
		default:
			err = invalid(fmt.Sprintf("%.100s", cmp.Or(part.FormName(), "body")), "an upload has one part named file, and at most one named expires_in_seconds")
		}
		if err != nil {
			return file, 0, err
		}
	}
}

func unreadUpload(err error) error {
	if _, exceeded := errors.AsType[*http.MaxBytesError](err); exceeded {
		return fileTooLarge()
	}
	if _, onDisk := errors.AsType[*fs.PathError](err); onDisk {
		return err
	}
	return invalid("body", "the form is malformed or cut short; send it again")
}

func readExpiry(part io.Reader) (time.Duration, error) {
	text, _ := io.ReadAll(io.LimitReader(part, 32)) // the next part reports a broken form
	seconds, err := strconv.Atoi(string(text))
	if err != nil || seconds < minExpiry || seconds > maxExpiry {
		return 0, invalid("expires_in_seconds", "it is a number from %d to %d", minExpiry, maxExpiry)
	}
	return time.Duration(seconds) * time.Second, nil
}

func readFilePart(part *multipart.Part, content io.Writer) (file File, err error) {
	name := part.FileName()
	file = File{Type: "file", Downloadable: true, Filename: name[strings.LastIndexAny(name, `/\`)+1:]}
	file.MimeType, _, _ = mime.ParseMediaType(part.Header.Get("Content-Type"))
	if !strings.Contains(file.MimeType, "/") || len(file.MimeType) > maxMimeType || file.MimeType == "application/octet-stream" {
		file.MimeType = mimeTypeOf(file.Filename)
	}
	if file.Filename == "" {
		file.Filename = "unnamed" + usualExtension(file.MimeType)
	}
	if artifact.CheckName(file.Filename) != nil {
		return file, invalid("file", "its filename must be plain text of at most 255 bytes")
	}
	if file.SizeBytes, err = io.Copy(content, io.LimitReader(part, MaxFileBytes+1)); err != nil {
		return file, unreadUpload(err)
	} else if file.SizeBytes > MaxFileBytes {
		return file, fileTooLarge()
	}
	return file, nil
}

// usualExtension does not ask the system's table, which has many for a type and prefers none.
func usualExtension(mimeType string) string {
	return map[string]string{
		"text/plain": ".txt", "text/markdown": ".md", "text/csv": ".csv", "text/html": ".html", "application/json": ".json", "application/pdf": ".pdf",
		"application/zip": ".zip", "image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/webp": ".webp",
	}[mimeType]
}
