package policy

import (
	"fmt"
	"strings"
)

const (
	presetAllowAll = "allow-all"
	presetBalanced = "balanced"
	presetDenyAll  = "deny-all"
)

// Presets returns the names that [Preset] knows, the most open first.
func Presets() []string {
	return []string{presetAllowAll, presetBalanced, presetDenyAll}
}

// Preset returns a fresh copy of a preset's rules, with stable IDs. deny-all
// has none, so that kits and the user can still allow hosts.
func Preset(name string) ([]Rule, error) {
	rule := func(group, resources string) Rule {
		return Rule{
			ID: name + "-" + group, Name: group, Effect: Allow,
			Resources: strings.Fields(resources), Source: SourceLocal, Preset: name,
		}
	}
	switch name {
	case presetAllowAll:
		return []Rule{rule("everything", "**")}, nil
	case presetDenyAll:
		return []Rule{}, nil
	case presetBalanced:
		return []Rule{
			rule("model-apis", `
				api.anthropic.com:443 api.openai.com:443 generativelanguage.googleapis.com:443
				api.mistral.ai:443 **.githubcopilot.com:443`),
			rule("code-hosts", `
				github.com:443 **.github.com:443 **.githubusercontent.com:443
				gitlab.com:443 bitbucket.org:443 codeberg.org:443`),
			// A registry that lives at its domain's apex is out of reach of "**.".
			rule("language-packages", `
				**.npmjs.org:443 **.yarnpkg.com:443 nodejs.org:443
				pypi.org:443 **.pythonhosted.org:443 **.python.org:443
				golang.org:443 **.golang.org:443 go.dev:443 **.go.dev:443
				crates.io:443 **.crates.io:443 **.rust-lang.org:443
				rubygems.org:443 **.rubygems.org:443
				**.maven.org:443 **.maven.apache.org:443 **.gradle.org:443
				**.nuget.org:443 **.packagist.org:443 **.hex.pm:443 **.anaconda.org:443`),
			// These sign their packages and often serve them over plain HTTP.
			rule("system-packages", `
				**.debian.org:80 **.debian.org:443 **.ubuntu.com:80 **.ubuntu.com:443
				**.alpinelinux.org:80 **.alpinelinux.org:443 **.fedoraproject.org:443`),
			rule("container-images", `
				**.docker.io:443 **.docker.com:443 ghcr.io:443 quay.io:443 **.quay.io:443`),
		}, nil
	}
	return nil, fmt.Errorf("unknown policy preset %q; choose one of %s", name, strings.Join(Presets(), ", "))
}
