// Package consent words what a plan asks for, as the screen that the user agrees to.
package consent

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/cli/output"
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
// template replaces the kit's image. The text is safe to print.
func Screen(plan *kit.Plan, mounts []sandbox.Mount, template string) string {
	var s screen
	for i, info := range plan.Kits {
		origin := info.Reference
		if info.Builtin {
			origin = "built in"
		}
		s.line("")
		s.line(fmt.Sprintf("Kit %s (%s)", strings.TrimSpace(info.Name+" "+info.Version), origin))
		before := s.Len()
		if !info.Builtin {
			if i == 0 {
				s.section("Image", []string{cmp.Or(template, plan.Image)})
				s.section("Agent", excerpt(plaintext.ShellWords(plan.Command(true, nil)...)))
			}
			s.section("Commands", commands(plan, info.Name))
			s.section("Writes", workspaceFiles(plan, info.Name, mounts))
		}
		s.section("Hosts", wrap(hosts(plan, info.Name)))
		s.section("Credentials", credentials(plan, info.Name))
		if s.Len() == before && !info.Privileged {
			s.line("  No hosts, credentials, commands or workspace files")
		}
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

type screen struct{ strings.Builder }

func (s *screen) line(text string) { s.WriteString(plaintext.Line(text) + "\n") }

func (s *screen) section(label string, lines []string) {
	for _, text := range lines {
		s.line(fmt.Sprintf("  %-12s %s", label, text))
		label = ""
	}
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
	}
	return lines
}

// commands lists the agent's as well as root's, since the agent has sudo.
func commands(plan *kit.Plan, name string) (lines []string) {
	add := func(when, user, command string) {
		switch user {
		case "0":
			user = "root"
		case "1000":
			user = "agent"
		}
		lines = append(lines, fmt.Sprintf("%s, as %s:", when, user))
		lines = append(lines, indent(excerpt(command))...)
	}
	for _, step := range plan.Install {
		if step.Kit == name {
			add("once", step.User, step.Command)
		}
	}
	for _, step := range plan.Startup {
		if step.Kit == name {
			add("at every start", step.User, plaintext.ShellWords(step.Command...))
		}
	}
	return lines
}

// workspaceFiles lists the files that land on the user's own disk.
func workspaceFiles(plan *kit.Plan, name string, mounts []sandbox.Mount) (lines []string) {
	if len(mounts) == 0 {
		return nil
	}
	add := func(owner, target, when string) {
		for _, mount := range mounts {
			if relative, inside := strings.CutPrefix(path.Clean(target), workspace.Target(mount)+"/"); inside && owner == name {
				lines = append(lines, path.Join(mount.Source, relative)+when)
				return
			}
		}
	}
	workdir := workspace.Target(mounts[0])
	for _, file := range plan.HomeFiles {
		add(file.Kit, path.Join("/home/agent", file.Path), "")
	}
	for _, file := range plan.WorkspaceFiles {
		add(file.Kit, path.Join(workdir, file.Path), "")
	}
	for _, file := range plan.SetupFiles {
		add(file.Kit, strings.ReplaceAll(file.Path, "${WORKDIR}", workdir), " (at every start)")
	}
	return lines
}

func excerpt(command string) (lines []string) {
	for line := range strings.Lines(command) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, output.Truncate(strings.ReplaceAll(line, "\t", " "), commandWidth))
		}
	}
	if len(lines) > commandLines+1 {
		return append(lines[:commandLines], fmt.Sprintf("… and %d more lines; read them in the kit's spec", len(lines)-commandLines))
	}
	return lines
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
