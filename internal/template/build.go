package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/sandbox"
)

const (
	debianSuite = "trixie"
	debianImage = "debian:trixie-slim"
)

// build returns a variant's image, and builds what is missing of it. An image
// gets its name only when it is whole, so an interruption leaves no trace.
func (r *resolver) build(ctx context.Context, v variant) (sandbox.Image, error) {
	return r.once(ctx, v.reference(), func() error {
		build := Build{Reference: v.reference(), Config: imageConfig(), Steps: v.steps()}
		var err error
		if v == shell() {
			build.Allow, build.Env = r.Host.aptAccess(readAptSettings(ctx))
			build.Base, err = r.debian(ctx)
		} else {
			build.Allow, build.Env = v.access(r.Host)
			build.Base, err = r.build(ctx, shell())
		}
		if err != nil {
			return err
		}
		r.say(sandbox.ProgressStep, "Building the local template %s", v.name)
		if err := r.Provision(ctx, build); err != nil {
			return fmt.Errorf("build the local template %s: %w", v.name, err)
		}
		return nil
	})
}

// once returns the image called reference, and calls produce if the engine
// lacks it and no other request produces it first.
func (r *resolver) once(ctx context.Context, reference string, produce func() error) (sandbox.Image, error) {
	if image, found, err := r.lookUp(ctx, reference); found || err != nil {
		return image, err
	}
	if err := os.MkdirAll(r.TempFolder, 0o700); err != nil {
		return sandbox.Image{}, fmt.Errorf("prepare to build %s: %w", reference, err)
	}
	key := sha256.Sum256([]byte(r.Backend.Engine().ID + " " + reference))
	lock := flock.New(filepath.Join(r.TempFolder, fmt.Sprintf("template-%x.lock", key[:8])))
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		r.say(sandbox.ProgressStep, "Waiting for another build of %s", reference)
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return sandbox.Image{}, fmt.Errorf("wait to build %s: %w", reference, err)
	}
	if image, found, err := r.lookUp(ctx, reference); found || err != nil {
		return image, err
	}
	if err := produce(); err != nil {
		return sandbox.Image{}, err
	}
	return r.Backend.Image(ctx, reference)
}

// debian returns a base: one in the engine, a pulled one, or a bootstrapped one.
func (r *resolver) debian(ctx context.Context) (sandbox.Image, error) {
	bootstrapped := localReference("debian", debianSuite, bootstrapOptions())
	for _, reference := range []string{bootstrapped, debianImage, "debian:13-slim", "debian:trixie", "debian:13"} {
		if image, found, err := r.lookUp(ctx, reference); found || err != nil {
			return image, err
		}
	}
	if !r.NoBasePull && r.Pull != PullNever {
		image, err := r.pull(ctx, debianImage)
		if err == nil || ctx.Err() != nil {
			return image, err
		}
		r.say(sandbox.ProgressNotice, "No Debian image could be pulled, so sbx makes one: %v", err)
	}
	return r.once(ctx, bootstrapped, func() error {
		err := r.bootstrapSuite(ctx, debianSuite, bootstrapped)
		// A mirror or a keyring may know only the host's own release.
		if own := r.Host.AptSuite; err != nil && ctx.Err() == nil && !errors.Is(err, errNoMmdebstrap) && own != "" && own != debianSuite {
			r.say(sandbox.ProgressNotice, "Debian %s could not be installed, so sbx tries this host's release, %s.", debianSuite, own)
			err = r.bootstrapSuite(ctx, own, bootstrapped)
		}
		return err
	})
}

func (r *resolver) bootstrapSuite(ctx context.Context, suite, reference string) error {
	archive, err := os.CreateTemp(r.TempFolder, "debian-")
	if err != nil {
		return err
	}
	defer archive.Close()
	// Without a name, the file cannot outlive even a killed daemon.
	if err := os.Remove(archive.Name()); err != nil {
		return err
	}
	r.say(sandbox.ProgressStep, "Making a Debian %s base with mmdebstrap, which takes a minute or two", suite)
	if err := r.bootstrap(ctx, r.Host, suite, archive, func(line string) { r.say(sandbox.ProgressOutput, "%s", line) }); err != nil {
		return err
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	r.say(sandbox.ProgressStep, "Importing the Debian base")
	return r.store.Import(ctx, archive, reference)
}

// aptAccess returns the network patterns and variables for recipe/packages.sh.
func (h HostConfig) aptAccess(settings aptSettings) (allow, env []string) {
	if h.AptMirror == "" {
		return []string{"**.debian.org"}, nil
	}
	env = []string{"SBX_APT_MIRROR=" + h.AptMirror, "SBX_APT_OPTIONS=" + strings.Join(settings.mirrorOptions, " ")}
	allow = []string{hostAndPort(h.AptMirror)}
	if h.AptSecurityMirror != "" {
		env = append(env, "SBX_APT_SECURITY_MIRROR="+h.AptSecurityMirror)
		allow = append(allow, hostAndPort(h.AptSecurityMirror))
	}
	return slices.Compact(allow), env
}

// npmAccess returns the network patterns and variables to install a package.
func (h HostConfig) npmAccess(npmPackage string) (allow, env []string) {
	if h.NPMRegistry == "" {
		allow = []string{"**.npmjs.org"}
	} else {
		allow, env = []string{hostAndPort(h.NPMRegistry)}, []string{"npm_config_registry=" + h.NPMRegistry}
	}
	// A variable cannot carry a scope's name, so the scope's registry serves all.
	scope, _, _ := strings.Cut(npmPackage, "/")
	if registry := h.NPMScopes[scope]; registry != "" {
		allow, env = append(allow, hostAndPort(registry)), []string{"npm_config_registry=" + registry}
	}
	return slices.Compact(allow), env
}

func hostAndPort(mirror string) string {
	parsed, err := url.Parse(mirror)
	if err != nil {
		return ""
	}
	return net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme]))
}
