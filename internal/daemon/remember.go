package daemon

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/sandbox"
)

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

// checkRememberable keeps the last turn from starting a sandbox again whose stop ended the agent.
func checkRememberable(ctx context.Context, e *entry) error {
	return e.withState(ctx, func(running bool) error {
		if !running {
			return refuse(api.CodeFailed, "", "sandbox '%s' has been stopped", e.name)
		}
		return nil
	})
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
