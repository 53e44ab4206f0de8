package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/skills"
)

type putSkillsOptions struct{ force, dryRun bool }

func (o *putSkillsOptions) bind(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "replace a skill of the same name without asking")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "say what would be stored, and store nothing")
}

func newSkillsAddCommand(a *app) *cobra.Command {
	var o putSkillsOptions
	var wanted []string
	cmd := &cobra.Command{
		Use:   "add REPOSITORY",
		Short: "Add the skills of a git repository",
		Long: `Add the skills of a git repository: each folder that has a SKILL.md.

REPOSITORY is OWNER/NAME on GitHub, a git URL or a local path. As for a kit, it may
end in #ref=REF&dir=FOLDER.`,
		Example: "  sbx skills add https://example.com/team/skills.git --skill review,release",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			reference, err := skills.Reference(args[0])
			if err != nil {
				return err
			}
			return a.fetchSkills(cmd.Context(), reference, wanted, o)
		},
	}
	o.bind(cmd)
	cmd.Flags().StringSliceVar(&wanted, "skill", nil, "add only the skills with these `NAMES`, comma-separated (repeatable)")
	return cmd
}

func (a *app) fetchSkills(ctx context.Context, reference string, wanted []string, o putSkillsOptions) error {
	remote, err := a.kitRemote(false)
	if err != nil {
		return err
	}
	found, err := skills.Fetch(ctx, reference, remote, wanted)
	if err != nil {
		return err
	}
	return a.putSkills(ctx, found, o)
}

func newSkillsUpdateCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "update [NAME...]",
		Short:   "Fetch again the skills that came from repositories",
		Example: "  sbx skills update\n  sbx skills update review",
		RunE:    func(cmd *cobra.Command, args []string) error { return runSkillsUpdate(cmd.Context(), a, args) },
	}
}

func runSkillsUpdate(ctx context.Context, a *app, names []string) error {
	_, entries, err := storedSkills(names)
	if err != nil {
		return err
	}
	bySource := map[string][]string{}
	for _, entry := range entries {
		if entry.Commit != "" {
			bySource[entry.Source] = append(bySource[entry.Source], entry.Name)
		} else if len(names) > 0 {
			return hint.With(fmt.Errorf("skill %s came from no repository", entry.Name), "copy it from this machine again with: sbx skills import")
		}
	}
	if len(bySource) == 0 {
		return a.result("No skill came from a repository")
	}
	var failures []error // one repository's trouble does not hold up the others
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		if failures = append(failures, a.fetchSkills(ctx, source, bySource[source], putSkillsOptions{force: true})); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func newSkillsImportCommand(a *app) *cobra.Command {
	var o putSkillsOptions
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Copy the skills of the agents on this machine",
		Long: "Copy the skills of the agents on this machine, from these folders in your home\ndirectory. Of two skills with one name, the first wins.\n\n  " +
			strings.Join(skills.HostFolders(), "\n  ") + "\n\nHidden files such as .env, and links that lead out of a skill, are left out.",
		Example: "  sbx skills import --dry-run",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runSkillsImport(cmd.Context(), a, o) },
	}
	o.bind(cmd)
	return cmd
}

func runSkillsImport(ctx context.Context, a *app, o putSkillsOptions) error {
	userHome, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	var found []skills.Skill
	for _, folder := range skills.FindOnHost(userHome) {
		skill, leftOut, err := skills.ReadFolder(folder)
		first := slices.IndexFunc(found, func(other skills.Skill) bool { return other.Name == filepath.Base(folder) })
		switch {
		case err != nil:
			a.warn("skipped %s: %v", folder, err)
		case first < 0:
			if found = append(found, skill); len(leftOut) > 0 {
				a.note("left out of %s: %s", skill.Name, strings.Join(leftOut, ", "))
			}
		case !skills.SameFiles(found[first].Files, skill.Files):
			a.warn("skipped %s: %s has that name", folder, found[first].Source)
		}
	}
	if len(found) == 0 {
		return a.result("No skills found; `sbx skills import --help` says where it looks")
	}
	return a.putSkills(ctx, found, o)
}

// putSkills asks before it changes anything.
func (a *app) putSkills(ctx context.Context, found []skills.Skill, o putSkillsOptions) error {
	store, err := skillStore()
	if err != nil {
		return err
	}
	var replaced []string
	outcomes := make([][2]string, len(found))
	for i, skill := range found {
		switch exists, same := store.Compare(skill); {
		case same:
			outcomes[i] = [2]string{"Unchanged:", "Unchanged:"}
		case exists:
			outcomes[i], replaced = [2]string{"Replaced", "Would replace"}, append(replaced, skill.Name)
		default:
			outcomes[i] = [2]string{"Added", "Would add"}
		}
	}
	if len(replaced) > 0 && !o.dryRun {
		if err := a.confirm(ctx, o.force, fmt.Sprintf("Replace the stored %s?", strings.Join(replaced, ", "))); err != nil {
			return err
		}
	}
	wasEmpty := store.IsEmpty()
	for i, skill := range found {
		outcome := outcomes[i][1]
		if !o.dryRun {
			if err := store.Put(skill); err != nil {
				return fmt.Errorf("store skill %s: %w", skill.Name, err)
			}
			outcome = outcomes[i][0]
		}
		if err := a.result("%s %s, from %s", outcome, skill.Name, skill.Source); err != nil {
			return err
		}
	}
	if wasEmpty && !o.dryRun {
		a.note("new sandboxes get the skills; one made while there were none gets them after: sbx recreate SANDBOX")
	}
	return nil
}
