package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

// sandboxView is the JSON of `sbx inspect`. It holds no value of a secret or variable.
type sandboxView struct {
	Name       string    `json:"name"`
	ID         string    `json:"id"`
	Agent      string    `json:"agent"`
	Kits       []string  `json:"kits"`
	State      string    `json:"state"`
	Problem    string    `json:"problem,omitempty"`
	Uptime     string    `json:"uptime"`
	CreatedAt  time.Time `json:"created_at"`
	LastUsedAt time.Time `json:"last_used_at"`
	Detached   bool      `json:"detached"`
	Ephemeral  bool      `json:"ephemeral"`

	Workspace string          `json:"workspace"`
	Clone     bool            `json:"clone"`
	Mounts    []sandbox.Mount `json:"mounts"`
	Hidden    []string        `json:"hidden"`
	Private   []string        `json:"private"`
	Skills    string          `json:"skills,omitempty"`

	Workdir    string              `json:"workdir"`
	RunAs      string              `json:"run_as,omitempty"`
	QuotaBytes int64               `json:"quota_bytes,omitempty"`
	UsedBytes  *int64              `json:"used_bytes,omitempty"`
	Lifetime   *api.Lifetime       `json:"lifetime,omitempty"`
	Buckets    []api.Bucket        `json:"buckets"`
	Memory     []memory.Attachment `json:"memory_stores"`

	Backend     string        `json:"backend"`
	Image       string        `json:"image"`
	ImageDigest string        `json:"image_digest"`
	Runtime     string        `json:"runtime,omitempty"`
	CPUs        float64       `json:"cpus"`
	MemoryBytes int64         `json:"memory_bytes"`
	GPU         string        `json:"gpu,omitempty"`
	Privileged  bool          `json:"privileged"`
	Docker      bool          `json:"docker"`
	Services    []api.Service `json:"services"`

	AuthMode      string            `json:"auth_mode"`
	Network       string            `json:"network"`
	NetworkPolicy inspectedPolicy   `json:"network_policy"`
	Proxy         string            `json:"proxy"`
	Secrets       []inspectedSecret `json:"secrets"`
	MCPGateway    bool              `json:"mcp_gateway"`
	MCPServers    []string          `json:"mcp_servers"`
	Ports         []string          `json:"ports"`
	// Published holds the user's own ports as they were asked for, open or not.
	Published []string `json:"published"`

	Sessions      int    `json:"sessions"`
	DaemonVersion string `json:"daemon_version"`
	DaemonUptime  string `json:"daemon_uptime"`
}

type inspectedPolicy struct {
	// Scope is sandbox if the user gave it rules of its own, and else global.
	Scope  string `json:"scope"`
	Preset string `json:"preset"`
}

type inspectedSecret struct {
	Name string `json:"name"`
	// Source is sandbox or global.
	Source string `json:"source"`
}

func newInspectCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "inspect SANDBOX",
		Short:   "Show how a sandbox is made and what it is doing",
		Example: "  sbx inspect claude-shop\n  sbx inspect claude-shop --json",
		Args:    arguments(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return runInspect(cmd.Context(), a, args[0], format) },
	}
	formatFlags(cmd, &format)
	return cmd
}

func runInspect(ctx context.Context, a *app, name string, format output.Format) error {
	box, err := a.daemon().Sandbox(ctx, name)
	if err != nil {
		return err
	}
	daemon, daemonErr := a.daemon().Daemon(ctx)
	secrets, secretsErr := a.daemon().SecretsInUse(ctx)
	rules, rulesErr := a.daemon().Policy(ctx, box.Name)
	if err := cmp.Or(daemonErr, secretsErr, rulesErr); err != nil {
		return err
	}
	view := inspect(box)
	view.DaemonVersion, view.DaemonUptime = daemon.Version, uptime(daemon.StartedAt)
	view.addSecrets(box, secrets)
	view.NetworkPolicy = inspectedPolicy{Scope: "global", Preset: cmp.Or(rules.Preset, "deny-all")}
	if slices.ContainsFunc(rules.Rules, func(rule policy.Rule) bool { return rule.Sandbox != "" && rule.Source != policy.SourceKit }) {
		view.NetworkPolicy.Scope = "sandbox"
	}
	if format.Structured() {
		return format.Encode(a.stdout, view)
	}
	rows := view.rows()
	return output.WriteTable(a.stdout, rows[0], rows[1:])
}

func inspect(box api.SandboxDetail) sandboxView {
	view := sandboxView{
		Name: box.Name, ID: box.ID, Agent: box.Agent, Kits: []string{}, State: box.Status, Problem: box.Problem,
		Uptime: uptime(box.StartedAt), CreatedAt: box.CreatedAt, LastUsedAt: box.LastUsedAt, Detached: box.Detached,
		Ephemeral: box.Ephemeral, Skills: box.Skills, Backend: box.Backend, Runtime: box.Runtime, GPU: box.Limits.GPU,
		Clone: box.Clone, Mounts: output.List(box.Mounts), Hidden: output.List(slices.Concat(box.Shield.Hidden, box.Shield.Omitted)), Private: output.List(box.Shield.Private),
		Image: cmp.Or(box.Template, box.Plan.Image), ImageDigest: box.ImageID, CPUs: box.Limits.CPUs, MemoryBytes: box.Limits.MemoryBytes,
		Privileged: box.Plan.Privileged || box.Docker, Docker: box.Docker, Services: output.List(box.Services),
		Workdir: box.Workdir, RunAs: box.RunAs, QuotaBytes: box.QuotaBytes, UsedBytes: box.UsedBytes, Lifetime: box.Lifetime,
		Buckets: output.List(box.Buckets), Memory: output.List(box.Memory),
		MCPGateway: true, MCPServers: output.List(box.MCPServers),
		Network: "none", Proxy: protocol.ProxyURL, Ports: []string{}, Published: output.List(box.Published), Sessions: box.Sessions,
	}
	if sandbox.HasWorkspace(box.Mounts) {
		view.Workspace = box.Mounts[0].Source
	}
	for _, info := range box.Plan.Kits {
		if info.Role != kit.RoleParent && (info.Role != kit.RoleAgent || !info.Builtin) {
			view.Kits = append(view.Kits, cmp.Or(info.Reference, info.Name))
		}
	}
	for _, port := range box.Ports {
		view.Ports = append(view.Ports, portMapping(port))
	}
	return view
}

