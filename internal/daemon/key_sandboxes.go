package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/portspec"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
)

// limitRequest comes before any check that would look at this machine for a key.
func (d *daemon) limitRequest(ctx context.Context, request api.CreateRequest) error {
	limits, err := d.limitsOf(ctx)
	if limits == nil {
		return err
	}
	if slices.ContainsFunc(request.Secrets, func(secret api.SecretRequest) bool { return secret.Source != nil }) {
		return ownersAlone("give a secret a source, which runs on this machine")
	}
	if len(request.Buckets) > 0 { // `sbx sync` would write to it with the owner's logins
		return ownersAlone("mount a bucket")
	}
	if request.Fork != "" {
		source, err := d.sandboxes.ready(ctx, request.Fork)
		if err != nil {
			return err
		}
		if err := d.limitSandbox(ctx, source); err != nil {
			return err
		}
	}
	ports, _ := portspec.ParseAll(request.Publish) // checkPorts explains a bad one
	return cmp.Or(d.limitSnapshot(ctx, request.From), limits.mounts(request.Workspaces...), limits.ports(ports), limits.runtime(request.Runtime))
}

// limitChecked judges a new or changed sandbox as a whole. What it lets pass needs no consent.
func (d *daemon) limitChecked(ctx context.Context, c *checkedRequest) error {
	limits, err := d.limitsOf(ctx)
	if limits == nil {
		return err
	}
	c.key, c.review.NeedsConsent = keyOf(ctx), false
	if c.Consent != "" && c.Consent != c.review.Digest {
		return errOtherPlan()
	}
	c.Consent = "" // a key's only names the plan that it expects, and binds no credential
	// What comes only by default is left out, not refused.
	if c.docker != nil && c.docker.Optional && limits.engine(true) != nil {
		c.docker, c.review.Docker = nil, false
	}
	if c.Skills == "" && limits.skills(c.skills.Mode) != nil {
		c.skills.Mode = skills.ReadOnly
	}
	return cmp.Or(limits.mounts(c.mounts...), limits.plan(c.review.Plan), limits.build(c.build),
		limits.engine(c.docker != nil), limits.gpu(c.GPU), limits.skills(c.skills.Mode))
}

// limitChange keeps the deny rules of the kits that the owner chose.
func limitChange(ctx context.Context, old *entry, plan *kit.Plan) error {
	if keyOf(ctx) == "" || old.snapshot().Key != "" {
		return nil
	}
	for _, rule := range old.plan.Deny {
		if !slices.ContainsFunc(plan.Deny, func(kept kit.NetworkRule) bool { return kept.Pattern == rule.Pattern }) {
			return ownersAlone(fmt.Sprintf("take from the owner's sandbox the deny rule of kit %s for %s", rule.Kit, rule.Pattern))
		}
	}
	return nil
}

// limitSandbox keeps a key out of a sandbox that it could not have made.
func (d *daemon) limitSandbox(ctx context.Context, e *entry) error {
	limits, err := d.limitsOf(ctx)
	if limits == nil {
		return err
	}
	record := e.snapshot()
	instance := record.Config.Instance
	err = cmp.Or(limits.mounts(instance.Mounts...), limits.plan(e.plan), limits.engine(instance.Docker != nil), limits.gpu(record.GPU),
		limits.runtime(instance.Runtime), limits.skills(instance.Skills.Mode), limits.ports(record.Config.Ports.Published))
	if err == nil && len(record.Buckets) > 0 {
		err = ownersAlone("mount a bucket")
	}
	err = cmp.Or(err, d.limitMCP(e))
	for _, rule := range d.rules.current.Load().Rules {
		// The owner's rule for a key's sandbox is meant for that key.
		if err == nil && rule.SandboxID == e.id && rule.Effect == policy.Allow && record.Key == "" {
			err = limits.reach(rule.Resources...)
		}
	}
	if err != nil {
		return fmt.Errorf("sandbox '%s' is closed to API keys: %w", e.name, err)
	}
	return nil
}
