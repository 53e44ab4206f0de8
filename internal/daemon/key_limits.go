package daemon

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
)

// maxPathBytes is the most that a kernel resolves.
const maxPathBytes = 4096

// keyLimits is what the owner's settings let a key have of this machine.
type keyLimits struct{ *settings.Settings }

// limitsOf returns nil for the owner, who has none.
func (d *daemon) limitsOf(ctx context.Context) (*keyLimits, error) {
	if keyOf(ctx) == "" {
		return nil, nil
	}
	current, err := d.settings.Current()
	if err != nil {
		return nil, err
	}
	return &keyLimits{current}, nil
}

// ownersAlone refuses what no setting gives to a key.
func ownersAlone(what string) error {
	return refuse(api.CodeForbidden, "the owner can, with the sbx command", "an API key cannot %s, and no setting allows it", what)
}

func forbidden(err error) error {
	return &api.Error{Code: api.CodeForbidden, Message: err.Error(), Next: hint.Of(err)}
}

// need refuses what is asked for, unless a setting is true.
func (l *keyLimits) need(asked bool, setting, what string) error {
	if !asked || l.Bool(setting) {
		return nil
	}
	return refuse(api.CodeForbidden, "the owner can allow it with: sbx settings set "+setting+" true", "an API key cannot have %s while the setting %s is false", what, setting)
}

func notListed(setting, what string) error {
	return refuse(api.CodeForbidden, "the owner can add to that list with: sbx settings set "+setting, "an API key cannot have %s, which is not within the setting %s", what, setting)
}

// mounts says the same of a path whether or not it exists.
func (l *keyLimits) mounts(mounts ...sandbox.Mount) error {
	for _, mount := range sandbox.SharedMounts(mounts) {
		if !slices.ContainsFunc(l.Strings(settings.APIAllowedMounts), func(folder string) bool {
			below, err := filepath.Rel(resolveExisting(folder), resolveExisting(mount.Source))
			return err == nil && filepath.IsLocal(below)
		}) {
			return notListed(settings.APIAllowedMounts, fmt.Sprintf("the host's path %.300q", mount.Source))
		}
	}
	return nil
}

// resolveExisting follows the links in as much of a path as exists.
func resolveExisting(path string) string {
	path = filepath.Clean(path)
	for known := path; len(path) <= maxPathBytes && known != filepath.Dir(known); known = filepath.Dir(known) {
		if resolved, err := filepath.EvalSymlinks(known); err == nil {
			return filepath.Join(resolved, path[len(known):])
		}
	}
	return path
}

func (l *keyLimits) ports(mappings []sandbox.PortMapping) error {
	public := slices.ContainsFunc(mappings, func(m sandbox.PortMapping) bool { return m.HostIP.IsValid() && !m.HostIP.IsLoopback() })
	return l.need(public, settings.APIAllowPublicPorts, "a port on an address other than loopback")
}

func (l *keyLimits) runtime(name string) error {
	if name == "" || slices.Contains(l.Strings(settings.APIAllowedRuntimes), name) {
		return nil
	}
	return notListed(settings.APIAllowedRuntimes, fmt.Sprintf("the runtime %.80q", name))
}

func (l *keyLimits) gpu(asked bool) error { return l.need(asked, settings.APIAllowGPU, "a GPU") }

func (l *keyLimits) engine(asked bool) error {
	return l.need(asked, settings.APIAllowPrivileged, "an engine inside, which takes privileged mode,")
}

func (l *keyLimits) skills(mode string) error {
	return l.need(mode == skills.ReadWrite, settings.APIAllowWritableSkills, "writable skills")
}

func (l *keyLimits) build(build *kit.Build) error {
	return l.need(build != nil, settings.APIAllowBuilds, "a kit's Dockerfile built")
}

// reach takes the patterns of allow rules.
func (l *keyLimits) reach(resources ...string) error {
	for _, resource := range resources {
		if pattern, err := policy.ParsePattern(resource); err == nil && pattern.NamesNonPublic() {
			return l.need(true, settings.APIAllowPrivateNetwork, "a rule for "+resource+", on this machine or its private network,")
		}
	}
	return nil
}

// plan leaves out the build, which a template makes needless.
func (l *keyLimits) plan(plan *kit.Plan) error {
	var allowed []string
	for _, rule := range plan.Allow {
		allowed = append(allowed, rule.Pattern)
	}
	return cmp.Or(
		l.need(plan.Privileged, settings.APIAllowPrivileged, "privileged mode"),
		l.need(len(plan.Passthrough()) > 0, settings.APIAllowPassthrough, "a kit with oauth.passthrough"),
		l.gpu(plan.Resources.GPU != ""), l.reach(allowed...),
	)
}

// limitPlan refuses kits that ask for more than a key may have.
func (d *daemon) limitPlan(ctx context.Context, plan *kit.Plan) error {
	limits, err := d.limitsOf(ctx)
	if limits == nil {
		return err
	}
	return cmp.Or(limits.plan(plan), limits.build(plan.Build))
}
