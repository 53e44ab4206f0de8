package envfile

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/placeholder"
	"github.com/sbx/sbx/internal/yamltree"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

const (
	lowerCase = "abcdefghijklmnopqrstuvwxyz"
	digits    = "0123456789"
	wordRule  = "up to 63 letters, digits, dots, hyphens or underscores, and starts with a letter or digit"
)

func isWord(text string) bool {
	const alphanumeric = lowerCase + "ABCDEFGHIJKLMNOPQRSTUVWXYZ" + digits
	return text != "" && len(text) <= 63 && strings.Contains(alphanumeric, text[:1]) && strings.Trim(text, alphanumeric+"._-") == ""
}

// validate checks all but the manifest, and fills in defaults.
func validate(f *File, r *report) {
	if f.SchemaVersion == "" {
		r.errorf("schemaVersion", "is required; start the file with schemaVersion: %q", schemaVersion)
	}
	r.require("agent", f.Agent, "name one, such as claude or shell")
	if err := sandbox.CheckName(f.Name); err != nil && strings.Contains(f.Name, "$") {
		r.errorf("name", "the host's variables are not expanded; declare an argument, and write ${{ env.args.NAME }}")
	} else if err != nil && f.Name != "" {
		r.errorf("name", "%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(f.Env)) {
		if name == "" || strings.ContainsFunc(name, func(c rune) bool { return c == '=' || unicode.IsSpace(c) || unicode.IsControl(c) }) {
			r.errorf("env."+name, `a variable's name cannot be empty or hold "=" or a space; write NAME: VALUE`)
		}
	}
	validateKits(f.Kits, r)
	validateWorkspaces(f, r)
	validateOptions(&f.SandboxOptions, f.Workspace != nil, r)
	validateCredentials(f, r)
	validateServers(f.MCP.Servers, r)
	validatePorts(f.Ports, r)
	validateCommands("lifecycle.initialize", f.Lifecycle.Initialize, r)
	validateCommands("lifecycle.postCreate", f.Lifecycle.PostCreate, r)
	validateCommands("lifecycle.preRemove", f.Lifecycle.PreRemove, r)
}

func (r *report) require(field, value, advice string) {
	if isBlank(value) {
		r.errorf(field, "is required; %s", advice)
	}
}

func (r *report) oneOf(field, value string, allowed ...string) {
	if value != "" && !slices.Contains(allowed, value) {
		r.errorf(field, "must be one of %s", strings.Join(allowed, ", "))
	}
}

// exactlyOne reports whether one of the keys is set, which set says of each.
func (r *report) exactlyOne(field string, keys []string, set ...bool) bool {
	first := slices.Index(set, true)
	one := first >= 0 && !slices.Contains(set[first+1:], true)
	if !one && !r.blurred(field, keys...) {
		r.errorf(field, "needs exactly one of %s, with a value", strings.Join(keys, ", "))
	}
	return one
}

func (r *report) warnIfSet(field string) {
	if r.sets(field) {
		r.add(field, "has no effect in this sbx, and is ignored", true)
	}
}

func validateKits(kits []Kit, r *report) {
	for i, k := range kits {
		field := yamltree.Item("kits", i)
		r.require(field+".source", k.Source, "give a path, or a git or registry reference")
		if kit.IsRemote(k.Source) && kit.OriginOf(k.Source).Location == "" {
			r.errorf(field+".source", "is not a valid reference; write registry.example.com/team/kit:1.0, or git+https://example.com/team/kits.git#ref=v1&dir=tools")
		}
		for _, name := range slices.Sorted(maps.Keys(k.Args)) {
			if !placeholder.IsName(name) {
				r.errorf(field+".args."+name, "is not the name of an argument; write it as the kit declares it, with no prefix")
			}
		}
	}
}

func validateWorkspaces(f *File, r *report) {
	if f.Workspace != nil {
		r.require("workspace.path", f.Workspace.Path, "give a folder such as ., or leave workspace out to mount none")
	} else if len(f.AdditionalWorkspaces) > 0 && !r.unreadable["workspace"] {
		r.errorf("additionalWorkspaces", "needs workspace; make the first folder the workspace, or copy it in with a local entry in the manifest")
	}
	for i, extra := range f.AdditionalWorkspaces {
		field := yamltree.Item("additionalWorkspaces", i)
		r.require(field+".path", extra.Path, "give the folder to mount")
		if extra.Target == "" {
			continue
		}
		f.AdditionalWorkspaces[i].Target = path.Clean(extra.Target)
		if !path.IsAbs(extra.Target) || path.Clean(extra.Target) == "/" || strings.Contains(extra.Target, ":") {
			r.errorf(field+".target", `must be an absolute path in the sandbox with no ":", such as /data`)
		}
	}
}

func validateOptions(o *SandboxOptions, mountsWorkspace bool, r *report) {
	const prefix = "sandboxOptions."
	r.oneOf(prefix+"pullPolicy", o.PullPolicy, "always", "missing", "never")
	r.oneOf(prefix+"skills", o.Skills, "off", "readonly", "readwrite")
	r.oneOf(prefix+"onTimeout", o.OnTimeout, "stop", "delete")
	if o.CPUs < 0 {
		r.errorf(prefix+"cpus", "cannot be negative; 0 gives all")
	}
	if o.ShareSkills != nil && o.Skills != "" {
		r.errorf(prefix+"shareSkills", "is the older form of skills; keep only skills")
	} else if o.ShareSkills != nil && !*o.ShareSkills {
		o.Skills = "off"
	}
	if o.OnTimeout != "" && !r.sets(prefix+"ttl") && !r.unreadable[prefix+"ttl"] {
		r.errorf(prefix+"onTimeout", "needs ttl; add one, such as ttl: 30m")
	}
	if o.Quota != 0 && mountsWorkspace {
		r.errorf(prefix+"quota", "bounds only a workspace of sbx's own; remove it, or remove workspace")
	}
	for _, key := range []string{"profile", "display", "usb", "fuse", "nested", "rootSize", "dockerSize", "clonedWorkspaceSize"} {
		r.warnIfSet(prefix + key)
	}
}

func validateServers(servers []Server, r *report) {
	for i, server := range servers {
		field := yamltree.Item("mcp.servers", i)
		if !isWord(server.Name) {
			r.errorf(field+".name", "a server needs a name, which is %s", wordRule)
		}
		if r.exactlyOne(field, []string{"url", "command"}, !isBlank(server.URL), !isBlank(server.Command)) && server.URL != "" && len(server.Args) > 0 {
			r.errorf(field+".args", "goes only with command; remove it")
		}
	}
}

func validateCommands(field string, commands []Command, r *report) {
	for i, command := range commands {
		r.require(fmt.Sprintf("%s[%d].command", field, i), command.Command, "give a line for the host's shell")
		if isBlank(command.Workdir) {
			commands[i].Workdir = r.file.ProjectDir
		}
	}
}
