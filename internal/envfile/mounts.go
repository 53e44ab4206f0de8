package envfile

import (
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/sandbox"
)

const maxMounts = 32

type writtenMount struct {
	Source   string `json:"source"`
	Path     string `json:"path"`
	ReadOnly *bool  `json:"readOnly"`
}

type placedMount struct {
	Mount
	field, absolute string
}

func readMounts(written []writtenMount, workspace *Workspace, r *report) (mounts []placedMount) {
	top := sandbox.DefaultWorkspace
	if workspace != nil {
		top = workspace.Path
	}
	for i, w := range written {
		field := yamltree.Item("manifest.mounts", i)
		if scheme, _, isURL := strings.Cut(w.Source, "://"); !isURL || !slices.Contains([]string{"s3", "gs", "azblob", "file"}, scheme) {
			r.errorf(field+".source", "must be a URL that starts with s3://, gs://, azblob:// or file://")
		}
		if path.Clean(w.Path) == "/" || !isInside(strings.TrimLeft(w.Path, "/")) {
			r.errorf(field+".path", `must be a folder in the sandbox such as /data, or one in the workspace such as data, with no ".." or "~"`)
			continue
		}
		mounts = append(mounts, placedMount{Mount{w.Source, path.Clean(w.Path), w.ReadOnly == nil || *w.ReadOnly}, field, from(top, w.Path)})
	}
	mounts = lastOfEach(mounts, func(m placedMount) string { return m.absolute })
	if !r.atMost("manifest.mounts", len(mounts), maxMounts) {
		return nil
	}
	for i, mount := range mounts {
		for _, other := range mounts[:i] {
			if isWithin(mount.absolute, other.absolute) || isWithin(other.absolute, mount.absolute) {
				r.errorf(mount.field+".path", "overlaps the mount at %q; move one of the two", other.Path)
			}
		}
	}
	return mounts
}
