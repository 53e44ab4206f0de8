package template

import (
	"cmp"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/textfile"
)

// HostConfig is where the host gets its packages. It holds no credentials.
// An empty field means the tool's own default.
type HostConfig struct {
	NPMRegistry string `json:"npm_registry,omitempty"`
	// NPMScopes maps a scope, such as @example, to its own registry.
	NPMScopes map[string]string `json:"npm_scopes,omitempty"`

	// AptSuite is the code name of the host's release, if it runs Debian.
	AptSuite          string `json:"apt_suite,omitempty"`
	AptMirror         string `json:"apt_mirror,omitempty"`
	AptSecurityMirror string `json:"apt_security_mirror,omitempty"`

	// The proxy variables serve mmdebstrap, which runs on the host.
	HTTPProxy  string `json:"http_proxy,omitempty"`
	HTTPSProxy string `json:"https_proxy,omitempty"`
	NoProxy    string `json:"no_proxy,omitempty"`
}

// ReadHostConfig reads the user's variables and the files of npm and apt. It
// starts no program, and passes over whatever it cannot read or use.
func ReadHostConfig(getenv func(string) string) HostConfig { return readHostConfig("/", getenv) }

func readHostConfig(root string, getenv func(string) string) HostConfig {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToUpper(name))) }
	config := HostConfig{HTTPProxy: either("http_proxy"), HTTPSProxy: either("https_proxy"), NoProxy: either("no_proxy")}

	// Later files win. A project's .npmrc is left out: a sandbox can write it.
	files := []string{filepath.Join(root, "etc/npmrc"), filepath.Join(root, "usr/etc/npmrc"), filepath.Join(root, "usr/local/etc/npmrc"),
		filepath.Join(root, "opt/homebrew/etc/npmrc"), either("npm_config_globalconfig")}
	if userFile := either("npm_config_userconfig"); userFile != "" {
		files = append(files, userFile)
	} else if home := getenv("HOME"); home != "" {
		files = append(files, filepath.Join(home, ".npmrc"))
	}
	for _, file := range files {
		config.readNPMRC(readText(file))
	}
	config.NPMRegistry = cmp.Or(either("npm_config_registry"), config.NPMRegistry)

	config.readApt(root)
	return config.cleaned()
}

// readNPMRC takes the registries from an .npmrc, and nothing else.
func (h *HostConfig) readNPMRC(text string) {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		words := strings.Fields(value)
		if len(words) == 0 {
			continue
		}
		key, value = strings.TrimSpace(key), strings.Trim(words[0], `"';`)
		if scope, found := strings.CutSuffix(key, ":registry"); found && strings.HasPrefix(scope, "@") {
			if h.NPMScopes == nil {
				h.NPMScopes = map[string]string{}
			}
			h.NPMScopes[scope] = value
		} else if key == "registry" {
			h.NPMRegistry = value
		}
	}
}

// cleaned drops credentials, and every value that is not what it should be.
func (h HostConfig) cleaned() HostConfig {
	for _, address := range []*string{&h.NPMRegistry, &h.AptMirror, &h.AptSecurityMirror, &h.HTTPProxy, &h.HTTPSProxy} {
		*address = publicURL(*address)
	}
	scopes := h.NPMScopes
	h.NPMScopes = nil
	for scope, registry := range scopes {
		if registry = publicURL(registry); registry != "" {
			if h.NPMScopes == nil {
				h.NPMScopes = map[string]string{}
			}
			h.NPMScopes[scope] = registry
		}
	}
	if strings.Trim(h.AptSuite, "abcdefghijklmnopqrstuvwxyz") != "" {
		h.AptSuite = ""
	}
	return h
}

// publicURL returns an HTTP URL without its user and query, or "". A URL that
// names a variable is dropped, since that is how a token gets into a path.
func publicURL(text string) string {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || strings.Contains(text, "${") {
		return ""
	}
	// The host becomes a network pattern, so it must not be a wildcard or a list.
	if strings.Trim(strings.ToLower(parsed.Hostname()), "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != "" {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}).String()
}

// readText returns the first MiB of a regular file, or "".
func readText(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	if text, err := textfile.Decode(data); err == nil {
		return string(text)
	}
	return string(data) // a comment in a legacy encoding does no harm
}
