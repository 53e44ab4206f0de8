// Package fetch runs the programs that print secrets, and remembers their
// answers for a while.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	maxOutput = 64 << 10
	// pipePatience bounds the wait for a helper that a program leaves holding its output.
	pipePatience = 500 * time.Millisecond
)

// Program is one run of a command line, with nothing inherited.
type Program struct {
	Args    []string
	Env     []string
	Folder  string
	Timeout time.Duration
}

// Run returns what the program printed. The error holds none of that, and no
// argument.
func (p Program) Run(ctx context.Context) (stdout, stderr []byte, err error) {
	path, err := p.locate()
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(p.Timeout, func() { cancel(fmt.Errorf("it did not finish in %s", p.Timeout)) })
	defer timer.Stop()

	out := &capped{overflow: func() { cancel(fmt.Errorf("it printed more than %d KiB", maxOutput>>10)) }}
	complaints := &capped{overflow: func() {}}
	cmd := exec.CommandContext(ctx, path, p.Args[1:]...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = append([]string{}, p.Env...), p.Folder, out, complaints
	// A session of its own has no terminal to prompt on, and is one group to kill.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipePatience

	var exit *exec.ExitError
	switch err = cmd.Run(); {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, exec.ErrWaitDelay):
		err = nil
	case errors.As(err, &exit):
		err = fmt.Errorf("it ended with %s", exit.ProcessState)
	}
	return out.data, complaints.data, err
}

// locate searches the program's own PATH, where [exec.LookPath] would search ours.
func (p Program) locate() (string, error) {
	if filepath.IsAbs(p.Args[0]) {
		return p.Args[0], nil
	}
	for _, folder := range filepath.SplitList(Getenv(p.Env, "PATH")) {
		if !filepath.IsAbs(folder) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(folder, p.Args[0])); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("the program %s is not on the PATH that was kept with the secret", p.Args[0])
}

// Getenv returns a variable's last value in a list of NAME=value.
func Getenv(env []string, name string) (value string) {
	for _, entry := range env {
		if rest, found := strings.CutPrefix(entry, name+"="); found {
			value = rest
		}
	}
	return value
}

// capped keeps the start of a stream.
type capped struct {
	data     []byte
	overflow func()
}

func (c *capped) Write(p []byte) (int, error) {
	room := maxOutput - len(c.data)
	if len(p) > room {
		c.overflow()
	}
	c.data = append(c.data, p[:min(room, len(p))]...)
	return len(p), nil
}
