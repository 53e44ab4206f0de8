package docker

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

// CheckRuntime refuses a container runtime that the engine does not have.
func (b *Backend) CheckRuntime(_ context.Context, name string) error {
	// An engine runs any containerd shim on its PATH, and lists none of them.
	if slices.Contains(b.runtimes, name) || strings.HasPrefix(name, "io.containerd.") {
		return nil
	}
	return hint.With(fmt.Errorf("the Docker engine at %s has no runtime %.80q", b.engine.Address, name),
		`choose one of %s, or install it and add it to "runtimes" in the engine's daemon.json`, strings.Join(b.runtimes, ", "))
}
