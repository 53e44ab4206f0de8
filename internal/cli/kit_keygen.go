package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/newfile"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/signature"
)

const passwordVariable = "COSIGN_PASSWORD" //nolint:gosec // a variable's name

func newKitKeygenCommand(a *app) *cobra.Command {
	var prefix string
	cmd := &cobra.Command{
		Use:   "keygen",
		Short: "Make a key pair for signing kits",
		Long: `Make a P-256 key pair that cosign can use too, as NAME.key and NAME.pub.

The private key's password comes from COSIGN_PASSWORD or a prompt. Keep the key
outside your kits and repositories.`,
		Example: "  sbx kit keygen -o team",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := noEmptyFlag(cmd, "output"); err != nil {
				return err
			}
			return runKitKeygen(cmd.Context(), a, prefix+".key", prefix+".pub")
		},
	}
	cmd.Flags().StringVarP(&prefix, "output", "o", "cosign", "the files' `NAME`, which may have a folder")
	return cmd
}

func runKitKeygen(ctx context.Context, a *app, privateFile, publicFile string) error {
	for _, file := range []string{privateFile, publicFile} {
		if _, err := os.Lstat(file); err == nil {
			return hint.With(fmt.Errorf("%s exists, and a key is never replaced", file), "choose another name with -o")
		}
	}
	password, err := a.newKeyPassword(ctx)
	if err != nil {
		return err
	}
	private, public, err := signature.GenerateKey([]byte(password))
	if err != nil {
		return err
	}
	if err := newfile.Write(privateFile, private, 0o600); err != nil {
		return err
	}
	if err := newfile.Write(publicFile, public, 0o644); err != nil {
		return errors.Join(err, os.Remove(privateFile))
	}
	if password == "" {
		a.note("the private key has no password, so whoever can read %s can sign", privateFile)
	}
	return a.result("Wrote the private key %s and the public key %s", privateFile, publicFile)
}

func (a *app) newKeyPassword(ctx context.Context) (string, error) {
	if password, set := os.LookupEnv(passwordVariable); set || !a.canAsk() {
		return password, nil
	}
	password, err := a.prompter().Hidden(ctx, "Password for the new key (hidden; Enter for none): ")
	if err != nil || password == "" {
		return "", err
	}
	again, err := a.prompter().Hidden(ctx, "The same again: ")
	if err == nil && again != password {
		err = hint.With(errors.New("the two passwords differ, and no key was made"), "run the command again")
	}
	return password, err
}

func (a *app) loadSigningKey(ctx context.Context, path string) (*signature.Key, error) {
	// A key without a password is encrypted with the empty one, so only trying it tells.
	given, set := os.LookupEnv(passwordVariable)
	var ask []func() ([]byte, error)
	if !set && a.canAsk() {
		ask = append(ask, func() ([]byte, error) {
			password, err := a.prompter().Hidden(ctx, "Password of the private key (hidden): ")
			return []byte(password), err
		})
	}
	key, err := signature.LoadKeyFile(path, func() ([]byte, error) { return []byte(given), nil }, ask...)
	if errors.Is(err, signature.ErrWrongPassword) {
		err = hint.With(err, "put the key's password in %s, or leave that unset to be asked in a terminal", passwordVariable)
	}
	return key, err
}
