// Package lockfile keeps the file that pins an environment's kits, images and
// repositories. Start with [PathFor] and [Read].
//
// A lock is untrusted, since it is shared with the project: take pins from its
// methods, which pass over one that points elsewhere than what was declared.
package lockfile

import (
	"net/url"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/kit"
)

// Lock holds the pins. Its local paths are absolute, as a loaded environment
// file's are. A nil Lock has no pins.
type Lock struct {
	Kits         []Kit        `json:"kits"`
	Images       []Image      `json:"images"`
	Repositories []Repository `json:"repositories"`
}

// Kit pins a kit's content.
type Kit struct {
	// Source is the reference as declared.
	Source string `json:"source"`
	// Pinned is [kit.Origin.Pinned], which only git and registry kits have.
	Pinned string `json:"pinned,omitempty"`
	Digest string `json:"digest"`
}

// Image pins an image by its manifest's digest, by the engine's ID, or by both.
type Image struct {
	Reference string `json:"reference"`
	Digest    string `json:"digest,omitempty"`
	ID        string `json:"id,omitempty"`
}

// Repository pins a ref, or the repository's HEAD if Ref is empty.
type Repository struct {
	URL    string `json:"url"`
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit"`
}

// PathFor returns the path of the lock beside an environment file.
func PathFor(file string) string {
	if extension := filepath.Ext(file); extension == ".yaml" || extension == ".yml" {
		file = strings.TrimSuffix(file, extension)
	}
	return file + ".lock"
}

// Kit returns the pin of a declared kit.
func (l *Lock) Kit(source string) (Kit, bool) {
	pin, found := find(l.orEmpty().Kits, Kit{Source: source})
	if !found || !pins(pin.Pinned, source) {
		return Kit{}, false
	}
	return pin, true
}

// pins reports whether pinned is one version of source.
func pins(pinned, source string) bool {
	if pinned == "" {
		return !kit.IsRemote(source)
	}
	want, got := kit.OriginOf(source), kit.OriginOf(pinned)
	return got.Pinned != "" && got.Kind == want.Kind && got.Location == want.Location &&
		folderOf(pinned) == folderOf(source) && (want.Pinned == "" || want.Pinned == got.Pinned)
}

// folderOf returns a git reference's dir, which a location leaves out.
func folderOf(reference string) string {
	_, fragment, _ := strings.Cut(reference, "#")
	keys, _ := url.ParseQuery(strings.ReplaceAll(fragment, "+", "%2B"))
	return filepath.Join("/", keys.Get("dir"))
}

// Image returns the pin of an image. Its ID is only for comparing, since it could
// be that of any image in the engine.
func (l *Lock) Image(reference string) (Image, bool) {
	pin, found := find(l.orEmpty().Images, Image{Reference: reference})
	if _, digest, exact := strings.Cut(reference, "@"); !found || exact && pin.Digest != digest {
		return Image{}, false
	}
	return pin, true
}

// Commit returns the pin of a declared repository, or "".
func (l *Lock) Commit(address, ref string) string {
	pin, _ := find(l.orEmpty().Repositories, Repository{URL: address, Ref: ref})
	if exact := strings.ToLower(ref); safegit.IsCommit(exact) && pin.Commit != exact {
		return ""
	}
	return pin.Commit
}

func (l *Lock) orEmpty() Lock {
	if l == nil {
		return Lock{}
	}
	return *l
}

// entry is one pin.
type entry interface {
	// subject names what is pinned, and is the same however that was spelt.
	subject() string
	// version says what it is pinned to.
	version() string
}

func find[E entry](entries []E, like E) (none E, found bool) {
	subject := like.subject()
	for _, e := range entries {
		if e.subject() == subject {
			return e, true
		}
	}
	return none, false
}

func (k Kit) subject() string { return "kit " + canonical(kit.Redact(k.Source)) }

func (i Image) subject() string { return "image " + i.Reference }

func (r Repository) subject() string {
	if r.Ref == "" {
		return "repository " + canonical(r.URL)
	}
	return "repository " + canonical(r.URL) + " at " + r.Ref
}

func (k Kit) version() string { return labelled(k.Digest, "at", canonical(k.Pinned)) }

func (i Image) version() string { return labelled(i.Digest, "ID", i.ID) }

func (r Repository) version() string { return r.Commit }

func labelled(first, label, second string) string {
	if second == "" {
		return first
	}
	return strings.TrimSpace(first + " " + label + " " + second)
}
