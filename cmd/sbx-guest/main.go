//go:build linux

// Command sbx-guest runs as PID 1 in a sandbox and serves the sbx daemon.
package main

import (
	"fmt"
	"os"

	"github.com/sbx/sbx/internal/guest"
)

func main() {
	if err := guest.Main(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "sbx-guest:", err)
		os.Exit(1)
	}
}
