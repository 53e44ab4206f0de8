package daemon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/bucketmount"
	"github.com/sbx/sbx/internal/version"
	"github.com/sbx/sbx/sandbox"
)

const bucketFileVersion = 1

// bucketFile holds what a bucket and its copy last had in common.
type bucketFile struct {
	Version int                `json:"version"`
	Files   []bucketmount.File `json:"files"`
}

func (d *daemon) bucketFilePath(e *entry, path string) string {
	return filepath.Join(d.home.SandboxFolder(e.id), fmt.Sprintf("bucket-%.8x.json", sha256.Sum256([]byte(path))))
}

func (d *daemon) readBaseline(e *entry, path string) ([]bucketmount.File, error) {
	var stored bucketFile
	data, err := os.ReadFile(d.bucketFilePath(e, path))
	if err == nil {
		err = json.Unmarshal(data, &stored) // which finds the version in any shape
	}
	return append([]bucketmount.File{}, stored.Files...), cmp.Or(version.CheckFormat(d.bucketFilePath(e, path), stored.Version, bucketFileVersion), err)
}

func (d *daemon) writeBaseline(e *entry, path string, files []bucketmount.File) error {
	data, err := json.Marshal(bucketFile{bucketFileVersion, files})
	if err != nil {
		return err
	}
	return atomicfile.Write(d.bucketFilePath(e, path), data, 0o600)
}

func (d *daemon) findBucket(r *http.Request) (e *entry, path string, err error) {
	path = r.URL.Query().Get("path")
	if e, err = d.sandboxes.ready(r.Context(), r.PathValue("name")); err == nil && !slices.ContainsFunc(e.snapshot().Buckets, func(b api.Bucket) bool { return b.Path == path }) {
		err = refuse(api.CodeNotFound, "list its buckets with: sbx inspect "+e.name, "sandbox '%s' has no bucket at %.200q", e.name, path)
	}
	return e, path, err
}

func (d *daemon) getBaseline(r *http.Request) ([]bucketmount.File, error) {
	e, path, err := d.findBucket(r)
	if err != nil {
		return nil, err
	}
	return d.readBaseline(e, path)
}

func (d *daemon) setBaseline(r *http.Request, files []bucketmount.File) (struct{}, error) {
	e, path, err := d.findBucket(r)
	if err == nil {
		err = d.writeBaseline(e, path, files)
	}
	return struct{}{}, err
}

// unsynced names the changes to writable buckets that removing the sandbox would destroy.
func (d *daemon) unsynced(ctx context.Context, e *entry) (work []string) {
	for _, mounted := range e.snapshot().Buckets {
		if mounted.ReadOnly || !e.isReady() {
			continue
		}
		if changes, err := d.bucketChanges(ctx, e.id, mounted.Path); err != nil {
			work = append(work, fmt.Sprintf("whatever %s holds, which cannot be examined: %v", mounted.Path, err))
		} else if len(changes) > 0 {
			work = append(work, fmt.Sprintf("changes to %d of the files in %s; send them to %s with: sbx sync %s", len(changes), mounted.Path, mounted.Source, e.name))
		}
	}
	return work
}

func (d *daemon) bucketChanges(ctx context.Context, id, path string) (changes []bucketmount.Change, err error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	e, err := d.readyToStart(ctx, id, func(sandbox.Progress) {})
	if err != nil {
		return nil, err
	}
	baseline, err := d.readBaseline(e, path)
	if err != nil {
		return nil, err
	}
	err = e.box.CopyOut(ctx, path, false, func(archive io.Reader) (err error) {
		changes, _, err = bucketmount.Scan(archive, baseline, "")
		return err
	})
	return changes, err
}
