package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/skills"
	"github.com/sbx/sbx/internal/sshconfig"
)

func newSetupCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := group("setup", "Choose a network policy, and bring in your keys, settings, skills and editor",
		"  sbx setup\n  sbx setup --json", newSetupSSHCommand(a, "ssh"), newSetupPersonalCommand(a))
	cmd.Long = "Choose a network policy, and bring in your keys, settings, skills and editor.\n\nIt asks before each step. Without a terminal, or with --json, it only reports."
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runSetup(cmd.Context(), a, format) }
	formatFlags(cmd, &format)
	return cmd
}

// setupStep is one thing that a new user may want done.
type setupStep struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Next is the command that does it, if anything is left to do.
	Next string `json:"next,omitempty"`

	// question is empty where run asks its own.
	question string
	run      func(context.Context) error
}

func runSetup(ctx context.Context, a *app, format output.Format) error {
	asking := a.canAsk() && format == ""
	daemon := a.runningDaemon() // a report starts nothing
	if asking {
		daemon = a.daemon()
	}
	steps, err := a.daemonSteps(ctx, daemon, asking)
	if err != nil {
		return err
	}
	own, err := a.hostSteps()
	if err != nil {
		return err
	}
	if steps = append(steps, own...); format.Structured() {
		return format.Encode(a.stdout, steps)
	}
	var rows [][]string
	for _, step := range steps {
		rows = append(rows, []string{step.Name, step.State, cmp.Or(step.Next, "-")})
	}
	if err := output.WriteTable(a.stdout, []string{"STEP", "STATE", "NEXT"}, rows); err != nil || !asking {
		return err
	}
	for _, step := range steps {
		if step.Next == "" {
			continue
		}
		if a.say(""); step.question != "" {
			err = a.ask(ctx, step.question)
		}
		if err == nil {
			err = step.run(ctx)
		}
		if err != nil && !errors.Is(err, errDeclined) {
			return err
		}
		err = nil
	}
	a.say("")
	a.say("In a project's folder, start with: sbx run claude")
	return nil
}

func (a *app) daemonSteps(ctx context.Context, daemon *api.Client, asking bool) ([]setupStep, error) {
	const unknown = "unknown while the daemon is stopped"
	network := setupStep{Name: "network", State: unknown, Next: "sbx policy init balanced", run: a.askForPolicy}
	keys := setupStep{Name: "secrets", State: unknown, run: func(ctx context.Context) error { return runSecretImport(ctx, a, secretImportOptions{}) }}
	var stored []api.Secret
	policy, err := daemon.Policy(ctx, "")
	if err == nil {
		stored, err = daemon.Secrets(ctx)
		network.State, keys.State = cmp.Or(policy.Preset, "not chosen"), fmt.Sprint(len(stored), " stored")
	}
	if err != nil && (asking || !daemonIsAway(err)) {
		return nil, err
	}
	if policy.Preset != "" {
		network.Next = ""
	}
	for _, service := range knownServices() {
		has := slices.ContainsFunc(stored, func(s api.Secret) bool { return isForService(s) && s.Service == service && s.Sandbox == "" })
		if variable := keyVariable(service); variable != "" && !has {
			keys.State, keys.Next = keys.State+"; found "+variable, "sbx secret import"
		}
	}
	return []setupStep{network, keys}, nil
}

func (a *app) hostSteps() ([]setupStep, error) {
	h, stored, err := homeAndSettings()
	if err != nil {
		return nil, err
	}
	userHome, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	defaults := stored.Strings(settings.KitDefaults)
	own := setupStep{Name: "agent settings", State: fmt.Sprintf("%d in %s", len(defaults), settings.KitDefaults)}
	if left := slices.DeleteFunc(agentsOnHost(), func(agent string) bool { return slices.Contains(defaults, filepath.Join(h.PersonalFolder(), agent)) }); len(left) > 0 {
		own.State, own.Next = own.State+"; found "+strings.Join(left, ", "), "sbx setup personal"
		own.question = "Bring your settings for " + strings.Join(left, " and ") + " into new sandboxes, without credentials?"
		own.run = func(context.Context) error { return runSetupPersonal(a, left, false) }
	}

	_, entries, err := storedSkills(nil)
	if err != nil {
		return nil, err
	}
	shared := setupStep{Name: "skills", State: fmt.Sprint(len(entries), " shared"), question: "Share your agents' skills with sandboxes?"}
	shared.run = func(ctx context.Context) error { return runSkillsImport(ctx, a, putSkillsOptions{}) }
	if left := slices.DeleteFunc(skills.FindOnHost(userHome), func(folder string) bool {
		return slices.ContainsFunc(entries, func(entry skills.Entry) bool { return entry.Name == filepath.Base(folder) })
	}); len(left) > 0 {
		shared.State, shared.Next = fmt.Sprintf("%s; found %d more", shared.State, len(left)), "sbx skills import"
	}

	editors := setupStep{Name: "ssh", State: "not set up", Next: "sbx setup ssh", question: "Add a block to ~/.ssh/config, so that ssh and editors reach SANDBOX.sbx?"}
	editors.run = func(ctx context.Context) error {
		return runSetupSSH(ctx, a, setupSSHOptions{alias: sshconfig.DefaultAlias})
	}
	path, _ := sshConfigPath()     // the home directory is known
	config, _ := os.ReadFile(path) // the step reports one that cannot be read
	if aliases := sshconfig.Aliases(string(config)); len(aliases) > 0 {
		editors.State, editors.Next = strings.Join(aliases, ", "), ""
	}
	return []setupStep{own, shared, editors}, nil
}
