package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

const (
	exitFailure       = 1
	exitCannotRun     = 125
	exitNotExecutable = 126
	exitNotFound      = 127
	exitCancelled     = 130
	exitClosedPipe    = 128 + int(syscall.SIGPIPE)
)

// exitStatus ends sbx with a code, when all there is to say has been said.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// report prints err, if the user needs to see it, and picks the exit code.
func (a *app) report(err error, fallback int) int {
	var status exitStatus
	var interrupted interrupt.Error
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	case errors.As(err, &interrupted):
		return interrupted.ExitCode()
	case errors.Is(err, syscall.EPIPE) && !errors.Is(err, api.ErrDisconnected):
		return exitClosedPipe
	}
	a.printError(err)
	switch {
	case api.HasCode(err, api.CodeCommandNotFound):
		return exitNotFound
	case api.HasCode(err, api.CodeNotExecutable):
		return exitNotExecutable
	}
	return fallback
}

func (a *app) printError(err error) {
	fmt.Fprintln(a.stderr, "Error: "+plaintext.Block(strings.TrimRight(err.Error(), "\r\n")))
	if next := cmp.Or(hint.Of(err), hint.ForCause(err)); next != "" {
		fmt.Fprintln(a.stderr, "Hint: "+plaintext.Block(next))
	}
}
