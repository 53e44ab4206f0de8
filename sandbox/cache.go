package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
)

// InstallCache holds the files that install steps have left, as images. Keys
// and variants are short, and made of hexadecimal digits.
type InstallCache interface {
	// Conditions returns what else decides a step's outcome, such as the rules
	// in force, as a value that JSON can encode.
	Conditions() (any, error)
	// Find returns the newest entry for a key, or an empty image ID.
	Find(ctx context.Context, key string) (imageID, variant string, err error)
	// Keep turns a snapshot of the sandbox into an entry.
	Keep(ctx context.Context, key, variant, imageID string) error
}

var errOtherVariant = errors.New("the cached install was made for another user or other devices")

// CreateCached is [Sandbox.Create], but starts from what the same install steps
// left before, or else keeps what they leave now. It reports which, or why neither.
func (s *Sandbox) CreateCached(ctx context.Context, cache InstallCache, report func(Progress), save func(Config) error) error {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	defer func() { s.aroundInstall, s.installed = nil, false }()
	c := &cachedCreation{Sandbox: s, cache: cache, report: report, asked: s.config}
	imageID, variant, err := c.lookUp(ctx)
	if err != nil {
		c.tell("the install cache is not used: %v", err)
		return s.apply(ctx, wholePlan(s.config.Plan), report, save)
	}
	if imageID != "" {
		if err := c.reuse(ctx, imageID, variant, save); !errors.Is(err, errOtherVariant) && !errors.Is(err, errEntryGone) {
			return err
		}
		if err := s.undoLaunch(ctx, c.backend); err != nil {
			return err
		}
		s.config, s.installed = c.asked, false
	}
	return c.fill(ctx, save)
}

var errEntryGone = errors.New("the cached install was removed meanwhile")

type cachedCreation struct {
	*Sandbox
	cache   InstallCache
	backend Backend
	report  func(Progress)
	// asked is the configuration before a launch has changed it.
	asked Config
	names []string
	key   string
}

func (c *cachedCreation) tell(format string, args ...any) {
	c.report(Progress{Kind: ProgressNotice, Text: plaintext.Line(fmt.Sprintf(format, args...))})
}

func (c *cachedCreation) lookUp(ctx context.Context) (imageID, variant string, err error) {
	if len(c.asked.Plan.Install) == 0 {
		return "", "", errors.New("the kits have no install steps")
	}
	if services := c.asked.Plan.Passthrough(); len(services) > 0 {
		return "", "", fmt.Errorf("the sandbox is given the real tokens of %s", strings.Join(services, ", "))
	}
	if c.backend, err = c.host.Backend(ctx); err != nil {
		return "", "", err
	}
	if c.names, err = topNames(c.asked); err != nil {
		return "", "", err
	}
	if c.key, err = c.currentKey(); err != nil {
		return "", "", err
	}
	return c.cache.Find(ctx, c.key)
}

func (c *cachedCreation) currentKey() (string, error) {
	conditions, err := c.cache.Conditions()
	if err != nil {
		return "", err
	}
	config := c.asked
	config.Owner = chooseOwner(c.backend.Engine().Ownership, config.Instance.sharesFiles(), os.Geteuid(), os.Getegid())
	return installKey(config, c.host, conditions, c.names)
}

// variant digests what only a launch decides.
func (c *cachedCreation) variant() string {
	instance := c.config.Instance
	digest, _ := digestOf(c.config.Owner, instance.Docker, instance.Privileged, instance.Resources.GPU) // these always encode
	return digest[:8]
}

func (c *cachedCreation) reuse(ctx context.Context, imageID, variant string, save func(Config) error) error {
	launched := false
	c.config.Instance.Image, c.installed = imageID, true
	c.aroundInstall = func(context.Context, *client.Client, func() error) error {
		if launched = true; c.variant() != variant {
			return errOtherVariant
		}
		c.tell("the install cache is used, so no install step runs; clear it with: sbx prune --cache")
		return nil
	}
	err := c.apply(ctx, stages{workspaceFiles: c.asked.Plan.WorkspaceFiles}, c.report, save)
	if err != nil && !launched {
		if _, missing := c.backend.Image(ctx, imageID); errors.Is(missing, ErrNoImage) {
			return errEntryGone
		}
	}
	return err
}

