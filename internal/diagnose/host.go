package diagnose

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/database"
	"github.com/sbx/sbx/internal/guestbin"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/managed"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/internal/timeline"
	"github.com/sbx/sbx/internal/usage"
	"github.com/sbx/sbx/sandbox/docker"
)

// engine is what later checks need of the engine. It is zero if none answers.
type engine struct {
	endpoint     *docker.Endpoint
	architecture string
	// dataFolder is empty unless the engine runs on this machine.
	dataFolder string
}

func checkEngine(ctx context.Context, c *Check, getenv func(string) string) engine {
	const next = "check it with `docker info`"
	endpoint, err := docker.Resolve(getenv)
	if err != nil {
		c.failed(err, next)
		return engine{}
	}
	// Only the daemon knows the home's ID, and it is not needed to describe an engine.
	backend, err := docker.Connect(ctx, docker.Options{Endpoint: endpoint, HomeID: "none"})
	if err != nil {
		c.failed(err, next)
		return engine{}
	}
	defer backend.Close()
	survey, err := backend.Survey(ctx)
	if err != nil {
		c.failed(err, next)
		return engine{}
	}
	found := engine{endpoint: &endpoint, architecture: backend.Architecture()}
	if backend.Engine().SharesSockets {
		found.dataFolder = survey.DataFolder
	}
	c.found(Pass, "", "Docker %s for %s at %s", survey.Version, found.architecture, endpoint.Host)
	return found
}

// checkState reports whether there is a folder for the other checks to look at.
func checkState(ctx context.Context, c *Check, h home.Home) bool {
	if err := h.Ensure(); err != nil {
		c.failed(err, "set SBX_HOME to a folder of your own")
		return false
	}
	c.found(Pass, "", "kept in %s", h.Folder)
	probe, err := os.CreateTemp(h.Folder, ".diagnose-")
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	if err != nil {
		c.failed(err, "make room on that disk, or set SBX_HOME to a folder that you can write to")
	}
	for _, err := range []error{
		store.Verify(ctx, h.StateDatabase()), database.Verify(ctx, h.EgressDatabase()), database.Verify(ctx, timeline.Database(h.TimelineFolder())),
		memory.Verify(ctx, h.MemoryDatabase()), usage.Verify(ctx, h.UsageDatabase()), managed.Verify(ctx, h.AgentsFolder()),
	} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.failed(err, "restore it from a backup")
		}
	}
	return true
}

func checkSettings(c *Check, h home.Home, getenv func(string) string) {
	current, err := settings.Load(h.SettingsFile(), settings.Overrides(getenv))
	if err != nil {
		c.failed(err, "correct or delete "+h.SettingsFile())
		return
	}
	c.found(Pass, "", "they can be read")
	for _, warning := range current.Warnings() {
		c.found(Warn, "review them with `sbx settings ls --all`", "%s", warning)
	}
}

func checkGuestProgram(ctx context.Context, c *Check, h home.Home, architecture string) {
	if architecture == "" {
		return
	}
	path, err := guestbin.Path(ctx, h.CacheFolder(), architecture)
	if err != nil {
		c.failed(err, "move "+h.CacheFolder()+" aside, or install sbx again")
		return
	}
	// The file is named by the start of its digest.
	content, err := os.ReadFile(path)
	if sum := sha256.Sum256(content); err != nil || !strings.HasSuffix(path, fmt.Sprintf("-%x", sum[:16])) {
		c.found(Fail, "delete it, and run this command again to have it put back: "+plaintext.ShellWords("rm", "-f", path), "the guest program %s is damaged", path)
		return
	}
	c.found(Pass, "", "the program for %s is whole", architecture)
}

// Below tooLittle the databases may fail, and below little an image will not fit.
const (
	tooLittle, little = 100 * units.MiB, 2 * units.GiB
	fewestFiles       = 1000
)

type room struct {
	bytes uint64
	// outOfFiles says that the file system has hardly any inodes left.
	outOfFiles bool
}

func measureDisk(folder string) (room, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(folder, &stat)
	return room{stat.Bavail * uint64(stat.Bsize), stat.Files > 0 && stat.Ffree < fewestFiles}, err
}

func checkDisk(c *Check, stateFolder, engineFolder string, measure func(string) (room, error)) {
	const next = "see what takes the room with `sbx df`, and free some with `sbx prune` or `sbx template rm`"
	judge := func(owner, folder string, free room) {
		size := units.BytesSize(float64(free.bytes))
		switch {
		case free.outOfFiles:
			c.found(Fail, next, "the disk of %s (%s) can hold no more files", owner, folder)
		case free.bytes < tooLittle:
			c.found(Fail, next, "only %s is free for %s (%s)", size, owner, folder)
		case free.bytes < little:
			c.found(Warn, next, "only %s is free for %s (%s)", size, owner, folder)
		default:
			c.found(Pass, "", "%s is free for %s", size, owner)
		}
	}
	if free, err := measure(stateFolder); err != nil {
		c.failed(fmt.Errorf("measure the disk of %s: %w", stateFolder, err), "set SBX_HOME to a folder on a local disk")
	} else {
		judge("sbx's state", stateFolder, free)
	}
	if free, err := measure(engineFolder); engineFolder == "" || err != nil {
		c.found(Skip, "", "the engine's disk cannot be seen from here")
	} else {
		judge("the engine", engineFolder, free)
	}
}