// addSecrets lists those that apply to the sandbox, where its own come before the global ones.
func (v *sandboxView) addSecrets(box api.SandboxDetail, stored []api.Secret) {
	v.AuthMode, v.Secrets = "none", []inspectedSecret{}
	for _, scope := range [][2]string{{box.Name, "sandbox"}, {"", "global"}} {
		for _, s := range stored {
			name := s.Service
			declared := slices.ContainsFunc(box.Plan.Credentials, func(c kit.Credential) bool { return c.Service == s.Service })
			if s.Custom != nil {
				name = cmp.Or(s.Custom.Variable, name)
			}
			if s.Sandbox != scope[0] || !declared && s.Custom == nil || slices.ContainsFunc(v.Secrets, func(known inspectedSecret) bool { return known.Name == name }) {
				continue
			}
			v.Secrets = append(v.Secrets, inspectedSecret{name, scope[1]})
			if len(box.Plan.Credentials) == 0 || box.Plan.Credentials[0].Service != s.Service {
				continue // the first is the agent's own
			}
			if v.AuthMode = "apikey"; s.Kind == secret.KindLogin {
				v.AuthMode = "oauth"
			}
		}
	}
}

func uptime(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	return max(time.Since(since), 0).Round(time.Second).String()
}

// rows leaves out what the sandbox does not have, and gives each item of a list a line.
func (v sandboxView) rows() (rows [][]string) {
	add := func(label string, values ...string) {
		for i, value := range slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" }) {
			if rows = append(rows, []string{label + ":", value}); i > 0 {
				rows[len(rows)-1][0] = ""
			}
		}
	}
	add("Name", v.Name)
	add("ID", v.ID)
	add("Agent", v.Agent)
	add("Kits", v.Kits...)
	add("State", v.State, v.Problem)
	if v.Ephemeral {
		add("Removed", "when its agent ends (--rm)")
	}
	if v.Lifetime != nil {
		add("Lifetime", describeLifetime(v.Lifetime))
	}
	add("Uptime", v.Uptime)
	add("Created", v.CreatedAt.Local().Format(time.DateTime))
	add("Last used", v.LastUsedAt.Local().Format(time.DateTime))
	add("Workspaces", describeEach(v.Mounts, func(mount sandbox.Mount) string {
		if mount.CloneAt != "" {
			return fmt.Sprintf("%s (a clone; git fetch sandbox-%s)", mount.Source, v.Name)
		}
		return workspace.Format(mount)
	})...)
	if v.UsedBytes != nil {
		add("Quota", units.BytesSize(float64(*v.UsedBytes))+" used of "+units.BytesSize(float64(v.QuotaBytes)))
	} else if v.QuotaBytes > 0 {
		add("Quota", units.BytesSize(float64(v.QuotaBytes)))
	}
	add("Buckets", describeEach(v.Buckets, func(b api.Bucket) string {
		return fmt.Sprintf("%s at %s (%s)", b.Source, b.Path, map[bool]string{true: "read-only", false: "sbx sync sends changes back"}[b.ReadOnly])
	})...)
	add("Memory stores", describeEach(v.Memory, memory.Attachment.String)...)
	add("Runs as", v.RunAs)
	add("Hidden", v.Hidden...)
	add("Private", v.Private...)
	add("Skills", v.Skills)
	add("Back end", v.Backend)
	add("Image", v.Image, v.ImageDigest)
	add("Runtime", v.Runtime)
	if v.CPUs > 0 {
		add("CPUs", fmt.Sprint(v.CPUs))
	}
	if v.MemoryBytes > 0 {
		add("Memory", units.BytesSize(float64(v.MemoryBytes)))
	}
	add("GPUs", v.GPU)
	if v.Docker {
		add("Privileged", "yes, with a Docker engine inside")
	} else if v.Privileged {
		add("Privileged", "yes")
	}
	add("Services", describeEach(v.Services, func(s api.Service) string { return s.Name + " (" + s.Image + ")" })...)
	if v.NetworkPolicy.Scope == "sandbox" {
		v.NetworkPolicy.Preset += ", with rules of its own"
	}
	add("Policy", v.NetworkPolicy.Preset)
	add("Secrets", describeEach(v.Secrets, func(s inspectedSecret) string { return s.Name + " (" + s.Source + ")" })...)
	if add("Ports", v.Ports...); len(v.Ports) == 0 && len(v.Published) > 0 {
		add("Ports", strings.Join(v.Published, ", ")+" (closed now)")
	}
	add("Sessions", strconv.Itoa(v.Sessions))
	add("Daemon", v.DaemonVersion+", up "+v.DaemonUptime)
	return rows
}

func describeEach[T any](items []T, describe func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, describe(item))
	}
	return lines
}