// fill leaves the snapshot the sandbox's own until the creation has succeeded,
// so whatever clears away a failed one takes it too.
func (c *cachedCreation) fill(ctx context.Context, save func(Config) error) error {
	var snapshot Image
	var objection error
	c.aroundInstall = func(ctx context.Context, guest *client.Client, install func() error) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var verdict func() error
		verdict, objection = c.watch(ctx, guest)
		if err := install(); err != nil || objection != nil {
			return err
		}
		if objection = verdict(); objection == nil {
			snapshot, objection = c.snapshot(ctx)
		}
		return nil
	}
	if err := c.apply(ctx, wholePlan(c.asked.Plan), c.report, save); err != nil {
		return err
	}
	if objection == nil {
		objection = c.cache.Keep(context.WithoutCancel(ctx), c.key, c.variant(), snapshot.ID)
	}
	switch {
	case objection != nil:
		c.tell("the install is not cached: %v", objection)
	case readsName(c.asked.Plan):
		c.tell("the install is now cached, but only for the name %s, which a kit seems to read", c.asked.Instance.Name)
	default:
		c.tell("the install is now cached; there was no entry for these kits and conditions")
	}
	return nil
}

func (c *cachedCreation) snapshot(ctx context.Context) (Image, error) {
	if key, err := c.currentKey(); err != nil {
		return Image{}, err
	} else if key != c.key {
		return Image{}, errors.New("rules, credentials or CAs changed while the steps ran")
	}
	replacer, err := asReplacer(ctx, c.host.Backend)
	if err != nil {
		return Image{}, err
	}
	c.report(Progress{Kind: ProgressStep, Text: "Caching the install"})
	return replacer.Snapshot(ctx, c.config.Instance)
}

// watch starts [protocol.ToolWatch]. Both errors say why nothing can be cached.
func (c *cachedCreation) watch(ctx context.Context, guest *client.Client) (verdict func() error, err error) {
	if c.config.Instance.Docker != nil {
		return nil, errors.New("a step may use the Docker engine inside, which --docker=false leaves out")
	}
	command := []string{protocol.BinaryPath, protocol.Tool, protocol.ToolWatch, c.config.Instance.ID, protocol.SkillsFolder}
	for _, mount := range c.config.Instance.Mounts {
		command = append(command, mount.Target)
	}
	if clone := ClonePath(c.config.Instance.Mounts); clone != "" {
		command = append(command, clone)
	}
	id, err := guest.Start(ctx, protocol.ProcessSpec{Command: command, User: "0", Dir: "/", Stdin: true})
	if err != nil {
		return nil, err
	}
	input, endInput := io.Pipe()
	output, toOutput := io.Pipe()
	context.AfterFunc(ctx, func() { _, _ = endInput.Close(), output.Close() })
	go func() {
		dial := func(ctx context.Context) (io.ReadWriteCloser, error) { return guest.Attach(ctx, id) }
		if _, err := (stream.Session{Dial: dial, Stdin: input, Stdout: toOutput, Stderr: io.Discard}).Run(ctx); err != nil {
			limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), guestTimeout)
			defer cancel()
			_ = guest.Kill(limited, id) // it may have ended
		}
		_ = toOutput.Close()
	}()
	reports := json.NewDecoder(io.LimitReader(output, 1<<20))
	next := func() (watched protocol.Watched, err error) {
		if err := reports.Decode(&watched); err != nil {
			return watched, fmt.Errorf("the watch on the mounts ended early: %w", err)
		} else if watched.Objection != "" {
			return watched, fmt.Errorf("%.500s", watched.Objection)
		}
		return watched, nil
	}
	ready, err := next()
	if err != nil {
		return nil, err
	}
	for _, file := range c.asked.Plan.HomeFiles {
		target := path.Join(protocol.AgentHome, file.Path)
		if slices.ContainsFunc(ready.Mounts, func(mount string) bool { return within(target, mount) }) {
			return nil, fmt.Errorf("kit %s puts %q on a mount", file.Kit, target)
		}
	}
	return func() error {
		_ = endInput.Close()
		_, err := next()
		return err
	}, nil
}
