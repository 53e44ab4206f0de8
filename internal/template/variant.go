package template

import (
	"crypto/sha256"
	_ "embed" // the recipe's scripts
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/sandbox"
)

const (
	upstreamRepository = "docker.io/docker/sandbox-templates"
	dockerSuffix       = "-docker"

	// packages are in every local template.
	packages = "ca-certificates curl git jq less nodejs npm openssh-client procps python3 python3-pip python3-venv sudo"
)

var (
	//go:embed recipe/packages.sh
	packagesScript string
	//go:embed recipe/contract.sh
	contractScript string
	//go:embed recipe/agent.sh
	agentScript string
	//go:embed recipe/installer.sh
	installerScript string
	//go:embed recipe/kiro.sh
	kiroScript string
)

// variant is a template that can be built locally. All but shell add an agent
// to shell, and so share its layers.
type variant struct {
	name   string
	binary string
	// The agent comes from npmPackage, or else from the script at installer,
	// which downloads from downloadHost.
	npmPackage              string
	installer, downloadHost string
	// finish, if it has a script, follows the installation.
	finish Step
}

func shell() variant { return variant{name: "shell"} }

// variants maps upstream's tags to what is built in their place. docker-agent
// has no known installer, so only its pulled template has it.
func variants() map[string]variant {
	claude := variant{name: "claude-code", npmPackage: "@anthropic-ai/claude-code", binary: "claude"}
	return map[string]variant{
		"shell":               shell(),
		"claude-code":         claude,
		"claude-code-minimal": claude,
		"codex":               {name: "codex", npmPackage: "@openai/codex", binary: "codex"},
		"droid":               {name: "droid", npmPackage: "droid", binary: "droid"},
		"gemini":              {name: "gemini", npmPackage: "@google/gemini-cli", binary: "gemini"},
		"opencode":            {name: "opencode", npmPackage: "opencode-ai", binary: "opencode"},

		"copilot": {name: "copilot", npmPackage: "@github/copilot", binary: "copilot", finish: Step{
			Description: "Removing the build for musl", User: "root",
			Script: "rm -rf /usr/local/lib/node_modules/@github/copilot/node_modules/@github/copilot-linuxmusl-*",
		}},
		"cursor-agent": {name: "cursor-agent", binary: "cursor-agent", installer: "https://cursor.com/install", downloadHost: "downloads.cursor.com"},
		"devin":        {name: "devin", binary: "devin", installer: "https://cli.devin.ai/install.sh", downloadHost: "static.devin.ai"},
		"kiro": {
			name: "kiro", binary: "kiro-cli", installer: "https://cli.kiro.dev/install", downloadHost: "prod.download.cli.kiro.dev",
			finish: Step{Description: "Adding the kiro command", User: "agent", Script: kiroScript},
		},
	}
}

func findVariant(name string) (variant, bool) {
	found, known := variants()[strings.TrimSuffix(name, dockerSuffix)]
	return found, known
}

func variantNames() string { return strings.Join(slices.Sorted(maps.Keys(variants())), ", ") }

// variantName returns the tag of a reference to an upstream template. One that
// pins a digest names exact bytes, which nothing can stand in for.
func variantName(image string) (name string, isTemplate bool) {
	if rest, found := strings.CutPrefix(image, "registry-1.docker.io/"); found {
		image = "docker.io/" + rest
	}
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil || named.Name() != upstreamRepository {
		return "", false
	}
	_, pinned := named.(reference.Digested)
	if tagged, ok := named.(reference.Tagged); ok && !pinned {
		return tagged.Tag(), true
	}
	return "", false
}

func (v variant) steps() []Step {
	if v == shell() {
		return []Step{
			{Description: "Installing Debian packages", User: "root", Script: "packages='" + packages + "'\n" + packagesScript},
			{Description: "Adding the agent user", User: "root", Script: contractScript},
		}
	}
	install := Step{
		Description: "Installing " + v.npmPackage, User: "root",
		Script: fmt.Sprintf("package=%s binary=%s\n%s", plaintext.ShellWords(v.npmPackage), plaintext.ShellWords(v.binary), agentScript),
	}
	if v.installer != "" {
		install = Step{
			Description: "Running " + v.installer, User: "agent",
			Script: fmt.Sprintf("installer=%s binary=%s\n%s", plaintext.ShellWords(v.installer), plaintext.ShellWords(v.binary), installerScript),
		}
	}
	if v.finish.Script == "" {
		return []Step{install}
	}
	return []Step{install, v.finish}
}

// access returns the network patterns and variables to install the agent.
func (v variant) access(host HostConfig) (allow, env []string) {
	if v.installer != "" {
		return []string{hostAndPort(v.installer), v.downloadHost + ":443"}, nil
	}
	return host.npmAccess(v.npmPackage)
}

func imageConfig() sandbox.ImageConfig {
	return sandbox.ImageConfig{User: "agent", WorkingDir: "/home/agent/workspace", Env: []string{
		"PATH=/home/agent/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"LANG=C.UTF-8",
		"BASH_ENV=/etc/sandbox-persistent.sh",
	}}
}

// reference changes with the recipe, and not with the host's mirrors.
func (v variant) reference() string {
	return localReference(v.name, imageConfig(), shell().steps(), v.steps())
}

func localReference(name string, recipe ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", recipe))
	return fmt.Sprintf("sbx-local/%s:%x", name, sum[:6])
}
