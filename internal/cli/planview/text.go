package planview

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

// fromUser stands where a kit's name would, which cannot hold a space.
const fromUser = "command line"

// Text is a whole plan, uncut, with the origin of each item beside it. It is
// safe to print. signed says who signed a kit.
func Text(plan *kit.Plan, flags Flags, signed func(kit.Info) string) string {
	p := page{plan: plan, flags: flags, width: len(fromUser)}
	for _, info := range plan.Kits {
		p.width = max(p.width, utf8.RuneCountInString(info.Name))
	}
	p.kits(signed)
	p.image()
	p.command()
	p.limits()
	p.companions()
	p.environment()
	p.network()
	p.storage()
	p.setup()
	fmt.Fprintf(&p.text, "\nDigest %s\n", plan.Digest())
	return p.text.String()
}

type page struct {
	plan  *kit.Plan
	flags Flags
	text  strings.Builder
	width int
	// heading waits for its first item, so that an empty section is left out.
	heading string
}

func (p *page) item(origin, format string, args ...any) {
	if p.heading != "" {
		p.text.WriteString(when(p.text.Len() > 0, "\n") + p.heading + "\n")
		p.heading = ""
	}
	line := fmt.Sprintf("  %-*s  %s", p.width, origin, fmt.Sprintf(format, args...))
	p.text.WriteString(plaintext.Line(line) + "\n")
}

