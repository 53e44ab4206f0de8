package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/secret"
)

type secretImportOptions struct {
	service            string
	all, force, dryRun bool
}

func newSecretImportCommand(a *app) *cobra.Command {
	var o secretImportOptions
	cmd := &cobra.Command{
		Use:   "import [SERVICE]",
		Short: "Store the keys that your shell's variables hold",
		Long: `Store the keys that your shell's variables hold, for all sandboxes.

A service's key is read from SERVICE_API_KEY, such as ANTHROPIC_API_KEY. For
github it is GH_TOKEN or GITHUB_TOKEN, for google also GEMINI_API_KEY, and for
droid FACTORY_API_KEY. With no SERVICE, sbx asks about each that it finds.`,
		Example: "  sbx secret import --all\n  sbx secret import anthropic --force",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				o.service = args[0]
				if err := secret.CheckService(o.service); err != nil {
					return err
				}
			}
			return runSecretImport(cmd.Context(), a, o)
		},
	}
	cmd.Flags().BoolVar(&o.all, "all", false, "import every key that is found, without asking")
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask, and import even where a secret or a login is stored")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "say what would be imported, and store nothing")
	return cmd
}

func runSecretImport(ctx context.Context, a *app, o secretImportOptions) error {
	services := slices.DeleteFunc(knownServices(), func(service string) bool { return keyVariable(service) == "" })
	switch {
	case o.service != "" && keyVariable(o.service) == "":
		return hint.With(fmt.Errorf("%s has no value in this shell", strings.Join(keyVariables(o.service), " or ")),
			"export it, or run: sbx secret set %s", o.service)
	case o.service != "":
		services = []string{o.service}
	case len(services) == 0:
		return a.result("No keys found in this shell's variables; `sbx secret import --help` names them")
	case o.asks() && !a.canAsk():
		return hint.With(fmt.Errorf("cannot ask without a terminal which to import: %s", strings.Join(services, ", ")), "add --all, or name a service")
	}
	stored, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	// One unusable variable does not keep the others out.
	var failures []error
	for _, service := range services {
		if failures = append(failures, a.importKey(ctx, o, service, stored)); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func (o secretImportOptions) asks() bool { return o.service == "" && !o.all && !o.force && !o.dryRun }

func (a *app) importKey(ctx context.Context, o secretImportOptions, service string, stored []api.Secret) error {
	variable := keyVariable(service)
	value, err := secret.CleanValue([]byte(os.Getenv(variable)))
	// A login counts: a key would beat it, and move a subscriber to paying by use.
	at := slices.IndexFunc(stored, func(s api.Secret) bool { return isForService(s) && s.Service == service && s.Sandbox == "" })
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", variable, err)
	case value == sandbox.Placeholder:
		return a.result("Skipped %s: it holds a placeholder", variable)
	case at >= 0 && !o.force:
		return a.result("Skipped %s: %s is stored; --force imports it anyway", variable, describeSecret(stored[at]))
	case o.dryRun:
		return a.result("Would import %s as %s", variable, service)
	case o.asks():
		if yes, err := a.prompter().Confirm(ctx, fmt.Sprintf("Import %s as %s?", variable, service)); !yes {
			return err
		}
	}
	saved, err := a.daemon().SetSecret(ctx, api.SecretRequest{Service: service, Value: value, Overwrite: o.force})
	if err != nil {
		return err
	}
	a.notePrecedence(saved, stored)
	return a.result("Imported %s as %s", variable, service)
}
