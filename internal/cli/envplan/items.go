package envplan

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/kit"
)

// The lifecycle's phases.
const (
	Initialize = "initialize"
	PostCreate = "postCreate"
	PreRemove  = "preRemove"
)

// The kinds of item that name a kit.
const (
	KindAgent = "agent"
	KindKit   = "kit"
)

func newPlan(f *envfile.File) *Plan {
	return &Plan{Sandbox: Name(f), Project: RealPath(f.ProjectDir), Files: f.Files, Items: []Item{}}
}

// Creation is the plan for a new sandbox. Commands come last, next to the question.
func Creation(f *envfile.File) Plan {
	p := newPlan(f)
	p.addKits(f)
	p.addOptions(f)
	p.addWorkspaces(f)
	p.addManifest(f.Manifest)
	p.addCredentials(f)
	p.addMCPServers(f)
	p.addCommands(PreRemove, f.Lifecycle.PreRemove, Nothing) // they are approved with the removal
	p.addCommands(Initialize, f.Lifecycle.Initialize, EachTime)
	p.addCommands(PostCreate, f.Lifecycle.PostCreate, EachTime)
	return *p
}

// Return is the plan for a sandbox that exists.
func Return(f *envfile.File) Plan {
	p := newPlan(f)
	p.addCommands(Initialize, f.Lifecycle.Initialize, EachTime)
	return *p
}

// Removal is what goes with removing the sandbox.
func Removal(f *envfile.File, pruneBindings bool) Plan {
	p := newPlan(f)
	if pruneBindings {
		for _, service := range slices.Sorted(maps.Keys(f.Bindings)) {
			p.add(Once, "binding", service, "removed whole, for all sandboxes")
		}
	}
	p.addCommands(PreRemove, f.Lifecycle.PreRemove, EachTime)
	return *p
}

// Parts digests, by key, what counts only at creation. No literal secret goes into one.
func Parts(f *envfile.File) map[string]string {
	var credentials Plan
	credentials.addCredentials(f)
	parts := map[string]string{
		"agent": digest([]any{f.Agent, f.Entrypoint, f.Cmd}), "kits": digest(f.Kits),
		"workspaces": digest([]any{f.Workspace, f.AdditionalWorkspaces}), "sandboxOptions": digest(f.SandboxOptions),
		"credentials": digest(credentials.Items), "ports": digest(f.Ports),
		"memoryStores": digest([]any{f.MemoryStores, f.Remember}), "manifest": digest(f.Manifest),
	}
	if len(f.MCP.Servers) > 0 {
		parts["mcp"] = digest(f.MCP)
	}
	return parts
}

func (p *Plan) add(need Need, kind, subject string, details ...string) *Item {
	details = slices.DeleteFunc(details, func(text string) bool { return text == "" })
	p.Items = append(p.Items, Item{Kind: kind, Subject: subject, Detail: strings.Join(details, "; "), Approval: need})
	return &p.Items[len(p.Items)-1]
}

