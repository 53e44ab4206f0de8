package daemon

import (
	"cmp"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/filecopy"
)

const uploadLifetime = 24 * time.Hour

func (d *daemon) uploadPath(id string) string {
	return filepath.Join(d.home.TempFolder(), "upload-"+id)
}

func (d *daemon) upload(r *http.Request) (api.Upload, error) {
	id, err := d.keepUpload(r.Body)
	return api.Upload{ID: id}, err
}

func (d *daemon) keepUpload(archive io.Reader) (string, error) {
	id := uuid.NewString()
	if err := os.MkdirAll(d.home.TempFolder(), 0o700); err != nil {
		return "", err
	}
	file, err := os.OpenFile(d.uploadPath(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = filecopy.Pour(file, archive)
	if err = cmp.Or(err, file.Close()); err != nil {
		d.dropUpload(id)
		return "", err
	}
	time.AfterFunc(uploadLifetime, func() { d.dropUpload(id) })
	return id, nil
}

func (d *daemon) removeUpload(r *http.Request) (struct{}, error) {
	d.dropUpload(r.PathValue("id"))
	return struct{}{}, nil
}

func (d *daemon) dropUpload(id string) {
	if uuid.Validate(id) == nil {
		_ = os.Remove(d.uploadPath(id)) // the next daemon clears what is left
	}
}

func (d *daemon) dropUploads(request api.CreateRequest) {
	for _, entry := range request.Entries {
		d.dropUpload(entry.Upload)
	}
	for _, id := range request.Uploads {
		d.dropUpload(id)
	}
	for _, bucket := range request.Buckets {
		d.dropUpload(bucket.Upload)
	}
}

func (d *daemon) uploadOpener(id string) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) {
		if uuid.Validate(id) == nil {
			if file, err := os.Open(d.uploadPath(id)); err == nil {
				return file, nil
			}
		}
		return nil, refuse(api.CodeNotFound, "run the command again", "there is no upload %.40q; the daemon may have restarted", id)
	}
}
