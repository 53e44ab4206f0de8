package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// personalOptions departs, for one sandbox, from what the user gives to all.
type personalOptions struct {
	skills                       string
	noShareSkills, noDefaultKits bool
}

func (o *personalOptions) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.Var(oneOf(&o.skills, skills.Off, skills.ReadOnly, skills.ReadWrite), "skills", "how the sandbox gets the shared skills (default: the setting skills.defaultMode)")
	flags.BoolVar(&o.noShareSkills, "no-share-skills", false, "")
	hide(flags, "no-share-skills")
	flags.BoolVar(&o.noDefaultKits, "no-default-kits", false, "leave out the mixins of the setting kit.defaults")
}

// skillsMode is empty if no flag gives one.
func (o personalOptions) skillsMode() (string, error) {
	if !o.noShareSkills {
		return o.skills, nil
	}
	if o.skills != "" && o.skills != skills.Off {
		return "", hint.With(errors.New("--no-share-skills and --skills exclude each other"), "drop --no-share-skills, which means --skills off")
	}
	return skills.Off, nil
}

// agentReference returns the kit that a word stands for.
func agentReference(word string) (string, error) {
	if sandbox.CheckName(word) != nil {
		return word, nil
	}
	stored, err := loadSettings()
	if err != nil {
		return "", err
	}
	return cmp.Or(stored.String(settings.KitShortcuts+word), withoutAlias(word)), nil
}

// addPersonal gives a new sandbox what the user's settings give to all, and says so.
func (o *order) addPersonal(ctx context.Context) error {
	stored, err := loadSettings()
	if err != nil {
		return err
	}
	store, err := skillStore()
	if err != nil {
		return err
	}
	a := o.loader.app
	switch mode := cmp.Or(o.request.Skills, stored.String(settings.SkillsDefaultMode)); {
	case isShared(): // the skills and the SSH agent are the server's
	case mode == skills.ReadWrite:
		a.note("the sandbox can change the shared skills, which your other sandboxes follow")
	case mode == skills.ReadOnly && !o.quiet && !store.IsEmpty():
		a.note("the sandbox can read the shared skills; --skills off leaves them out")
	}
	if stored.Bool(settings.SSHAgentForwardingEnabled) && !isShared() {
		a.note("the sandbox can sign with the keys in your SSH agent, as %s is true", settings.SSHAgentForwardingEnabled)
	}
	if o.personal.noDefaultKits || o.saved != nil { // a snapshot has its maker's
		return nil
	}
	var defaults []kit.Source
	for _, reference := range stored.Strings(settings.KitDefaults) {
		source, fits, err := o.loadDefault(ctx, reference)
		if err != nil {
			return hint.With(fmt.Errorf("the setting %s names %s: %w", settings.KitDefaults, kit.Redact(reference), err),
				"%s", strings.TrimSpace(hint.Of(err)+"\nTo go without your default mixins, add --no-default-kits"))
		}
		if !fits {
			continue
		}
		if defaults = append(defaults, source); !o.quiet {
			a.note("adding the mixin %s, from %s", headingOf(source).Name, settings.KitDefaults)
		}
	}
	if len(defaults) == 0 {
		return nil
	}
	o.mixins = append(defaults, o.mixins...) // those on the command line have the later word
	return hint.With(o.compose(), "to go without the mixins of %s, add --no-default-kits", settings.KitDefaults)
}

// loadDefault finds no fit in a mixin for another agent, or with a name that the order has.
func (o *order) loadDefault(ctx context.Context, reference string) (source kit.Source, fits bool, err error) {
	if source, err = o.loader.load(ctx, reference, kit.LoadOptions{Args: o.request.KitArgs}); err != nil {
		return source, false, err
	}
	h := headingOf(source)
	if h.isAgent() {
		return source, false, errors.New("it is a sandbox kit, not a mixin")
	}
	required := cmp.Or(h.Requires.Agent, h.Extends)
	agents, mixins := kitNames(slices.Concat([]kit.Source{*o.agentKit}, o.mixins))
	fits = required == "" || slices.Contains(agents, required)
	return source, fits && !slices.Contains(slices.Concat(agents, mixins), h.Name), nil
}

func (d *differences) comparePersonal(o *order, box *api.SandboxDetail) error {
	if want := o.request.Skills; want != "" && want != box.Skills {
		d.lines, d.needsRemoval = append(d.lines, fmt.Sprintf("~ --skills: %s (was %s)", want, box.Skills)), true
	}
	if !o.personal.noDefaultKits {
		return nil
	}
	stored, err := loadSettings()
	if err != nil {
		return err
	}
	for _, have := range box.Kits[1:] {
		given := slices.ContainsFunc(o.mixins, func(want kit.Source) bool { return want.Reference == have.Reference })
		if !given && slices.Contains(stored.Strings(settings.KitDefaults), have.Reference) {
			d.lines, d.needsRemoval = append(d.lines, "- default mixin: "+have.Reference), true
		}
	}
	return nil
}
