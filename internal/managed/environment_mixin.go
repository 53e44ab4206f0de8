package managed

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/spec"
)

const environmentMixin = "session-environment"

// confined says that only the kits' allow rules count, and none of the owner's.
func (e Environment) confined() bool { return e.Config.Networking.confined() }

// mixin gives the environment's hosts and packages the form of a kit, so that
// they are composed, checked and cached as any other's are.
func (e Environment) mixin(mcpHosts, alwaysAllowed []string) (kit.Source, error) {
	networking, allow := e.Config.Networking, slices.Concat(alwaysAllowed, e.Config.Networking.AllowedHosts)
	if networking.Type == "unrestricted" {
		allow = append(allow, "**")
	} else {
		if *networking.AllowMCPServers {
			allow = append(allow, mcpHosts...)
		}
		if *networking.AllowPackageManagers {
			allow = append(allow, packageHosts()...)
		}
	}
	if len(allow)+len(e.Config.Packages.installSteps()) == 0 { // a policy that wants signed kits would refuse even this
		return kit.Source{}, nil
	}
	slices.Sort(allow)
	text, err := json.MarshalIndent(spec.Spec{ // JSON is YAML
		SchemaVersion: "2", Kind: spec.KindMixin, Name: environmentMixin,
		Permissions: spec.Permissions{Network: spec.Network{Allow: slices.Compact(allow)}},
		Setup:       spec.Setup{Install: e.Config.Packages.installSteps()},
	}, "", "  ")
	return kit.Source{Reference: environmentMixin, SpecName: "spec.yaml", Spec: text, Files: []kit.File{}}, err
}

func packageHosts() (hosts []string) {
	rules, _ := policy.Preset("balanced") // it is built in
	for _, rule := range rules {
		if strings.HasSuffix(rule.Name, "-packages") {
			hosts = append(hosts, rule.Resources...)
		}
	}
	return hosts
}

// installSteps has apt first, which may bring the other managers.
func (p Packages) installSteps() (steps []spec.InstallStep) {
	for _, manager := range []struct{ name, program, command string }{
		{"apt", "apt-get", `apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "$@"`},
		{"cargo", "cargo", `cargo install --root /usr/local "$@"`},
		{"gem", "gem", `gem install --no-document "$@"`},
		{"go", "go", `for p; do case $p in *@*) ;; *) p=$p@latest ;; esac; GOBIN=/usr/local/bin go install "$p" || exit; done`},
		{"npm", "npm", `npm install --global --no-audit --no-fund "$@"`},
		{"pip", "pip3", `PIP_BREAK_SYSTEM_PACKAGES=1 pip3 install --no-input "$@"`},
	} {
		names := *p.byManager()[manager.name]
		if len(names) == 0 {
			continue
		}
		steps = append(steps, spec.InstallStep{User: "0", Description: "Install the environment's " + manager.name + " packages", Command: fmt.Sprintf(
			"command -v %s >/dev/null || { echo 'the image has no %[1]s: add it to packages.apt, or choose another sandbox.template' >&2; exit 127; }\nset -- '%s'\n%s",
			manager.program, strings.Join(names, "' '"), manager.command)}) // no name has a quote
	}
	return steps
}
