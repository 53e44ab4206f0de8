//go:build disable_grpc_modules

// Command sbx-storage reaches cloud storage for sbx, which carries and starts
// it. It serves its parent on descriptor 3, and ends when that closes.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"time"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/bucket/cloud"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/secret"
)

func main() {
	inherited := os.NewFile(3, "parent")
	parent, err := net.FileConn(inherited)
	if err != nil {
		fmt.Fprintln(os.Stderr, "sbx-storage is started by sbx, not by hand")
		os.Exit(2)
	}
	_ = inherited.Close()
	// Ctrl-C reaches both. The parent decides, so that uploads can be withdrawn.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	bucket.Serve(parent, open)
}

func open(ctx context.Context, location bucket.Location, silence time.Duration) (bucket.Store, error) {
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return nil, err
	}
	stored, err := settings.Load(h.SettingsFile(), settings.Overrides(os.Getenv))
	if err != nil {
		return nil, err
	}
	transport, err := upstream.NewTransport(stored, upstream.ReadVariables(os.Getenv), func(key secret.Key) (string, error) {
		return secret.Open(secret.Options{Folder: h.SecretsFolder()}).Get(key)
	})
	if err != nil {
		return nil, err
	}
	return cloud.Open(ctx, location, transport, silence)
}
