package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/provenance"
	"github.com/sbx/sbx/internal/signature"
	"github.com/sbx/sbx/kit"
)

type pushOptions struct {
	sign    bool
	signing signingOptions
	format  output.Format
}

func newKitPushCommand(a *app) *cobra.Command {
	var o pushOptions
	cmd := &cobra.Command{
		Use:   "push FOLDER REFERENCE",
		Short: "Publish a kit in a registry",
		Long: `Validate a kit and publish it in a registry, with its provenance.

The tag moves last, so with --sign nobody sees it unsigned. The login comes from
sbx login, sbx secret set --registry or docker login.

` + signingHelp,
		Example: "  sbx kit push ./team-config registry.example.com/team/config:1.0 --sign --key team.key",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if given := givenFlags(cmd, "key", "identity-token", "identity-token-file", "tlog-upload"); len(given) > 0 && !o.sign {
				return usageError(cmd, fmt.Errorf("--%s needs --sign", given[0]))
			}
			if err := o.signing.check(cmd, a); err != nil {
				return err
			}
			return runKitPush(cmd.Context(), a, args[0], args[1], o)
		},
	}
	cmd.Flags().BoolVar(&o.sign, "sign", false, "sign the kit and its provenance")
	o.signing.bind(cmd.Flags())
	formatFlags(cmd, &o.format)
	return cmd
}

type pushResult struct {
	Reference string `json:"reference"`
	Pinned    string `json:"pinned"`
	Digest    string `json:"digest"`
	Signed    bool   `json:"signed"`
}

func runKitPush(ctx context.Context, a *app, folder, reference string, o pushOptions) error {
	if err := needRegistry(reference); err != nil {
		return err
	}
	source, err := a.loadForPublishing(ctx, folder, fetchOptions{})
	if err != nil {
		return err
	}
	var signer *signature.Signer
	if o.sign {
		if signer, err = o.signing.signer(ctx, a); err != nil {
			return err
		}
	}
	remote, err := a.kitRemote(false)
	if err != nil {
		return err
	}
	quiet := remote
	remote.Progress, quiet.Progress = a.showTransfers("Pushing"), nil
	pushed, err := kit.Publish(ctx, source, reference, remote, func(pushed kit.Pushed) error {
		statement, err := provenance.Describe(source, kit.Redact(reference), pushed, time.Now())
		if err == nil {
			err = attest(ctx, signer, pushed, statement, quiet)
		}
		if err != nil {
			return fmt.Errorf("%s was left as it was: %w", reference, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !o.sign && len(source.Signatures) > 0 {
		a.note("%s is not pushed; to sign the kit in the registry, run: sbx kit sign %s", kit.SignatureFile, pushed.Pinned)
	}
	if o.format.Structured() {
		_, digest, _ := strings.Cut(pushed.Pinned, "@")
		return o.format.Encode(a.stdout, pushResult{Reference: reference, Pinned: pushed.Pinned, Digest: digest, Signed: o.sign})
	}
	verb := "Pushed"
	if o.sign {
		verb = "Pushed and signed"
	}
	return cmp.Or(a.result("%s %s", verb, reference), a.result("Pinned: %s", pushed.Pinned))
}

// attest attaches provenance and, unless signer is nil, signs both it and the kit.
func attest(ctx context.Context, signer *signature.Signer, pushed kit.Pushed, statement []byte, remote kit.Remote) error {
	attachment := kit.Attachment{MediaType: kit.ProvenanceType, Content: statement}
	if signer != nil {
		bundle, err := signer.SignStatement(ctx, statement)
		if err != nil {
			return explainSigstore(err)
		}
		attachment = kit.Attachment{MediaType: signature.BundleType, Content: bundle}
		if err := signInRegistry(ctx, signer, pushed, remote); err != nil {
			return err
		}
	}
	return kit.Attach(ctx, pushed.Pinned, kit.ProvenanceType, attachment, remote)
}

func needRegistry(reference string) error {
	if kit.OriginOf(reference).Kind == kit.OriginOCI {
		return nil
	}
	return hint.With(fmt.Errorf("%q names no kit in a registry", kit.Redact(reference)),
		"write it like registry.example.com/team/kit:1.0, or team/kit:1.0 for Docker Hub")
}
