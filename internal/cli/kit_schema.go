package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/schemas"
)

func newKitSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of spec.yaml, for editors",
		Long: `Print the JSON Schema of a version 2 spec.yaml. For completion in an editor that uses
the YAML language server, save it beside the spec, and make this the spec's first line:

  # yaml-language-server: $schema=spec.schema.json`,
		Example: "  sbx kit schema > my-kit/spec.schema.json",
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.stdout, schemas.KitV2())
			return err
		},
	}
}
