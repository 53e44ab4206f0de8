package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// folder is the workspace's path on the host, or "".
func (e *environment) folder() string {
	if e.Workspace == nil {
		return ""
	}
	return e.Workspace.Path
}

// findEnvSandbox returns nil if the name is free, and fails if a stranger has it.
func (a *app) findEnvSandbox(ctx context.Context, e *environment) (*api.SandboxDetail, error) {
	box, err := a.daemon().Sandbox(ctx, e.Name)
	if api.HasCode(err, api.CodeNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	origin, err := e.state.Origin(box.Name, box.ID)
	if err != nil {
		return nil, err
	}
	var folder, why string
	if sandbox.HasWorkspace(box.Mounts) {
		folder = box.Mounts[0].Source
	}
	fromElsewhere := origin != nil && origin.Project != envplan.RealPath(e.ProjectDir)
	switch {
	case !runsAgent(box, e.Agent):
		why = fmt.Sprintf("it runs %s, not %s", box.Agent, kit.Redact(e.Agent))
	case folder != e.folder():
		why = fmt.Sprintf("it works in %s, not %s", cmp.Or(folder, "a workspace of its own"), cmp.Or(e.folder(), "one of its own"))
	case fromElsewhere && folder == "" && isFolder(origin.Project): // else the project may have moved
		why = "it belongs to the project in " + origin.Project
	case origin == nil || fromElsewhere:
		a.note("sandbox %s has this environment's name, agent and workspace, but was not created from its files", box.Name)
	}
	if why != "" {
		return nil, hint.With(fmt.Errorf("sandbox '%s' exists, but is not this environment's: %s", box.Name, why),
			"choose another name with --name or in the file, or remove that sandbox: sbx rm %s", box.Name)
	}
	return &box, nil
}

// runsAgent loads no kit, and lets a kit's version differ.
func runsAgent(box api.SandboxDetail, agent string) bool {
	reference, _ := agentReference(agent) // broken settings only hide a shortcut
	if box.Agent == agent || box.Agent == reference {
		return true
	}
	place := func(reference string) string {
		return cmp.Or(envplan.KitPath(reference), kit.OriginOf(reference).Location, reference) + " " + envplan.AgentWord(reference)
	}
	return len(box.Kits) > 0 && place(box.Kits[0].Reference) == place(reference)
}

func errNoEnvSandbox(e *environment) error {
	return hint.With(fmt.Errorf("sandbox '%s' not found", e.Name), "create it with `sbx env create`, or give the same paths, arguments and --name as then")
}

// parts digests what counts only at creation.
func (c *envCreation) parts() map[string]string {
	parts := envplan.Parts(c.File)
	if words := c.options.kitArgs.Words(); len(words) > 0 {
		parts["--kit-arg"] = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", words)))
	}
	return parts
}

// noteChanges says what an existing sandbox goes without. It fetches nothing.
func (c *envCreation) noteChanges(ctx context.Context, box *api.SandboxDetail) {
	changed := map[string]bool{}
	if origin, _ := c.state.Origin(box.Name, box.ID); origin != nil { // finding the sandbox has reported a failure
		for part, digest := range c.parts() {
			if origin.Parts[part] != digest {
				changed[part] = true
			}
		}
	}
	if c.hasEditedKit(ctx, box) {
		changed["kits"] = true
	}
	if c.options.lock.Update {
		changed["--update-lock"] = true
	}
	if len(changed) > 0 {
		c.app.note("sandbox %s exists, so these changes do not apply: %s; for a new one, run `sbx env rm` first", box.Name, strings.Join(slices.Sorted(maps.Keys(changed)), ", "))
	}
}

// hasEditedKit looks only at the local kits that the sandbox was made from.
func (c *envCreation) hasEditedKit(ctx context.Context, box *api.SandboxDetail) bool {
	return slices.ContainsFunc(box.Kits, func(have kit.Source) bool {
		declares := func(k envfile.Kit) bool { return envplan.KitPath(k.Source) == envplan.KitPath(have.Reference) }
		if box.Plan == nil || !filepath.IsAbs(have.Reference) || !declares(envfile.Kit{Source: c.Agent}) && !slices.ContainsFunc(c.Kits, declares) {
			return false
		}
		loader := &kitLoader{app: c.app, offline: true, quiet: true}
		now, err := loader.load(ctx, have.Reference, kit.LoadOptions{Remembered: box.Plan.GivenArgs()})
		return err == nil && now.Digest() != have.Digest()
	})
}
