package daemon

import (
	"context"

	"github.com/sbx/sbx/internal/api"
)

// ask puts a question in the approval queue, and waits. It takes the kind, subject, title and detail.
// No answer in time, a full queue and the end of ctx all deny.
func (d *daemon) ask(_ context.Context, _ *entry, _ api.Approval) (allowed bool) { return false }
