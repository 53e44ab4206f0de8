package envfile

import (
	"cmp"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// merge lays later over earlier, and reuses the nodes of both. The keys lead to them.
func merge(earlier, later *yaml.Node, keys []string) *yaml.Node {
	switch {
	case earlier.Kind != later.Kind, later.Kind == yaml.ScalarNode, isReplacedWhole(keys):
		return later
	case later.Kind == yaml.SequenceNode:
		earlier.Content = append(earlier.Content, later.Content...)
		return earlier
	}
	for _, choice := range choicesAt(keys) {
		choice.settle(earlier, later)
	}
	index := map[string]int{}
	for i := 0; i < len(earlier.Content); i += 2 {
		index[earlier.Content[i].Value] = i
	}
	for key, value := range yamltree.Pairs(later) {
		if i, set := index[key.Value]; !set {
			earlier.Content = append(earlier.Content, key, value)
		} else if !yamltree.IsNull(value) {
			earlier.Content[i], earlier.Content[i+1] = key, merge(earlier.Content[i+1], value, append(keys, key.Value))
		}
	}
	return earlier
}

// isReplacedWhole knows the lists that are one value: two command lines do not make a third.
func isReplacedWhole(keys []string) bool {
	return matches(keys, "entrypoint") || matches(keys, "cmd") || matches(keys, "args", "*", "enum")
}

func matches(keys []string, pattern ...string) bool {
	return slices.EqualFunc(keys, pattern, func(key, wanted string) bool { return wanted == "*" || key == wanted })
}

// choice is a set of keys that exclude each other, and those that only make
// sense for the one that was chosen.
type choice struct{ kinds, details []string }

func choicesAt(keys []string) []choice {
	switch {
	case matches(keys, "args", "*"):
		return []choice{{kinds: []string{"default", "required"}}, {kinds: []string{"enum", "pattern"}}}
	case matches(keys, "sandboxOptions"):
		return []choice{{kinds: []string{"skills", "shareSkills"}}}
	case matches(keys, "secrets", "*"), matches(keys, "registries", "*", "*"):
		return []choice{{secretKinds(), []string{"snapshot", "refresh", "backend", "noVerify"}}}
	case len(keys) > 2 && len(keys)%2 == 1 && keys[0] == "manifest" && keys[len(keys)-2] == "entries":
		return []choice{{entryKinds(), []string{"ref", "mode"}}}
	}
	return nil
}

// settle drops the earlier choice if the later mapping makes another.
func (c choice) settle(earlier, later *yaml.Node) {
	chosen := func(node *yaml.Node) int {
		return slices.IndexFunc(c.kinds, func(kind string) bool { return lookup(node, kind) != nil })
	}
	if before, now := chosen(earlier), chosen(later); before >= 0 && now >= 0 && before != now {
		remove(earlier, slices.Concat(c.kinds, c.details)...)
	}
}

func remove(mapping *yaml.Node, keys ...string) {
	var kept []*yaml.Node
	for key, value := range yamltree.Pairs(mapping) {
		if !slices.Contains(keys, key.Value) {
			kept = append(kept, key, value)
		}
	}
	mapping.Content = kept
}

// dropDuplicates comes after validation, which names items by their place in a list.
func dropDuplicates(f *File) {
	f.Kits = joinKits(f.Kits)
	f.Ports = distinctPorts(f.Ports)
	f.MCP.Servers = lastOfEach(f.MCP.Servers, func(s Server) string { return s.Name })
	f.MemoryStores = lastOfEach(f.MemoryStores, func(s MemoryStore) string { return s.Name })
	f.AdditionalWorkspaces = lastOfEach(f.AdditionalWorkspaces, func(w AdditionalWorkspace) string { return cmp.Or(w.Target, w.Path) })
}

func lastOfEach[T any, K comparable](list []T, keyOf func(T) K) (kept []T) {
	last := map[K]int{}
	for i, item := range list {
		last[keyOf(item)] = i
	}
	for i, item := range list {
		if last[keyOf(item)] == i {
			kept = append(kept, item)
		}
	}
	return kept
}

// joinKits lets a later file change a kit's arguments without adding it twice.
func joinKits(kits []Kit) (joined []Kit) {
	first := map[string]int{}
	for _, kit := range kits {
		if i, seen := first[kit.Source]; !seen {
			first[kit.Source], joined = len(joined), append(joined, kit)
		} else if joined[i].Args == nil {
			joined[i].Args = kit.Args
		} else {
			maps.Copy(joined[i].Args, kit.Args)
		}
	}
	return joined
}
