package daemon

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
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
	record, text := e.snapshot(), resultsGuidance
	if quota := record.Config.QuotaBytes; quota > 0 {
		text += fmt.Sprintf("- Keep the workspace under its quota of %s.\n", units.BytesSize(float64(quota)))
	}
	for _, bucket := range record.Buckets {
		if bucket.ReadOnly {
			text += fmt.Sprintf("- %q is a read-only copy of a bucket.\n", bucket.Path)
		} else {
			text += fmt.Sprintf("- %q is a copy of a bucket. Your changes go back once the user has reviewed them.\n", bucket.Path)
		}
	}
	if len(record.Memory) > 0 {
		text += "\n## Memory\n\nThese folders hold notes from earlier runs. Read those that bear on your task; they may be out of date.\n"
	}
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

func newRunID() string { return time.Now().UTC().Format("20060102-150405-") + uuid.NewString()[:4] }

// beginRun closes the group of notes that the last run wrote, and brings the
// folders and the index up to date for the next.
func (d *daemon) beginRun(ctx context.Context, e *entry, conversation string) error {
	if !hasStore(e, "") {
		return nil
	}
	if conversation == "" {
		conversation = newRunID()
	} else if err := memory.CheckLabel(conversation); err != nil {
		return invalid(fmt.Errorf("--conversation: %w", err))
	}
	if err := e.box.Start(ctx); err != nil {
		return err
	}
	d.exchangeNotes(ctx, e)
	if err := e.box.RefreshInstructions(ctx); err != nil {
		e.box.Notify(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: "the index of the notes is out of date: " + err.Error()})
	}
	return d.update(ctx, e, nil, func(record *store.Sandbox) { record.Run = conversation })
}

func errNowhereToRemember() error {
	return refuse(api.CodeInvalid, "create the sandbox with --memory-store NAME:review, or with rw or write-only", "--remember needs a memory store that takes notes")
}

// rememberArguments makes an agent add one headless turn to its last conversation.
func rememberArguments(record store.Sandbox) ([]string, error) {
	var folders []string
	for _, attached := range record.Memory {
		if attached.Mode != memory.ReadOnly {
			folders = append(folders, path.Join(protocol.MemoryFolder, attached.Store))
		}
	}
	if len(folders) == 0 {
		return nil, errNowhereToRemember()
	}
	prompt := "This run is ending. Write down what you learnt that would help a later run, as Markdown notes in " + strings.Join(folders, " or ") + ". " +
		noteAdvice + " If there is nothing to keep, write nothing. Change no other file."
	switch program := append(record.Config.AgentCommand(false, nil), "")[0]; path.Base(program) {
	case "claude":
		return []string{"--continue", "-p", prompt}, nil
	case "codex":
		return []string{"exec", "--skip-git-repo-check", "resume", "--last", prompt}, nil
	}
	return nil, refuse(api.CodeUnsupported, "", "sbx cannot continue a conversation of %s, so only its instructions ask it to write notes", record.Config.Plan.Agent)
}
