package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/sandbox"
)

// rememberTimeout bounds the turn in which an agent writes its notes.
const rememberTimeout = 5 * time.Minute

func takesNotes(stores []memory.Attachment) bool {
	return slices.ContainsFunc(stores, func(attached memory.Attachment) bool { return attached.Mode != memory.ReadOnly })
}

// checkNoteFlags refuses what would have no effect on a sandbox with these stores.
func (o runOptions) checkNoteFlags(stores []memory.Attachment) error {
	switch {
	case takesNotes(stores):
		return nil
	case o.remember:
		return hint.With(errors.New("--remember needs a memory store that takes notes"), "leave it out, or create a sandbox with --memory-store NAME:review")
	case o.conversation != "":
		return hint.With(errors.New("--conversation groups notes, and the sandbox has no memory store that takes any"),
			"leave it out, or create a sandbox with --memory-store NAME:review")
	}
	return nil
}

// finishRun sees to the notes of an agent that has ended. It never changes the run's outcome.
func (a *app) finishRun(ctx context.Context, box api.Sandbox, launch api.ProcessRequest, remember bool, outcome error) {
	const killedBySignal = 128
	status, exited := errors.AsType[exitStatus](outcome)
	ended := outcome == nil || exited && status != protocol.ExitTimedOut && status < killedBySignal
	if isLeftRunning(outcome) || !takesNotes(box.Memory) || ctx.Err() != nil {
		return
	}
	if ended && remember {
		if err := a.askToRemember(ctx, box, launch); api.HasCode(err, api.CodeUnsupported) {
			a.note("%v", err)
		} else if err != nil && ctx.Err() == nil {
			a.warn("the agent did not write down what it learnt: %v", err)
		}
	}
	a.nameWaitingNotes(ctx, box)
}

// askToRemember keeps the agent's answer out of the run's own output.
func (a *app) askToRemember(ctx context.Context, box api.Sandbox, launch api.ProcessRequest) error {
	process, err := a.daemon().StartProcess(ctx, box.ID, api.ProcessRequest{Agent: true, Remember: true, Env: launch.Env, Dir: launch.Dir, Timeout: rememberTimeout})
	if err != nil {
		return err
	}
	return a.showProgress(false, func(report func(sandbox.Progress)) error {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Asking " + box.Agent + " to write down what it learnt"})
		last := new(lastBytes)
		dial := func(ctx context.Context) (io.ReadWriteCloser, error) { return a.runningDaemon().Attach(ctx, process) }
		code, err := stream.Session{Dial: dial, Stdout: last, Stderr: last}.Run(ctx)
		if err == nil && code != 0 {
			err = fmt.Errorf("it exited with code %d: %s", code, plaintext.Line(string(*last)))
		}
		return err
	})
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (l *lastBytes) Write(p []byte) (int, error) {
	const kept = 300
	*l = append(*l, p...)
	*l = slices.Clone((*l)[max(0, len(*l)-kept):])
	return len(p), nil
}

func (a *app) nameWaitingNotes(ctx context.Context, box api.Sandbox) {
	// Asking also has the daemon take in the run's last notes.
	waiting, _ := a.runningDaemon().PendingMemory(ctx, "", memory.Filter{Sandbox: box.Name}) // they wait whether or not they are named
	if len(waiting) > 0 {
		a.note("changes to %d of the notes wait for your review: sbx memory diff --sandbox %s", len(waiting), box.Name)
	}
}
