package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/migrate"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit"
)

func newKitMigrateCommand(a *app) *cobra.Command {
	var dryRun bool
	var target string
	cmd := &cobra.Command{
		Use:   "migrate FOLDER",
		Short: "Rewrite a version 1 kit as version 2",
		Long: `Rewrite a version 1 kit as version 2, in place and with its comments. The old spec is
saved as spec.yaml.v1.bak. Nothing changes unless the result composes to the same plan.`,
		Example: "  sbx kit migrate ./old-kit --dry-run\n  sbx kit migrate ./old-kit",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("output") && target != "-" {
				return usageError(cmd, errors.New("-o takes only -, for standard output"))
			}
			return runKitMigrate(cmd.Context(), a, args[0], dryRun || target == "-")
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print the new spec and change nothing")
	cmd.Flags().StringVarP(&target, "output", "o", "", "with `-`, the same as --dry-run")
	return cmd
}

func runKitMigrate(ctx context.Context, a *app, reference string, dryRun bool) error {
	source, err := (&kitLoader{app: a}).loadForReading(ctx, reference, nil)
	if err != nil {
		return err
	}
	if headingOf(source).SchemaVersion == "2" {
		a.note("%s is already a version 2 kit, so nothing is changed", kit.Redact(reference))
		if dryRun {
			return a.printSpec(source.Spec)
		}
		return nil
	}
	if !dryRun && source.Origin.Kind != kit.OriginDirectory {
		return hint.With(fmt.Errorf("%s is not a folder, so it cannot be rewritten", source.Reference),
			"migrate the folder that it was made from, or print the new spec with --dry-run")
	}
	if _, err := kit.Open(source, kit.OpenOptions{}); err != nil {
		return err
	}
	migration, err := migrate.Prepare(source)
	if err != nil {
		return err
	}
	for _, warning := range migration.Warnings {
		a.warn("%s", warning)
	}
	if dryRun {
		for _, file := range migration.Files {
			a.note("%s needs its ${{ escaped as $${{, which migrating in place does", file.Path)
		}
		return a.printSpec(migration.Spec.New)
	}
	backups, err := migration.Apply()
	if err != nil {
		return fmt.Errorf("migrate %s: %w", reference, err)
	}
	for _, file := range migration.Files {
		a.note("escaped ${{ as $${{ in %s; sandboxes get the same content as before", file.Path)
	}
	if len(source.Signatures) > 0 {
		a.note("%s no longer matches the kit; sign it again with: %s", kit.SignatureFile, plaintext.ShellWords("sbx", "kit", "sign", source.Reference))
	}
	return a.result("Migrated %s to version 2; version 1 is saved in %s", reference, strings.Join(backups, " and "))
}

// printSpec keeps the very bytes, except for a terminal.
func (a *app) printSpec(text []byte) error {
	if terminal.Is(a.stdout) {
		text = []byte(plaintext.Block(strings.ReplaceAll(string(text), "\r\n", "\n")))
	}
	_, err := a.stdout.Write(text)
	return err
}
