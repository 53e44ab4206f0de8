package daemon

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

const resultsGuidance = "## Results\n\n" +
	"- `sbx-publish FILE` hands a finished file to the user under its base name. It outlives this sandbox.\n" +
	"- `sbx-checkpoint NAME` saves this sandbox's state, but none of the user's own folders, so that the user can go back to it.\n" +
	"- Both are limited in number and size. Using a name again replaces the earlier one.\n"

const noteAdvice = "Keep each note short and on one subject, with a first line that says what it is about. Update a note rather than repeat it, and write down no secret."

// guidance is what the agent's instructions say of this sandbox, whatever its kits.
func (d *daemon) guidance(ctx context.Context, e *entry) string {
	return workspaceGuidance(e.snapshot()) + "\n" + resultsGuidance + d.memoryGuidance(ctx, e)
}

func workspaceGuidance(record store.Sandbox) string {
	config, text := record.Config, "## Workspace\n\n"
	switch mounts := config.Instance.Mounts; {
	case sandbox.ClonePath(mounts) != "":
		text += "- The workspace is a private clone of the user's repository. Commit your work: the user fetches only commits.\n"
	case sandbox.HasWorkspace(mounts) && mounts[0].Sent:
		text += "- The workspace is a copy of the user's folder. Your changes stay here until the user copies them back.\n"
	case config.OwnsWorkspace():
		text += "- The workspace belongs to this sandbox, and goes with it. Publish what the user should keep.\n"
	case mounts[0].ReadOnly:
		text += "- The workspace is the user's real folder, and read-only.\n"
	default:
		text += "- The workspace is the user's real folder, so changes there reach their machine at once.\n"
	}
	if config.QuotaBytes > 0 {
		text += fmt.Sprintf("- Keep it under its quota of %s.\n", units.BytesSize(float64(config.QuotaBytes)))
	}
	for _, bucket := range record.Buckets {
		if bucket.ReadOnly {
			text += fmt.Sprintf("- %q is a read-only copy of a bucket.\n", bucket.Path)
		} else {
			text += fmt.Sprintf("- %q is a copy of a bucket. Your changes go back once the user has reviewed them.\n", bucket.Path)
		}
	}
	return text
}

func (d *daemon) memoryGuidance(ctx context.Context, e *entry) string {
	record := e.snapshot()
	if len(record.Memory) == 0 {
		return ""
	}
	text := "\n## Memory\n\nThese folders hold notes from earlier runs. Read those that bear on your task; they may be out of date.\n"
	if writesNotes(record.Memory) {
		text += noteAdvice + "\n"
	}
	if record.Remember {
		text += "Before you finish, write down there what a later run should know.\n"
	}
	for _, attached := range record.Memory {
		text += fmt.Sprintf("\n### %s\n\n%s\n\n%s\n", path.Join(protocol.MemoryFolder, attached.Store), describeMode(attached.Mode), d.index(ctx, e, attached))
	}
	return text
}

func describeMode(mode memory.Mode) string {
	return map[memory.Mode]string{
		memory.ReadOnly:  "You can only read it.",
		memory.Review:    "You may change it. The user reviews your changes before others see them.",
		memory.ReadWrite: "You may change it, and others see that at once.",
		memory.WriteOnly: "You may add notes. Those of other runs are not shown.",
	}[mode]
}

func (d *daemon) index(ctx context.Context, e *entry, attached memory.Attachment) (index string) {
	db, err := d.notes.open(ctx)
	if err == nil {
		index, err = db.Index(ctx, memory.Copy{Attachment: attached, SandboxID: e.id, Sandbox: e.name})
	}
	if err != nil {
		d.log.Warn("cannot list a memory store", "store", attached.Store, "error", err)
	}
	return strings.TrimSpace(index)
}
