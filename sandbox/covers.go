package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/hint"
)

// currentCovers checks the workspaces for a start, and returns the covers that they need.
func (s *Sandbox) currentCovers() ([]Mount, error) {
	mounts := s.config.Instance.shared()
	if err := checkSources(mounts); err != nil {
		return nil, err
	}
	for _, pin := range s.pins() {
		if resolved := realPath(pin.Source); resolved != pin.Source || isLink(pin.Source) {
			return nil, hint.With(fmt.Errorf("%s cannot be mounted: it has become a link", pin.Source),
				"put the folder back, or remove the sandbox and create it again")
		}
	}
	if err := checkMountPoints(mounts); err != nil {
		return nil, err
	}
	if err := s.config.Shield.Check(mounts); err != nil {
		return nil, err
	}
	return s.config.planCovers(s.host.MaskFolder)
}

func isLink(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// pins are the covers that show a workspace's own files.
func (s *Sandbox) pins() []Mount {
	return slices.DeleteFunc(slices.Clone(s.config.Covers), s.isMask)
}

func (s *Sandbox) isMask(cover Mount) bool { return filepath.Dir(cover.Source) == s.host.MaskFolder }

// Outdated reports that the sandbox is stopped, and that a path which it hides
// or pins has come or gone. An instance's mounts are fixed, so it needs a new
// one, which [Sandbox.Refit] makes.
func (s *Sandbox) Outdated(ctx context.Context) bool {
	if guest, _ := s.link.current(); guest != nil {
		return false
	}
	if covers, err := s.currentCovers(); err != nil || slices.Equal(covers, s.config.Covers) {
		return false // a start reports the error
	}
	return s.state(ctx) == StateStopped
}

// state is empty if the back end does not say.
func (s *Sandbox) state(ctx context.Context) State {
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return ""
	}
	states, _ := backend.States(ctx)
	return states[s.config.Instance.Key()]
}

// checkCovers refuses to start an instance whose covers no longer fit.
func (s *Sandbox) checkCovers(ctx context.Context) error {
	covers, err := s.currentCovers()
	if err == nil && !slices.Equal(covers, s.config.Covers) {
		err = hint.With(errors.New("a hidden path or a repository has come or gone since the sandbox last ran"),
			"bring its mounts up to date with: sbx start %s", s.config.Instance.Name)
	}
	if err != nil && s.state(ctx) == StateRunning {
		return nil // its guest has yet to find a new daemon, and nothing will be mounted
	}
	return err
}

// withCovers adds the covers and private volumes to an instance from [mapMounts].
func (s *Sandbox) withCovers(mapped Instance) (Instance, error) {
	mounts := s.config.Instance.shared()
	mapped.Mounts = slices.Clone(mapped.Mounts)
	for _, cover := range s.config.Covers {
		if !s.isMask(cover) { // by way of the workspace's idmapped mount, if it has one
			i := deepestMount(mounts, cover.Target)
			cover.Source = filepath.Join(mapped.Mounts[i].Source, strings.TrimPrefix(cover.Target, mounts[i].Target))
		}
		mapped.Mounts = append(mapped.Mounts, cover)
	}
	mapped.Volumes = slices.Concat(mapped.Volumes, s.config.privateVolumes())
	if slices.ContainsFunc(s.config.Covers, s.isMask) {
		return mapped, makeMasks(s.host.MaskFolder)
	}
	return mapped, nil
}

// confirmPins stops a started instance that was given something else for a
// pinned folder: another sandbox may swap in a link between our check and the
// engine's mount. So far only the guest has run.
func (s *Sandbox) confirmPins(ctx context.Context, backend Backend, guest *client.Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	for _, pin := range s.pins() {
		var err error
		if isFile := pin.ReadOnly && filepath.Base(pin.Source) == ".git" || slices.Contains(s.config.Shield.ReadOnly, pin.Source); !isFile {
			err = confirmMount(ctx, guest, pin)
		}
		if err == nil {
			err = checkSources([]Mount{pin})
		}
		if err != nil {
			defer s.link.drop()
			return errors.Join(err, backend.Stop(context.WithoutCancel(ctx), s.config.Instance.Key()))
		}
	}
	return nil
}

// coveredPath is a host path as it was when last looked at. It is nil if missing.
type coveredPath struct{ info fs.FileInfo }

// watchCovers warns, once, of each shielded path that the host has put in place
// since the start. The kernel drops a mount whose mount point is replaced.
func (s *Sandbox) watchCovers() {
	names := slices.Concat(s.config.Shield.Hidden, s.config.Shield.Private)
	for _, pin := range s.pins() {
		if pin.ReadOnly {
			names = append(names, pin.Source)
		}
	}
	for _, name := range names {
		now, _ := os.Lstat(name)
		before, known := s.confirmed.Swap(coveredKey(name), coveredPath{now})
		if known && now != nil && !os.SameFile(before.(coveredPath).info, now) {
			s.Notify(Progress{Kind: ProgressWarning, Text: fmt.Sprintf(
				"%s was made or replaced after the sandbox started, and is open to it until you run: sbx stop %s", name, s.config.Instance.Name)})
		}
	}
}

// coveredKey keeps these entries of [Sandbox.confirmed] apart from the workspaces'.
type coveredKey string
