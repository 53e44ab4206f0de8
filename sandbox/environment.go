package sandbox

import (
	"encoding/base64"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Placeholder stands in for a credential inside a sandbox.
const Placeholder = "proxy-managed"

// These have the prefix, and for GitHub the length and alphabet, that clients check.
const (
	gitHubPlaceholder = "gho_sbxproxymanaged000000000000000000000"
	claudePlaceholder = "sk-ant-oat01-" + Placeholder
)

// PlaceholderFor returns what stands in for the credential in that variable.
func PlaceholderFor(variable string) string {
	switch variable {
	case "GH_TOKEN", "GITHUB_TOKEN", "COPILOT_GITHUB_TOKEN":
		return gitHubPlaceholder
	case "CLAUDE_CODE_OAUTH_TOKEN":
		return claudePlaceholder
	}
	return Placeholder
}

// IsPlaceholder reports whether [PlaceholderFor] can return value.
func IsPlaceholder(value string) bool {
	return value == Placeholder || value == gitHubPlaceholder || value == claudePlaceholder
}

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// environment returns a new process's variables, to be laid over the image's.
// Later layers win: placeholders, the kits', the runtime's, then the user's.
func (s *Sandbox) environment(extra []string) (_ []string, err error) {
	var supply Supply
	if s.host.Supply != nil {
		if supply, err = s.host.Supply(); err != nil {
			return nil, err
		}
	}
	env, modes := map[string]string{}, map[string]string{}
	for _, credential := range s.config.Plan.Credentials {
		mode := "none"
		if slices.Contains(supply.SignedIn, credential.Service) {
			mode = "oauth"
		} else if injected, err := s.host.Injects(credential.Service); err != nil {
			return nil, err
		} else if injected {
			mode = "apikey"
		}
		modes[modeVariable(credential.Service)] = mode
		// An agent that finds a key neither offers nor uses its sign-in.
		if credential.ProxyManaged && credential.Variable != "" && (credential.OAuth == nil || mode == "apikey") {
			env[credential.Variable] = PlaceholderFor(credential.Variable)
		}
	}
	for _, variable := range s.config.Plan.Variables {
		env[variable.Name] = variable.Value
	}
	maps.Copy(env, supply.Variables)
	// These follow each process's user, and root runs some of a kit's steps.
	for _, name := range []string{"HOME", "USER", "LOGNAME"} {
		delete(env, name)
	}
	if kitPath, ok := env["PATH"]; ok {
		env["PATH"] = extendPath(kitPath, s.config.Image.Env)
	}
	maps.Copy(env, modes)
	s.addRuntimeVariables(env)
	for _, entry := range slices.Concat(s.config.Env, extra) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	entries := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return entries, nil
}

func (s *Sandbox) addRuntimeVariables(env map[string]string) {
	instance := s.config.Instance
	direct := instance.directHosts()
	noProxy := joinUnique(",", direct, strings.Split(env["NO_PROXY"]+","+env["no_proxy"], ","))
	maps.Copy(env, map[string]string{
		"SANDBOX_NAME": instance.Name, "SANDBOX_VM_ID": instance.Name, "SANDBOX_ID": instance.ID,
		"SBX_AGENT": s.config.Plan.Agent, "WORKSPACE_DIR": s.config.Workspace(), "BASH_ENV": protocol.PersistentScript,

		"HTTP_PROXY": protocol.ProxyURL, "HTTPS_PROXY": protocol.ProxyURL, "NO_PROXY": noProxy,
		"http_proxy": protocol.ProxyURL, "https_proxy": protocol.ProxyURL, "no_proxy": noProxy,
		"NODE_USE_ENV_PROXY": "1", "BROWSER": protocol.BrowserPath, "MCP_GATEWAY_URL": protocol.MCPURL,
		"JAVA_TOOL_OPTIONS": strings.TrimSpace(javaProxyOptions(direct) + " -Djavax.net.ssl.trustStore=" + protocol.JavaTrustStorePath + " " + env["JAVA_TOOL_OPTIONS"]),
		"PROXY_CA_CERT_B64": base64.StdEncoding.EncodeToString(s.host.ProxyCA),
	})
	for _, entry := range protocol.TrustVariables(protocol.CABundlePath) {
		name, bundle, _ := strings.Cut(entry, "=")
		env[name] = bundle
	}
}

func javaProxyOptions(direct []string) string {
	proxy, _ := url.Parse(protocol.ProxyURL) // a constant
	options := ""
	for _, scheme := range []string{"http", "https"} {
		options += "-D" + scheme + ".proxyHost=" + proxy.Hostname() + " -D" + scheme + ".proxyPort=" + proxy.Port() + " "
	}
	return options + "-Dhttp.nonProxyHosts=" + strings.Join(direct, "|")
}

func modeVariable(service string) string {
	return "SBX_CRED_" + strings.Map(func(r rune) rune {
		if alphanumeric(r) {
			return r
		}
		return '_'
	}, strings.ToUpper(service)) + "_MODE"
}

// extendPath puts a kit's PATH in front of the image's. Kits write $PATH there
// as if a shell would expand it, or leave out the folder that holds the agent.
func extendPath(kitPath string, imageEnv []string) string {
	imagePath := defaultPath
	for _, entry := range imageEnv {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			imagePath = value
		}
	}
	expanded := os.Expand(kitPath, func(name string) string {
		return map[string]string{"PATH": imagePath, "HOME": protocol.AgentHome}[name]
	})
	return joinUnique(":", strings.Split(expanded, ":"), strings.Split(imagePath, ":"))
}

func joinUnique(separator string, lists ...[]string) string {
	var unique []string
	for _, item := range slices.Concat(lists...) {
		if item = strings.TrimSpace(item); item != "" && !slices.Contains(unique, item) {
			unique = append(unique, item)
		}
	}
	return strings.Join(unique, separator)
}
