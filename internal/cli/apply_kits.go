package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apply"
	"github.com/sbx/sbx/internal/cli/consent"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/secret"
)

// appliedKits holds the kits of the agents that are not made of built-in ones alone.
type appliedKits struct {
	app     *app
	loader  *kitLoader
	foreign map[*apply.Document]agentKits
}

type agentKits struct {
	sources []kit.Source
	plan    *kit.Plan
	// stated is what the daemon says of an agent that has these kits already.
	stated map[string]any
}

// load puts the kits' bytes in each agent's request, so that what is shown is what is stored.
func (k *appliedKits) load(ctx context.Context, documents []*apply.Document) error {
	k.foreign = map[*apply.Document]agentKits{}
	var faults []error
	for _, d := range documents {
		if d.Kind == apply.Agent {
			faults = append(faults, k.loadFor(ctx, d))
		}
	}
	return errors.Join(faults...)
}

func (k *appliedKits) loadFor(ctx context.Context, d *apply.Document) (err error) {
	var loaded agentKits
	labels, sent, digests, args := []any{}, map[string]kit.Source{}, map[string]any{}, map[string]any{}
	for i, reference := range d.Kits {
		source, err := k.loader.load(ctx, reference, kit.LoadOptions{Dir: filepath.Dir(d.File), Args: d.KitArgs})
		if err != nil {
			return d.Fault(yamltree.Item("kits", i), err)
		}
		label := kit.Redact(reference)
		if labels, loaded.sources = append(labels, label), append(loaded.sources, source); !slices.Contains(kit.Builtins(), reference) {
			sent[label], digests[label] = source, source.Digest()
		}
	}
	if len(sent) == 0 {
		return nil
	}
	if loaded.plan, err = kit.Compose(loaded.sources, kit.ComposeOptions{Args: d.KitArgs}); err != nil {
		return d.Fault("kits", err)
	}
	for name, value := range d.KitArgs {
		args[name] = value
	}
	loaded.stated = map[string]any{"kits": labels, "kit_digests": digests, "kit_args": args}
	maps.DeleteFunc(sent, func(_ string, source kit.Source) bool { return isShared() && api.ByReference(source) })
	d.Body["kits"], d.Body["kit_sources"], k.foreign[d] = labels, sent, loaded
	return nil
}

// review shows kits that are new to their agent, or have credentials that are not
// approved. It approves none until all are agreed to, so that declining writes nothing.
func (k *appliedKits) review(ctx context.Context, steps []*apply.Step, h home.Home, o applyOptions) error {
	a, bindings := k.app, secret.NewBindings(h.BindingsFile)
	var agreed []func() error
	for _, step := range steps {
		kits, foreign := k.foreign[step.Document]
		if !foreign {
			continue
		}
		approvals, err := missingApprovals(bindings, kits.plan)
		if err != nil {
			return err
		}
		if isShared() && len(approvals) > 0 { // the bindings that count are the server's
			a.note("the credentials of agent %s's kits reach only the hosts that the shared daemon's owner has approved", step.Name)
			approvals = nil
		}
		known := step.Old != nil
		for field, value := range kits.stated {
			known = known && reflect.DeepEqual(step.Old.Fields[field], value)
		}
		if known && len(approvals) == 0 {
			continue
		}
		a.say("Each session of agent %s would get what these kits ask for:", step.Name)
		signers := k.loader.signers(ctx, kits.sources...)
		if o.dryRun {
			fmt.Fprint(a.stderr, planview.Text(kits.plan, planview.Flags{}, signers))
			continue
		}
		fmt.Fprint(a.stderr, consent.Screen(kits.plan, nil, "", signers))
		if !o.yes && !a.canAsk() {
			if len(approvals) > 0 {
				a.warn("these kits' credentials are withheld from agent %s until you approve them: apply it in a terminal, or pass --yes", step.Name)
			}
			continue
		}
		if !o.yes {
			if err := a.ask(ctx, "Allow this?"); err != nil {
				return err
			}
		}
		agreed = append(agreed, approvals...)
	}
	for _, approve := range agreed {
		if err := approve(); err != nil {
			return err
		}
	}
	return nil
}

// missingApprovals returns a function for each binding that a plan lacks, which adds it.
func missingApprovals(bindings *secret.Bindings, plan *kit.Plan) (approvals []func() error, err error) {
	need := func(service, domain string, builtin bool, allows func(string, string) (bool, error), approve func(string, []string) error) {
		if allowed, readErr := allows(service, domain); readErr != nil {
			err = readErr
		} else if !allowed && !builtin {
			approvals = append(approvals, func() error { return approve(service, []string{domain}) })
		}
	}
	for _, c := range plan.Credentials {
		for _, route := range c.Routes {
			need(c.Service, route.Domain, route.Builtin, bindings.Allows, bindings.Approve)
		}
		for _, host := range c.OAuthHosts() {
			need(c.Service, host.Domain, host.Builtin, bindings.AllowsOAuth, bindings.ApproveOAuth)
		}
	}
	return approvals, err
}
