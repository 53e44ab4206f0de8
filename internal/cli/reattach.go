package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/consent"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// reuse makes an existing sandbox ready, or says why it is not the one ordered.
func (a *app) reuse(ctx context.Context, o *order, box *api.SandboxDetail) error {
	if err := checkIdentity(o, box); err != nil {
		return err
	}
	file, err := settings.LoadOrg()
	if err != nil {
		return err
	}
	if err := checkDifferences(ctx, o, box, file); err != nil {
		return err
	}
	if box.Sent && box.Clone && box.Mounts[0].Source == o.folder() {
		a.addRemote(ctx, box.Sandbox, o.folder())
	} else if box.Sent && !box.Clone && !o.quiet {
		a.note("sandbox %s works on the copy that it got at creation; `sbx cp` brings it newer files", box.Name)
	}
	a.notePortsIgnored(o.request.Publish, box)
	a.warnOfMissingMixins(file, box.Name, box.Plan)
	if len(o.mixins) > 0 && len(keepMandatory(file, slices.Clone(o.mixins), box.Kits)) < len(box.Kits)-1 {
		a.note("sandbox %s also keeps the other kits that it was created with", box.Name)
	}
	if err := a.bindCredentials(ctx, o, box); err != nil {
		return err
	}
	if err := a.renewBudget(ctx, o, box); err != nil {
		return err
	}
	if err := a.renewLifetime(ctx, o, box); err != nil {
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
		_, err := a.startSandbox(ctx, box.ID, api.StartRequest{Env: o.request.Env, Detached: o.request.Detached, Strict: o.strict}, o.quiet)
		return err
	}
	a.showPorts(box.Sandbox)
	return nil
}

// adviseReattaching adds to a failed fetch that a sandbox made from that source needs none.
func (a *app) adviseReattaching(ctx context.Context, o *order, failure error) error {
	if o.dryRun || !o.loader.couldNotFetch(ctx, failure) {
		return failure
	}
	boxes, _ := a.daemon().Sandboxes(ctx) // without the daemon there is just no more advice
	for _, listed := range boxes {
		if o.name != "" && !strings.EqualFold(listed.Name, o.name) {
			continue
		}
		box, err := a.daemon().Sandbox(ctx, listed.ID)
		if err != nil || o.name == "" && (len(box.Mounts) == 0 || box.Mounts[0].Source != o.folder()) {
			continue
		}
		if slices.ContainsFunc(box.Plan.Kits, func(info kit.Info) bool { return kit.OriginOf(info.Reference).Location == o.loader.asked.Location }) {
			return hint.With(failure, "%s", strings.TrimSpace(fmt.Sprintf("%s\nSandbox %s has its own copy, and starts without fetching: sbx run --name %[2]s", hint.Of(failure), box.Name)))
		}
	}
	return failure
}

func checkIdentity(o *order, box *api.SandboxDetail) error {
	var err error
	switch {
	case o.agentName != "" && o.agentName != box.Agent:
		err = fmt.Errorf("sandbox '%s' already exists and runs %s, not %s", box.Name, box.Agent, o.agentName)
	case len(o.paths) == 0:
	case !sandbox.HasWorkspace(box.Mounts):
		err = fmt.Errorf("sandbox '%s' already exists, with no workspace", box.Name)
	case box.Mounts[0].Source != o.folder():
		err = fmt.Errorf("sandbox '%s' already exists and works in %s, not %s", box.Name, box.Mounts[0].Source, o.folder())
	}
	return hint.With(err, "choose another --name, or use that one as it is: sbx run --name %s", box.Name)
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
	case isShared():
		a.warn("the shared daemon withholds %s, until its owner consents on the server", strings.ReplaceAll(list, "your ", "its "))
		return nil
	case o.yes:
	case a.canAsk():
		a.say("Sandbox %s has no consent yet, so sbx withholds %s.", box.Name, list)
		fmt.Fprint(a.stderr, consent.Screen(box.Plan, box.Mounts, box.Template, o.loader.signers(ctx, box.Kits...)))
		if err := a.ask(ctx, "Allow this?"); err != nil {
			return err
		}
	default:
		a.warn("without consent, sbx withholds %s; --yes gives it", list)
		return nil
	}
	return a.daemon().Consent(ctx, box.ID, box.Digest)
}
