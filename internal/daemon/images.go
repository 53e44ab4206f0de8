package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/uuid"
	"github.com/opencontainers/go-digest"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// templateKit stands where a kit's name would, in a template build's messages.
const templateKit = "local-template"

// firstImage is the image of a new sandbox, as far as its lock file or its origin decides that.
func (d *daemon) firstImage(ctx context.Context, checked checkedRequest, report func(sandbox.Progress)) (sandbox.Image, error) {
	if checked.origin != nil {
		return checked.origin.Image, nil
	}
	pin, declared := checked.Pin, cmp.Or(checked.Template, checked.review.Plan.Image)
	if pin.Digest != "" && checked.build == nil {
		named, err := reference.ParseNormalizedNamed(declared)
		if err = cmp.Or(err, digest.Digest(pin.Digest).Validate()); err != nil {
			return sandbox.Image{}, invalid(fmt.Errorf("cannot pin the image %s: %w", declared, err))
		}
		checked.Template = reference.FamiliarName(named) + "@" + pin.Digest
	}
	image, err := d.resolveImage(ctx, checked, report)
	if err == nil && pin.Frozen && pin.Digest == "" && pin.ID != "" && pin.ID != image.ID {
		err = refuse(api.CodeInvalid, "leave out --frozen to take it as it is now; an image from a registry is the same on every machine",
			"the image %s has drifted from the lock file: it is %.19s, not %.19s", declared, image.ID, pin.ID)
	}
	return image, err
}

func (d *daemon) resolveImage(ctx context.Context, checked checkedRequest, report func(sandbox.Progress)) (sandbox.Image, error) {
	if checked.target.Backend == placement.Kubernetes {
		return d.clusterImage(ctx, checked, report)
	}
	if err := os.MkdirAll(d.home.TempFolder(), 0o700); err != nil {
		return sandbox.Image{}, err
	}
	request := template.Request{
		Image: cmp.Or(checked.Template, checked.review.Plan.Image), Source: checked.settings.String(settings.TemplateSource),
		Pull: cmp.Or(checked.Pull, "missing"), Backend: d.puller(checked), Host: checked.Caller.Host,
		TempFolder: d.home.TempFolder(), Report: report, Engine: checked.docker != nil,
		Login: func(ctx context.Context, image string, report func(sandbox.Progress)) (sandbox.RegistryLogin, error) {
			return d.imageLogin(ctx, image, checked.CreateRequest, report)
		},
		Provision: func(ctx context.Context, build template.Build) error {
			return d.bakeTemplate(ctx, checked, build, report)
		},
	}
	if checked.build != nil {
		return template.BuildImage(ctx, request, checked.build)
	}
	return template.Resolve(ctx, request)
}

// bakeTemplate builds an image in a sandbox like any other: behind the proxy,
// with no mount and no credential.
func (d *daemon) bakeTemplate(ctx context.Context, checked checkedRequest, build template.Build, report func(sandbox.Progress)) error {
	plan := &kit.Plan{Agent: templateKit}
	for _, step := range build.Steps {
		plan.Install = append(plan.Install, kit.InstallStep{Command: step.Script, User: cmp.Or(step.User, "0"), Description: step.Description, Kit: templateKit})
	}
	for _, entry := range build.Env {
		name, value, _ := strings.Cut(entry, "=")
		plan.Variables = append(plan.Variables, kit.Variable{Name: name, Value: value, Kit: templateKit})
	}
	e := d.newEntry(d.newRecord(checked, "template-build-"+uuid.NewString()[:8], plan))
	e.hidden = true
	defer d.shells.bySandbox.Delete(e.id)
	// The mirrors come from the user's own configuration, so like the user's
	// own rules they may lead to private addresses.
	e.ownRules = []policy.Rule{{ID: templateKit, Effect: policy.Allow, Source: policy.SourceLocal, Resources: build.Allow}}
	return d.journalled(ctx, e, nil, func(ctx context.Context) error {
		if err := d.openWithImage(e, build.Base); err != nil {
			return err
		}
		return e.box.Bake(ctx, build.Reference, build.Config, report)
	})
}
