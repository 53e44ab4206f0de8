// Package v1fold turns the node tree of a v1 spec into that of a v2 spec.
// Loading and migration both use it, so they cannot disagree.
package v1fold

import (
	"cmp"
	"slices"
	"strconv"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// Note is an error or a warning about a v1 key.
type Note struct {
	yamltree.Fault
	Warning bool
}

type folder struct {
	v1, v2 *yaml.Node
	notes  []Note
}

// Fold takes a tree whose keys and shapes are those of v1, and reuses its
// nodes. A mixin keeps its extends; see [RequireAgent].
func Fold(v1 *yaml.Node) (*yaml.Node, []Note) {
	f := &folder{v1: v1, v2: newNode(yaml.MappingNode, v1)}
	credentials := f.foldCredentials()
	for _, block := range pairs(v1) {
		if !isNull(block.value) {
			f.foldBlock(block)
		}
		if credentials.key == block.key {
			move(f.v2, "credentials", credentials)
		}
	}
	f.foldVolumeMaps()
	return f.v2, f.notes
}

// RequireAgent turns the extends of a folded mixin into requires.agent.
func RequireAgent(v2 *yaml.Node) {
	extends := find(v2, "extends")
	if find(v2, "kind").text() != "mixin" || extends.text() == "" {
		return
	}
	requires := newNode(yaml.MappingNode, extends.key)
	add(requires, "agent", extends.value, extends.value)
	old := v2.Content
	v2.Content = nil
	for i := 0; i < len(old); i += 2 {
		switch old[i].Value {
		case "requires":
		case "extends":
			add(v2, "requires", old[i], requires)
		default:
			v2.Content = append(v2.Content, old[i], old[i+1])
		}
	}
}

func (f *folder) note(at *yaml.Node, field, message string, warning bool) {
	f.notes = append(f.notes, Note{yamltree.Fault{Line: at.Line, Column: at.Column, Field: field, Message: message}, warning})
}

func (f *folder) deprecate(at *yaml.Node, field, fate string) {
	f.note(at, field, "deprecated v1 form; sbx kit migrate "+fate, true)
}

func (f *folder) foldBlock(block pair) {
	key, value := block.key, block.value
	deprecate := func(fate string) { f.deprecate(key, key.Value, fate) }
	switch key.Value {
	case "schemaVersion":
		value = newText("2", value)
		value.Style = cmp.Or(block.value.Style&yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle)
		add(f.v2, key.Value, key, value)
	case "kind":
		if value.Value == "agent" {
			deprecate("changes it to sandbox")
			value.Value = "sandbox"
		}
		move(f.v2, key.Value, block)
	case "extends":
		if find(f.v1, "kind").text() == "mixin" && value.Value != "" {
			deprecate("changes it to requires.agent")
		}
		move(f.v2, key.Value, block)
	case "agent", "sandbox":
		f.foldSandbox(block)
	case "memory", "agentContext":
		if key.Value == "memory" && find(f.v1, "agentContext").text() != "" {
			deprecate("drops it, because agentContext wins")
			return
		}
		deprecate("moves it to agentInstructions.content")
		if value.Value != "" {
			move(ensure(f.v2, "agentInstructions", yaml.MappingNode, key), "content", block)
		}
	case "commands":
		deprecate("moves it to setup")
		if files := find(value, "initFiles"); files.key != nil {
			files.key.Value = "files"
		}
		move(f.v2, "setup", pair{key, without(value, "initFiles")})
	case "network":
		deprecate("moves it to permissions.network, ports and credentials")
		f.foldRules(key, value, "allowedDomains", "deniedDomains")
		extend(f.v2, "ports", find(value, "publishedPorts"))
	case "caps":
		deprecate("moves it to permissions")
		f.foldRules(key, find(value, "network").value, "allow", "deny")
	case "publishedPorts":
		deprecate("moves it to ports")
		extend(f.v2, "ports", block)
	case "volumes", "tmpfs":
		if value.Kind == yaml.MappingNode {
			deprecate("moves it to the list form of volumes")
			block.value = newNode(yaml.SequenceNode, key)
		}
		extend(f.v2, "volumes", block)
	case "environment":
		if managed := find(value, "proxyManaged"); managed.key != nil {
			f.deprecate(managed.key, "environment.proxyManaged", "moves it to credentials[].apiKey.proxyManaged")
		}
		if rest := without(value, "proxyManaged"); len(rest.Content) > 0 {
			add(f.v2, key.Value, key, rest)
		}
	case "credentials", "oauth", "secrets", "egress":
		if key.Value != "credentials" || value.Kind == yaml.MappingNode {
			deprecate("moves it to the list form of credentials")
		}
	case "settings", "kitDir", "persistence":
		deprecate("drops it, because it has no effect")
	default:
		f.v2.Content = append(f.v2.Content, key, value)
	}
}

// without returns a copy of a mapping that lacks one key.
func without(mapping *yaml.Node, name string) *yaml.Node {
	rest := *mapping
	rest.Content = nil
	for key, value := range yamltree.Pairs(mapping) {
		if key.Value != name {
			rest.Content = append(rest.Content, key, value)
		}
	}
	return &rest
}

func (f *folder) foldRules(at, rules *yaml.Node, allow, deny string) {
	for _, list := range pairs(rules) {
		if name := map[string]string{allow: "allow", deny: "deny"}[list.key.Value]; name != "" && !isNull(list.value) {
			permissions := ensure(f.v2, "permissions", yaml.MappingNode, at)
			extend(ensure(permissions, "network", yaml.MappingNode, at), name, list)
		}
	}
}

func (f *folder) foldSandbox(block pair) {
	if block.key.Value == "agent" && find(f.v1, "sandbox").key != nil {
		f.deprecate(block.key, "agent", "drops it, because sandbox wins")
		return
	}
	sandbox := ensure(f.v2, "sandbox", yaml.MappingNode, block.key)
	sandbox.Style = block.value.Style
	legacy := block.key.Value == "agent"
	for _, entry := range pairs(block.value) {
		if isNull(entry.value) {
			continue
		}
		switch entry.key.Value {
		case "aiFilename":
			legacy = true
			move(ensure(f.v2, "agentInstructions", yaml.MappingNode, entry.key), "filename", entry)
		case "persistence":
			legacy = true
		case "entrypoint":
			legacy = true
			foldEntrypoint(sandbox, entry.value)
		case "resources":
			if memory := find(entry.value, "memoryMB"); memory.key != nil {
				legacy = true
				foldMemory(memory)
			}
			add(sandbox, "resources", entry.key, without(entry.value, "memoryMB"))
		default:
			sandbox.Content = append(sandbox.Content, entry.key, entry.value)
		}
	}
	if legacy {
		f.deprecate(block.key, block.key.Value, "moves it to the v2 form of sandbox and agentInstructions.filename")
	}
}

func foldEntrypoint(sandbox, entrypoint *yaml.Node) {
	move(sandbox, "entrypoint", find(entrypoint, "run"))
	for _, list := range pairs(entrypoint) {
		if name := map[string]string{"args": "default", "ttyArgs": "interactive"}[list.key.Value]; name != "" && !isNull(list.value) {
			move(ensure(sandbox, "command", yaml.MappingNode, list.key), name, list)
		}
	}
}

// foldMemory leaves 0, which sets no limit, under its old name to be dropped.
func foldMemory(memory pair) {
	var megabytes int
	if memory.value.Decode(&megabytes) == nil && megabytes != 0 {
		memory.key.Value = "memory"
		*memory.value = *newText(strconv.Itoa(megabytes)+"m", memory.value)
	}
}

func (f *folder) foldVolumeMaps() {
	var volumes []*yaml.Node
	for _, block := range []string{"volumes", "tmpfs"} {
		for _, entry := range pairs(find(f.v1, block).value) {
			volume := newNode(yaml.MappingNode, entry.key)
			add(volume, "path", entry.key, asText(entry.key))
			if block == "tmpfs" {
				add(volume, "type", entry.key, newText("tmpfs", entry.key))
			}
			if entry.text() != "" {
				move(volume, "size", entry)
			}
			volumes = append(volumes, volume)
		}
	}
	sortBy(volumes, "path")
	if list := yamltree.Lookup(f.v2, "volumes"); list != nil {
		list.Content = append(list.Content, volumes...)
	}
}

func sortBy(mappings []*yaml.Node, key string) {
	slices.SortStableFunc(mappings, func(a, b *yaml.Node) int {
		return cmp.Compare(find(a, key).text(), find(b, key).text())
	})
}
