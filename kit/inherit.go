package kit

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/spec"
)

// Resolve returns a kit's spec in v2 form, with its arguments substituted and
// its parents merged in. The mixins that they name are listed, not merged.
func Resolve(source Source, options OpenOptions) (*spec.Spec, error) {
	f, _, err := openAlone(source, arguments{given: options.Args})
	if err != nil {
		return nil, err
	}
	resolved := *f.kit.Spec
	if len(f.parents) > 0 {
		resolved = spec.Spec{}
		for _, kit := range append(f.parents, f.kit) {
			resolved = inherit(resolved, kit.Spec)
		}
		// A parent's relative references mean nothing from the child's folder.
		resolved.Mixins = nil
		for _, mixin := range f.included {
			resolved.Mixins = append(resolved.Mixins, mixin.Source.Reference)
		}
	}
	if resolved.Kind == spec.KindMixin {
		resolved.Requires.Agent = requiredAgent(&resolved)
	}
	resolved.SchemaVersion, resolved.Extends = "2", ""
	return &resolved, nil
}

// inherit returns what child says once it extends base. Like the functions
// below it changes neither, and returns the base's own value where nothing is
// added, so that a lock can compare the two.
func inherit(base spec.Spec, child *spec.Spec) spec.Spec {
	s := overlay(base, child)
	s.Kind, s.Name = child.Kind, child.Name
	s.Version, s.DisplayName = cmp.Or(child.Version, s.Version), cmp.Or(child.DisplayName, s.DisplayName)
	s.Description, s.SourceURL = cmp.Or(child.Description, s.Description), cmp.Or(child.SourceURL, s.SourceURL)
	s.Args, s.Mixins = overlayMap(s.Args, child.Args), union(s.Mixins, child.Mixins, itself)
	s.ArgValues = overlayMap(s.ArgValues, child.ArgValues)
	s.Ports = union(base.Ports, child.Ports, portKey)
	s.AgentInstructions.Filename = cmp.Or(child.AgentInstructions.Filename, s.AgentInstructions.Filename)
	if child.AgentInstructions.Content != "" || child.Sets("agentInstructions.content") {
		s.AgentInstructions.Content = child.AgentInstructions.Content
	}
	var sandbox spec.Sandbox
	if base.Sandbox != nil {
		sandbox = *base.Sandbox
	}
	sandbox = inheritSandbox(sandbox, child)
	s.Sandbox = &sandbox
	return s
}

func inheritSandbox(s spec.Sandbox, child *spec.Spec) spec.Sandbox {
	own := child.Sandbox
	if own == nil {
		return s
	}
	if setsImage(own) {
		s.Image, s.Build = own.Image, own.Build
	}
	if setsCommand(own) {
		// The command replaces the whole inherited tail, the entrypoint's flags too.
		s.Entrypoint, s.Command = s.Entrypoint[:min(1, len(s.Entrypoint))], own.Command
	}
	if own.Entrypoint != nil {
		s.Entrypoint = own.Entrypoint
	}
	if own.Resources.CPU != 0 || child.Sets("sandbox.resources.cpu") {
		s.Resources.CPU = own.Resources.CPU
	}
	if memory := own.Resources.Memory; memory != "" && memory.Bytes() != s.Resources.Memory.Bytes() {
		s.Resources.Memory = memory
	}
	if own.Resources.GPU != "" || child.Sets("sandbox.resources.gpu") {
		s.Resources.GPU = own.Resources.GPU
	}
	return s
}

func setsImage(s *spec.Sandbox) bool { return s.Image != "" || s.Build != nil }
func setsCommand(s *spec.Sandbox) bool {
	return s.Command.Default != nil || s.Command.Interactive != nil
}

// overlay merges the blocks that both a child and a mixin can add to.
func overlay(s spec.Spec, kit *spec.Spec) spec.Spec {
	s.Licenses, s.Locked = union(s.Licenses, kit.Licenses, itself), union(s.Locked, kit.Locked, itself)
	s.Security.Privileged = s.Security.Privileged || kit.Security.Privileged
	network := &s.Permissions.Network
	network.Allow = union(network.Allow, kit.Permissions.Network.Allow, canonicalPattern)
	network.Deny = union(network.Deny, kit.Permissions.Network.Deny, canonicalPattern)
	s.Environment.Variables = overlayMap(s.Environment.Variables, kit.Environment.Variables)
	s.Credentials = combine(s.Credentials, kit.Credentials, func(c spec.Credential) string { return c.Service }, mergeCredential)
	s.Volumes = combine(s.Volumes, kit.Volumes, func(v spec.Volume) string { return path.Clean(v.Path) },
		func(_, later spec.Volume) spec.Volume { return later })
	s.Ports = append(slices.Clip(s.Ports), kit.Ports...)
	s.Setup.Install = append(slices.Clip(s.Setup.Install), kit.Setup.Install...)
	s.Setup.Startup = append(slices.Clip(s.Setup.Startup), kit.Setup.Startup...)
	s.Setup.Files = append(slices.Clip(s.Setup.Files), kit.Setup.Files...)
	return s
}

func mergeCredential(c, later spec.Credential) spec.Credential {
	c.Description, c.Required = cmp.Or(c.Description, later.Description), c.Required || later.Required
	c.Provider, c.OAuth = cmp.Or(c.Provider, later.Provider), cmp.Or(later.OAuth, c.OAuth)
	if c.APIKey == nil || later.APIKey == nil {
		c.APIKey = cmp.Or(c.APIKey, later.APIKey)
		return c
	}
	c.APIKey = &spec.APIKey{
		Name:         cmp.Or(c.APIKey.Name, later.APIKey.Name),
		ProxyManaged: c.APIKey.ProxyManaged || later.APIKey.ProxyManaged,
		Inject:       union(c.APIKey.Inject, later.APIKey.Inject, spec.Inject.Resolved),
	}
	return c
}

// combine appends later to list, and merges an entry whose key list already has.
func combine[T any, K comparable](list, later []T, key func(T) K, merge func(T, T) T) []T {
	if len(later) == 0 {
		return list
	}
	index := make(map[K]int, len(list))
	for i, entry := range list {
		index[key(entry)] = i
	}
	list = slices.Clone(list)
	for _, entry := range later {
		if i, found := index[key(entry)]; found {
			list[i] = merge(list[i], entry)
		} else {
			list = append(list, entry)
		}
	}
	return list
}

func union[T any, K comparable](list, later []T, key func(T) K) []T {
	return combine(list, later, key, func(earlier, _ T) T { return earlier })
}

func overlayMap[V any](base, later map[string]V) map[string]V {
	if len(later) == 0 {
		return base
	}
	merged := make(map[string]V, len(base)+len(later))
	maps.Copy(merged, base)
	maps.Copy(merged, later)
	return merged
}

func itself(text string) string { return text }

func portKey(port spec.Port) spec.Port {
	return spec.Port{Container: port.Container, Protocol: port.Protocol}
}

func canonicalPattern(text string) string {
	if pattern, err := policy.ParsePattern(text); err == nil {
		return pattern.String()
	}
	return text
}
