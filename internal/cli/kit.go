package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/kitargs"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/kit"
)

func newKitCommand(a *app) *cobra.Command {
	cmd := group("kit", "Work on kits, which describe an agent or add to one",
		"  sbx kit init my-kit\n  sbx kit validate ./my-kit",
		newKitLsCommand(a), newKitInitCommand(a), newKitSchemaCommand(a), newKitValidateCommand(a),
		newKitInspectCommand(a), newKitDiffCommand(a), newKitMigrateCommand(a), newKitAddCommand(a), newKitOutdatedCommand(a),
		newKitPackCommand(a), newKitPushCommand(a), newKitPullCommand(a), newKitKeygenCommand(a), newKitSignCommand(a),
		newKitVerifyCommand(a), newKitPayloadCommand(a), newKitProvenanceCommand(a), newKitBuilderCommand(a))
	cmd.Long = cmd.Short + ".\n\nOnly add and outdated need the daemon and Docker."
	return cmd
}

// readOptions is what the commands that only read a kit have in common.
type readOptions struct {
	fetchOptions
	args   kitargs.Flags
	format output.Format
}

func (o *readOptions) bind(cmd *cobra.Command) {
	o.args.Bind(cmd.Flags())
	formatFlags(cmd, &o.format)
	o.fetchOptions.bind(cmd.Flags())
}

// open returns a valid kit, and the arguments that were given.
func (o readOptions) open(ctx context.Context, a *app, reference string) (*kit.Kit, map[string]string, error) {
	args, err := o.args.Collect()
	if err != nil {
		return nil, nil, err
	}
	source, err := o.loader(a).loadForReading(ctx, reference, args)
	if err != nil {
		return nil, nil, err
	}
	opened, err := kit.Open(source, kit.OpenOptions{Args: args})
	return opened, args, err
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
