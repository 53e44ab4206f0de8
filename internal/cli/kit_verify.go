package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/internal/trust"
	"github.com/sbx/sbx/kit"
)

// verifyOptions say whose signature to accept.
type verifyOptions struct {
	fetchOptions
	key       string
	identity  signature.Trusted
	ignoreLog bool
	format    output.Format

	// named is true when flags name the signer, and not the settings.
	named bool
}

func (o *verifyOptions) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.key, "key", "", "accept the public key in this `FILE`")
	flags.StringVar(&o.identity.Identity, "certificate-identity", "", "accept this keyless `IDENTITY`, in which * stands for any text")
	flags.StringVar(&o.identity.IdentityRegexp, "certificate-identity-regexp", "", "accept an identity that matches this `REGEXP`; anchor it with ^ and $")
	flags.StringVar(&o.identity.Issuer, "certificate-oidc-issuer", "", "the `URL` of the identity's issuer")
	flags.StringVar(&o.identity.IssuerRegexp, "certificate-oidc-issuer-regexp", "", "accept an issuer that matches this `REGEXP`")
	flags.BoolVar(&o.ignoreLog, "insecure-ignore-tlog", false, "accept a signed timestamp in place of an entry in the transparency log")
	o.fetchOptions.bind(flags)
	formatFlags(cmd, &o.format)
}

func (o *verifyOptions) check(cmd *cobra.Command) error {
	identity := []string{"certificate-identity", "certificate-identity-regexp"}
	issuer := []string{"certificate-oidc-issuer", "certificate-oidc-issuer-regexp"}
	o.named = o.key != "" || len(givenFlags(cmd, identity...)) > 0
	return cmp.Or(
		noEmptyFlag(cmd, "key"), noEmptyFlag(cmd, identity...), noEmptyFlag(cmd, issuer...),
		atMostOneFlag(cmd, "key", identity[0], identity[1]), atMostOneFlag(cmd, "key", issuer[0], issuer[1]),
		onlyWithFlag(cmd, issuer, identity...), onlyWithFlag(cmd, identity, issuer...),
	)
}

func (o *verifyOptions) trusted() (signers []signature.Trusted, options signature.Options, err error) {
	stored, err := loadSettings()
	if err != nil {
		return nil, options, err
	}
	options.IgnoreTransparencyLog = o.ignoreLog || stored.Bool(settings.KitIgnoreTransparencyLog)
	if o.key != "" {
		key, err := settings.ReadPublicKey(o.key)
		if err != nil {
			return nil, options, hint.With(err, "give --key the signer's public key, such as cosign.pub")
		}
		return []signature.Trusted{{Key: key}}, options, nil
	}
	if o.named {
		signers, err = []signature.Trusted{o.identity}, o.identity.Validate()
	} else {
		signers, err = trust.Signers(stored)
	}
	if err == nil {
		options.Service, err = sigstoreService(o.offline)
	}
	return signers, options, err
}

// explain gives a refusal its next step.
func (o *verifyOptions) explain(err error) error {
	switch {
	case errors.Is(err, trust.ErrUnsigned):
		return hint.With(err, "ask its author to sign it with `sbx kit sign`")
	case !errors.Is(err, signature.ErrWrongKey) && !errors.Is(err, signature.ErrWrongIdentity):
		return explainSigstore(err)
	case o.named:
		return hint.With(err, "ask the kit's author which key, or which identity and issuer, signs it")
	}
	return hint.With(err, "name the signer with --key, or with --certificate-identity and --certificate-oidc-issuer, or add it to the setting %s", settings.KitTrustedSigners)
}

// verification is the structured result of checking a signature.
type verification struct {
	Reference string    `json:"reference"`
	Pinned    string    `json:"pinned,omitempty"`
	Verified  bool      `json:"verified"`
	Key       string    `json:"key,omitempty"`
	Identity  string    `json:"identity,omitempty"`
	Issuer    string    `json:"issuer,omitempty"`
	SignedAt  time.Time `json:"signed_at,omitzero"`
	Error     string    `json:"error,omitempty"`
}

func newVerification(reference string, source kit.Source, signer signature.Result, err error) verification {
	result := verification{Reference: kit.Redact(reference), Pinned: source.Origin.Pinned}
	if err != nil {
		result.Error = err.Error()
		return result
	}
	result.Verified, result.Key, result.Identity, result.Issuer, result.SignedAt = true, signer.Key, signer.Identity, signer.Issuer, signer.Time
	return result
}

func newKitVerifyCommand(a *app) *cobra.Command {
	var o verifyOptions
	cmd := &cobra.Command{
		Use:   "verify KIT",
		Short: "Check who signed a kit",
		Long: `Check that a kit in a folder, git or a registry is what a signer signed, and exit 1 if
it is not. With no signer named, those of the setting kit.trustedSigners count.

A signature covers the spec, the files, the build context and the kits named by
relative paths. Verify any other parent or mixin by its own reference.`,
		Example: `  sbx kit verify ./team-config --key team.pub
  sbx kit verify registry.example.com/team/config:1.0 \
    --certificate-identity alex@example.com --certificate-oidc-issuer https://login.example.com`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.check(cmd); err != nil {
				return err
			}
			return runKitVerify(cmd.Context(), a, args[0], &o)
		},
	}
	o.bind(cmd)
	return cmd
}

func runKitVerify(ctx context.Context, a *app, reference string, o *verifyOptions) error {
	signers, options, err := o.trusted()
	if err != nil {
		return err
	}
	var signer signature.Result
	source, _, err := a.loadSigned(ctx, reference, o.fetchOptions)
	if err == nil {
		signer, err = trust.Verify(ctx, source, signers, options)
	}
	result := newVerification(reference, source, signer, err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case o.format.Structured():
		if err := o.format.Encode(a.stdout, result); err != nil || result.Verified {
			return err
		}
		return exitStatus(exitFailure)
	case err != nil:
		return fmt.Errorf("%s is not verified: %w", result.Reference, o.explain(err))
	}
	return a.result("VERIFIED: %s is signed by %s", cmp.Or(result.Pinned, result.Reference), signer.Signer())
}
