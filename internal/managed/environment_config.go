package managed

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/policy"
)

const maxHosts, maxPackages, maxVariables, leastSandboxMemory = 256, 256, 256, 64 << 20

var (
	// A package is quoted for the shell. It must not pass for an option, or hold a kit's placeholder.
	isPackageName  = matcher(256, `^[A-Za-z0-9@][A-Za-z0-9 @._:/=<>!~^*+,|#\[\]-]*$`)
	isVariableName = matcher(256, `^[A-Za-z_][A-Za-z0-9_]*$`)
	isImageName    = matcher(512, `^([A-Za-z0-9][A-Za-z0-9._:/@-]*)?$`)
)

// EnvironmentConfig is always of the type cloud: the daemon runs the sandbox.
type EnvironmentConfig struct {
	Type       string     `json:"type"`
	Networking Networking `json:"networking"`
	Packages   Packages   `json:"packages"`
}

// Networking has only its Type when that is unrestricted.
type Networking struct {
	Type                 string   `json:"type"`
	AllowedHosts         []string `json:"allowed_hosts,omitzero"`
	AllowMCPServers      *bool    `json:"allow_mcp_servers,omitempty"`
	AllowPackageManagers *bool    `json:"allow_package_managers,omitempty"`
	// HostPolicy says that what the owner's policy allows is allowed too.
	HostPolicy bool `json:"host_policy,omitempty"`
}

// Packages are installed when a session's sandbox is made.
type Packages struct {
	Type  string   `json:"type"`
	Apt   []string `json:"apt"`
	Cargo []string `json:"cargo"`
	Gem   []string `json:"gem"`
	Go    []string `json:"go"`
	Npm   []string `json:"npm"`
	Pip   []string `json:"pip"`
}

func (p *Packages) byManager() map[string]*[]string {
	return map[string]*[]string{"apt": &p.Apt, "cargo": &p.Cargo, "gem": &p.Gem, "go": &p.Go, "npm": &p.Npm, "pip": &p.Pip}
}

// EnvironmentSandbox is sbx's own addition. Its variables are not secret.
type EnvironmentSandbox struct {
	Template  string            `json:"template,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	CPUs      float64           `json:"cpus,omitempty"`
	// Memory is a size such as 4g.
	Memory string `json:"memory,omitempty"`
}

func (c *EnvironmentConfig) patch(raw json.RawMessage) error {
	sent := struct {
		Type       string          `json:"type"`
		Networking json.RawMessage `json:"networking"`
		Packages   json.RawMessage `json:"packages"`
	}{Type: "cloud"}
	if !isNull(raw) {
		if err := decode("config", raw, &sent); err != nil {
			return err
		}
	}
	if sent.Type != "cloud" {
		return invalid("config.type", "the daemon runs every sandbox itself, and has no queue for self_hosted workers; use cloud")
	}
	c.Type = sent.Type
	if err := cmp.Or(c.Networking.patch("config.networking", sent.Networking), patch("config.packages", sent.Packages, &c.Packages)); err != nil {
		return err
	}
	if c.Packages.Type = cmp.Or(c.Packages.Type, "packages"); c.Packages.Type != "packages" {
		return invalid("config.packages.type", "it is packages")
	}
	lists := c.Packages.byManager()
	for _, manager := range slices.Sorted(maps.Keys(lists)) {
		field, names := "config.packages."+manager, lists[manager]
		switch *names = append([]string{}, *names...); {
		case len(*names) > maxPackages:
			return invalid(field, "it has more than the limit of %d packages", maxPackages)
		case len(*names) > 0 && c.Networking.confined() && !*c.Networking.AllowPackageManagers:
			return invalid(field, "it could not be fetched; set config.networking.allow_package_managers to true")
		}
		if i := slices.IndexFunc(*names, func(name string) bool { return !isPackageName(name) }); i >= 0 {
			return invalid(item(field, i), "it is a package's name, with a version if you wish, of up to 256 characters and no option, quote or $")
		}
	}
	return nil
}

func (n Networking) confined() bool { return n.Type == "limited" && !n.HostPolicy }

func (n *Networking) patch(field string, raw json.RawMessage) error {
	if isNull(raw) && n.Type != "" {
		return nil
	}
	old := *n
	if *n = (Networking{Type: "limited", HostPolicy: true}); !isNull(raw) {
		if err := patch(field, raw, n); err != nil {
			return err
		}
	}
	if n.Type != "limited" {
		if !sameJSON(n, Networking{Type: "unrestricted"}) {
			return invalid(field+".type", "it is limited, or unrestricted with no other field")
		}
		return nil
	}
	if n.AllowedHosts == nil {
		n.AllowedHosts = append([]string{}, old.AllowedHosts...)
	}
	n.AllowMCPServers = cmp.Or(n.AllowMCPServers, old.AllowMCPServers, new(false))
	n.AllowPackageManagers = cmp.Or(n.AllowPackageManagers, old.AllowPackageManagers, new(false))
	if len(n.AllowedHosts) > maxHosts {
		return invalid(field+".allowed_hosts", "it has more than the limit of %d hosts", maxHosts)
	}
	for i, host := range n.AllowedHosts {
		if _, err := policy.ParsePattern(host); err != nil {
			return invalid(item(field+".allowed_hosts", i), "%.300s", withHint(err))
		}
	}
	return nil
}

func (s EnvironmentSandbox) check() error {
	switch {
	case !isImageName(s.Template):
		return invalid("sandbox.template", "it is the name of an image")
	case s.CPUs < 0:
		return invalid("sandbox.cpus", "it cannot be negative")
	case s.Memory != "" && s.memoryBytes() < leastSandboxMemory:
		return invalid("sandbox.memory", "it is a size of at least 64m, such as 4g")
	case len(s.Variables) > maxVariables:
		return invalid("sandbox.variables", "it has more than the limit of %d variables", maxVariables)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Variables)) {
		if !isVariableName(name) {
			return invalid("sandbox.variables", "%.100q is not a name of letters, digits and underscores", name)
		} else if err := checkText("sandbox.variables."+name, s.Variables[name], 0, 32<<10); err != nil {
			return err
		}
	}
	return nil
}

// memoryBytes is 0 for the default.
func (s EnvironmentSandbox) memoryBytes() int64 {
	size, _ := units.RAMInBytes(strings.TrimSpace(s.Memory))
	return max(size, 0)
}
