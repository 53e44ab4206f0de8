package daemon

import (
	"crypto/sha256"
	"fmt"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/sandbox"
)

// checkDocker decides whether the sandbox gets an engine inside. That takes
// privileged mode, so consent to the plan alone does not cover it.
func (c *checkedRequest) checkDocker() {
	wanted, optional := template.WantsEngine(c.Docker, c.Template, c.review.Plan.Image)
	if !wanted {
		return
	}
	size, _ := units.RAMInBytes(c.settings.String(settings.SandboxDockerVolume)) // the setting is checked
	c.docker = &sandbox.InnerEngine{VolumeBytes: size, Optional: optional}
	c.review.Docker, c.review.NeedsConsent = true, true
	c.review.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(c.review.Digest+" with a Docker engine")))
}

// authoriseDocker lets a kit that merely starts from a -docker image go without.
func (c *checkedRequest) authoriseDocker(report func(sandbox.Progress)) error {
	switch {
	case c.docker == nil || c.Consent != "" || c.key != "":
	case !c.docker.Optional:
		return refuse(api.CodeConsent, "review it in a terminal, or pass --yes if you trust the agent with this machine",
			"a Docker engine inside takes privileged mode, which needs your consent")
	default:
		c.docker = nil
		report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: "no Docker engine is started inside " + c.review.Plan.Image +
			", because that takes privileged mode, which needs your consent in a terminal or with --yes"})
	}
	return nil
}

// dockerAfter is the choice that a changed sandbox inherits. Adding a kit
// neither gives an engine nor takes one away.
func dockerAfter(change api.ChangeRequest, chosen *bool, instance sandbox.Instance) *bool {
	if change.Add == nil {
		return chosen
	}
	return new(instance.Docker != nil)
}
