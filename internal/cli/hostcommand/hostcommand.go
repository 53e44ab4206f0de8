// Package hostcommand runs an environment's lifecycle commands, once the user has approved them.
package hostcommand

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/envfile"
)

// grace is the time between SIGTERM and SIGKILL.
const grace = 2 * time.Second

// Run gives a command this process's variables and more. It has no input, and
// all that it prints goes to output.
func Run(ctx context.Context, command envfile.Command, variables []string, output io.Writer) error {
	if _, err := os.Stat(command.Workdir); err != nil { // starting would blame the shell
		return fmt.Errorf("its workdir: %w", err)
	}
	if command.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, command.Timeout, fmt.Errorf("it did not finish in %s", command.Timeout))
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "--", command.Command)
	cmd.Dir, cmd.Stdout, cmd.Stderr = command.Workdir, output, output
	cmd.Env = append(cmd.Environ(), variables...)
	// A session of its own is one group to kill, and has no terminal to hang on.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = grace

	var exit *exec.ExitError
	switch err := cmd.Run(); {
	case ctx.Err() != nil:
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the group may be empty by now
		}
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrWaitDelay):
		return nil
	case errors.As(err, &exit):
		return fmt.Errorf("it ended with %s", exit.ProcessState)
	default:
		return err
	}
}
