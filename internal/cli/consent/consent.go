// Package consent words what a plan asks for, as the screen that the user agrees to.
package consent

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// Commands are cut short so that they cannot push hosts and credentials off the screen.
const (
	commandLines = 6
	commandWidth = 160
	listWidth    = 64
)

// Screen lists, by kit, what plan may do in a sandbox with these mounts. A
// template replaces the kit's image and build, and signed says who signed a kit.
// The text is safe to print.
func Screen(plan *kit.Plan, mounts []sandbox.Mount, template string, signed func(kit.Info) string) string {
	var s screen
	for _, info := range plan.Kits {
		s.line("")
		s.line("Kit " + planview.Title(info))
		if !info.Builtin {
			s.origin(info, signed(info))
		}
		before := s.Len()
		if info.Builtin {
			s.section("Commands", s.summary(plan, info.Name))
		} else {
			s.section("Image", image(plan, info.Name, template))
			s.section("Build", s.build(plan, info.Name, template))
			s.section("Agent", s.agent(plan, info.Name))
			s.section("Commands", s.commands(plan, info.Name))
			s.section("Variables", s.shorten(wrap(variables(plan, info.Name))))
			inWorkspace, inSandbox := files(plan, info.Name, mounts)
			s.section("Files", s.shorten(wrap(inSandbox)))
			s.section("Writes", inWorkspace)
		}
		s.section("Hosts", wrap(hosts(plan, info.Name)))
		s.section("Ports", ports(plan, info.Name))
		s.section("Credentials", credentials(plan, info.Name))
		if s.Len() == before && !info.Privileged {
			s.line("  No hosts, ports, credentials, commands or files")
		}
	}
	if s.cut {
		s.line("")
		s.line("Text marked … is cut short. To read all of it first, add --dry-run to the command.")
	}
	for _, info := range plan.Kits {
		if info.Privileged {
			s.line("")
			s.line("Kit " + info.Name + " asks for PRIVILEGED MODE. Unless the engine runs in a VM, the sandbox")
			s.line("can then bypass the network policy, read your secrets and change any file on this machine.")
		}
	}
	s.line("")
	return s.String()
}

type screen struct {
	strings.Builder
	// cut records that some text was left out.
	cut bool
}

func (s *screen) line(text string) { s.WriteString(plaintext.Line(text) + "\n") }

func (s *screen) section(label string, lines []string) {
	for _, text := range lines {
		s.line(fmt.Sprintf("  %-12s %s", label, text))
		label = ""
	}
}

func (s *screen) origin(info kit.Info, signed string) {
	if info.Pinned != "" && info.Pinned != info.Reference {
		s.section("Pinned", []string{info.Pinned})
	}
	if signed != "" {
		s.section("Signed", []string{signed})
	}
}

func image(plan *kit.Plan, name, template string) []string {
	if plan.Origins.Image != name || cmp.Or(template, plan.Image) == "" {
		return nil
	}
	return []string{cmp.Or(template, plan.Image)}
}

func (s *screen) build(plan *kit.Plan, name, template string) []string {
	build := plan.Build
	if build == nil || build.Kit != name || template != "" {
		return nil
	}
	lines := []string{build.Dockerfile + ", whose steps use the engine's network, OUTSIDE the proxy and the policy:"}
	lines = append(lines, indent(s.excerpt(planview.Dockerfile(build)))...)
	if options := planview.BuildOptions(build); len(options) > 0 {
		lines = append(lines, s.excerpt("with "+plaintext.ShellWords(options...))...)
	}
	return lines
}

func (s *screen) agent(plan *kit.Plan, name string) []string {
	if plan.Origins.Command != name {
		return nil
	}
	interactive, headless := plaintext.ShellWords(plan.Command(true, nil)...), plaintext.ShellWords(plan.Command(false, nil)...)
	if interactive == headless {
		return s.excerpt(interactive)
	}
	return slices.Concat(s.excerpt("with a terminal: "+interactive), s.excerpt("without: "+headless))
}

func variables(plan *kit.Plan, name string) (names []string) {
	for _, variable := range plan.Variables {
		if variable.Kit == name {
			names = append(names, variable.Name)
		}
	}
	return names
}

func ports(plan *kit.Plan, name string) (lines []string) {
	for _, port := range plan.Ports {
		if port.Kit == name {
			lines = append(lines, planview.Port(port)+", published on this machine's loopback")
		}
	}
	return lines
}

func hosts(plan *kit.Plan, name string) (patterns []string) {
	for _, rule := range plan.Allow {
		if rule.Kit == name {
			patterns = append(patterns, rule.Pattern)
		}
	}
	return patterns
}

