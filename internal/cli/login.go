package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/secret"
)

func newLoginCommand(a *app) *cobra.Command {
	var username string
	cmd := &cobra.Command{
		Use:   "login",
		Short: "Store a Docker Hub login, for private kits and images",
		Long: `Store a Docker Hub user name with its access token or password.

sbx needs no account. The login is for pushing kits, and for pulling private
kits and images. No sandbox gets it, and Docker Hub first sees it when it is needed.
For another registry, use: sbx secret set --registry HOST`,
		Example: "  sbx login\n  sbx login --username alex --password-stdin < token.txt",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runLogin(cmd.Context(), a, username) },
	}
	cmd.Flags().StringVarP(&username, "username", "u", "", "your `NAME` at Docker Hub")
	cmd.Flags().Bool("password-stdin", false, "read the access token or password from standard input")
	return cmd
}

func runLogin(ctx context.Context, a *app, username string) (err error) {
	if username == "" && a.canAsk() {
		if username, err = a.prompter().Line(ctx, "Docker Hub user name: "); err != nil {
			return err
		}
	}
	if username == "" {
		return hint.With(errors.New("no user name was given"),
			"sbx works without a login; for private kits and images, run: sbx login --username NAME --password-stdin < FILE")
	}
	login, err := registryauth.Clean(registryauth.Session(username))
	if err != nil {
		return err
	}
	request := api.SecretRequest{Registry: &login, Overwrite: true}
	if err := a.obtain(ctx, valueOptions{}, secret.Entry{Registry: login}, &request); err != nil {
		return err
	}
	stored, err := a.daemon().SetSecret(ctx, request)
	if err != nil {
		return err
	}
	return a.result("%s", describeStored(stored))
}

func newLogoutCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "logout",
		Short:   "Remove the login that sbx login stored",
		Long:    "Remove the login that sbx login stored. Sandboxes do not depend on it, and keep running.",
		Example: "  sbx logout -f",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return runLogout(cmd.Context(), a, force) },
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	cmd.Flags().BoolVarP(&force, "yes", "y", false, "the same as --force")
	return cmd
}

func runLogout(ctx context.Context, a *app, force bool) error {
	stored, err := a.daemon().Secrets(ctx)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(stored, isSession)
	if at < 0 {
		return a.result("Not logged in")
	}
	if err := a.confirm(ctx, force, "Remove the Docker Hub login of "+stored[at].Registry.Username+"?"); err != nil {
		return err
	}
	if err := a.daemon().RemoveSecret(ctx, stored[at]); err != nil {
		return err
	}
	return a.result("Removed the Docker Hub login of %s", stored[at].Registry.Username)
}

func isSession(s api.Secret) bool { return s.Registry != nil && s.Registry.Session }
