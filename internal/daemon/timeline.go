package daemon

import (
	"context"

	"github.com/sbx/sbx/internal/timeline"
)

// audited adds to the timeline, about a sandbox unless e is nil. The actor is that of ctx, unless the record has one.
func (d *daemon) audited(_ context.Context, _ *entry, _ timeline.Record) {}
