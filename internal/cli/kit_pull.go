package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

func newKitPullCommand(a *app) *cobra.Command {
	var file string
	var fetch fetchOptions
	cmd := &cobra.Command{
		Use:   "pull REFERENCE",
		Short: "Save a kit from a registry or git as a ZIP",
		Long: `Save a kit from a registry or git as a ZIP, under the trust policy.

There is no need to pull a kit to use it: give its reference to --kit.
With -o NAME.tar.gz, this saves a registry's layer of files, which has no spec.`,
		Example: "  sbx kit pull registry.example.com/team/config:1.0 -o config.zip",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := noEmptyFlag(cmd, "output"); err != nil {
				return err
			}
			return runKitPull(cmd.Context(), a, args[0], file, fetch)
		},
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "the `FILE` to write (default NAME.zip)")
	fetch.bind(cmd.Flags())
	return cmd
}

func runKitPull(ctx context.Context, a *app, reference, file string, fetch fetchOptions) error {
	if !kit.IsRemote(reference) {
		return hint.With(fmt.Errorf("%q names no kit in a registry or in git", kit.Redact(reference)),
			"write it like registry.example.com/team/kit:1.0; for a folder, use: sbx kit pack")
	}
	source, err := fetch.loader(a).load(ctx, reference, kit.LoadOptions{})
	if err != nil {
		return err
	}
	save := saveZIP
	if strings.HasSuffix(file, ".tar.gz") || strings.HasSuffix(file, ".tgz") {
		save = saveFilesLayer
	}
	file = cmp.Or(file, zipName(source))
	if err := save(source, file); err != nil {
		return err
	}
	return a.result("Saved %s as %s", cmp.Or(source.Origin.Pinned, source.Reference), file)
}

func saveFilesLayer(source kit.Source, file string) error {
	var manifest ocispec.Manifest
	if source.Artifact != nil && json.Unmarshal(source.Artifact.Manifest, &manifest) == nil {
		for _, layer := range manifest.Layers {
			for _, content := range source.Artifact.Layers {
				if layer.MediaType == ocispec.MediaTypeImageLayerGzip && layer.Digest == digest.FromBytes(content) {
					return replaceFile(file, content)
				}
			}
		}
	}
	return hint.With(fmt.Errorf("%s has no tar layer; only a version 2 kit in a registry has one", source.Reference), "give -o a name that ends in .zip")
}
