package kit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/spec"
)

// MaxKits is the most kits that one sandbox may have, the agent included.
const MaxKits = 64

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

// Compose validates sources, which may be untrusted, and merges them into a
// plan. The first is the agent and the others are mixins, in order.
//
// When kits are invalid or contradict each other, the error is a
// [spec.Problems] that covers all of them.
func Compose(sources []Source, _ ComposeOptions) (*Plan, error) {
	kits, err := openAll(sources)
	if err != nil {
		return nil, err
	}
	if err := checkRoles(kits); err != nil {
		return nil, err
	}
	m := newMerger(kits[0])
	for _, kit := range kits {
		m.add(kit)
	}
	return m.finish()
}

// AgentFirst serves the form "sbx run NAME --kit ./agent-kit", in which the
// agent is among the --kit flags. If sources holds a valid sandbox kit called
// name, it returns them with that kit first, ready for [Compose].
func AgentFirst(name string, sources []Source) ([]Source, bool) {
	for i, source := range sources {
		if kit, err := Open(source, OpenOptions{}); err == nil && kit.Info.Kind == spec.KindSandbox && kit.Info.Name == name {
			return slices.Concat([]Source{source}, sources[:i], sources[i+1:]), true
		}
	}
	return sources, false
}

func openAll(sources []Source) ([]*Kit, error) {
	if len(sources) == 0 {
		return nil, hint.With(errors.New("a sandbox needs an agent"), "name one, as in: sbx run claude")
	}
	if len(sources) > MaxKits {
		return nil, hint.With(fmt.Errorf("a sandbox takes at most %d kits, not %d", MaxKits, len(sources)), "combine some of the mixins")
	}
	var kits []*Kit
	var all spec.Problems
	for _, source := range sources {
		kit, err := Open(source, OpenOptions{})
		var problems spec.Problems
		switch {
		case errors.As(err, &problems):
			all = append(all, problems...)
		case err != nil:
			return nil, err
		default:
			kits = append(kits, kit)
		}
	}
	if len(all) > 0 {
		return nil, all
	}
	return kits, nil
}

// checkRoles checks that kits are one agent and distinct mixins that suit it.
func checkRoles(kits []*Kit) error {
	agent := kits[0].Info
	if agent.Kind != spec.KindSandbox {
		return hint.With(fmt.Errorf("kit %s is a mixin, which adds to an agent and cannot run alone", agent.Name),
			"name an agent first, as in: sbx run %s --kit %s", suitableAgent(kits[0]), shellWord(agent.Reference))
	}
	references := map[string]string{agent.Name: agent.Reference}
	for _, mixin := range kits[1:] {
		info, required := mixin.Info, mixin.Spec.Requires.Agent
		earlier, repeated := references[info.Name]
		switch {
		case repeated:
			return hint.With(fmt.Errorf("two kits are called %s: %q and %q", info.Name, earlier, info.Reference),
				"give each kit once, or change the name in one of the specs")
		case info.Kind == spec.KindSandbox:
			return hint.With(fmt.Errorf("%s and %s are both sandbox kits, and a sandbox has one agent", agent.Name, info.Name),
				"--kit takes mixins; to run that agent instead: sbx run %s", shellWord(info.Reference))
		case required != "" && required != agent.Name:
			return hint.With(fmt.Errorf("kit %s requires the agent %s, not %s", info.Name, required, agent.Name),
				"run it with %s, or leave out --kit %s", required, shellWord(info.Reference))
		}
		references[info.Name] = info.Reference
	}
	return nil
}

func suitableAgent(mixin *Kit) string {
	if required := mixin.Spec.Requires.Agent; required != "" {
		return required
	}
	return "claude"
}
