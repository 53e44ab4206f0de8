//go:build linux

// Command sbx-guest runs as PID 1 in a sandbox and serves the sbx daemon.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/guest"
	"github.com/sbx/sbx/internal/guest/protocol"
)

func main() {
	name, run := filepath.Base(os.Args[0]), guest.Main
	if slices.Contains([]string{filepath.Base(protocol.BrowserPath), "xdg-open", "www-browser", "sensible-browser"}, name) {
		run = guest.OpenPage
	}
	if name == filepath.Base(protocol.RuntimePath) {
		run = guest.RunRuntime
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
}
