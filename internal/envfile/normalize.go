package envfile

import (
	"net/url"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"
)

// normalize does what must come before merging: it turns short forms into
// mappings, and makes host paths absolute from the file's own folder.
func (l *layer) normalize(home string, r *report) {
	n := normalizer{r, filepath.Dir(l.path), home}
	list := func(keys ...string) []*yaml.Node { return items(lookup(l.root, keys...)) }
	n.anchor(lookup(l.root, "agent"), isKitPath)
	n.anchor(n.lengthen(lookup(l.root, "workspace"), "path"), always)
	for _, workspace := range list("additionalWorkspaces") {
		n.anchor(n.lengthen(workspace, "path"), always)
	}
	for _, kit := range list("kits") {
		n.anchor(n.lengthen(kit, "source"), isKitPath)
	}
	for _, registry := range values(lookup(l.root, "registries")) {
		n.lengthen(lookup(registry, "username"), "value")
	}
	for _, server := range list("mcp", "servers") {
		n.anchor(lookup(server, "command"), isExplicit)
	}
	for _, phase := range values(lookup(l.root, "lifecycle")) {
		for _, command := range items(phase) {
			n.anchor(lookup(command, "workdir"), always)
		}
	}
	for _, key := range []string{"users", "groups"} {
		for _, account := range list("manifest", key) {
			n.lengthen(account, "name")
		}
	}
	for _, mount := range list("manifest", "mounts") {
		n.anchorURL(lookup(mount, "source"))
	}
	n.anchorEntries(lookup(l.root, "manifest"))
}

type normalizer struct {
	*report
	dir, home string
}

// lengthen turns a scalar into a mapping with that key, and returns the key's value.
func (n normalizer) lengthen(node *yaml.Node, key string) *yaml.Node {
	if isText(node) {
		name, value := &yaml.Node{Kind: yaml.ScalarNode, Value: key, Line: node.Line, Column: node.Column}, new(*node)
		n.origins[name], n.origins[value], n.unfilled[value] = n.origins[node], n.origins[node], n.unfilled[node]
		*node = yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{name, value}, Line: node.Line, Column: node.Column}
		delete(n.unfilled, node)
	}
	return lookup(node, key)
}

func (n normalizer) anchorEntries(parent *yaml.Node) {
	for _, entry := range values(lookup(parent, "entries")) {
		n.anchor(lookup(entry, "local"), always)
		n.anchor(lookup(entry, "git"), isExplicit)
		n.anchorURL(lookup(entry, "git"))
		n.anchorEntries(entry)
	}
}

// anchor leaves a blank path for validation to refuse.
func (n normalizer) anchor(node *yaml.Node, isPath func(string) bool) {
	if isText(node) && !isBlank(node.Value) && isPath(node.Value) {
		node.Value = n.absolute(node, node.Value)
	}
}

func (n normalizer) anchorURL(node *yaml.Node) {
	if !isText(node) {
		return
	}
	if path, isFile := strings.CutPrefix(node.Value, "file://"); isFile && isExplicit(path) && !filepath.IsAbs(path) {
		if plain, err := url.PathUnescape(path); err == nil {
			node.Value = (&url.URL{Scheme: "file", Path: n.absolute(node, plain)}).String()
		}
	}
}

func (n normalizer) absolute(node *yaml.Node, path string) string {
	if !strings.HasPrefix(path+"/", "~/") {
		return from(n.dir, path)
	}
	if n.home == "" {
		n.errorAt(node, "~ stands for your home folder, and HOME names none; set HOME, or write the whole path")
	}
	return filepath.Join("/", n.home, path[1:])
}

func always(string) bool { return true }

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// isExplicit reports whether text can be nothing but a path.
func isExplicit(text string) bool {
	first, _, _ := strings.Cut(text, "/")
	return first == "" || first == "." || first == ".." || first == "~"
}

func isKitPath(text string) bool {
	return isExplicit(text) || strings.EqualFold(filepath.Ext(text), ".zip") && !strings.Contains(text, ":")
}
