package kit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/textfile"
	"github.com/sbx/sbx/spec"
)

// ComposeOptions adjusts [Compose]. The zero value is the default.
type ComposeOptions struct {
	// Args gives values to the kits' arguments. The key "name" reaches every kit
	// that declares it, and "KIT.name" reaches one and wins. A key that reaches
	// no kit is an error.
	Args map[string]string
	// Remembered holds an earlier plan's [Plan.GivenArgs]. Args wins over it,
	// and a key that reaches no kit is ignored.
	Remembered map[string]string
}

func (o ComposeOptions) arguments() arguments {
	return arguments{given: o.Args, remembered: o.Remembered}
}

// Compose validates sources, which may be untrusted, and merges them into a
// plan. The first is the agent and the others are mixins, in order.
//
// When kits are invalid or contradict each other, the error is a
// [spec.Problems] that covers all of them.
func Compose(sources []Source, options ComposeOptions) (*Plan, error) {
	if len(sources) == 0 {
		return nil, hint.With(errors.New("a sandbox needs an agent"), "name one, as in: sbx run claude")
	}
	families, err := openFamilies(sources, options.arguments())
	if err != nil {
		return nil, err
	}
	if first := families[0].kit; first.Info.Kind != spec.KindSandbox {
		return nil, hint.With(fmt.Errorf("kit %s is a mixin, which adds to an agent and cannot run alone", first.Info.Name),
			"name an agent first, as in: sbx run %s --kit %s", shellWord(cmp.Or(requiredAgent(first.Spec), "claude")), shellWord(first.Info.Reference))
	}
	m, err := merge(families)
	if err != nil {
		return nil, err
	}
	return m.plan, nil
}

// Preview returns the plan of one kit with its parents and mixins, for [Diff].
// The kit may be a mixin; its plan has no agent, and makes no sandbox.
func Preview(source Source, options ComposeOptions) (*Plan, error) {
	_, m, err := openAlone(source, options.arguments())
	if err != nil {
		return nil, err
	}
	return m.plan, nil
}

// AgentFirst serves the form "sbx run NAME --kit ./agent-kit", in which the
// agent is among the --kit flags. If sources holds a sandbox kit called name,
// it returns them with that kit first, ready for [Compose].
func AgentFirst(name string, sources []Source) ([]Source, bool) {
	for i, source := range sources {
		if claimsAgent(source, name) {
			return slices.Concat([]Source{source}, sources[:i], sources[i+1:]), true
		}
	}
	return sources, false
}

// claimsAgent does not validate, since that takes the kit's arguments.
func claimsAgent(source Source, name string) bool {
	if len(source.Spec) > spec.MaxBytes {
		return false
	}
	var head struct{ Kind, Name string }
	text, err := textfile.Decode(source.Spec)
	return err == nil && yaml.Unmarshal(text, &head) == nil && head.Name == name && head.Kind != spec.KindMixin
}

func twoAgents(agent, other Info) error {
	if agent.Name == other.Name {
		return repeatedName(agent, other)
	}
	return hint.With(fmt.Errorf("%s and %s are both sandbox kits, and a sandbox has one agent", agent.Name, other.Name),
		"--kit takes mixins; to run that agent instead: sbx run %s", shellWord(other.Reference))
}

func repeatedName(earlier, later Info) error {
	err := fmt.Errorf("two kits are called %s: %q and %q", later.Name, earlier.Reference, later.Reference)
	if earlier.Role == RoleIncluded && earlier.Digest == later.Digest {
		return hint.With(err, "the agent's kit already lists it under mixins, so leave out --kit %s", shellWord(later.Reference))
	}
	return hint.With(err, "give each kit once, or change the name in one of the specs")
}

// checkFits checks that a mixin has a name of its own, and suits the agent.
func checkFits(mixin *Kit, earlier []Info) error {
	info := mixin.Info
	if i := slices.IndexFunc(earlier, func(other Info) bool { return other.Name == info.Name }); i >= 0 {
		return repeatedName(earlier[i], info)
	}
	required, agents := requiredAgent(mixin.Spec), lineage(earlier)
	if required == "" || len(agents) == 0 || slices.Contains(agents, required) {
		return nil
	}
	err := fmt.Errorf("kit %s requires the agent %s, not %s", info.Name, shellWord(required), agents[len(agents)-1])
	if info.Role == RoleIncluded {
		return hint.With(err, "extend %s, or take %s out of mixins", shellWord(required), shellWord(cmp.Or(mixin.Source.DeclaredAs, info.Name)))
	}
	return hint.With(err, "run it with %s, or leave out --kit %s", shellWord(required), shellWord(info.Reference))
}

// requiredAgent takes extends, which only a v1 mixin can have, as requires.agent.
func requiredAgent(mixin *spec.Spec) string {
	return cmp.Or(mixin.Requires.Agent, mixin.Extends)
}

// lineage names the sandbox kits among kits as their specs do, the root first.
func lineage(kits []Info) (names []string) {
	for _, kit := range kits {
		if kit.Kind == spec.KindSandbox {
			names = append(names, kit.specName())
		}
	}
	return names
}
