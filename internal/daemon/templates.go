package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	distribution "github.com/distribution/reference"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/event"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// templateRow is one name of one of the engine's images.
type templateRow struct {
	api.Template
	// name is what the engine calls it: a tag, else a digest, else the ID.
	name string
	// saved says that this home saved or loaded it, and ours that sbx made or
	// pulled it for itself. Any other is the user's, even if a sandbox uses it.
	saved, ours, used bool
}

func (d *daemon) templateEngine(ctx context.Context, request api.TemplateRequest) (*docker.Backend, error) {
	if request.Sandbox == "" {
		return asDocker(d.backends.live(ctx, placement.OnDocker(request.Engine)))
	}
	e, err := d.sandboxes.ready(ctx, request.Sandbox)
	if err != nil {
		return nil, err
	}
	return asDocker(e.backend(ctx))
}

// usedImages holds the IDs of the images that sandboxes lie on.
func (d *daemon) usedImages(images []docker.StoredImage) map[string]bool {
	used, below := map[string]bool{}, map[string]string{}
	for _, image := range images {
		below[image.ID] = image.Below
	}
	for _, e := range d.sandboxes.listed() {
		for id := e.snapshot().Config.Instance.Image; id != "" && !used[id]; id = below[id] {
			used[id] = true
		}
	}
	return used
}

func (d *daemon) templateRows(ctx context.Context, engine *docker.Backend) (rows []templateRow, err error) {
	images, err := engine.Images(ctx)
	if err != nil {
		return nil, err
	}
	owned, err := d.store.Templates(ctx)
	if err != nil {
		return nil, err
	}
	used := d.usedImages(images)
	for _, image := range images {
		for _, name := range namesOf(image) {
			if strings.HasPrefix(name, "sbx-snapshot/") || strings.HasPrefix(name, "sbx-cache/") { // part of a sandbox, or of the install cache
				continue
			}
			row := describeImage(image, name)
			row.saved = slices.ContainsFunc(owned, func(t store.Template) bool {
				return t.EngineID == engine.Engine().ID && t.Reference == name && t.ImageID == image.ID
			})
			row.ours, row.used = row.ours || row.saved, used[image.ID]
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(x, y templateRow) int { return cmp.Compare(x.name, y.name) })
	return rows, nil
}

// namesOf returns an image's tags, else a digest, else its ID.
func namesOf(image docker.StoredImage) []string {
	if len(image.Tags) > 0 {
		return image.Tags
	}
	return append(slices.Clone(image.Digests), image.ID)[:1]
}

func describeImage(image docker.StoredImage, name string) templateRow {
	row := templateRow{name: name, Template: api.Template{ID: image.ID, Flavor: image.Flavor, CreatedAt: image.Created, Size: image.Bytes}}
	named, err := distribution.ParseNormalizedNamed(name)
	if err != nil || name == image.ID {
		return row
	}
	row.Repository = named.Name()
	if tagged, ok := named.(distribution.Tagged); ok {
		row.Tag = tagged.Tag()
	}
	short := distribution.FamiliarName(named)
	for _, digested := range image.Digests {
		if digest, found := strings.CutPrefix(digested, short+"@"); found {
			row.Digest = digest
		}
	}
	if variant, local := strings.CutPrefix(short, "sbx-local/"); local {
		row.ours, row.Flavor = true, cmp.Or(row.Flavor, variant)
	} else if short == "docker/sandbox-templates" {
		row.ours, row.Flavor = true, cmp.Or(row.Flavor, row.Tag)
	} else {
		row.ours = strings.HasPrefix(short, "sbx-kit/")
	}
	return row
}

// shelf is a back end whose images can be listed and removed.
type shelf interface {
	Engine() sandbox.Engine
	RemoveImage(ctx context.Context, reference string, force bool) error
}

func (d *daemon) shelfRows(ctx context.Context, request api.TemplateRequest) (shelf, []templateRow, error) {
	if request.Backend == placement.Local && request.Sandbox == "" {
		return d.localRows(ctx)
	}
	engine, err := d.templateEngine(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	rows, err := d.templateRows(ctx, engine)
	return engine, rows, err
}

func (d *daemon) listTemplates(r *http.Request, request api.TemplateRequest) ([]api.Template, error) {
	_, rows, err := d.shelfRows(r.Context(), request)
	templates := []api.Template{}
	for _, row := range rows {
		if request.All || row.ours || row.used {
			templates = append(templates, row.Template)
		}
	}
	return templates, err
}

// shortTag returns a tag as the engine lists it.
func shortTag(reference string) (string, error) {
	named, err := distribution.ParseNormalizedNamed(reference)
	if _, digested := named.(distribution.Digested); digested {
		err = errors.New("it has a digest")
	}
	if err != nil {
		return "", refuse(api.CodeInvalid, "write it as [REGISTRY/]NAME[:TAG], with NAME in lower case", "%.300q is not a name for a template: %v", reference, err)
	}
	return distribution.FamiliarString(distribution.TagNameOnly(named)), nil
}

// matching prefers a tag to an ID that starts alike, as the engine does.
func matching(rows []templateRow, reference string) []templateRow {
	const leastID = 4
	tag, _ := shortTag(reference)
	if at := slices.IndexFunc(rows, func(row templateRow) bool { return row.name == tag }); at >= 0 {
		return rows[at : at+1]
	}
	id := strings.TrimPrefix(reference, "sha256:")
	return slices.DeleteFunc(slices.Clone(rows), func(row templateRow) bool {
		byDigest := row.Digest != "" && (reference == row.Digest || strings.HasSuffix(reference, "@"+row.Digest))
		return !byDigest && (len(id) < leastID || !strings.HasPrefix(row.ID, "sha256:"+id))
	})
}

func (d *daemon) removeTemplate(r *http.Request, request api.TemplateRequest) (removed []api.Template, err error) {
	ctx := r.Context()
	engine, rows, err := d.shelfRows(ctx, request)
	if err != nil {
		return nil, err
	}
	found := matching(rows, request.Reference)
	ours := slices.DeleteFunc(slices.Clone(found), func(row templateRow) bool { return !row.ours })
	switch {
	case len(found) == 0:
		return nil, refuse(api.CodeNotFound, "list them with: sbx template ls", "template '%.300s' not found", request.Reference)
	case slices.ContainsFunc(found, func(row templateRow) bool { return row.ID != found[0].ID }):
		return nil, refuse(api.CodeInvalid, "give more of the ID: sbx template ls --no-trunc", "more than one image's ID starts with %s", request.Reference)
	case len(ours) == 0 && !request.Force:
		return nil, refuse(api.CodeInvalid, "add -f to remove it from the engine anyway", "%s is an image of your own: this sbx did not save, load or build it", found[0].name)
	case len(ours) == 0:
		ours = found
	}
	for _, row := range ours {
		if err := engine.RemoveImage(ctx, row.name, request.Force); err != nil {
			return nil, err
		}
		d.emit(r.Context(), event.Event{Type: event.Template, Action: event.Removed, Name: row.name})
		if err := d.store.DeleteTemplate(ctx, engine.Engine().ID, row.name); err != nil {
			return nil, fmt.Errorf("forget the template: %w", err)
		}
		removed = append(removed, row.Template)
	}
	return removed, nil
}
