package daemon

import (
	"slices"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/sandbox"
)

const sharing = "share a folder of this machine"

// need is one thing that a request may ask of its back end.
type need struct {
	ability   sandbox.Ability
	asked     bool
	what, how string
}

func (c *checkedRequest) needs() []need {
	plan := c.review.Plan
	readOnly := func(volume sandbox.Volume) bool { return volume.ReadOnly }
	return []need{
		{sandbox.AbilityMounts, slices.ContainsFunc(c.mounts, sandbox.Mount.IsShared), sharing, "send it with --clone or --copy"},
		{sandbox.AbilityMounts, c.Skills == "readwrite", "share writable skills", "leave out --skills"},
		{sandbox.AbilityPrivileged, plan.Privileged, "run a kit that sets security.privileged", "leave out that kit"},
		{sandbox.AbilityPrivileged, c.docker != nil, "run a Docker engine inside", "pass --docker=false"},
		{sandbox.AbilityServices, len(c.Services) > 0, "run services", "leave out --service"},
		{sandbox.AbilityBuilds, c.build != nil, "build a kit's Dockerfile", "build the image yourself and name it with --template"},
		{sandbox.AbilityGPU, c.GPU || plan.Resources.GPU != "", "provide a GPU", "leave out --gpu and any kit that asks for one"},
		{sandbox.AbilityLimits, c.CPUs > 0 || c.MemoryBytes > 0, "limit CPUs or memory", "leave out --cpus and --memory"},
		{sandbox.AbilityLimits, plan.Resources.CPU > 0 || plan.Resources.MemoryBytes > 0, "keep a kit's limits on CPUs or memory", "take cpu and memory out of the kit's resources"},
		{sandbox.AbilityRuntime, c.Runtime != "", "use a container runtime", "leave out --runtime"},
		{sandbox.AbilityInstallCache, c.Cache, "cache install steps", "leave out --cache"},
		{sandbox.AbilityReadOnlyVolumes, slices.ContainsFunc(c.moreVolumes, readOnly), "mount a bucket read-only", "mount it writable, which changes the bucket only at `sbx sync`"},
		{sandbox.AbilityAccounts, len(c.Accounts.Users)+len(c.Accounts.Groups) > 0, "add users or groups", "leave them out of the manifest"},
	}
}

// checkAbilities refuses what the back end cannot do, before anything is made.
func (c *checkedRequest) checkAbilities() error {
	limited, ok := c.backend.(sandbox.Limited)
	if !ok {
		return nil
	}
	lacks := limited.Lacks()
	if c.docker != nil && c.docker.Optional && lacks[sandbox.AbilityPrivileged] != "" { // it comes only by default
		c.docker, c.review.Docker = nil, false
		c.warnings = append(c.warnings, "no Docker engine is started inside "+c.review.Plan.Image+": "+lacks[sandbox.AbilityPrivileged])
	}
	for _, n := range c.needs() {
		if reason := lacks[n.ability]; n.asked && reason != "" {
			code := api.CodeInvalid
			if n.what == sharing {
				code = api.CodeCannotMount
			}
			return refuse(code, n.how+", or use --backend docker", "the %s back end cannot %s: %s", c.target.Name(), n.what, reason)
		}
	}
	return nil
}
