package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/local/internal/store"
)

const (
	// stopGrace is how long the guest has between SIGTERM and SIGKILL.
	stopGrace    = 10 * time.Second
	endTimeout   = 2 * time.Minute
	filesTimeout = 30 * time.Minute
	lockRetry    = 5 * time.Millisecond
)

func (b *Backend) running(instance store.Instance) (bool, error) {
	process, err := b.store.Process(instance)
	if err != nil {
		return false, err
	}
	return process.Running()
}

func (b *Backend) end(ctx context.Context, instance store.Instance, grace time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, endTimeout)
	defer cancel()
	process, err := b.store.Process(instance)
	if err == nil {
		err = process.End(ctx, grace)
	}
	if err != nil {
		return fmt.Errorf("end the sandbox's processes: %w", err)
	}
	return nil
}

// Stop sends the guest SIGTERM, and SIGKILL ten seconds after.
func (b *Backend) Stop(ctx context.Context, key string) error {
	instance, err := b.store.Find(key)
	if err == nil {
		err = b.end(ctx, instance, stopGrace)
	}
	if err == nil {
		_, _ = b.StoppedAt(ctx, key) // a full disk must not fail a stop
	}
	return err
}

// StoppedAt says when an instance stopped or, if nothing saw that, when it was
// first found stopped. It is zero for a running one.
func (b *Backend) StoppedAt(_ context.Context, key string) (time.Time, error) {
	instance, err := b.store.Find(key)
	if err != nil {
		return time.Time{}, err
	}
	if running, err := b.running(instance); running || err != nil {
		return time.Time{}, err
	}
	mark, err := os.OpenFile(b.store.Path(instance.Folder(), store.StoppedFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return time.Time{}, err
	}
	defer mark.Close()
	info, err := mark.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// Remove deletes a sandbox's instances, volumes and snapshots. Finding none is a success.
func (b *Backend) Remove(ctx context.Context, id string) error {
	if err := store.CheckID(id); err != nil {
		return err
	}
	var folders []string
	if _, err := os.Lstat(b.store.Path(store.SandboxFolder(id))); !errors.Is(err, fs.ErrNotExist) {
		folders = append(folders, store.SandboxFolder(id))
	}
	return b.sweep(ctx, id, -1, folders)
}

// sweep deletes folders, and a sandbox's instances but for one generation, with the images that only they needed.
func (b *Backend) sweep(ctx context.Context, id string, spared int, folders []string) error {
	ctx, cancel := context.WithTimeout(ctx, filesTimeout)
	defer cancel()
	instances, err := b.store.Instances(id)
	if err != nil {
		return err
	}
	for _, instance := range instances {
		if instance.Generation == spared {
			continue
		}
		if err := b.end(ctx, instance, 0); err != nil {
			return err
		}
		if err := b.store.Forget(instance); err != nil {
			return err
		}
		folders = append(folders, instance.Folder())
	}
	if err := b.store.Collect(ctx, func(image store.Image) bool { return image.Owner == id }, folders...); err != nil {
		return fmt.Errorf("delete the sandbox's files: %w", err)
	}
	return nil
}

// States reports the instances by key.
func (b *Backend) States(context.Context) (map[string]sandbox.State, error) {
	instances, err := b.store.Instances("")
	if err != nil {
		return nil, err
	}
	states := make(map[string]sandbox.State, len(instances))
	for _, instance := range instances {
		if running, err := b.running(instance); err != nil {
			return nil, err
		} else if running {
			states[instance.Key()] = sandbox.StateRunning
		} else if instance.Image != "" {
			states[instance.Key()] = sandbox.StateStopped
		}
	}
	return states, nil
}

// Holdings maps the ID of each sandbox that has files here to its name.
func (b *Backend) Holdings(context.Context) (map[string]string, error) {
	ids, unlisted := b.store.Sandboxes()
	instances, err := b.store.Instances("")
	held := map[string]string{}
	for _, id := range ids {
		held[id] = id
	}
	for _, instance := range instances {
		held[instance.ID] = cmp.Or(instance.Name, held[instance.ID], instance.ID)
	}
	return held, cmp.Or(unlisted, err)
}

// Wait returns once the instance is not running, with the end of what
// bubblewrap and the guest printed. That is untrusted.
func (b *Backend) Wait(ctx context.Context, key string) (string, error) {
	instance, err := b.store.Find(key)
	if err != nil {
		return "", err
	}
	process, err := b.store.Process(instance)
	if err == nil {
		err = process.Wait(ctx)
	}
	if err != nil {
		return "", err
	}
	return tail(b.store.Path(instance.Folder(), store.LogFile)), nil
}

// tail returns what it can: the instance may be gone already.
func tail(name string) string {
	const limit = 16 << 10
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, _ = file.Seek(-limit, io.SeekEnd) // a shorter one is read from its start
	output, _ := io.ReadAll(io.LimitReader(file, limit))
	return strings.TrimSpace(string(output))
}
