package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/secret"
)

// masked stands for every value, of which the daemon gives out no part.
const masked = "(stored)"

func newSecretCommand(a *app) *cobra.Command {
	return group("secret", "Store keys that agents can use but never read", "  sbx secret set anthropic\n  sbx secret ls",
		newSecretSetCommand(a), newSecretLsCommand(a), newSecretRmCommand(a))
}

// sandboxName checks that a sandbox, given by name or ID, exists. "" stays "".
func (a *app) sandboxName(ctx context.Context, nameOrID string) (string, error) {
	if nameOrID == "" {
		return "", nil
	}
	box, err := a.daemon().Sandbox(ctx, nameOrID)
	return box.Name, err
}

func (a *app) hasSecret(ctx context.Context, sandbox, service string) (bool, error) {
	stored, err := a.daemon().Secrets(ctx)
	return slices.ContainsFunc(stored, func(s api.Secret) bool { return s.Service == service && s.Sandbox == sandbox }), err
}

type secretLsOptions struct {
	scopeOptions
	service string
	quiet   bool
	format  output.Format
}

func newSecretLsCommand(a *app) *cobra.Command {
	var o secretLsOptions
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"},
		Short:   "List secrets, without any part of their values",
		Example: "  sbx secret ls\n  sbx secret ls --sandbox claude-shop --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := o.take(cmd, args, 0); err != nil {
				return err
			}
			return runSecretLs(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags, "list only the secrets of this `SANDBOX`")
	flags.Lookup("global").Hidden = false
	flags.StringVar(&o.service, "service", "", "list only the secrets of this `SERVICE`")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print only the services")
	formatFlags(cmd, &o.format)
	return cmd
}

func runSecretLs(ctx context.Context, a *app, o secretLsOptions) error {
	name, err := a.sandboxName(ctx, o.sandbox)
	if err != nil {
		return err
	}
	stored, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(stored, func(s api.Secret) bool {
		return (o.global || name != "") && s.Sandbox != name || o.service != "" && s.Service != o.service
	})
	switch {
	case o.quiet:
		return results(a, stored, func(s api.Secret) string { return s.Service })
	case o.format.Structured():
		return o.format.Encode(a.stdout, secretListing(stored))
	case len(stored) == 0:
		return a.result("No secrets found. Store one with: sbx secret set SERVICE")
	}
	var rows [][]string
	for _, s := range stored {
		rows = append(rows, []string{cmp.Or(s.Sandbox, "(global)"), "service", s.Service, masked})
	}
	return output.WriteTable(a.stdout, []string{"SCOPE", "TYPE", "NAME", "SECRET"}, rows)
}

func secretListing(stored []api.Secret) map[string]any {
	type record struct {
		Scope     string    `json:"scope"`
		Type      string    `json:"type"`
		Name      string    `json:"name"`
		Secret    string    `json:"secret"`
		Store     string    `json:"store"`
		UpdatedAt time.Time `json:"updated_at"`
	}
	records := []record{}
	for _, s := range stored {
		records = append(records, record{cmp.Or(s.Sandbox, "global"), "service", s.Service, masked, s.Store, s.UpdatedAt})
	}
	return map[string]any{"secrets": records, "custom_secrets": []any{}, "shadowed_services": []any{}, "env_only_count": 0}
}

type secretRmOptions struct {
	scopeOptions
	service string
	force   bool
}

func newSecretRmCommand(a *app) *cobra.Command {
	var o secretRmOptions
	cmd := &cobra.Command{
		Use: "rm SERVICE", Aliases: []string{"remove"},
		Short:   "Remove a secret",
		Example: "  sbx secret rm anthropic\n  sbx secret rm github --sandbox claude-shop -f",
		Args:    arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args, err := o.take(cmd, args, 1)
			if err != nil {
				return err
			}
			o.service = args[0]
			return runSecretRm(cmd.Context(), a, o)
		},
	}
	o.bind(cmd.Flags(), "remove the secret of this `SANDBOX` instead of the global one")
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask")
	return cmd
}

func runSecretRm(ctx context.Context, a *app, o secretRmOptions) error {
	if err := secret.CheckService(o.service); err != nil {
		return err
	}
	name, err := a.sandboxName(ctx, o.sandbox)
	if err != nil {
		return err
	}
	what := fmt.Sprintf("the %s secret for %s", o.service, describeScope(name))
	exists, err := a.hasSecret(ctx, name, o.service)
	if err != nil {
		return err
	}
	if !exists {
		return &api.Error{Code: api.CodeNotFound, Message: what + " was not found", Next: "list the secrets and their scopes with: sbx secret ls"}
	}
	if err := a.confirm(ctx, o.force, "Remove "+what+"?"); err != nil {
		return err
	}
	if err := a.daemon().RemoveSecret(ctx, name, o.service); err != nil {
		return err
	}
	return a.result("Removed %s", what)
}
