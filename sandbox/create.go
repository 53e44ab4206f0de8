package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/kit"
)

// stages is the part of a plan that a new instance has yet to receive.
type stages struct {
	homeFiles, workspaceFiles []kit.File
	install                   []kit.InstallStep
}

func wholePlan(plan *kit.Plan) stages {
	return stages{homeFiles: plan.HomeFiles, workspaceFiles: plan.WorkspaceFiles, install: plan.Install}
}

// Create makes the instance, applies the plan in its stages and leaves the
// sandbox running. It passes the finished configuration to save; until that
// succeeds, a failure puts the workspace's files back. After any failure, call
// [Sandbox.Remove].
func (s *Sandbox) Create(ctx context.Context, report func(Progress), save func(Config) error) error {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	return s.apply(ctx, wholePlan(s.config.Plan), report, save)
}

func (s *Sandbox) apply(ctx context.Context, todo stages, report func(Progress), save func(Config) error) (err error) {
	saved := newBackup(s.config.Instance.shared(), s.host.BackupFolder)
	defer func() {
		if err != nil {
			s.link.drop() // no write may follow the restoring
			err = errors.Join(err, saved.restore())
		}
	}()
	homeFiles := staticFiles("files/home", protocol.AgentHome, todo.homeFiles)
	if err := saved.protect(homeFiles, report); err != nil {
		return err
	}
	guest, err := s.provision(ctx, homeFiles, todo.install, report)
	if err != nil {
		return err
	}
	// A step may have added a CA, sudo or a JDK, or files that the agent must share.
	if len(todo.install) > 0 || s.config.Accounts.RunAs != "" {
		if err := s.setUp(ctx, guest); err != nil {
			return err
		}
	}
	if err := s.writeInstructions(ctx, guest); err != nil {
		return err
	}
	files := slices.Concat(s.config.setupFiles(), staticFiles("files/workspace", s.config.Workspace(), todo.workspaceFiles))
	if err := saved.protect(files, report); err != nil {
		return err
	}
	if err := writeFiles(ctx, guest, files); err != nil {
		return err
	}
	if err := s.startServices(ctx, guest, s.previous == nil, report); err != nil {
		return err
	}
	if err := s.keep(ctx); err != nil {
		return err
	}
	if err := s.runStartup(ctx, guest); err != nil {
		return err
	}
	if err := s.publishAtStart(s.previous == nil); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return save(s.config)
}

// Bake runs the plan's install steps in a new instance, and stores the result
// as an image that trusts none of the host's CAs. Call [Sandbox.Remove] after it.
func (s *Sandbox) Bake(ctx context.Context, reference string, config ImageConfig, report func(Progress)) error {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return err
	}
	images, ok := backend.(ImageStore)
	if !ok {
		return errors.New("this back end cannot store images")
	}
	guest, err := s.provision(ctx, nil, s.config.Plan.Install, report)
	if err != nil {
		return err
	}
	report(Progress{Kind: ProgressStep, Text: "Saving " + reference})
	if err := guest.Setup(ctx, s.guestSetup(nil)); err != nil {
		return err
	}
	if err := backend.Stop(ctx, s.config.Instance.Key()); err != nil {
		return err
	}
	return images.Commit(ctx, s.config.Instance.Key(), reference, config)
}

// provision takes a new instance as far as the end of the install steps.
func (s *Sandbox) provision(ctx context.Context, homeFiles []kitFile, install []kit.InstallStep, report func(Progress)) (*client.Client, error) {
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return nil, err
	}
	guest, err := s.launchNew(ctx, backend, report)
	if err != nil {
		return nil, err
	}
	if hello := guest.Hello(); !hello.Capture {
		report(Progress{Kind: ProgressWarning, Text: "only programs that honour HTTPS_PROXY can reach the network here, because connections cannot be captured: " + hello.CaptureError})
	}
	if err := s.restoreFiles(ctx, guest, report); err != nil {
		return nil, err
	}
	if err := s.setUp(ctx, guest); err != nil {
		return nil, err
	}
	if err := s.placeEntries(ctx, backend, guest, report); err != nil {
		return nil, err
	}
	if err := writeFiles(ctx, guest, homeFiles); err != nil {
		return nil, err
	}
	if err := s.startInnerEngine(ctx, guest, s.previous == nil, report); err != nil {
		return nil, err
	}
	steps := func() error { return s.install(ctx, guest, install, report) }
	if s.aroundInstall != nil {
		return guest, s.withGit(ctx, guest, report, func() error { return s.aroundInstall(ctx, guest, steps) })
	}
	return guest, s.withGit(ctx, guest, report, steps)
}

func (s *Sandbox) guestSetup(certificates []byte) protocol.Setup {
	setup := protocol.Setup{UID: s.config.Owner.UID, GID: s.config.Owner.GID, Certificates: certificates, Accounts: s.config.Accounts, Workspace: s.config.Workspace()}
	for _, mount := range s.config.Instance.shared() {
		setup.Mounts = append(setup.Mounts, mount.Target)
	}
	for _, volume := range slices.Concat(s.config.Instance.Volumes, s.config.privateVolumes()) {
		if volume.ReadOnly {
			setup.Mounts = append(setup.Mounts, volume.Path)
			continue
		}
		setup.Volumes = append(setup.Volumes, protocol.Volume{Path: path.Clean(volume.Path), Mode: volume.Mode, Tmpfs: volume.Tmpfs})
	}
	return setup
}

func (s *Sandbox) setUp(ctx context.Context, guest *client.Client) error {
	certificates, err := s.host.Certificates()
	if err != nil {
		return err
	}
	if err := guest.Setup(ctx, s.guestSetup(slices.Concat(s.host.ProxyCA, certificates))); err != nil {
		return fmt.Errorf("prepare the sandbox: %w", err)
	}
	return nil
}
