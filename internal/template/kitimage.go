package template

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/template/dockerfile"
	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// BuildImage returns the image of a kit's Dockerfile, and builds it unless the
// engine has one of the same files and bases. With [PullAlways] it always builds.
// Each base is found as [Resolve] finds it. The request's Image is not used.
func BuildImage(ctx context.Context, request Request, build *kit.Build) (sandbox.Image, error) {
	image, err := (&resolver{Request: request, bootstrap: mmdebstrap}).buildKitImage(ctx, build)
	if err != nil {
		return image, fmt.Errorf("kit %s: sandbox.build: %w", build.Kit, err)
	}
	return image, nil
}

func (r *resolver) buildKitImage(ctx context.Context, build *kit.Build) (sandbox.Image, error) {
	if err := r.check(); err != nil {
		return sandbox.Image{}, err
	}
	builder, canBuild := r.Backend.(sandbox.Builder)
	if !canBuild {
		return sandbox.Image{}, hint.With(errors.New("this back end cannot build images"), useTemplate)
	}
	architecture := runtime.GOARCH
	if engine, tells := r.Backend.(interface{ Architecture() string }); tells {
		architecture = engine.Architecture()
	}
	if len(build.Platforms) > 0 && !slices.ContainsFunc(build.Platforms, func(platform string) bool { return runsOn(platform, architecture) }) {
		return sandbox.Image{}, hint.With(fmt.Errorf("the kit builds for %q, and the engine runs linux/%s", build.Platforms, architecture),
			"add linux/%s to sandbox.build.platforms if the Dockerfile works there, or use an engine of a listed platform", architecture)
	}
	builtin := platformArgs(architecture)
	file, err := parseDockerfile(build, builtin)
	if err != nil {
		return sandbox.Image{}, err
	}
	bases, err := r.resolveBases(ctx, build.Dockerfile, file.Images)
	if err != nil {
		return sandbox.Image{}, err
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %q", build.Digest(), architecture, bases))
	reference := fmt.Sprintf("sbx-kit/%s:%x", build.Kit, sum[:12])
	produce := func() error {
		pinned := file.Pin(bases)
		archive, err := buildContext(build, pinned)
		if err != nil {
			return err
		}
		// The classic builder lacks these, and warns of any that go unused.
		maps.DeleteFunc(builtin, func(name, _ string) bool { return !strings.Contains(pinned, name) })
		maps.Copy(builtin, build.Args)
		r.say(sandbox.ProgressStep, "Building the image of the kit %s", build.Kit)
		return builder.Build(ctx, sandbox.ImageBuild{
			Context: bytes.NewReader(archive), Dockerfile: build.Dockerfile, Args: builtin, Target: build.Target, Reference: reference,
		}, r.reporter())
	}
	if r.Pull != PullAlways {
		return r.once(ctx, reference, produce)
	}
	if err := produce(); err != nil {
		return sandbox.Image{}, err
	}
	return r.Backend.Image(ctx, reference)
}

const useTemplate = "build the image with `docker build`, and pass it with --template"

// runsOn ignores a platform's variant, such as v8.
func runsOn(platform, architecture string) bool {
	return strings.HasPrefix(strings.TrimPrefix(platform, "linux/")+"/", architecture+"/")
}

func platformArgs(architecture string) map[string]string {
	args := map[string]string{}
	for _, side := range []string{"BUILD", "TARGET"} {
		args[side+"PLATFORM"], args[side+"OS"], args[side+"ARCH"] = "linux/"+architecture, "linux", architecture
	}
	return args
}

func parseDockerfile(build *kit.Build, builtin map[string]string) (*dockerfile.File, error) {
	content, found := fileContent(build, build.Dockerfile)
	if !found {
		return nil, hint.With(fmt.Errorf("the context has no file %q", build.Dockerfile), "check sandbox.build.dockerfile")
	}
	var file *dockerfile.File
	text, err := textfile.Decode(content)
	if err == nil {
		file, err = dockerfile.Parse(string(text), build.Target, build.Args, builtin)
	}
	switch {
	case errors.Is(err, dockerfile.ErrHeredoc):
		return nil, hint.With(fmt.Errorf("%s: %w", build.Dockerfile, err), "move its text to a file in the context, or "+useTemplate)
	case err != nil:
		return nil, hint.With(fmt.Errorf("%s: %w", build.Dockerfile, err), "correct the Dockerfile, or the kit's sandbox.build")
	}
	return file, nil
}

// resolveBases returns the ID of each image.
func (r *resolver) resolveBases(ctx context.Context, name string, images []dockerfile.Image) ([]string, error) {
	resolved := map[string]sandbox.Image{}
	var ids []string
	for _, wanted := range images {
		base, found := resolved[wanted.Reference]
		if !found {
			one := *r
			one.Image = wanted.Reference
			var err error
			if base, err = one.resolve(ctx); err != nil {
				return nil, fmt.Errorf("%s: line %d: %w", name, wanted.Line, err)
			}
			resolved[wanted.Reference] = base
		}
		if wanted.Platform != "" && !runsOn(wanted.Platform, base.Architecture) {
			return nil, hint.With(fmt.Errorf("%s: line %d asks for %q, and the engine's %s is for linux/%s", name, wanted.Line, wanted.Platform, wanted.Reference, base.Architecture),
				"leave out --platform, or "+useTemplate)
		}
		ids = append(ids, base.ID)
	}
	return ids, nil
}
