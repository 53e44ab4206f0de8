package safegit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

// download runs clone or fetch, with the user's configuration.
func (c cloner) download(ctx context.Context, dir, name string, args ...string) error {
	options := []string{
		"-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=300",
		name, "--quiet", "--no-recurse-submodules",
	}
	if filepath.IsAbs(c.URL) || strings.HasPrefix(c.URL, "file:") {
		// The serving side reads that repository's configuration, so it gets no protocol.
		options = append(options, "--upload-pack=GIT_ALLOW_PROTOCOL=none git upload-pack")
	}
	command := prepare(ctx, append(options, args...))
	command.Dir = dir
	command.Env = append(command.Env, "GIT_ALLOW_PROTOCOL=file:http:https:ssh", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never", "GIT_DEFAULT_REF_FORMAT=files")
	_, err := run(command)
	if err != nil && hint.Of(err) == "" {
		return explain(err)
	}
	return err
}

// offline runs a command in the new clone, with no configuration but the clone's own.
func (c cloner) offline(ctx context.Context, args ...string) (string, error) {
	command := prepare(ctx, args)
	command.Dir = c.folder
	command.Env = slices.Concat(variables, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_DIR=" + filepath.Join(c.folder, ".git"),
	})
	return run(command)
}

func run(command *exec.Cmd) (string, error) {
	// In a session of its own, ssh has no terminal to prompt on, and ends with git.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	var output bytes.Buffer
	var complaint tail
	command.Stdout, command.Stderr = &output, &complaint
	switch err := command.Run(); {
	// A credential cache or a shared SSH connection may keep the pipes open.
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return strings.TrimSuffix(output.String(), "\n"), nil
	case errors.Is(err, exec.ErrNotFound):
		return "", hint.With(err, "install git on this machine")
	case len(complaint) == 0:
		return "", fmt.Errorf("git: %w", err)
	}
	// The user's insteadOf may have put a login into the address.
	text := webLogin().ReplaceAllString(strings.Join(strings.Fields(string(complaint)), " "), "${1}")
	return "", errors.New("git says: " + plaintext.Line(text))
}

// tail keeps the last lines of what a server may make endless.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const maxBytes = 2000
	if *t = append(*t, p...); len(*t) > maxBytes {
		_, *t, _ = bytes.Cut((*t)[len(*t)-maxBytes:], []byte("\n"))
	}
	return len(p), nil
}

// explain goes by git's words, since its exit status is the same for every cause.
func explain(err error) error {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(strings.ToLower(err.Error()), phrase) })
	}
	switch {
	case hint.ForCause(err) != "":
		return err
	case says("host key verification failed"):
		return hint.With(fmt.Errorf("the server's SSH key is not known, or has changed; %w", err), "connect to it once with ssh, and check the key")
	case says("authentication failed", "could not read username", "could not read password", "unable to get password", "permission denied (", "error: 401", "error: 403"):
		return hint.With(fmt.Errorf("the server refused the login, or git has none for it; %w", err),
			"check the address, and set up a credential helper or an SSH agent, so that git ls-remote reads it without asking")
	case says("' not found", "repository not found", "does not exist", "does not appear to be a git repository"):
		return hint.With(fmt.Errorf("there is no such repository; %w", err), "check the address; a server also says this of a private repository that you may not read")
	}
	return hint.With(err, "check the address, the network and git's proxy settings; git ls-remote tries the same without sbx")
}
