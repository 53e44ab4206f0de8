package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stream"
)

// Git is what a sandbox takes over from the user's git.
type Git struct {
	// Name and Email are the author of commits, unless something inside says otherwise.
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
	// Base is the commit that the workspace was on at creation, if any.
	Base string `json:"base,omitempty"`
}

// systemGitConfig gives way to a kit's ~/.gitconfig, and survives its rewriting.
const (
	systemGitConfig   = "/etc/gitconfig"
	maxGitConfigBytes = 1 << 20
)

// withGit runs the install steps with the user's identity and the clone in
// place. Where one of the steps has to bring git, the clone follows them.
func (s *Sandbox) withGit(ctx context.Context, guest *client.Client, report func(Progress), install func() error) error {
	if err := s.writeGitIdentity(ctx, guest); err != nil {
		return fmt.Errorf("set your git name and e-mail in %s: %w", systemGitConfig, err)
	}
	if s.previous != nil || s.contents.Saved != nil || ClonePath(s.config.Instance.Mounts) == "" {
		return install()
	}
	if err := s.clone(ctx, guest, report); err == nil {
		return install()
	} else if !errors.Is(err, ErrCommandNotFound) {
		return err
	}
	if err := install(); err != nil {
		return err
	}
	err := s.clone(ctx, guest, report)
	if errors.Is(err, ErrCommandNotFound) {
		return hint.With(err, "--clone needs git inside the sandbox; use a template that has it, or a kit that installs it")
	}
	return err
}

func (s *Sandbox) writeGitIdentity(ctx context.Context, guest *client.Client) error {
	nameless := s.config.Git.Name+s.config.Git.Email == ""
	if nameless && s.contents.Saved == nil || s.installed || mounted(s.config, systemGitConfig) {
		return nil
	}
	existing, err := guest.ReadFile(ctx, systemGitConfig, maxGitConfigBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	content := withIdentity(string(existing), s.config.Git)
	if nameless && content == string(existing) { // saved files may name whoever saved them
		return nil
	}
	return guest.WriteFiles(ctx, []protocol.File{{Path: systemGitConfig, Content: []byte(content), Mode: 0o644, User: "0"}})
}

// withIdentity replaces the lines that an earlier call added.
func withIdentity(config string, git Git) string {
	const mark = " # set by sbx\n"
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ", "\r", " ", "\x00", "")
	var result strings.Builder
	for line := range strings.Lines(config) {
		if !strings.HasSuffix(line, mark) {
			result.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	for _, setting := range [][2]string{{"name", git.Name}, {"email", git.Email}} {
		if setting[1] != "" {
			fmt.Fprintf(&result, `[user] %s = "%s"%s`, setting[0], quote.Replace(setting[1]), mark)
		}
	}
	return result.String()
}

func (s *Sandbox) clone(ctx context.Context, guest *client.Client, report func(Progress)) (err error) {
	instance, workspace := s.config.Instance, s.config.Workspace()
	report(Progress{Kind: ProgressStep, Text: "Cloning " + instance.Mounts[0].Source})
	var shared []string
	for _, mount := range instance.Mounts {
		if name, inside := strings.CutPrefix(mount.Target, workspace+"/"); inside {
			shared = append(shared, name)
		}
	}
	s.config.Git.Base, err = checkout.Clone(s.agentShell(ctx, guest), CloneSource, shared)
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, "check the repository with `git fsck`; one that borrows objects from another needs `git repack -a -d` and no .git/objects/info/alternates")
	}
	if err != nil {
		return fmt.Errorf("clone %s: %w", instance.Mounts[0].Source, err)
	}
	return nil
}

func (s *Sandbox) agentShell(ctx context.Context, guest *client.Client) checkout.Shell {
	return func(command ...string) (output string, err error) {
		err = s.converse(ctx, guest, Process{Command: command, User: agentUser}, func(conn io.ReadWriteCloser) error {
			output, err = stream.Collect(ctx, conn)
			return err
		})
		return output, err
	}
}