func credentials(plan *kit.Plan, name string) (lines []string) {
	for _, credential := range plan.Credentials {
		var headers []string
		domains := map[string][]string{}
		for _, route := range credential.Routes {
			if route.Kit != name {
				continue
			}
			if domains[route.Header] == nil {
				headers = append(headers, route.Header)
			}
			domains[route.Header] = append(domains[route.Header], route.Domain)
		}
		for _, header := range headers {
			lines = append(lines, fmt.Sprintf("your %s secret, in the header %s, to:", credential.Service, header))
			lines = append(lines, indent(wrap(domains[header]))...)
		}
		lines = append(lines, login(credential, name)...)
	}
	return lines
}

func login(credential kit.Credential, name string) []string {
	if oauth := credential.OAuth; oauth != nil && oauth.Passthrough && oauth.Kit == name {
		return []string{fmt.Sprintf("a sign-in to %s at %s, whose REAL TOKENS enter the sandbox (passthrough)", credential.Service, oauth.TokenHost)}
	}
	var domains []string
	for _, host := range credential.OAuthHosts() {
		if host.Kit == name {
			domains = append(domains, host.Domain)
		}
	}
	if domains == nil {
		return nil
	}
	return append([]string{fmt.Sprintf("your %s login, to:", credential.Service)}, indent(wrap(domains))...)
}

// commands lists the agent's as well as root's, since the agent has sudo.
func (s *screen) commands(plan *kit.Plan, name string) (lines []string) {
	for _, step := range planview.Steps(plan) {
		if step.Kit == name {
			lines = append(lines, step.Heading+":")
			lines = append(lines, indent(s.excerpt(step.Command))...)
		}
	}
	return lines
}

// summary stands for the commands of a built-in kit, which are sbx's own.
func (s *screen) summary(plan *kit.Plan, name string) []string {
	steps := slices.DeleteFunc(planview.Steps(plan), func(step planview.Step) bool { return step.Kit != name })
	if len(steps) == 0 {
		return nil
	}
	s.cut = true
	return []string{fmt.Sprintf("%d of sbx's own, to set the agent up …", len(steps))}
}

// files tells those that land on the user's own disk from the rest.
func files(plan *kit.Plan, name string, mounts []sandbox.Mount) (inWorkspace, inSandbox []string) {
	add := func(owner, target, when string) {
		if owner != name {
			return
		}
		for _, mount := range sandbox.SharedMounts(mounts) {
			if relative, inside := strings.CutPrefix(path.Clean(target), workspace.Target(mount)+"/"); inside {
				inWorkspace = append(inWorkspace, path.Join(mount.Source, relative)+when)
				return
			}
		}
		inSandbox = append(inSandbox, target)
	}
	workdir := "/home/agent/workspace"
	if sandbox.HasWorkspace(mounts) {
		workdir = cmp.Or(mounts[0].CloneAt, workspace.Target(mounts[0]))
	}
	for _, file := range plan.HomeFiles {
		add(file.Kit, path.Join("/home/agent", file.Path), "")
	}
	for _, file := range plan.WorkspaceFiles {
		add(file.Kit, path.Join(workdir, file.Path), "")
	}
	for _, credential := range plan.Credentials {
		if oauth := credential.OAuth; oauth != nil && oauth.File != nil && !oauth.Passthrough {
			add(oauth.Kit, strings.Replace(oauth.File.Path, "~/", "/home/agent/", 1), " (once signed in)")
		}
	}
	for _, file := range plan.SetupFiles {
		add(file.Kit, strings.ReplaceAll(file.Path, "${WORKDIR}", workdir), " (at every start)")
	}
	return inWorkspace, inSandbox
}

func (s *screen) excerpt(command string) (lines []string) {
	for line := range strings.Lines(command) {
		if line = strings.ReplaceAll(strings.TrimSpace(line), "\t", " "); line != "" {
			short := output.Truncate(line, commandWidth)
			lines, s.cut = append(lines, short), s.cut || short != line
		}
	}
	return s.shorten(lines)
}

func (s *screen) shorten(lines []string) []string {
	if len(lines) <= commandLines+1 {
		return lines
	}
	s.cut = true
	return append(lines[:commandLines], fmt.Sprintf("… and %d more lines", len(lines)-commandLines))
}

func wrap(words []string) (lines []string) {
	for _, word := range words {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < listWidth {
			lines[last] += ", " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func indent(lines []string) []string {
	lines = slices.Clone(lines)
	for i := range lines {
		lines[i] = "  " + lines[i]
	}
	return lines
}
