// Command sbx runs coding agents in sandboxes.
package main

import (
	"os"

	"github.com/sbx/sbx/internal/cli"
	"github.com/sbx/sbx/internal/daemon"
)

func main() {
	os.Exit(cli.Main(cli.Daemon{Run: daemon.Run, ErrAlreadyRunning: daemon.ErrAlreadyRunning}))
}