// addPath trusts no project folder that holds the whole of the user's home.
func (p *Plan) addPath(kind, name string, details ...string) {
	if home := os.Getenv("HOME"); within(p.Project, name) && (home == "" || !within(p.Project, RealPath(home))) {
		p.add(Nothing, kind, name, details...)
	} else {
		p.add(Once, kind, name, append(details, "outside the project")...)
	}
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (p *Plan) addKits(f *envfile.File) {
	add := func(kind, source string, args map[string]string) {
		detail := when(len(args) > 0, "given "+strings.Join(slices.Sorted(maps.Keys(args)), ", "))
		if name := KitPath(source); name != "" {
			p.addPath(kind, name, when(!filepath.IsAbs(source), kit.Redact(source)), detail)
		} else {
			p.add(Nothing, kind, kit.Redact(source), detail)
		}
	}
	add(KindAgent, f.Agent, nil)
	for _, declared := range f.Kits {
		add(KindKit, declared.Source, declared.Args)
	}
	if f.Entrypoint != nil {
		p.add(Nothing, "entrypoint", cmp.Or(plaintext.ShellWords(f.Entrypoint...), "none"))
	}
	if f.Cmd != nil {
		p.add(Nothing, "cmd", cmp.Or(plaintext.ShellWords(f.Cmd...), "none"))
	}
}

func (p *Plan) addOptions(f *envfile.File) {
	o := f.SandboxOptions
	if o.Template != "" {
		p.add(Nothing, "image", o.Template)
	}
	if len(f.Env) > 0 {
		p.add(Nothing, "variables", strings.Join(slices.Sorted(maps.Keys(f.Env)), ", "))
	}
	if o.GPU {
		p.add(Nothing, "gpu", "all of the engine's")
	}
	if o.TTL != 0 {
		p.add(Nothing, "lifetime", o.TTL.String(), "then "+cmp.Or(o.OnTimeout, "stop"))
	}
	switch o.Skills {
	case skills.ReadWrite:
		p.add(Once, "skills", "yours", "writable, and your other sandboxes follow them")
	case skills.ReadOnly:
		p.add(Nothing, "skills", "yours", "read-only")
	}
	for _, store := range f.MemoryStores {
		p.add(Once, "memory store", store.String())
	}
	for _, port := range f.Ports {
		if address, err := netip.ParseAddr(port.HostIP); port.HostIP == "" || err == nil && address.IsLoopback() {
			p.add(Nothing, "port", port.String(), "on loopback")
		} else {
			p.add(Once, "port", port.String(), "open to other machines")
		}
	}
}

func (p *Plan) addWorkspaces(f *envfile.File) {
	for i, w := range Workspaces(f) {
		how := cmp.Or(when(i == 0 && f.Workspace.Clone, "cloned"), when(w.ReadOnly, "read-only"), "writable")
		p.addPath("workspace", w.Source, how+when(w.Target != "", ", at "+w.Target), when(i == 0 && f.SandboxOptions.WritableEnvFiles, "the sandbox may change environment files"))
	}
}

func (p *Plan) addManifest(m envfile.Manifest) {
	for _, entry := range m.Entries {
		switch entry.Kind {
		case envfile.KindLocal:
			p.addPath("copy", entry.Local, "to "+entry.Path)
		case envfile.KindGit:
			address := entry.Git
			if filepath.IsAbs(address) {
				address = RealPath(address)
			}
			p.add(Once, "repository", address, when(entry.Ref != "", "at "+entry.Ref), "cloned with your credentials to "+entry.Path)
		case envfile.KindFile, envfile.KindFolder:
		}
	}
	for _, mount := range m.Mounts {
		location, _ := bucket.Parse(mount.Source) // Resolve has checked it
		p.add(Once, "bucket", mount.Source, "at "+mount.Path, cmp.Or(when(mount.ReadOnly, "read-only"), "written by sbx sync"),
			when(location.Endpoint() != "", "your cloud credentials sign requests to "+location.Endpoint()))
	}
}

func (p *Plan) addCredentials(f *envfile.File) {
	for _, service := range slices.Sorted(maps.Keys(f.Bindings)) {
		add := func(what string, approval *envfile.Approval) {
			if approval != nil {
				p.add(Once, "binding", service, fmt.Sprintf("your %s may go to %s, from any sandbox", what, strings.Join(approval.Domains, ", ")))
			}
		}
		add("secret", f.Bindings[service].APIKey)
		add("login", f.Bindings[service].OAuth)
	}
	for _, service := range slices.Sorted(maps.Keys(f.Secrets)) {
		p.addSecret("secret", service, f.Secrets[service])
	}
	for _, host := range slices.Sorted(maps.Keys(f.Registries)) {
		if username := f.Registries[host].Username; username != nil {
			p.addSecret("registry", "user name for "+host, *username)
		}
		p.addSecret("registry", "password for "+host, f.Registries[host].Secret)
	}
}

func (p *Plan) addMCPServers(f *envfile.File) {
	for _, s := range f.MCP.Servers {
		if s.Command == "" {
			p.add(Once, "mcp server", s.Name, "at "+kit.Redact(s.URL), "reached from this machine, past the network rules")
			continue
		}
		p.add(EachTime, "mcp server", s.Name, "runs on this machine, in "+p.Project, "again while the sandbox exists, with any change that the sandbox makes to its files").
			Command = plaintext.ShellWords(append([]string{s.Command}, s.Args...)...)
	}
}

func (p *Plan) addSecret(kind, subject string, s envfile.Secret) {
	again := when(kind == "secret" && !s.Snapshot, "again while the sandbox exists")
	switch {
	case s.Command != "":
		p.add(EachTime, kind, subject, "runs on this machine", again).Command = s.Command
	case s.Ref != "":
		p.add(Once, kind, subject, "fetched from "+s.Ref, again)
	default:
		p.add(Once, kind, subject, "written in the file")
	}
}

func (p *Plan) addCommands(phase string, commands []envfile.Command, need Need) {
	for _, command := range commands {
		p.add(need, "host command", phase+when(command.Name != "", ": "+command.Name),
			"runs on this machine, in "+RealPath(command.Workdir), when(command.Timeout > 0, "for up to "+command.Timeout.String())).Command = command.Command
	}
}
