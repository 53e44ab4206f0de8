package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/bucketmount"
	"github.com/sbx/sbx/internal/hint"
)

// syncDetailBytes bounds the diffs in an approval. Its list is always whole.
const syncDetailBytes = 256 << 10

// approveSync asks on the terminal or, without one, in the approval queue, once for each bucket.
func (a *app) approveSync(ctx context.Context, sandboxID string, mounts []*syncMount, pending int, o syncOptions) error {
	if !o.queue && (o.force || a.canAsk()) {
		return a.confirm(ctx, o.force, fmt.Sprintf("Write %s?", countChanges(pending)))
	}
	for _, m := range mounts {
		if m.pending() == 0 {
			continue
		}
		detail, err := m.describe(ctx)
		if err != nil {
			return err
		}
		a.note("waiting for approval to write %s to %s; find it with `sbx policy approval ls`, or use -f to write without asking", countChanges(m.pending()), m.Source)
		verdict, err := a.daemon().AskBucketWrite(ctx, sandboxID, m.Path, api.BucketWrite{Changes: m.pending(), Detail: detail})
		if err != nil {
			return err
		} else if !verdict.Allowed {
			return hint.With(fmt.Errorf("nothing was written: the write to %s was denied, or not answered in time", m.Source),
				"the changes are still in the sandbox; run this again, or raise the setting approval.timeout")
		}
	}
	return nil
}

func (m *syncMount) describe(ctx context.Context) (string, error) {
	var list, diffs strings.Builder
	shown := 0
	for _, change := range m.Changes {
		if change.Settled {
			continue
		}
		if list.WriteString(describeSyncChange(change)); shown == syncDiffs || diffs.Len() > syncDetailBytes {
			continue
		}
		diff, err := bucketmount.Diff(ctx, m.bucket, change)
		if err != nil {
			return "", err
		}
		diffs.WriteString(diff)
		shown++
	}
	if shown < m.pending() {
		fmt.Fprintf(&diffs, "Only the first %d changes have a diff.\n", shown)
	}
	return fmt.Sprintf("From %s to %s:\n%s%s", m.Path, m.Source, &list, &diffs), nil
}
