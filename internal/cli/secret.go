package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/secret"
)

func newSecretCommand(a *app) *cobra.Command {
	return group("secret", "Store keys that agents can use but never read", "  sbx secret set anthropic\n  sbx secret ls",
		newSecretSetCommand(a), newSecretSetCustomCommand(a), newSecretImportCommand(a), newSecretLsCommand(a), newSecretRmCommand(a))
}

// sandboxName checks that a sandbox, given by name or ID, exists. "" stays "".
func (a *app) sandboxName(ctx context.Context, nameOrID string) (string, error) {
	if nameOrID == "" {
		return "", nil
	}
	box, err := a.daemon().Sandbox(ctx, nameOrID)
	return box.Name, err
}

// secretName is what the user knows a secret by.
func secretName(s api.Secret) string {
	switch {
	case s.Custom != nil:
		return cmp.Or(s.Custom.Variable, s.Custom.Placeholder)
	case s.Registry != nil:
		return s.Registry.Host
	}
	return cmp.Or(s.Proxy, s.Service)
}

func isForService(s api.Secret) bool {
	return s.Kind == secret.KindAPIKey || s.Kind == secret.KindLogin
}

func isHostOnly(s api.Secret) bool {
	return s.Kind == secret.KindProxy || s.Registry != nil && !s.Registry.Shared
}

func describeSecret(s api.Secret) string {
	noun := map[secret.Kind]string{secret.KindLogin: "login", secret.KindRegistry: "login", secret.KindProxy: "password"}[s.Kind]
	scope := describeScope(s.Sandbox)
	if isHostOnly(s) {
		scope = "this machine"
	}
	return fmt.Sprintf("the %s %s for %s", secretName(s), cmp.Or(noun, "secret"), scope)
}

func describeStored(stored api.Secret) string {
	place := "an encrypted file"
	if stored.Store == "keyring" {
		place = "the system's keyring"
	}
	what := describeSecret(stored)
	if stored.Source != "" {
		what = "the source of " + what
	}
	return fmt.Sprintf("Stored %s in %s", what, place)
}

// givenFlags returns those of the named flags that are on the command line.
func givenFlags(cmd *cobra.Command, names ...string) (given []string) {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			given = append(given, name)
		}
	}
	return given
}

func atMostOneFlag(cmd *cobra.Command, names ...string) error {
	if given := givenFlags(cmd, names...); len(given) > 1 {
		return usageError(cmd, fmt.Errorf("--%s and --%s exclude each other", given[0], given[1]))
	}
	return nil
}

// onlyWithFlag refuses the dependent flags unless one of the needed is given.
func onlyWithFlag(cmd *cobra.Command, needed []string, dependent ...string) error {
	if given := givenFlags(cmd, dependent...); len(given) > 0 && len(givenFlags(cmd, needed...)) == 0 {
		return usageError(cmd, fmt.Errorf("--%s needs --%s", given[0], strings.Join(needed, " or --")))
	}
	return nil
}

// noEmptyFlag keeps an unset shell variable from changing what a command means.
func noEmptyFlag(cmd *cobra.Command, names ...string) error {
	for _, name := range givenFlags(cmd, names...) {
		if cmd.Flags().Lookup(name).Value.String() == "" {
			return usageError(cmd, fmt.Errorf("--%s is empty", name))
		}
	}
	return nil
}
