package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// box is the name of a group's first sandbox.
const box = "bench"

// bench is one group's run. It has an SBX_HOME and so a daemon of its own.
type bench struct {
	options
	ctx                       context.Context
	scratch, state, workspace string
	missed                    error
	// environment goes with each command, and creation with each new sandbox.
	environment, creation []string
}

func measureGroup(ctx context.Context, o options, g group) (err error) {
	b := &bench{options: o, ctx: ctx}
	if b.binary, err = filepath.Abs(o.binary); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp("", "sbx-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	b.state, b.workspace = filepath.Join(b.scratch, "state"), filepath.Join(b.scratch, "workspace")
	if err := os.Mkdir(b.workspace, 0o755); err != nil {
		return err
	}
	if g.engine {
		defer func() {
			b.ctx = context.WithoutCancel(ctx)
			err = errors.Join(err, b.do("rm", "--all", "--force"), b.do("daemon", "stop"))
		}()
		if err := b.do("settings", "set", "secret.store", "file"); err != nil {
			return err
		}
	}
	err = g.measure(b)
	return errors.Join(err, b.missed)
}

// shrunk is a size or count after -shrink.
func (b *bench) shrunk(full int) int { return max(full/b.shrink, 1) }

func (b *bench) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(b.ctx, program, args...)
	command.Env = slices.Concat(os.Environ(), []string{"SBX_HOME=" + b.state, "SBX_TEMPLATE_SOURCE=local"}, b.environment)
	command.Dir = b.workspace
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	return command
}

func (b *bench) sbx(args ...string) *exec.Cmd    { return b.command(b.binary, args...) }
func (b *bench) docker(args ...string) *exec.Cmd { return b.command("docker", args...) }

// do runs sbx for its effect.
func (b *bench) do(args ...string) error {
	_, err := output(b.sbx(args...))
	return err
}

func (b *bench) create(name string, flags ...string) error {
	return b.do(slices.Concat([]string{"create", "shell", b.workspace, "--name", name, "--pull", "never"}, b.creation, flags)...)
}

type listed struct{ ID, Name, Status string }

func (b *bench) sandboxes(want int) ([]listed, error) {
	all, err := decode[[]listed](b.sbx("ls", "--json"))
	if err == nil && len(all) != want {
		err = fmt.Errorf("there are %d sandboxes, not %d", len(all), want)
	}
	return all, err
}

// createBox makes the only sandbox, and returns its container.
func (b *bench) createBox(flags ...string) (string, error) {
	if err := b.create(box, flags...); err != nil {
		return "", err
	}
	all, err := b.sandboxes(1)
	if err != nil {
		return "", err
	}
	return output(b.docker("ps", "--quiet", "--filter", "label=sbx.sandbox="+all[0].ID))
}

// output runs a command, and returns what it printed unless Stdout is set.
func output(command *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	if command.Stdout == nil {
		command.Stdout = &stdout
	}
	command.Stderr = &stderr
	if err := command.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, stderr.String())
	}
	return strings.TrimSpace(stdout.String()), nil
}

func decode[T any](command *exec.Cmd) (value T, err error) {
	text, err := output(command)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return value, fmt.Errorf("%s: %w", command, err)
	}
	return value, nil
}

// expect runs a command that must print exactly this.
func expect(command *exec.Cmd, want string) error {
	got, err := output(command)
	if err == nil && got != want {
		err = fmt.Errorf("%s printed %q, not %q", command, got, want)
	}
	return err
}
