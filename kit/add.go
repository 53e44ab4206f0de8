package kit

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/spec"
)

// Add returns old with one more mixin applied and nothing else changed, even if
// the built-in kits have changed since old was composed from current. The
// mixin's install steps are the tail of the result's. Args reach only the mixin.
//
// The mixin may hold variables, install steps, allow rules and instructions.
// For anything more, the error wraps a [spec.Problems] that names each field.
// Add leaves old as it is, but the two plans share what did not change.
func Add(current []Source, old *Plan, mixin Source, args map[string]string) (*Plan, error) {
	var spent budget
	for _, source := range append(slices.Clip(current), mixin) {
		if err := spent.spendTree(source); err != nil {
			return nil, err
		}
	}
	families, err := openFamilies([]Source{mixin}, arguments{given: args})
	if err != nil {
		return nil, err
	}
	kit := families[0].kit
	if err := checkAddable(kit, old); err != nil {
		return nil, err
	}
	m := resume(old)
	if m.effective, err = locksOf(current, old); err != nil {
		return nil, hint.With(fmt.Errorf("read the sandbox's own kits: %w", err), "name the whole set afresh: sbx recreate SANDBOX --kit KIT")
	}
	m.add(kit, lineage(old.Kits))
	if err := m.finish(); err != nil {
		return nil, err
	}
	m.plan.Warnings = union(old.Warnings, m.plan.Warnings, itself)
	return m.plan, nil
}

func checkAddable(kit *Kit, old *Plan) error {
	info := kit.Info
	recreate := "sbx recreate SANDBOX --kit " + shellWord(info.Reference)
	switch {
	case info.Kind != spec.KindMixin:
		return hint.With(fmt.Errorf("kit %s is a whole agent, and only a mixin can be added to a sandbox", info.Name),
			"make a sandbox for it: sbx run %s; sbx recreate changes the kits of an existing one", shellWord(info.Reference))
	case slices.ContainsFunc(old.Kits, func(other Info) bool { return other.Name == info.Name }):
		return hint.With(fmt.Errorf("the sandbox already has a kit called %s", info.Name), "to replace it: %s", recreate)
	case len(old.Kits) >= MaxKits:
		return tooManyKits()
	}
	if err := checkFits(kit, old.Kits); err != nil {
		return hint.With(err, "add it to a sandbox that runs %s", shellWord(requiredAgent(kit.Spec)))
	}
	if refused := refusedFields(kit); len(refused) > 0 {
		return hint.With(refused, "recreate the sandbox with this kit and the mixins to keep: %s", recreate)
	}
	return nil
}

func refusedFields(kit *Kit) (refused spec.Problems) {
	const message = "cannot be added to an existing sandbox"
	s := kit.Spec
	for _, field := range []struct {
		name string
		used bool
	}{
		{"security.privileged", s.Security.Privileged},
		{"credentials", len(s.Credentials) > 0},
		{"permissions.network.deny", len(s.Permissions.Network.Deny) > 0},
		{"ports", len(s.Ports) > 0},
		{"volumes", len(s.Volumes) > 0},
		{"setup.startup", len(s.Setup.Startup) > 0},
		{"setup.files", len(s.Setup.Files) > 0},
	} {
		if field.used {
			refused = append(refused, s.ProblemAt(field.name, message))
		}
	}
	for _, folder := range []string{homePrefix, workspacePrefix} {
		if slices.ContainsFunc(kit.Files, func(file File) bool { return strings.HasPrefix(file.Path, folder) }) {
			refused = append(refused, spec.Problem{File: kit.Source.locate(path.Clean(folder)), Message: "static files " + message})
		}
	}
	return refused
}

// resume returns a merger that carries on from a copy of old, for a kit that
// checkAddable accepts.
func resume(old *Plan) *merger {
	plan := *old
	// Without spare capacity, appending cannot write into old's lists.
	plan.Kits, plan.Licenses = slices.Clip(old.Kits), slices.Clip(old.Licenses)
	plan.Allow, plan.Install = slices.Clip(old.Allow), slices.Clip(old.Install)
	plan.Instructions.Mixins, plan.Warnings = slices.Clip(old.Instructions.Mixins), nil
	m := newMerger(&plan)
	for _, variable := range old.Variables {
		m.variables[variable.Name] = variable
	}
	for _, volume := range old.Volumes {
		m.volumes[volume.Path] = volume
	}
	for _, license := range old.Licenses {
		m.isNew(listing{list: "license", value: license.ID})
	}
	return m
}

// locksOf returns the locks of a sandbox's kits, over the values in its plan.
func locksOf(current []Source, old *Plan) (effective, error) {
	var e effective
	families, err := openFamilies(current, arguments{remembered: old.GivenArgs()})
	if err != nil {
		return e, err
	}
	for _, kit := range membersOf(families) {
		_ = e.apply(kit) // Whether these kits agree was settled when old was composed.
	}
	// A built-in parent may no longer say what it said then.
	e.spec.Environment.Variables, e.spec.Permissions.Network.Allow = map[string]string{}, nil
	for _, variable := range old.Variables {
		e.spec.Environment.Variables[variable.Name] = variable.Value
	}
	for _, rule := range old.Allow {
		e.spec.Permissions.Network.Allow = append(e.spec.Permissions.Network.Allow, rule.Pattern)
	}
	return e, nil
}
