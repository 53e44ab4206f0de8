package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// find returns the sandbox that an order means. If there is none it returns
// nil, and the order is ready to be created under its name.
func (a *app) find(ctx context.Context, o *order) (*api.SandboxDetail, error) {
	if o.saved != nil {
		return nil, cmp.Or(a.nameAfterSnapshot(ctx, o), o.notNew)
	}
	name := o.name
	if name == "" && o.agentKit == nil { // the old form: run SANDBOX
		name, o.agentName = o.agent, ""
	} else if name == "" {
		boxes, err := a.daemon().Sandboxes(ctx)
		if err != nil {
			return nil, err
		}
		name = defaultName(boxes, o.agentName, o.folder())
	}
	o.request.Name = name
	box, err := a.daemon().Sandbox(ctx, name)
	if err == nil && (box.Status == "creating" || box.Status == "removing") {
		a.say("Waiting for another command, which is %s sandbox %s", box.Status, name)
		if _, err = a.daemon().Settle(ctx, name); err == nil {
			box, err = a.daemon().Sandbox(ctx, name)
		}
	}
	switch {
	case err == nil:
		return &box, nil
	case !api.HasCode(err, api.CodeNotFound):
		return nil, err
	}
	if err := o.addMandatory(ctx); err != nil {
		return nil, err
	}
	if o.plan == nil {
		return nil, cmp.Or(o.notNew, hint.With(fmt.Errorf("sandbox '%s' not found", name), "to create it, name an agent: sbx run claude --name %s", name))
	}
	return nil, nil
}

// defaultName returns the name of the sandbox that this agent and folder got
// before, or else the first name that is free.
func defaultName(boxes []api.Sandbox, agent, folder string) string {
	for _, box := range boxes {
		first := ""
		if len(box.Workspaces) > 0 {
			first = box.Workspaces[0]
		}
		if box.Agent != agent || first != folder && first != folder+":ro" {
			continue
		}
		// An earlier attempt's name may have come free since.
		attempt, _ := strconv.Atoi(box.Name[strings.LastIndexByte(box.Name, '-')+1:])
		if box.Name == sandbox.DefaultName(agent, folder, 1) || box.Name == sandbox.DefaultName(agent, folder, attempt) {
			return box.Name
		}
	}
	for attempt := 1; ; attempt++ {
		name := sandbox.DefaultName(agent, folder, attempt)
		if !slices.ContainsFunc(boxes, func(box api.Sandbox) bool { return strings.EqualFold(box.Name, name) }) {
			return name
		}
	}
}
