package template

import (
	"cmp"
	"context"
	_ "embed" // the recipe's script
	"fmt"
	"strings"

	"github.com/sbx/sbx/sandbox"
)

//go:embed recipe/engine.sh
var engineScript string

// WantsEngine reports whether a sandbox gets a Docker engine inside: by the
// user's choice, else because its image's tag ends in -docker. The engine is
// optional where only a kit named that image.
func WantsEngine(choice *bool, template, kitImage string) (wanted, optional bool) {
	if choice != nil {
		return *choice, false
	}
	image, _, _ := strings.Cut(cmp.Or(template, kitImage), "@")
	_, tag, _ := strings.Cut(image[strings.LastIndexByte(image, '/')+1:], ":")
	return strings.HasSuffix(tag, dockerSuffix), template == ""
}

// withEngine returns the -docker variant of an upstream template, and any other image as it is.
func withEngine(image string) string {
	name, isTemplate := variantName(image)
	if _, known := findVariant(name); !isTemplate || !known || strings.HasSuffix(name, dockerSuffix) {
		return image
	}
	return upstreamRepository + ":" + strings.TrimSuffix(name, "-minimal") + dockerSuffix
}

// buildWithEngine lays Debian's Docker over a local template.
func (r *resolver) buildWithEngine(ctx context.Context, v variant) (sandbox.Image, error) {
	name := v.name + dockerSuffix
	steps := []Step{{Description: "Installing Docker", User: "root", Script: engineScript + packagesScript}}
	reference := localReference(name, v.reference(), steps)
	return r.once(ctx, reference, func() (err error) {
		build := Build{Reference: reference, Config: imageConfig(), Steps: steps}
		build.Allow, build.Env = r.Host.aptAccess(readAptSettings(ctx))
		if build.Base, err = r.build(ctx, v); err != nil {
			return err
		}
		r.say(sandbox.ProgressStep, "Building the local template %s", name)
		if err := r.Provision(ctx, build); err != nil {
			return fmt.Errorf("build the local template %s: %w", name, err)
		}
		return nil
	})
}
