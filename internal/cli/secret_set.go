package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/secret"
)

const wellKnownServices = "anthropic, copilot, cursor, devin, droid, github, google, groq, mistral, nebius, openai, openrouter, xai"

type secretSetOptions struct {
	scopeOptions
	service, token  string
	hasToken, force bool
}

func newSecretSetCommand(a *app) *cobra.Command {
	var o secretSetOptions
	cmd := &cobra.Command{
		Use:   "set SERVICE",
		Short: "Store a secret, from a hidden prompt or standard input",
		Long: `Store a secret, from a hidden prompt or standard input.

The value stays on this machine. The proxy adds it to requests, for the domains
that a kit names and you have approved. It applies at once, and a sandbox's own
secret beats the global one.

Available services: ` + wellKnownServices + `

Any other service that a kit declares works too.`,
		Example: `  sbx secret set anthropic
  gh auth token | sbx secret set github --sandbox claude-shop`,
		Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && slices.Contains(strings.Split(wellKnownServices, ", "), args[0]) {
				return hint.With(errors.New("a secret's value cannot be an argument"), "run `sbx secret set %s` and paste it at the prompt, or pipe it in", args[0])
			}
			args, err := o.take(cmd, args, 1)
			if err != nil {
				return err
			}
			o.service, o.hasToken = args[0], cmd.Flags().Changed("token")
			return runSecretSet(cmd.Context(), a, o)
		},
	}
	o.bind(cmd.Flags(), "store it for this `SANDBOX` only, instead of all")
	cmd.Flags().StringVarP(&o.token, "token", "t", "", "take the `VALUE` from here, where other users can see it")
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "replace a stored secret without asking")
	return cmd
}

func runSecretSet(ctx context.Context, a *app, o secretSetOptions) error {
	if err := secret.CheckService(o.service); err != nil {
		return err
	}
	piped := !o.hasToken && !terminal.Is(a.stdin)
	if !o.hasToken && !piped && !a.canAsk() {
		return hint.With(errors.New("cannot prompt for the value here"), "pipe it in: sbx secret set %s < FILE", o.service)
	}
	if o.hasToken {
		a.warn("--token shows in the process list and your shell's history; the prompt and standard input do not")
	}
	request := api.SecretRequest{Service: o.service, Sandbox: o.sandbox, Overwrite: o.force || piped}
	// Whatever can refuse does so before the user goes to find the key.
	var err error
	if request.Sandbox, err = a.sandboxName(ctx, o.sandbox); err != nil {
		return err
	}
	if !request.Overwrite {
		if request.Overwrite, err = a.hasSecret(ctx, request.Sandbox, o.service); err != nil {
			return err
		}
		question := fmt.Sprintf("Replace the stored %s secret for %s?", o.service, describeScope(request.Sandbox))
		if err := a.confirm(ctx, !request.Overwrite, question); err != nil {
			return err
		}
	}
	raw := o.token
	if piped {
		raw, err = readPiped(ctx, a.stdin)
	} else if !o.hasToken {
		raw, err = a.prompter().Hidden(ctx, "Secret for "+o.service+" (hidden): ")
	}
	if err != nil {
		return err
	}
	if request.Value, err = secret.CleanValue([]byte(raw)); err != nil {
		return err
	}
	stored, err := a.daemon().SetSecret(ctx, request)
	if err != nil {
		return err
	}
	return a.result("%s", describeStored(stored))
}

func describeStored(stored api.Secret) string {
	place := "an encrypted file"
	if stored.Store == "keyring" {
		place = "the system's keyring"
	}
	return fmt.Sprintf("Stored the %s secret for %s in %s", stored.Service, describeScope(stored.Sandbox), place)
}

func readPiped(ctx context.Context, stdin io.Reader) (string, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		// Well past the limit even in UTF-16, so that a long value is refused and never cut.
		data, err = io.ReadAll(io.LimitReader(stdin, 8*secret.MaxValueSize))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return "", fmt.Errorf("read the secret from standard input: %w", err)
		}
		return string(data), nil
	}
}
