package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/sbx/sbx/internal/cli/output"
)

const stopAllHelp = `Stop sandboxes and keep their files.

--all is the stop button. It cuts every sandbox's egress at once, denies the calls
that wait for approval, interrupts sessions, pauses schedules, and stops every
sandbox. Each stays cut off until you start it with sbx start or sbx run.`

func runStopAll(ctx context.Context, a *app, format output.Format) error {
	halted, err := a.daemon().StopAll(ctx)
	if err != nil {
		return err
	}
	if format.Structured() {
		err = format.Encode(a.stdout, halted)
	} else {
		err = results(a, halted.Stopped, func(name string) string { return "Sandbox " + name + " stopped" })
	}
	for _, id := range halted.PausedDeployments {
		a.note("deployment %s is paused; resume it with: sbx deployment resume %s", id, id)
	}
	if halted.MemoryChanges > 0 {
		a.note("changes to memory that still wait for you: %d; see them with: sbx policy approval ls", halted.MemoryChanges)
	}
	a.note("all egress is cut; bring a sandbox back with: sbx start SANDBOX")
	for _, name := range halted.Stopped { // nobody may have seen the agent exit
		a.nameHostRunChanges(ctx, name)
	}
	for _, name := range slices.Sorted(maps.Keys(halted.Failed)) {
		a.warn("sandbox %s is cut off, but could not be stopped: %s", name, halted.Failed[name])
		err = exitStatus(exitFailure)
	}
	return err
}
