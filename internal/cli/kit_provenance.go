package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/provenance"
	"github.com/sbx/sbx/kit"
)

func newKitProvenanceCommand(a *app) *cobra.Command {
	var o verifyOptions
	cmd := &cobra.Command{
		Use:   "provenance REFERENCE",
		Short: "Show where a kit in a registry came from",
		Long: `Show when a kit in a registry was pushed, and from which git commit.

Whoever can push can claim anything, so this says whether a trusted signer signed
the claim. If flags name a signer who did not, it exits 1.`,
		Example: "  sbx kit provenance registry.example.com/team/config:1.0 --key team.pub",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmp.Or(o.check(cmd), needRegistry(args[0])); err != nil {
				return err
			}
			return runKitProvenance(cmd.Context(), a, args[0], &o)
		},
	}
	o.bind(cmd)
	return cmd
}

func runKitProvenance(ctx context.Context, a *app, reference string, o *verifyOptions) error {
	signers, options, err := o.trusted()
	if err != nil {
		return err
	}
	source, remote, err := a.loadSigned(ctx, reference, o.fetchOptions)
	if err != nil {
		return err
	}
	attachments, err := kit.Attached(ctx, source.Origin.Pinned, kit.ProvenanceType, remote)
	if err != nil {
		return err
	}
	found, ok := provenance.Choose(ctx, attachments, source.Artifact.Manifest, signers, options)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !ok:
		return hint.With(fmt.Errorf("%s has no provenance", source.Origin.Pinned), "its author can attach some with: sbx kit push")
	case o.named && errors.Is(found.Refusal, provenance.ErrUnsigned):
		return hint.With(fmt.Errorf("the provenance of %s is not signed", source.Origin.Pinned), "its author can sign it with: sbx kit push --sign")
	case o.named && found.Refusal != nil:
		return fmt.Errorf("the provenance of %s is not verified: %w", source.Origin.Pinned, o.explain(found.Refusal))
	case o.format.Structured():
		return o.format.Encode(a.stdout, struct {
			verification
			provenance.Record
		}{newVerification(reference, source, found.Signer, found.Refusal), found.Record})
	}
	return showProvenance(a, source.Origin.Pinned, found)
}

func showProvenance(a *app, pinned string, found provenance.Found) error {
	rows := [][2]string{{"Kit", pinned}, {"Provenance", "VERIFIED, signed by " + found.Signer.Signer()}, {"Pushed as", found.PushedAs}}
	if found.Refusal != nil {
		rows[1][1] = "NOT VERIFIED: " + found.Refusal.Error()
	}
	if !found.PushedAt.IsZero() {
		rows = append(rows, [2]string{"Pushed at", found.PushedAt.Format(time.RFC3339)})
	}
	rows = append(rows, [2]string{"Pushed with", found.Builder})
	if commit := found.Commit; commit != nil {
		id := commit.ID
		if commit.Modified {
			id += ", with changes that were not committed"
		}
		rows = append(rows, [2]string{"Repository", commit.Repository}, [2]string{"Commit", id}, [2]string{"Folder", commit.Dir})
	}
	for _, row := range rows {
		if row[1] == "" {
			continue
		}
		if err := a.result("%-12s %s", row[0]+":", row[1]); err != nil {
			return err
		}
	}
	return nil
}
