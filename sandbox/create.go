package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

// Create makes the instance, applies the plan in its stages and leaves the
// sandbox running. It passes the finished configuration to save; until that
// succeeds, a failure puts the workspace's files back. After any failure, call
// [Sandbox.Remove].
func (s *Sandbox) Create(ctx context.Context, report func(Progress), save func(Config) error) (err error) {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	backup := newWorkspaceBackup(s.config, s.host.BackupFolder)
	if err := backup.survey(); err != nil {
		return err
	}
	guest, err := s.provision(ctx, report)
	if err != nil {
		return err
	}
	if err := s.writeInstructions(ctx, guest); err != nil {
		return err
	}
	if err := s.writeSetupFiles(ctx, guest); err != nil {
		return err
	}
	if err := backup.save(report); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.link.drop() // no write may follow the restoring
			err = errors.Join(err, backup.restore())
		}
	}()
	if err := writeKitFiles(ctx, guest, "files/workspace", s.config.Workspace(), s.config.Plan.WorkspaceFiles); err != nil {
		return err
	}
	if err := s.runStartup(ctx, guest); err != nil {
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
	guest, err := s.provision(ctx, report)
	if err != nil {
		return err
	}
	report(Progress{Kind: ProgressStep, Text: "Saving " + reference})
	if err := guest.Setup(ctx, s.guestSetup(nil)); err != nil {
		return err
	}
	if err := backend.Stop(ctx, s.config.Instance.ID); err != nil {
		return err
	}
	return images.Commit(ctx, s.config.Instance.ID, reference, config)
}

// provision takes a new instance as far as the end of the install steps.
func (s *Sandbox) provision(ctx context.Context, report func(Progress)) (*client.Client, error) {
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return nil, err
	}
	guest, err := s.launchAsOwner(ctx, backend, report)
	if err != nil {
		return nil, err
	}
	if hello := guest.Hello(); !hello.Capture {
		report(Progress{Kind: ProgressWarning, Text: "only programs that honour HTTPS_PROXY can reach the network here, because connections cannot be captured: " + hello.CaptureError})
	}
	if err := s.setUp(ctx, guest); err != nil {
		return nil, err
	}
	if err := writeKitFiles(ctx, guest, "files/home", protocol.AgentHome, s.config.Plan.HomeFiles); err != nil {
		return nil, err
	}
	return guest, s.install(ctx, guest, report)
}

func (s *Sandbox) launchAsOwner(ctx context.Context, backend Backend, report func(Progress)) (*client.Client, error) {
	instance := s.config.Instance
	s.config.Owner = chooseOwner(backend.Engine().Ownership, len(instance.Mounts) > 0, os.Geteuid(), os.Getegid())
	reason := "the engine is rootless"
	guest, err := s.launch(ctx, backend)
	if s.config.Owner.Method == OwnerByIDMap && (errors.Is(err, errNoIDMap) || errors.Is(err, ErrMountUnseen)) {
		reason = "the engine cannot see an idmapped mount of the workspace"
		if errors.Is(err, errNoIDMap) {
			reason = "you are root, and there is " + err.Error()
		}
		s.link.drop()
		if err := errors.Join(backend.Remove(ctx, instance.ID), releaseMounts(instance.ID)); err != nil {
			return nil, err
		}
		s.config.Owner = rootOwner
		guest, err = s.launch(ctx, backend)
	}
	if errors.Is(err, ErrMountUnseen) {
		return nil, hint.With(err, "use an engine on this machine, or share the folder with the engine's machine under the same path (in Docker Desktop: Settings, Resources, File sharing)")
	}
	if errors.Is(err, errSilent) && instance.SocketFolder != "" {
		return nil, hint.With(err, "an engine in a VM cannot use this host's sockets; run: sbx settings set sandbox.transport relay")
	}
	if err == nil && s.config.Owner == rootOwner {
		report(Progress{Kind: ProgressNotice, Text: "the user agent has UID 0 in this sandbox, so that new files belong to you: " + reason})
	}
	return guest, err
}

func (s *Sandbox) launch(ctx context.Context, backend Backend) (*client.Client, error) {
	instance, err := mapMounts(s.config.Instance, s.config.Owner)
	if err != nil {
		return nil, err
	}
	if err := backend.Create(ctx, instance); err != nil {
		return nil, err
	}
	guest, err := s.startInstance(ctx, backend, instance)
	if err != nil {
		return nil, err
	}
	for _, mount := range s.config.Instance.Mounts {
		if err := confirmMount(ctx, guest, mount); err != nil {
			return nil, err
		}
	}
	return guest, nil
}

// confirmMount checks, without writing anything, that the engine mounted this
// host's folder and not one of the same name on a machine of its own.
func confirmMount(ctx context.Context, guest *client.Client, mount Mount) error {
	if info, err := os.Stat(mount.Source); err != nil || !info.IsDir() {
		return err
	}
	const attempts = 20 // the folder may be changing, and file sharing caches
	for range attempts {
		inside, err := guest.Folder(ctx, mount.Target)
		if err != nil {
			return fmt.Errorf("read workspace %s inside the sandbox: %w", mount.Target, err)
		}
		outside, err := protocol.ReadFolder(mount.Source)
		if err != nil {
			return fmt.Errorf("read workspace %s: %w", mount.Source, err)
		}
		if inside.ModTime.Unix() == outside.ModTime.Unix() && slices.Equal(inside.Names, outside.Names) {
			return nil
		}
		if !sleep(ctx, 100*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return fmt.Errorf("workspace %s: %w: it has other contents at that path", mount.Source, ErrMountUnseen)
}

func (s *Sandbox) guestSetup(certificates []byte) protocol.Setup {
	setup := protocol.Setup{UID: s.config.Owner.UID, GID: s.config.Owner.GID, Certificates: certificates}
	for _, mount := range s.config.Instance.Mounts {
		setup.Mounts = append(setup.Mounts, mount.Target)
	}
	for _, volume := range s.config.Instance.Volumes {
		setup.Volumes = append(setup.Volumes, protocol.Volume{Path: path.Clean(volume.Path), Mode: volume.Mode})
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
