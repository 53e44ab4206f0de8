// Package template finds the image that a sandbox starts from: in the engine,
// in a registry, or by building a local stand-in for an upstream template.
// [BuildImage] builds the image of a kit that has a Dockerfile.
package template

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// The values of [Request.Source].
const (
	SourceAuto  = "auto"  // pull, and build where no registry answers
	SourcePull  = "pull"  // never build
	SourceLocal = "local" // never pull the template
)

// The values of [Request.Pull].
const (
	PullAlways  = "always"  // try the registry even for an image that the engine has
	PullMissing = "missing" // use what the engine has
	PullNever   = "never"   // contact no image registry
)

// Request asks for an image.
type Request struct {
	Image string
	// Source is the setting template.source. Empty means [SourceAuto].
	Source string
	// Pull is the pull policy. Empty means [PullMissing].
	Pull string
	// Engine asks for the variant of a template that has Docker inside.
	Engine bool
	// NoBasePull keeps a local build from trying to pull its Debian base.
	NoBasePull bool
	// Backend must be a [sandbox.ImageStore] to pull or build.
	Backend sandbox.Backend
	Host    HostConfig
	// TempFolder holds a build's scratch files and locks. Requests that share
	// it build each image once.
	TempFolder string
	// Provision runs a build's steps in a sandbox and stores the result. It
	// must store nothing unless every step succeeded.
	Provision func(context.Context, Build) error
	// Login is asked before each pull. Nil makes pulls anonymous.
	Login func(ctx context.Context, image string, report func(sandbox.Progress)) (sandbox.RegistryLogin, error)
	// Report may be nil.
	Report func(sandbox.Progress)
}

// Build is an image to be made by running steps on another.
type Build struct {
	// Base may be plain Debian, without an agent user or CA certificates.
	Base sandbox.Image
	// Reference names the result, and Config is its configuration.
	Reference string
	Config    sandbox.ImageConfig
	// Allow holds the network patterns that the steps need.
	Allow []string
	// Env holds NAME=value for the steps, and stays out of the image.
	Env   []string
	Steps []Step
}

// Step is a script for `sh -c`.
type Step struct {
	Description string
	Script      string
	User        string
}

// Resolve returns the image for a request, pulling or building it if need be.
func Resolve(ctx context.Context, request Request) (sandbox.Image, error) {
	return (&resolver{Request: request, bootstrap: mmdebstrap}).resolve(ctx)
}

type resolver struct {
	Request
	store     sandbox.ImageStore
	bootstrap bootstrapper
}

func (r *resolver) resolve(ctx context.Context) (sandbox.Image, error) {
	if err := r.check(); err != nil {
		return sandbox.Image{}, err
	}
	if r.Engine {
		r.Image = withEngine(r.Image)
	}
	name, isTemplate := variantName(r.Image)
	localOnly := isTemplate && r.Source == SourceLocal
	var canStore bool
	r.store, canStore = r.Backend.(sandbox.ImageStore)

	stored, found, err := r.lookUp(ctx, r.Image)
	if err != nil || found && (r.Pull != PullAlways || localOnly || !canStore) {
		return stored, err
	}
	if !canStore {
		return sandbox.Image{}, fmt.Errorf("%w: %s, and this back end cannot fetch images", sandbox.ErrNoImage, r.Image)
	}

	local, known := findVariant(name)
	mayBuild := known && r.Source != SourcePull
	if localOnly && !known {
		return sandbox.Image{}, hint.With(fmt.Errorf("%s cannot be built locally", r.Image),
			"run `sbx settings set template.source auto` to pull it, or use one of these variants: %s", variantNames())
	}
	if mayBuild && (localOnly || r.Pull == PullNever) {
		return r.local(ctx, name, local)
	}
	if mayBuild && r.Pull != PullAlways {
		if _, built, err := r.lookUp(ctx, local.reference()); err != nil {
			return sandbox.Image{}, err
		} else if built {
			return r.local(ctx, name, local)
		}
	}
	if r.Pull == PullNever {
		return sandbox.Image{}, hint.With(fmt.Errorf("%w: %s is not on this machine, and pulling is off", sandbox.ErrNoImage, r.Image),
			"load it with `sbx template load`, or pass --pull missing")
	}

	pulled, err := r.pull(ctx, r.Image)
	unreachable := errors.Is(err, sandbox.ErrNoRegistry)
	switch {
	case found && (unreachable || errors.Is(err, sandbox.ErrNoImage)):
		r.say(sandbox.ProgressWarning, "Using the engine's copy of %s, which could not be refreshed: %v", r.Image, err)
		return stored, nil
	case unreachable && mayBuild:
		r.say(sandbox.ProgressNotice, "No image registry answered, so sbx uses a local template in place of %s. It is built once.", r.Image)
		r.NoBasePull = true
		return r.local(ctx, name, local)
	case unreachable && known:
		return sandbox.Image{}, hint.With(err, "check the network, or run `sbx settings set template.source auto` to build the template locally")
	}
	return pulled, err
}

func (r *resolver) check() error {
	if !slices.Contains([]string{"", SourceAuto, SourcePull, SourceLocal}, r.Source) {
		return hint.With(fmt.Errorf("template.source is %q", r.Source), "set it to auto, pull or local")
	}
	if !slices.Contains([]string{"", PullAlways, PullMissing, PullNever}, r.Pull) {
		return hint.With(fmt.Errorf("%q is not a pull policy", r.Pull), "use always, missing or never")
	}
	// The configuration arrives from a client, and ends up in apt's sources.
	r.Host = r.Host.cleaned()
	return nil
}

func (r *resolver) say(kind sandbox.ProgressKind, format string, args ...any) {
	r.reporter()(sandbox.Progress{Kind: kind, Text: fmt.Sprintf(format, args...)})
}

func (r *resolver) reporter() func(sandbox.Progress) {
	if r.Report == nil {
		return func(sandbox.Progress) {}
	}
	return r.Report
}

func (r *resolver) lookUp(ctx context.Context, reference string) (image sandbox.Image, found bool, err error) {
	image, err = r.Backend.Image(sandbox.WithReport(ctx, r.reporter()), reference)
	if errors.Is(err, sandbox.ErrNoImage) {
		return image, false, nil
	}
	return image, err == nil, err
}

func (r *resolver) pull(ctx context.Context, reference string) (sandbox.Image, error) {
	r.say(sandbox.ProgressStep, "Pulling %s", reference)
	var login sandbox.RegistryLogin
	if r.Login != nil {
		var err error
		if login, err = r.Login(ctx, reference, r.reporter()); err != nil {
			return sandbox.Image{}, fmt.Errorf("read the login for %s: %w", reference, err)
		}
	}
	if err := r.store.Pull(ctx, reference, login, r.reporter()); err != nil {
		return sandbox.Image{}, err
	}
	return r.Backend.Image(ctx, reference)
}

// local returns the local template that stands in for the variant called name.
func (r *resolver) local(ctx context.Context, name string, local variant) (sandbox.Image, error) {
	if r.Engine {
		image, err := r.buildWithEngine(ctx, local)
		return image, hint.With(err, "%s", strings.TrimSpace(hint.Of(err)+"\nTo go without a Docker engine inside, pass --docker=false"))
	}
	if strings.HasSuffix(name, dockerSuffix) {
		r.say(sandbox.ProgressWarning, "The local template for %s has no Docker engine inside.", name)
	}
	return r.build(ctx, local)
}
