package daemon

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/sbx/sbx/internal/managed"
)

// limitHoldings closes, with a sandbox, the other ways to it and to its files:
// its session, its snapshots and its artifacts.
func (d *daemon) limitHoldings(r *http.Request, pattern string) error {
	parts := strings.Split(pattern, "/") // the method, v1, the kind, its wildcard, and so on
	if len(parts) < 4 {
		return nil
	}
	id := r.PathValue(strings.Trim(parts[3], "{}"))
	switch parts[2] {
	case "sessions":
		if len(parts) > 4 || r.Method != http.MethodGet {
			return d.limitScope(r.Context(), managed.SandboxName(id))
		}
	case "snapshots":
		return d.limitSnapshot(r.Context(), id)
	case "artifacts":
		return d.limitScope(r.Context(), id)
	}
	return nil
}

// limitSnapshot leaves a missing or damaged snapshot for the route to explain.
func (d *daemon) limitSnapshot(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	info, _ := d.snapshots.Find(name)
	if err := d.limitScope(ctx, info.SandboxID); err != nil {
		return fmt.Errorf("snapshot %s: %w", name, err)
	}
	return nil
}
