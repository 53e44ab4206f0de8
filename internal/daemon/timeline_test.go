package daemon

import (
	"path/filepath"
	"testing"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/timeline"
)

func TestAnApprovalStaysOnTheTimelineOfARemovedSandbox(t *testing.T) {
	d := &daemon{timeline: timeline.New(timeline.Options{
		Folder: filepath.Join(t.TempDir(), "timeline"), Wrote: func() {}, Failed: func(error) {},
		Retention: func() timeline.Retention { return timeline.Retention{} }, Secrets: func() ([]string, error) { return nil, nil },
	})}
	defer d.timeline.Close()
	d.auditAnswer(t.Context(), api.Approval{Kind: api.ApprovalMCP, Sandbox: "gone", SandboxID: "1"}, "its sandbox was removed")
	if err := d.timeline.Flush(); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"gone", "1"} {
		if err := d.checkAudited(t.Context(), name); err != nil {
			t.Errorf("%s has no record: %v", name, err)
		}
	}
}
