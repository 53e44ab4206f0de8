package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
)

var errNoRestorer = errors.New("this back end cannot give a sandbox saved files")

// Saved is the files of an earlier sandbox, as [Sandbox.Scan] read them.
type Saved struct {
	Image Image
	Owner Owner
	// Kits names those whose install steps and static files are among the files.
	Kits []string
	// HasWorkspace says that the files of the working directory are too.
	HasWorkspace bool
	// Send speaks to the guest as the guest protocol's page of the manual describes.
	Send func(io.ReadWriter) error
}

// SavedVolumes returns the paths of the volumes whose files [Sandbox.Scan] reads.
func (c Config) SavedVolumes() (paths []string) {
	for _, volume := range c.Instance.Volumes {
		if !volume.Tmpfs && !volume.Apart {
			paths = append(paths, path.Clean(volume.Path))
		}
	}
	return paths
}

// scope leaves out the host's files, a login's, and what belongs to one boot.
func (c Config) scope(image Image) filetree.Scope {
	scope := filetree.Scope{
		Volumes: slices.Concat(c.SavedVolumes(), image.Volumes),
		Exclude: []string{path.Dir(protocol.BinaryFolder), "/.dockerenv", "/dev", "/proc", "/sys", "/etc/hostname", "/etc/hosts", "/etc/resolv.conf"},
	}
	for _, mount := range c.Instance.shared() {
		scope.Exclude = append(scope.Exclude, mount.Target)
	}
	for _, volume := range c.Instance.Volumes {
		if volume.Tmpfs || volume.Apart {
			scope.Exclude = append(scope.Exclude, path.Clean(volume.Path))
		}
	}
	if c.Instance.Docker != nil { // its storage is made of devices and mounts
		scope.Exclude = append(scope.Exclude, InnerEngineData)
	}
	for _, credential := range c.Plan.Credentials {
		if credential.OAuth != nil && credential.OAuth.File != nil {
			scope.Exclude = append(scope.Exclude, credentialPath(credential), credentialPath(credential)+displacedSuffix)
		}
	}
	return scope
}

// Scan has receive read the sandbox's own files and those of its volumes, in the
// form that the guest protocol's page describes. image is the sandbox's. A
// running sandbox goes on working meanwhile, and a stopped one stays stopped.
func (s *Sandbox) Scan(ctx context.Context, image Image, receive func(io.ReadWriter) error) error {
	if err := s.config.checkNoTokens(); err != nil {
		return err
	}
	return s.visit(ctx, func(guest *client.Client) error {
		return exchangeFiles(ctx, guest, protocol.ToolScan, s.config.scope(image), receive)
	})
}

func exchangeFiles(ctx context.Context, guest *client.Client, tool string, scope filetree.Scope, talk func(io.ReadWriter) error) error {
	return runTool(ctx, guest, func(conn io.ReadWriter) error {
		if err := filetree.Begin(conn, scope); err != nil {
			return err
		}
		return talk(conn)
	}, tool)
}

// Restore is [Sandbox.Recreate] from saved files. It fills new volumes, so that
// previous keeps all of its own until it is pruned.
func (s *Sandbox) Restore(ctx context.Context, previous Config, saved Saved, report func(Progress), save func(Config) error) error {
	return s.succeed(ctx, previous, func(ctx context.Context, _ Replacer) error {
		instance := &s.config.Instance
		renewed := map[string]int{}
		maps.Copy(renewed, instance.Renewed)
		scope := s.restoreScope(saved)
		for _, volume := range slices.Concat(scope.Volumes, previous.SavedVolumes()) {
			if volume = path.Clean(volume); !slices.ContainsFunc(scope.Exclude, func(kept string) bool { return within(kept, volume) }) {
				renewed[volume] = instance.Generation
			}
		}
		instance.Renewed = renewed
		return s.applyContents(ctx, Contents{Saved: &saved}, report, save)
	})
}

func (s *Sandbox) restoreScope(saved Saved) filetree.Scope {
	scope := s.config.scope(saved.Image)
	if !saved.HasWorkspace {
		scope.Exclude = append(scope.Exclude, s.config.Workspace())
	}
	scope.Was = filetree.Owner{UID: uint32(saved.Owner.UID), GID: uint32(saved.Owner.GID)}
	scope.Is = filetree.Owner{UID: uint32(s.config.Owner.UID), GID: uint32(s.config.Owner.GID)}
	return scope
}

// chooseStartingImage runs at each launch, since undoing one may delete the image.
func (s *Sandbox) chooseStartingImage(ctx context.Context, backend Backend) error {
	if s.contents.Saved == nil {
		return nil
	}
	restorer, ok := backend.(Restorer)
	if !ok {
		return errNoRestorer
	}
	image, err := restorer.StartingImage(ctx, s.config.Instance, s.contents.Saved.Image)
	s.config.Instance.Image, s.config.Image = image.ID, s.contents.Saved.Image.ImageConfig
	if _, ok := backend.(Keeper); ok {
		s.config.Instance.Base = new(s.contents.Saved.Image)
	}
	return err
}

func (s *Sandbox) restoreFiles(ctx context.Context, guest *client.Client, report func(Progress)) error {
	saved := s.contents.Saved
	if saved == nil {
		return nil
	}
	report(Progress{Kind: ProgressStep, Text: "Restoring the files"})
	if err := exchangeFiles(ctx, guest, protocol.ToolApply, s.restoreScope(*saved), saved.Send); err != nil {
		return fmt.Errorf("restore the files: %w", err)
	}
	return nil
}
