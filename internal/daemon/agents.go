package daemon

import (
	"context"
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/sandbox"
)

// agentToResume picks the running agent that a terminal attaches to. With no
// ID a new one must start, and the notice then names those that also run.
func agentToResume(ctx context.Context, e *entry, request api.ProcessRequest, env []string) (id string, notices []sandbox.Progress, err error) {
	if err := e.box.Start(ctx); err != nil {
		return "", nil, err
	}
	agents, err := e.box.Labelled(ctx, agentLabel)
	agents = slices.DeleteFunc(agents, func(p sandbox.ProcessState) bool { return p.Exited || !p.Terminal })
	if len(agents) == 0 {
		return "", nil, err
	}
	notice := func(kind sandbox.ProgressKind, format string) []sandbox.Progress {
		return []sandbox.Progress{{Kind: kind, Text: fmt.Sprintf(format, e.name)}}
	}
	needsNew := len(request.Command) > 0 || request.Dir != "" || request.Timeout > 0 || slices.ContainsFunc(env, needsNewProcess)
	alone := slices.IndexFunc(agents, func(p sandbox.ProcessState) bool { return !p.Attached })
	attached := slices.IndexFunc(agents, func(p sandbox.ProcessState) bool { return p.Attached })
	switch {
	case needsNew && request.TakeOver:
		return "", nil, refuse(api.CodeInvalid, "drop --take-over to start another agent with them",
			"an agent that is already running cannot be given -e, -w, --timeout or arguments")
	case request.TakeOver:
		return agents[max(attached, 0)].ID, nil, nil
	case alone < 0:
		return "", notice(sandbox.ProgressNotice,
			"another terminal has an agent here, so this one gets its own; to move that one here instead, run: sbx run --name %s --take-over"), nil
	case needsNew:
		return "", notice(sandbox.ProgressWarning,
			"an earlier agent is still running here without a terminal; resume it with `sbx run --name %[1]s`, or end all with `sbx stop %[1]s`"), nil
	}
	return agents[alone].ID, nil, nil
}
