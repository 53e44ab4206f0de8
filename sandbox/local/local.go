// Package local runs sandboxes on Linux with bubblewrap, without root or an engine.
//
// [Connect] returns a [Backend] that keeps its images and sandboxes in one
// folder. Each sandbox is the guest in namespaces of its own, over an overlay of
// an unpacked image, and outlives the process that started it.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"runtime"

	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/stage"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
	"github.com/sbx/sbx/sandbox/local/internal/userns"
)

// Options configures [Connect].
type Options struct {
	// Folder is an absolute path for the back end alone, in a folder that no other user can enter.
	Folder string
	// Guest returns the path of a static guest for a GOARCH.
	Guest func(ctx context.Context, arch string) (path string, err error)
	// Engine may be nil.
	Engine ImageSource
}

// ImageSource is an engine whose images are used without a pull. It need not be running.
type ImageSource interface {
	// Image wraps [sandbox.ErrNoImage] if the engine has none of that name.
	Image(ctx context.Context, reference string) (sandbox.Image, error)
	// Save reads out an image as `docker save` does.
	Save(ctx context.Context, reference string) (io.ReadCloser, error)
	Close() error
}

// Backend is a [sandbox.Backend] on this host.
type Backend struct {
	store      *store.Store
	bubblewrap string
	engine     ImageSource
	transport  http.RoundTripper
}

var (
	_ placement.Historian = (*Backend)(nil)
	_ placement.Holder    = (*Backend)(nil)
	_ sandbox.Backend     = (*Backend)(nil)
	_ sandbox.ImageStore  = (*Backend)(nil)
	_ sandbox.Replacer    = (*Backend)(nil)
	_ sandbox.Restorer    = (*Backend)(nil)
	_ sandbox.Enforcer    = (*Backend)(nil)
	_ sandbox.Limited     = (*Backend)(nil)
)

// Connect checks that this host can run sandboxes, and makes the folder. Errors
// have a Hint method with the next step. The caller closes the back end.
func Connect(options Options) (*Backend, error) {
	if !filepath.IsAbs(options.Folder) || options.Guest == nil {
		return nil, errors.New("the local back end needs an absolute folder and a guest")
	}
	bubblewrap, err := userns.Check()
	if err != nil {
		return nil, err
	}
	guest := func(ctx context.Context) (string, error) { return options.Guest(ctx, runtime.GOARCH) }
	files, err := store.Open(userns.Runner{Folder: options.Folder, Guest: guest}, userns.Available())
	if err != nil {
		return nil, fmt.Errorf("open the local back end's files: %w", err)
	}
	return &Backend{store: files, bubblewrap: bubblewrap, engine: options.Engine, transport: http.DefaultTransport}, nil
}

// Probe tries the namespaces and mounts that a sandbox needs. A host can refuse
// them in ways that [Connect] does not see.
func (b *Backend) Probe(ctx context.Context) error {
	_, err := b.store.Do(ctx, stage.Job{Probe: true}, nil)
	return err
}

// Engine describes this host.
func (b *Backend) Engine() sandbox.Engine {
	return sandbox.Engine{ID: "local", Address: b.store.Folder, SharesSockets: true, Ownership: sandbox.OwnershipTranslated}
}

// Lacks says what needs an engine, or more IDs than the user has.
func (b *Backend) Lacks() map[sandbox.Ability]string {
	lacks := map[sandbox.Ability]string{
		sandbox.AbilityPrivileged:   "a local sandbox has no privileges on the host",
		sandbox.AbilityServices:     "it runs nothing beside a sandbox",
		sandbox.AbilityBuilds:       "it has no builder",
		sandbox.AbilityGPU:          "it shares no device",
		sandbox.AbilityLimits:       "it makes no cgroup",
		sandbox.AbilityRuntime:      "it runs every sandbox with bubblewrap",
		sandbox.AbilityInstallCache: "the cache is kept in a Docker engine",
	}
	if b.store.Kind == userns.OneID {
		lacks[sandbox.AbilityAccounts] = "its sandboxes have one user ID, for want of newuidmap or of subordinate IDs in /etc/subuid and /etc/subgid"
	}
	return lacks
}

// Unenforced describes the limits that a kit asks for in vain.
func (b *Backend) Unenforced(instance sandbox.Instance) (gaps []string) {
	for _, volume := range instance.Volumes {
		if !volume.Tmpfs && volume.SizeBytes > 0 {
			gaps = append(gaps, fmt.Sprintf("the size of the volume %s is not enforced: a local volume can fill the disk", volume.Path))
		}
	}
	if instance.Resources.CPUs > 0 {
		gaps = append(gaps, "the CPU limit is not enforced: the local back end makes no cgroup")
	}
	if instance.Resources.MemoryBytes > 0 {
		gaps = append(gaps, "the memory limit is not enforced: the local back end makes no cgroup")
	}
	return gaps
}

// Relay fails: every instance needs a socket folder.
func (b *Backend) Relay(context.Context, string) (io.ReadWriteCloser, error) { return nil, errNoRelay }

var errNoRelay = fmt.Errorf("the local back end reaches a sandbox only by its sockets: %w", errors.ErrUnsupported)

// Close closes the engine. Instances keep running.
func (b *Backend) Close() error {
	if b.engine == nil {
		return nil
	}
	return b.engine.Close()
}
