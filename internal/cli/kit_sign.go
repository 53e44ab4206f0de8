package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/cli/browser"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

const signingHelp = `With --key, signing needs no network; the key's password comes from COSIGN_PASSWORD
or a prompt. Otherwise Sigstore certifies your identity and logs it for good. That
is --identity-token, SIGSTORE_ID_TOKEN, a GitHub Actions job's, or your browser's.`

// signingOptions say who signs.
type signingOptions struct {
	key, token, tokenFile string
	useLog                bool
}

func (o *signingOptions) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.key, "key", "", "sign with the private key in this `FILE`")
	flags.StringVar(&o.token, "identity-token", "", "sign keyless with this OIDC `TOKEN`, which other users can see here")
	flags.StringVar(&o.tokenFile, "identity-token-file", "", "sign keyless with the OIDC token in this `FILE`")
	flags.BoolVar(&o.useLog, "tlog-upload", true, "put a keyless signature in the transparency log")
}

func (o *signingOptions) check(cmd *cobra.Command, a *app) error {
	identities := []string{"key", "identity-token", "identity-token-file"}
	if err := cmp.Or(noEmptyFlag(cmd, identities...), atMostOneFlag(cmd, identities...)); err != nil {
		return err
	}
	if o.key != "" && o.useLog && cmd.Flags().Changed("tlog-upload") {
		a.note("a signature made with a key goes into no transparency log")
	}
	if o.tokenFile != "" {
		if _, err := os.Stat(o.tokenFile); err != nil {
			// The path is left out, since it may be the token itself.
			return hint.With(fmt.Errorf("--identity-token-file: %w", errors.Unwrap(err)), "give the path of a file that holds the token")
		}
	}
	return nil
}

// signer uses no network.
func (o *signingOptions) signer(ctx context.Context, a *app) (*signature.Signer, error) {
	if o.key != "" {
		key, err := a.loadSigningKey(ctx, o.key)
		if err != nil {
			return nil, err
		}
		return signature.NewKeySigner(key), nil
	}
	service, err := sigstoreService(false)
	if err != nil {
		return nil, err
	}
	how := signature.Keyless{Token: cmp.Or(o.token, o.tokenFile), SkipTransparencyLog: !o.useLog}
	if a.canAsk() {
		how.Open = func(page string) error {
			if service.FulcioURL == "" {
				a.note("the e-mail address that you sign in with goes into Sigstore's public logs, for good; --key publishes nothing")
			}
			a.say("Sign in at: %s", page)
			if err := browser.Open(page); err != nil {
				a.note("no browser could be started, so open that page yourself, on this machine")
			}
			return nil
		}
	}
	signer, err := signature.NewKeylessSigner(service, how)
	if err != nil && hint.Of(err) == "" {
		err = hint.With(err, "check the settings that start with sigstore., which `sbx settings ls --all` shows")
	}
	return signer, err
}

// explainSigstore gives a next step to a failure of signing or verifying that has none.
func explainSigstore(err error) error {
	switch {
	case err == nil || hint.Of(err) != "":
		return err
	case errors.Is(err, signature.ErrNoTrustedRoot):
		return hint.With(err, "check your network, or name a trusted_root.json with: sbx settings set %s FILE", settings.SigstoreTrustedRoot)
	case errors.Is(err, signature.ErrNoLogEntry):
		return hint.With(err, "add --insecure-ignore-tlog to accept a signed timestamp in its place")
	case errors.Is(err, signature.ErrNoTimestamp):
		return hint.With(err, "leave out --insecure-ignore-tlog and unset %s, to accept an entry in the log in its place", settings.KitIgnoreTransparencyLog)
	}
	return err
}

func newKitSignCommand(a *app) *cobra.Command {
	var o signingOptions
	cmd := &cobra.Command{
		Use:   "sign KIT",
		Short: "Sign a kit in a folder or a registry",
		Long: `Sign a kit. A folder gets kit.sig.bundle, which you commit with it. A kit in a
registry gets a referrer; name it by its digest to be sure of what you sign.

` + signingHelp,
		Example: "  sbx kit sign ./team-config --key team.key\n  sbx kit sign registry.example.com/team/config:1.0",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.check(cmd, a); err != nil {
				return err
			}
			return runKitSign(cmd.Context(), a, args[0], o)
		},
	}
	o.bind(cmd.Flags())
	return cmd
}

func runKitSign(ctx context.Context, a *app, reference string, o signingOptions) error {
	if kit.OriginOf(reference).Kind == kit.OriginGit {
		return hint.With(errors.New("a kit in git is signed in its checkout"), "sign its folder there, and commit %s", kit.SignatureFile)
	}
	source, remote, err := a.loadSigned(ctx, reference, fetchOptions{})
	if err != nil {
		return err
	}
	payload, err := source.SignedPayload()
	if err := cmp.Or(err, checkNoSigningKey(source)); err != nil {
		return err
	}
	signer, err := o.signer(ctx, a)
	if err != nil {
		return err
	}
	if source.Origin.Kind == kit.OriginOCI {
		if err := signInRegistry(ctx, signer, kit.Pushed{Pinned: source.Origin.Pinned, Manifest: payload}, remote); err != nil {
			return err
		}
		return a.result("Signed %s", source.Origin.Pinned)
	}
	bundle, err := signer.Sign(ctx, payload)
	if err != nil {
		return explainSigstore(err)
	}
	file := filepath.Join(source.Origin.Location, kit.SignatureFile)
	if err := replaceFile(file, bundle); err != nil {
		return err
	}
	return a.result("Signed %s, in %s", reference, file)
}

func signInRegistry(ctx context.Context, signer *signature.Signer, pushed kit.Pushed, remote kit.Remote) error {
	bundle, err := signer.Sign(ctx, pushed.Manifest)
	if err != nil {
		return explainSigstore(err)
	}
	return kit.Attach(ctx, pushed.Pinned, kit.SignatureType, kit.Attachment{MediaType: signature.BundleType, Content: bundle}, remote)
}

// loadSigned reads just what a kit's signature covers. The trust policy does not
// apply: these commands run and save nothing, and help to decide what to trust.
func (a *app) loadSigned(ctx context.Context, reference string, fetch fetchOptions) (kit.Source, kit.Remote, error) {
	remote, err := a.kitRemote(fetch.offline)
	if err != nil {
		return kit.Source{}, remote, err
	}
	source, err := kit.Load(ctx, asPath(reference), kit.LoadOptions{Remote: remote, CoveredOnly: true})
	if err == nil && source.Origin.Kind == kit.OriginBuiltin {
		err = hint.With(fmt.Errorf("%s is built into sbx, so it is always trusted and has no signature", reference), "name a folder, or a kit in a registry")
	}
	remote.Progress = nil
	return source, remote, err
}

func newKitPayloadCommand(a *app) *cobra.Command {
	var fetch fetchOptions
	cmd := &cobra.Command{
		Use:   "payload KIT",
		Short: "Print the bytes that a kit's signature covers",
		Long: `Print the bytes that a kit's signature covers, for cosign to sign or verify: a list
of files and digests for a folder or git, and the manifest for a registry.`,
		Example: "  sbx kit payload ./team-config > payload",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, _, err := a.loadSigned(cmd.Context(), args[0], fetch)
			if err != nil {
				return err
			}
			payload, err := source.SignedPayload()
			if err != nil {
				return err
			}
			if terminal.Is(a.stdout) {
				payload = []byte(plaintext.Block(string(payload)))
			}
			_, err = a.stdout.Write(payload)
			return err
		},
	}
	fetch.bind(cmd.Flags())
	return cmd
}
