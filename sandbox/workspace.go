package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

// confirmMount checks, without writing anything, that the engine mounted this
// host's folder and not another of the same name.
func confirmMount(ctx context.Context, guest *client.Client, mount Mount) error {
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

// confirmMounts looks inside only for a folder that it has not yet seen there.
// After that, the folder's identity on the host tells whether it was replaced.
func (s *Sandbox) confirmMounts(ctx context.Context, guest *client.Client) error {
	for _, mount := range s.config.Instance.shared() {
		now, err := os.Stat(mount.Source)
		if err != nil || !now.IsDir() {
			continue // a workspace that is gone must not lock the user out of the rest
		}
		if confirmed, found := s.confirmed.Load(mount.Source); !found {
			err = confirmMount(ctx, guest, mount)
		} else if !os.SameFile(confirmed.(os.FileInfo), now) {
			err = fmt.Errorf("workspace %s: %w", mount.Source, ErrMountUnseen)
		}
		if err != nil {
			return err
		}
		s.confirmed.Store(mount.Source, now)
	}
	return nil
}

// checkWorkspaces refuses to work in a folder that the user has since moved or
// deleted to put another in its place, as a fresh clone does.
func (s *Sandbox) checkWorkspaces(ctx context.Context, guest *client.Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	err := s.confirmMounts(ctx, guest)
	if errors.Is(err, ErrMountUnseen) || errors.Is(err, os.ErrNotExist) {
		name := s.config.Instance.Name
		return hint.With(fmt.Errorf("a workspace was replaced after sandbox %s started, and it still has the old folder", name),
			"run `sbx stop %s`; its next start mounts the new one", name)
	}
	return err
}

// worktreeNotice says what else to share if the workspace is a linked git
// worktree or a submodule, whose repository lies elsewhere.
func worktreeNotice(mounts []Mount) string {
	if len(mounts) == 0 {
		return ""
	}
	root, err := os.OpenRoot(mounts[0].Source)
	if err != nil {
		return ""
	}
	defer root.Close()
	file, err := openPlain(root, ".git", os.O_RDONLY, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, 8<<10))
	repository, isLink := strings.CutPrefix(strings.TrimSpace(string(content)), "gitdir: ")
	if !filepath.IsAbs(repository) {
		repository = filepath.Join(mounts[0].Source, repository)
	}
	if filepath.Base(filepath.Dir(repository)) == "worktrees" {
		repository = filepath.Dir(filepath.Dir(repository))
	}
	if !isLink || slices.ContainsFunc(mounts, func(m Mount) bool { return within(m.Target, repository) }) {
		return ""
	}
	return "git will not work inside, because this checkout's repository lies outside the workspace; to share that too, add this path after the workspace's: " +
		plaintext.ShellWords(repository)
}
