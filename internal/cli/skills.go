package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/skills"
)

func newSkillsCommand(a *app) *cobra.Command {
	return group("skills", "Keep the agent skills that sandboxes share", "  sbx skills import\n  sbx skills ls",
		newSkillsAddCommand(a), newSkillsImportCommand(a), newSkillsLsCommand(a), newSkillsUpdateCommand(a), newSkillsRmCommand(a))
}

func skillStore() (skills.Store, error) {
	h, err := home.Locate(os.Getenv)
	return skills.Store{Folder: h.SkillsFolder()}, err
}

// storedSkills returns the named skills, or with no names, all.
func storedSkills(names []string) (skills.Store, []skills.Entry, error) {
	store, err := skillStore()
	if err != nil {
		return store, nil, err
	}
	entries, err := store.List()
	if err != nil || len(names) == 0 {
		return store, entries, err
	}
	for _, name := range names {
		if !slices.ContainsFunc(entries, func(entry skills.Entry) bool { return entry.Name == name }) {
			return store, nil, hint.With(fmt.Errorf("there is no skill %.80q", name), "list them with: sbx skills ls")
		}
	}
	return store, slices.DeleteFunc(entries, func(entry skills.Entry) bool { return !slices.Contains(names, entry.Name) }), nil
}

func newSkillsLsCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the shared skills",
		Example: "  sbx skills ls --json",
		Args:    arguments(0, 0),
		RunE:    func(*cobra.Command, []string) error { return runSkillsLs(a, format) },
	}
	formatFlags(cmd, &format)
	return cmd
}

func runSkillsLs(a *app, format output.Format) error {
	_, entries, err := storedSkills(nil)
	switch {
	case err != nil:
		return err
	case format.Structured():
		return format.Encode(a.stdout, output.List(entries))
	case len(entries) == 0:
		a.say("No skills yet; get some with `sbx skills import` or `sbx skills add REPOSITORY`")
		return nil
	}
	var rows [][]string
	for _, entry := range entries {
		rows = append(rows, []string{entry.Name, cmp.Or(entry.Source, "a sandbox"), output.Truncate(entry.Description, 60)})
	}
	return output.WriteTable(a.stdout, []string{"NAME", "SOURCE", "DESCRIPTION"}, rows)
}

func newSkillsRmCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "rm NAME...",
		Aliases: []string{"remove"},
		Short:   "Remove shared skills, from running sandboxes too",
		Example: "  sbx skills rm review -f",
		Args:    arguments(1, unlimited),
		RunE:    func(cmd *cobra.Command, args []string) error { return runSkillsRm(cmd.Context(), a, args, force) },
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	return cmd
}

func runSkillsRm(ctx context.Context, a *app, names []string, force bool) error {
	store, entries, err := storedSkills(names)
	if err != nil {
		return err
	}
	if err := a.confirm(ctx, force, fmt.Sprintf("Remove %s from the shared skills?", strings.Join(names, ", "))); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := store.Remove(entry.Name); err != nil {
			return fmt.Errorf("remove skill %s: %w", entry.Name, err)
		}
		if err := a.result("Removed %s", entry.Name); err != nil {
			return err
		}
	}
	return nil
}
