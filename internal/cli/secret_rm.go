package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/upstream"
	"github.com/sbx/sbx/secret"
)

type secretRmOptions struct {
	scopeOptions
	filter                 secretFilter
	proxy                  string
	all, onlyShared, force bool
	// proxyKey is where the password for proxy is stored.
	proxyKey secret.Key
}

func newSecretRmCommand(a *app) *cobra.Command {
	var o secretRmOptions
	cmd := &cobra.Command{
		Use: "rm [SERVICE]", Aliases: []string{"remove"},
		Short: "Remove a service's key and login, or other secrets",
		Example: `  sbx secret rm anthropic
  sbx secret rm github --sandbox claude-shop -f
  sbx secret rm --env-name EXAMPLE_KEY`,
		Args: arguments(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.parse(cmd, args); err != nil {
				return err
			}
			return runSecretRm(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags, "remove the secret of this `SANDBOX` instead of the global one")
	o.filter.bind(cmd, "remove")
	flags.StringVar(&o.proxy, "proxy", "", "remove the password for the company proxy at this `URL`")
	flags.BoolVar(&o.onlyShared, "all-sandboxes", false, "with --registry, keep the login that is for this machine alone")
	flags.BoolVar(&o.all, "all", false, "remove every secret of every scope, or of the one sandbox")
	flags.BoolVarP(&o.force, "force", "f", false, "do not ask")
	return cmd
}

func (o *secretRmOptions) parse(cmd *cobra.Command, args []string) (err error) {
	custom := cmp.Or(givenFlags(cmd, "host", "env-name", "env", "placeholder")...)
	if err := cmp.Or(
		o.filter.parse(cmd),
		atMostOneFlag(cmd, "all", "registry", "proxy", custom),
		onlyWithFlag(cmd, []string{"registry"}, "all-sandboxes"),
		atMostOneFlag(cmd, "sandbox", "all-sandboxes", "proxy"),
	); err != nil {
		return err
	}
	if o.filter == (secretFilter{}) && o.proxy == "" && !o.all {
		if args, err = o.take(cmd, args, 1); err != nil {
			return err
		} else if len(args) == 0 {
			return usageError(cmd, errors.New("name a service, or give --all, --registry, --proxy, --host, --env-name or --placeholder"))
		}
		o.filter.service = args[0]
		return secret.CheckService(args[0])
	}
	// With --all, an argument could be a service or a sandbox.
	if len(args) > 1 || len(args) == 1 && (o.all || o.proxy != "" || o.onlyShared) {
		return arguments(0, 0)(cmd, args)
	}
	if _, err := o.take(cmd, args, 0); err != nil || o.proxy == "" {
		return err
	}
	address, err := proxyAddress(o.proxy)
	if err == nil {
		o.proxyKey = upstream.PasswordKey(address)
	}
	return err
}

func (o secretRmOptions) selects(s api.Secret) bool {
	switch {
	case o.proxy != "":
		return s.Kind == o.proxyKey.Kind && s.Service == o.proxyKey.Service
	case o.all && o.sandbox == "" && !o.global:
		return true
	}
	return s.Sandbox == o.sandbox && o.filter.matches(s) && (!o.onlyShared || !isHostOnly(s))
}

func runSecretRm(ctx context.Context, a *app, o secretRmOptions) (err error) {
	if o.sandbox, err = a.sandboxName(ctx, o.sandbox); err != nil {
		return err
	}
	stored, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	stored = slices.DeleteFunc(stored, func(s api.Secret) bool { return !o.selects(s) })
	if len(stored) == 0 && o.all {
		return a.result("No secrets found")
	} else if len(stored) == 0 {
		name := cmp.Or(o.filter.service, o.filter.registry, "matching")
		return &api.Error{
			Code: api.CodeNotFound, Message: "the " + name + " secret for " + describeScope(o.sandbox) + " was not found",
			Next: "list the secrets and their scopes with `sbx secret ls`; a sandbox's own needs --sandbox",
		}
	}
	var names []string
	for _, s := range stored {
		names = append(names, describeSecret(s))
	}
	if err := a.confirm(ctx, o.force, "Remove "+strings.Join(names, ", ")+"?"); err != nil {
		return err
	}
	for i, s := range stored {
		if err := a.daemon().RemoveSecret(ctx, s); err != nil {
			return err
		}
		if err := a.result("Removed %s", names[i]); err != nil {
			return err
		}
	}
	return nil
}
