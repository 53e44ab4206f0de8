package cli

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/personal"
	"github.com/sbx/sbx/internal/settings"
)

func newSetupPersonalCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "personal [AGENT...]",
		Short: "Bring your agent settings into new sandboxes, without their credentials",
		Long: `Bring your agent settings into new sandboxes, without their credentials.

It makes a mixin of your instructions, commands and preferences in ~/.claude or
~/.codex, and adds it to the setting kit.defaults. Logins, variables, hooks, MCP
servers and files that seem to hold a key are left out. Run it again after a change.`,
		Example:   "  sbx setup personal --dry-run\n  sbx setup personal claude",
		ValidArgs: personal.Agents(),
		RunE:      func(_ *cobra.Command, args []string) error { return runSetupPersonal(a, args, dryRun) },
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be brought, and change nothing")
	return cmd
}

// agentsOnHost returns those that have a folder of settings.
func agentsOnHost() []string {
	return slices.DeleteFunc(personal.Agents(), func(agent string) bool {
		_, err := os.Stat(personal.Folder(agent, os.Getenv))
		return err != nil
	})
}

func runSetupPersonal(a *app, agents []string, dryRun bool) error {
	for _, agent := range agents {
		if !slices.Contains(personal.Agents(), agent) {
			return hint.With(fmt.Errorf("sbx does not know the settings of %.80q", agent),
				"choose %s; for another agent, write a mixin and add it to the setting %s", strings.Join(personal.Agents(), " or "), settings.KitDefaults)
		}
	}
	if len(agents) == 0 {
		if agents = agentsOnHost(); len(agents) == 0 {
			return a.result("Found no settings of %s", strings.Join(personal.Agents(), " or "))
		}
	}
	for _, agent := range agents {
		if err := a.bringSettings(agent, dryRun); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) bringSettings(agent string, dryRun bool) error {
	h, stored, err := homeAndSettings()
	if err != nil {
		return err
	}
	source, folder := personal.Folder(agent, os.Getenv), filepath.Join(h.PersonalFolder(), agent)
	mixin, err := personal.Read(agent, source, os.Environ())
	if err != nil {
		return err
	}
	for _, reason := range mixin.LeftOut {
		a.note("left out of %s: %s", source, reason)
	}
	if err := results(a, slices.Sorted(maps.Keys(mixin.Files)), func(name string) string { return "  ~/" + name }); err != nil {
		return err
	}
	defaults := stored.Strings(settings.KitDefaults)
	known := slices.Contains(defaults, folder)
	switch {
	case len(mixin.Files) == 0 && !known:
		return a.result("Found nothing to bring in %s", source)
	case dryRun:
		return a.result("New %s sandboxes would get these", agent)
	}
	if err := h.Ensure(); err != nil {
		return err
	}
	if err := mixin.Write(folder); err != nil {
		return fmt.Errorf("write the mixin %s: %w", folder, err)
	}
	if !known {
		list, _ := json.Marshal(append(defaults, folder)) // only strings
		if err := storeSetting(h, settings.KitDefaults, string(list)); err != nil {
			return err
		}
	}
	if !stored.Bool(settings.KitAllowLocalKits) || stored.Bool(settings.KitRequireSignature) {
		a.warn("your trust policy refuses unsigned or local kits, so sign this one, or take it out of %s", settings.KitDefaults)
	}
	return a.result("New %s sandboxes get these, from the mixin %s", agent, folder)
}
