package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/idmap"
	"github.com/sbx/sbx/internal/stage"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
	"github.com/sbx/sbx/sandbox/local/internal/userns"
)

// Create records a stopped instance. Its files and volumes come with its first start.
func (b *Backend) Create(ctx context.Context, instance sandbox.Instance) error {
	if instance.SocketFolder == "" {
		return errNoRelay
	}
	if instance.Privileged || instance.Runtime != "" || instance.Resources.GPU != "" || len(instance.Services) > 0 {
		return fmt.Errorf("the local back end has no privileged mode, runtime, GPU or services: %w", errors.ErrUnsupported)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.store.Create(store.Instance{ID: instance.ID, Name: instance.Name, Generation: instance.Generation, Image: instance.Image})
}

// Start starts an instance, and does nothing to a running one.
func (b *Backend) Start(ctx context.Context, instance sandbox.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, filesTimeout) // a new volume gets a copy of the image's files
	defer cancel()
	record, err := b.store.Find(instance.Key())
	if err != nil {
		return err
	}
	// Two overlays on the same changes would damage them.
	turn := flock.New(b.store.Path(record.Folder()), flock.SetFlag(os.O_RDONLY))
	defer turn.Close()
	if _, err := turn.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	if running, err := b.running(record); running || err != nil {
		return err
	}
	launch, err := b.plan(ctx, instance, record)
	if err != nil {
		return err
	}
	trees, err := b.mapOwners(&launch)
	for _, tree := range trees {
		defer tree.Close()
	}
	if err != nil {
		return err
	}
	logFile := b.store.Path(record.Folder(), store.LogFile)
	_ = os.Remove(logFile) // the sandbox has held the last one, and may have changed its mode
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	if err := b.store.Launch(ctx, launch, trees, log, func(process userns.Process) error { return b.store.SetProcess(record, process) }); err != nil {
		return fmt.Errorf("start the sandbox: %w", err)
	}
	return nil
}

func (b *Backend) plan(ctx context.Context, instance sandbox.Instance, record store.Instance) (launch stage.Launch, err error) {
	image, err := b.stored(record.Image)
	if err != nil {
		return launch, err
	}
	guest, err := b.store.Guest(ctx)
	if err != nil {
		return launch, err
	}
	launch = stage.Launch{
		Bubblewrap: b.bubblewrap, Hostname: hostname(instance.Name), Env: image.Env, Own: record.Folder(),
		Guest: stage.Bind{Source: guest, ReadOnly: true}, Sockets: stage.Bind{Source: instance.SocketFolder, ReadOnly: true},
	}
	for _, layer := range image.Layers {
		launch.Layers = append(launch.Layers, store.LayerFiles(layer))
	}
	for _, mount := range instance.Mounts {
		launch.Binds = append(launch.Binds, stage.Bind{Source: mount.Source, Target: path.Clean(mount.Target), ReadOnly: mount.ReadOnly})
	}
	volumes := slices.Clone(instance.Volumes)
	for _, declared := range image.Volumes {
		volumes = append(volumes, sandbox.Volume{Path: declared})
	}
	for i, volume := range volumes {
		bind := stage.Bind{Target: path.Clean(volume.Path), ReadOnly: volume.ReadOnly, Tmpfs: volume.Tmpfs, TmpfsBytes: volume.SizeBytes}
		taken := slices.ContainsFunc(launch.Binds, func(other stage.Bind) bool { return other.Target == bind.Target })
		if i >= len(instance.Volumes) && (taken || !path.IsAbs(bind.Target)) {
			continue
		}
		if !volume.Tmpfs {
			bind.Volume, bind.Seed = true, !volume.Apart
			if bind.Source, err = b.store.Volume(instance, volume.Path); err != nil {
				return launch, err
			}
		}
		launch.Binds = append(launch.Binds, bind)
	}
	return launch, nil
}

// mapOwners is for root, who is nobody inside. It shows each workspace's owner
// as agent, and the sockets' as root.
func (b *Backend) mapOwners(launch *stage.Launch) (trees []*os.File, err error) {
	if b.store.Kind != userns.Shifted {
		return nil, nil
	}
	show := func(bind *stage.Bind, ownedLike string, as int) error {
		info, err := os.Stat(ownedLike)
		if err != nil {
			return err
		}
		owner := info.Sys().(*syscall.Stat_t)
		tree, err := idmap.Tree(bind.Source, idmap.Mapping{
			HostUID: int(owner.Uid), HostGID: int(owner.Gid), InsideUID: b.store.FirstUID + as, InsideGID: b.store.FirstGID + as,
		})
		if err != nil {
			return hint.With(fmt.Errorf("root's local sandboxes need an idmapped mount of %s: %w", bind.Source, err),
				"run sbx as an ordinary user, or keep that folder on ext4, XFS or Btrfs")
		}
		bind.Tree, trees = stage.FirstTreeFD+len(trees), append(trees, tree)
		return nil
	}
	if err := show(&launch.Sockets, launch.Sockets.Source, 0); err != nil {
		return nil, err
	}
	for i := range launch.Binds {
		bind := &launch.Binds[i]
		if bind.Volume || bind.Tmpfs {
			continue
		}
		// A part of a workspace that is mounted again keeps that workspace's view of owners.
		outermost := launch.Binds[slices.IndexFunc(launch.Binds, func(outer stage.Bind) bool {
			below, inside := strings.CutPrefix(bind.Target+"/", outer.Target+"/")
			return inside && path.Join(outer.Source, below) == path.Clean(bind.Source)
		})]
		if err := show(bind, outermost.Source, stage.AgentID); err != nil {
			return trees, err
		}
	}
	return trees, nil
}

func hostname(name string) string {
	name = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(name))
	return cmp.Or(strings.Trim(name[:min(len(name), 63)], "-"), "sandbox")
}
