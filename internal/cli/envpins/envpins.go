// Package envpins follows an environment's lock through one creation: it gives
// the pins to use, and gathers those to write. Start with [Open].
package envpins

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/envfile/lockfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

const howToUpdate = "create the sandbox once without --frozen, then review the lock and commit it"

// Options say what a lock counts for.
type Options struct{ Frozen, Update bool }

// Pins is a lock as it was read, and as it is now.
type Pins struct {
	Path   string
	frozen bool
	// used is nil where the pins of stored are ignored.
	stored, used *lockfile.Lock
	now          lockfile.Lock
}

// Open reads the lock of an environment.
func Open(f *envfile.File, options Options) (*Pins, error) {
	p := &Pins{Path: lockfile.PathFor(f.ProjectFile), frozen: options.Frozen}
	stored, err := lockfile.Read(p.Path)
	switch {
	case options.Frozen && options.Update:
		return nil, hint.With(errors.New("--frozen and --update-lock exclude each other"), "drop one")
	case err != nil:
		return nil, err
	case stored == nil && options.Frozen:
		return nil, hint.With(fmt.Errorf("--frozen needs the lock %s, which does not exist", p.Path), howToUpdate)
	}
	if p.stored = stored; !options.Update {
		p.used = stored
	}
	for _, entry := range f.Manifest.Entries {
		if entry.Kind == envfile.KindGit {
			p.now.Repositories = append(p.now.Repositories, lockfile.Repository{URL: entry.Git, Ref: entry.Ref, Commit: cmp.Or(p.Commit(entry), entry.Ref)})
		}
	}
	return p, nil
}

// Kit returns the reference to load for a declared one.
func (p *Pins) Kit(declared string) string {
	pin, _ := p.used.Kit(declared)
	return cmp.Or(pin.Pinned, declared)
}

// SetKit records what a declared kit came to.
func (p *Pins) SetKit(declared string, source kit.Source) {
	p.now.Kits = append(p.now.Kits, lockfile.Kit{Source: kit.Redact(declared), Pinned: source.Origin.Pinned, Digest: source.Digest()})
}

// AssumeKits takes the lock's word for the kits and their image.
func (p *Pins) AssumeKits() {
	if p.stored != nil {
		p.now.Kits, p.now.Images = p.stored.Kits, p.stored.Images
	}
}

// Commit returns a repository's pin, or "".
func (p *Pins) Commit(entry envfile.Entry) string { return p.used.Commit(entry.Git, entry.Ref) }

// SetCommit records what a repository came to.
func (p *Pins) SetCommit(entry envfile.Entry, commit string) {
	for i, r := range p.now.Repositories {
		if r.URL == entry.Git && r.Ref == entry.Ref {
			p.now.Repositories[i].Commit = commit
		}
	}
}

// Image returns the pin of the sandbox's image. One that a kit builds has only the kit's.
func (p *Pins) Image(template string, plan *kit.Plan) api.ImagePin {
	if template == "" && plan.Build != nil {
		return api.ImagePin{}
	}
	name := cmp.Or(template, plan.Image)
	pin, _ := p.used.Image(name)
	pin.Reference = name
	if p.now.Images = []lockfile.Image{pin}; pin.Digest != "" { // an ID differs between architectures
		return api.ImagePin{Digest: pin.Digest, Frozen: p.frozen}
	}
	return api.ImagePin{ID: pin.ID, Frozen: p.frozen}
}

// SetImage records what the image came to.
func (p *Pins) SetImage(box api.SandboxDetail) {
	if len(p.now.Images) == 0 {
		return
	}
	pin := p.now.Images[0]
	found := lockfile.Image{Reference: pin.Reference, ID: box.ImageID}
	_, declared, _ := strings.Cut(pin.Reference, "@")
	for _, known := range box.ImageDigests {
		name, digest, _ := strings.Cut(known, "@")
		// An image may have several digests in one repository.
		if repository(name) == repository(pin.Reference) && (found.Digest == "" || digest == cmp.Or(declared, pin.Digest)) {
			found.Digest, found.ID = digest, ""
		}
	}
	if found.Digest == "" || found.Digest != pin.Digest {
		p.now.Images[0] = found
	}
}

func repository(image string) string {
	if named, err := reference.ParseNormalizedNamed(image); err == nil {
		return named.Name()
	}
	return image
}

// Check refuses any drift from a frozen lock.
func (p *Pins) Check() error {
	if drift := lockfile.Drift(p.stored, &p.now); p.frozen && len(drift) > 0 {
		return hint.With(fmt.Errorf("the environment has drifted from %s:\n  %s", p.Path, strings.Join(drift, "\n  ")), howToUpdate)
	}
	return nil
}

// Save writes a lock that is not frozen, and returns what to tell the user.
func (p *Pins) Save() (note string, err error) {
	drift := lockfile.Drift(p.stored, &p.now)
	switch {
	case p.frozen || len(drift) == 0:
		return "", p.Check()
	case p.stored == nil:
		note = fmt.Sprintf("wrote %s; commit it, so that others get the same versions", p.Path)
	default:
		note = fmt.Sprintf("updated %s, because:\n%s", p.Path, strings.Join(drift, "\n"))
	}
	return note, lockfile.Write(p.Path, &p.now)
}
