package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/consent"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// reuse makes an existing sandbox ready, or says why it is not the one ordered.
func (a *app) reuse(ctx context.Context, o *order, box *api.SandboxDetail) error {
	if err := checkIdentity(o, box); err != nil {
		return err
	}
	differences, err := kitDifferences(o, box)
	if err != nil {
		return err
	}
	if differences = append(differences, flagDifferences(o, box)...); len(differences) > 0 {
		for i, line := range differences {
			differences[i] = "  " + plaintext.Line(line)
		}
		return hint.With(fmt.Errorf("sandbox '%s' exists, and differs from what this command asks for:\n%s", box.Name, strings.Join(differences, "\n")),
			"to apply this, run `sbx rm %[1]s` and then this command again; the sandbox loses %[2]s.\n"+
				"Or make a second sandbox with another --name, or use this one as it is: sbx run --name %[1]s", box.Name, whatRmLoses)
	}
	if len(o.mixins) > 0 && len(o.mixins) < len(box.Kits)-1 {
		a.note("sandbox %s also keeps the other kits that it was created with", box.Name)
	}
	if err := a.bindCredentials(ctx, o, box); err != nil {
		return err
	}
	if len(o.request.DenyNetwork) > 0 {
		rule := api.RuleRequest{Effect: policy.Deny, Resources: o.request.DenyNetwork, Sandbox: box.Name}
		onStderr := func(format string, args ...any) error {
			a.say(format, args...)
			return nil
		}
		if err := a.addRule(ctx, rule, onStderr); err != nil {
			return err
		}
	}
	if box.Status != string(sandbox.StateRunning) || o.request.Detached {
		_, err = a.startSandbox(ctx, box.ID, api.StartRequest{Env: o.request.Env, Detached: o.request.Detached}, o.quiet)
	}
	return err
}

func checkIdentity(o *order, box *api.SandboxDetail) error {
	var err error
	switch {
	case o.agentName != "" && o.agentName != box.Agent:
		err = fmt.Errorf("sandbox '%s' already exists and runs %s, not %s", box.Name, box.Agent, o.agentName)
	case len(o.paths) == 0:
	case len(box.Mounts) == 0:
		err = fmt.Errorf("sandbox '%s' already exists, with no workspace", box.Name)
	case box.Mounts[0].Source != o.folder():
		err = fmt.Errorf("sandbox '%s' already exists and works in %s, not %s", box.Name, box.Mounts[0].Source, o.folder())
	}
	return hint.With(err, "choose another --name, or use that one as it is: sbx run --name %s", box.Name)
}

// kitDifferences is empty if the sandbox has every kit that the order gives, in
// that order. A built-in agent changes with sbx itself, so it is not compared.
func kitDifferences(o *order, box *api.SandboxDetail) ([]string, error) {
	if len(box.Kits) == 0 {
		return nil, hint.With(errors.New("the daemon does not say which kits the sandbox has"), "run: sbx daemon restart")
	}
	agent, mixins := box.Kits[0], box.Kits[1:]
	if o.agentKit != nil && filepath.IsAbs(o.agentKit.Reference) {
		agent = *o.agentKit
	}
	if agent.Digest() == box.Kits[0].Digest() && hasInOrder(mixins, o.mixins) {
		return nil, nil
	}
	if len(o.mixins) > 0 {
		mixins = o.mixins
	}
	plan, err := kit.Compose(slices.Concat([]kit.Source{agent}, mixins), kit.ComposeOptions{})
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, change := range kit.Diff(box.Plan, plan) {
		lines = append(lines, fmt.Sprintf("%s %s: %s", change.Sign, change.Area, change.Text))
	}
	return lines, nil
}

func hasInOrder(have, want []kit.Source) bool {
	for _, source := range have {
		if len(want) > 0 && source.Digest() == want[0].Digest() {
			want = want[1:]
		}
	}
	return len(want) == 0
}

func flagDifferences(o *order, box *api.SandboxDetail) (lines []string) {
	differs := func(flag string, want, have any, wasGiven bool) {
		if !wasGiven {
			have = "not given"
		}
		lines = append(lines, fmt.Sprintf("~ %s: %v (was %v)", flag, want, have))
	}
	if o.template != "" && o.template != box.Template {
		differs("--template", o.template, box.Template, box.Template != "")
	}
	if o.cpusGiven && o.cpus != box.CPUs {
		differs("--cpus", o.cpus, box.CPUs, box.CPUs != 0)
	}
	if want := o.request.MemoryBytes; want != 0 && want != box.MemoryBytes {
		differs("--memory", units.BytesSize(float64(want)), units.BytesSize(float64(box.MemoryBytes)), box.MemoryBytes != 0)
	}
	for _, want := range o.request.Workspaces {
		if len(o.paths) == 0 || slices.ContainsFunc(box.Mounts, func(have sandbox.Mount) bool { return workspace.Same(have, want) }) {
			continue
		}
		if i := slices.IndexFunc(box.Mounts, func(have sandbox.Mount) bool { return have.Source == want.Source }); i >= 0 {
			differs("workspace", workspace.Format(want), workspace.Format(box.Mounts[i]), true)
		} else {
			lines = append(lines, "+ workspace: "+workspace.Format(want))
		}
	}
	return lines
}

// bindCredentials offers again what the sandbox was created without.
func (a *app) bindCredentials(ctx context.Context, o *order, box *api.SandboxDetail) error {
	var withheld []string
	for _, credential := range box.Credentials {
		if len(credential.Unbound) > 0 {
			withheld = append(withheld, fmt.Sprintf("your %s secret from %s", credential.Service, strings.Join(credential.Unbound, ", ")))
		}
	}
	switch list := strings.Join(withheld, "; "); {
	case len(withheld) == 0:
		return nil
	case o.yes:
	case a.canAsk():
		a.say("Sandbox %s has no consent yet, so sbx withholds %s.", box.Name, list)
		fmt.Fprint(a.stderr, consent.Screen(box.Plan, box.Mounts, box.Template))
		if err := a.ask(ctx, "Allow this?"); err != nil {
			return err
		}
	default:
		a.warn("without consent, sbx withholds %s; --yes gives it", list)
		return nil
	}
	return a.daemon().Consent(ctx, box.ID, box.Digest)
}
