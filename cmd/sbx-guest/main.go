//go:build linux

// Command sbx-guest runs as PID 1 in a sandbox and serves the sbx daemon.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx/sbx/internal/guest"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func main() {
	name, run := filepath.Base(os.Args[0]), guest.Main
	switch name {
	case filepath.Base(protocol.BrowserPath), "xdg-open", "www-browser", "sensible-browser":
		run = guest.OpenPage
	case filepath.Base(protocol.RuntimePath):
		run = guest.RunRuntime
	case filepath.Base(protocol.PublishPath):
		run = guest.Publish
	case filepath.Base(protocol.CheckpointPath):
		run = guest.Checkpoint
	case filepath.Base(protocol.SudoPath):
		run = guest.Sudo
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
}