// block marks each line, so that a kit's text cannot pass for an item.
func (p *page) block(text string) {
	for line := range strings.Lines(text) {
		p.item("", "  |%s", when(line != "\n", " ")+strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

func (p *page) kits(signed func(kit.Info) string) {
	p.heading = "Kits"
	for _, info := range p.plan.Kits {
		p.item(info.Name, "%s", strings.TrimPrefix(Title(info), info.Name+" "))
		if info.Pinned != "" && info.Pinned != info.Reference {
			p.item("", "  at %s", info.Pinned)
		}
		if verdict := signed(info); verdict != "" {
			p.item("", "  signed: %s", verdict)
		}
	}
	p.heading = "Arguments"
	for _, info := range p.plan.Kits {
		for _, name := range slices.Sorted(maps.Keys(info.Args)) {
			p.item(info.Name, "%s=%s%s", name, info.Args[name], when(!slices.Contains(info.Given, name), " (default)"))
		}
	}
	p.heading = "Licenses"
	for _, license := range p.plan.Licenses {
		p.item(license.Kit, "%s", license.ID)
	}
}

func (p *page) image() {
	if p.heading = "Runtime"; p.flags.Runtime != "" {
		p.item(fromUser, "%s", p.flags.Runtime)
	}
	p.heading = "Image"
	build := p.plan.Build
	switch {
	case p.flags.Template != "":
		p.item(fromUser, "%s", p.flags.Template)
		return
	case p.plan.Image != "":
		p.item(p.plan.Origins.Image, "%s%s", p.plan.Image, when(build != nil, ", if the build gets no consent"))
	}
	if build == nil {
		return
	}
	p.heading = "Build, on the engine's network, outside the proxy and the policy"
	p.item(build.Kit, "%s", plaintext.ShellWords(append([]string{build.Dockerfile}, BuildOptions(build)...)...))
	p.block(Dockerfile(build))
	if len(build.Platforms) > 0 {
		p.item(build.Kit, "for %s", strings.Join(build.Platforms, ", "))
	}
	for _, file := range Files("context: ", build.Files) {
		p.item(build.Kit, "%s", file)
	}
}

func (p *page) command() {
	p.heading = "Command"
	interactive, headless := p.plan.Command(true, nil), p.plan.Command(false, nil)
	switch origin := p.plan.Origins.Command; {
	case !slices.Equal(interactive, headless):
		p.item(origin, "with a terminal: %s", plaintext.ShellWords(interactive...))
		p.item(origin, "without: %s", plaintext.ShellWords(headless...))
	case len(headless) > 0:
		p.item(origin, "%s", plaintext.ShellWords(headless...))
	}
	if len(p.flags.AgentArgs) > 0 {
		p.item(fromUser, "followed by: %s", plaintext.ShellWords(p.flags.AgentArgs...))
	}
}

func (p *page) limits() {
	p.heading = "Privileges"
	for _, info := range p.plan.Kits {
		if info.Privileged {
			p.item(info.Name, "PRIVILEGED MODE")
		}
	}
	p.heading = "Resources"
	resources, origins := p.plan.Resources, p.plan.Origins
	if p.flags.CPUs != 0 {
		resources.CPU, origins.CPU = p.flags.CPUs, fromUser
	}
	if p.flags.MemoryBytes != 0 {
		resources.MemoryBytes, origins.Memory = p.flags.MemoryBytes, fromUser
	}
	if p.flags.GPU {
		resources.GPU, origins.GPU = "all", fromUser
	}
	if resources.CPU != 0 {
		p.item(origins.CPU, "cpu %v", resources.CPU)
	}
	if resources.MemoryBytes != 0 {
		p.item(origins.Memory, "memory %s", units.BytesSize(float64(resources.MemoryBytes)))
	}
	if resources.GPU != "" {
		p.item(origins.GPU, "gpu %s", resources.GPU)
	}
}

func (p *page) environment() {
	p.heading = "Variables"
	for _, variable := range p.plan.Variables {
		p.item(variable.Kit, "%s=%s", variable.Name, variable.Value)
	}
	for _, name := range p.flags.EnvNames {
		p.item(fromUser, "%s (value not shown)", name)
	}
}

func (p *page) network() {
	p.heading = "Network"
	for _, rule := range p.plan.Allow {
		p.item(rule.Kit, "allow %s", rule.Pattern)
	}
	for _, rule := range p.plan.Deny {
		p.item(rule.Kit, "deny %s", rule.Pattern)
	}
	for _, pattern := range p.flags.DenyNetwork {
		p.item(fromUser, "deny %s", pattern)
	}
	p.heading = "Credentials"
	for _, c := range p.plan.Credentials {
		p.item(c.Kit, "%s", c.Service+when(c.Variable != "", " in "+c.Variable)+when(c.ProxyManaged, ", proxy-managed")+when(c.Required, ", required"))
		for _, route := range c.Routes {
			value := strings.Replace(route.Format, "%s", "SECRET", 1)
			if route.Username != "" {
				value = "Basic " + route.Username + ":SECRET"
			}
			p.item(route.Kit, "  to %s as %s: %s", route.Domain, route.Header, value)
		}
	}
	p.heading = "Ports"
	for _, port := range p.plan.Ports {
		p.item(port.Kit, "%s", Port(port))
	}
	for _, spec := range p.flags.Publish {
		p.item(fromUser, "%s", spec)
	}
}

func (p *page) storage() {
	p.heading = "Workspaces"
	for _, workspace := range p.flags.Workspaces {
		p.item(fromUser, "%s", workspace)
	}
	for _, name := range p.flags.Hidden {
		p.item(fromUser, "%s, hidden", name)
	}
	for _, name := range p.flags.Private {
		p.item(fromUser, "%s, private", name)
	}
	p.heading = "Volumes"
	for _, v := range p.plan.Volumes {
		size, mode := ", "+units.BytesSize(float64(v.SizeBytes)), fmt.Sprintf(", mode %04o", v.Mode)
		p.item(v.Kit, "%s", v.Path+when(v.Tmpfs, ", tmpfs")+when(v.SizeBytes != 0, size)+when(v.Mode != 0, mode))
	}
	p.heading = "Files"
	for _, file := range slices.Concat(Files("/home/agent/", p.plan.HomeFiles), Files("${WORKDIR}/", p.plan.WorkspaceFiles)) {
		p.item(file.Kit, "%s", file)
	}
	for _, file := range p.plan.SetupFiles {
		p.item(file.Kit, "%s, mode %04o, at every start%s:", file.Path, file.Mode, when(file.OnlyIfMissing, " if missing"))
		p.block(file.Content)
	}
}

func (p *page) setup() {
	p.heading = "Set-up commands"
	for _, step := range Steps(p.plan) {
		p.item(step.Kit, "%s:", step.Heading)
		p.block(step.Command)
	}
	p.heading = "Instructions"
	own := p.plan.Instructions
	if own.Filename != "" {
		p.item(own.Kit, "%s:", own.Filename)
		p.block(own.Content)
	}
	for _, mixin := range own.Mixins {
		p.item(mixin.Kit, "kits-memory/%s.md:", mixin.Kit)
		p.block(mixin.Content)
	}
}
