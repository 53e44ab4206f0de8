package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/secret"
)

type secretCustomOptions struct {
	scopeOptions
	value  valueOptions
	custom secret.Custom
}

func newSecretSetCustomCommand(a *app) *cobra.Command {
	var o secretCustomOptions
	cmd := &cobra.Command{
		Use:   "set-custom --host PATTERN",
		Short: "Store a secret that no kit declares",
		Long: `Store a secret that no kit declares.

Sandboxes get a placeholder. In HTTPS requests to the hosts, the proxy swaps it
for the value in headers, Basic authentication and the query, never in a body.
The network policy must allow the hosts too.

Storing the same variable again replaces the secret and keeps its placeholder.`,
		Example: `  sbx secret set-custom --host api.example.com --env EXAMPLE_KEY
  sbx secret set-custom --host '*.example.com' --env EXAMPLE_KEY --placeholder 'sk-{rand}' --value-stdin < FILE`,
		Args: arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := o.take(cmd, args, 0)
			if err := cmp.Or(err, noEmptyFlag(cmd, "env", "placeholder"), o.value.parse(cmd)); err != nil {
				return err
			}
			return runSecretSetCustom(cmd.Context(), a, o)
		},
	}
	flags := cmd.Flags()
	o.bind(flags, "store it for this `SANDBOX` only, instead of all")
	o.value.bind(flags, onDemand)
	flags.StringArrayVar(&o.custom.Hosts, "host", nil, "send it to the hosts that match this `PATTERN` (repeatable)")
	flags.StringVar(&o.custom.Variable, "env", "", "give new processes the placeholder in this `VARIABLE`")
	flags.StringVar(&o.custom.Placeholder, "placeholder", "", "the placeholder's `TEXT`, in which {rand} is filled in (default sbx-cs-{rand})")
	flags.StringVar(&o.value.token, "value", "", "the same as --token `VALUE`")
	flags.Bool("value-stdin", false, "read the value from standard input")
	return cmd
}

func runSecretSetCustom(ctx context.Context, a *app, o secretCustomOptions) (err error) {
	a.warnOfToken(o.value)
	if err := a.checkCustom(o.custom); err != nil {
		return err
	}
	request := api.SecretRequest{Custom: &o.custom, Overwrite: true}
	if request.Sandbox, err = a.sandboxName(ctx, o.sandbox); err != nil {
		return err
	}
	before, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	about := secret.Entry{Key: secret.Key{Service: o.custom.Hosts[0], Kind: secret.KindCustom}, Custom: o.custom}
	if err := a.obtain(ctx, o.value, about, &request); err != nil {
		return err
	}
	stored, err := a.daemon().SetSecret(ctx, request)
	if err != nil {
		return err
	}
	a.notePrecedence(stored, before)
	for _, old := range before {
		if old.Custom != nil && old.Service == stored.Service && old.Sandbox == stored.Sandbox {
			a.note("this replaces the secret that went to %s", strings.Join(old.Custom.Hosts, ", "))
		}
	}
	return results(a, []string{describeStored(stored), "Placeholder: " + stored.Custom.Placeholder}, func(line string) string { return line })
}

// checkCustom finds most mistakes before the user is asked for the value.
func (a *app) checkCustom(custom secret.Custom) error {
	custom.Placeholder = secret.Placeholder(custom.Placeholder, "")
	if err := custom.Check(); err != nil {
		return err
	}
	stranger, err := policy.ParsePattern("anyone.invalid")
	if err != nil {
		return err
	}
	for _, host := range custom.Hosts {
		pattern, err := policy.ParsePattern(host)
		if err != nil {
			return fmt.Errorf("--host: %w", err)
		}
		if pattern.Overlaps(stranger) {
			a.warn("with --host %s, a sandbox can send this secret to any host that it may reach", host)
		}
	}
	return nil
}
