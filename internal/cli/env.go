package cli

import (
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/cli/envstate"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/schemas"
)

const envPathHelp = `A PATH is an environment file, or a folder that holds sbxenv.yaml. Later files are
merged over earlier ones. With no PATH, ./sbxenv.yaml is merged over ~/.sbxenv.yaml.`

func newEnvCommand(a *app) *cobra.Command {
	cmd := group("env", "Use a sandbox that a file declares", "  sbx env plan\n  sbx env run\n  sbx env exec -- make test",
		newEnvPlanCommand(a), newEnvCreateCommand(a), newEnvRunCommand(a), newEnvExecCommand(a), newEnvRmCommand(a), newEnvSchemaCommand(a))
	cmd.Long = "Use a sandbox that a file declares. The same files always find the same sandbox.\n\n" + envPathHelp
	return cmd
}

func newEnvSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of sbxenv.yaml, for editors",
		Example: "  sbx env schema > sbxenv.schema.json",
		Args:    arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.stdout, schemas.Environment())
			return err
		},
	}
}

// envFileOptions is what every env command has.
type envFileOptions struct {
	name           string
	args, argFiles []string
	skipCommands   bool
}

func (o *envFileOptions) bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.name, "name", "", "the sandbox's `NAME` (default: the file's, or else AGENT-FOLDER)")
	flags.StringArrayVar(&o.args, "env-arg", nil, "give the environment's argument a value, as `NAME=VALUE` (repeatable)")
	flags.StringArrayVar(&o.argFiles, "env-args-file", nil, "read its arguments from a `FILE` of NAME=VALUE lines (repeatable)")
}

func (o *envFileOptions) bindSkip(flags *pflag.FlagSet) {
	flags.BoolVar(&o.skipCommands, "skip-host-commands", false, "leave out the lifecycle commands")
}

// bindForce adds -f with its other spellings.
func bindForce(flags *pflag.FlagSet, force *bool, usage string) {
	flags.BoolVarP(force, "force", "f", false, usage)
	flags.BoolVarP(force, "yes", "y", false, "")
	flags.BoolVar(force, "auto-approve", false, "")
	hide(flags, "yes", "auto-approve")
}

// environment is the merged files, with their flags applied and their paths resolved.
type environment struct {
	*envfile.File
	state envstate.Store
}

// loadEnvironment is the only place where the files are read.
func loadEnvironment(cmd *cobra.Command, paths []string, o envFileOptions) (*environment, error) {
	args, err := collectEnvArgs(o.argFiles, o.args)
	if err != nil {
		return nil, err
	}
	f, err := envfile.Load(envfile.Options{Paths: paths, UserHome: os.Getenv("HOME"), Args: args})
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("name") {
		if err := sandbox.CheckName(o.name); err != nil {
			return nil, err
		}
		f.Name = o.name
	}
	if o.skipCommands {
		f.Lifecycle = envfile.Lifecycle{}
	}
	if err := envplan.Resolve(f); err != nil {
		return nil, err
	}
	f.Name = envplan.Name(f)
	h, err := home.Locate(os.Getenv)
	return &environment{f, envstate.Store{Home: h, Daemon: sharedURL()}}, err
}

// variables returns NAME=value entries.
func (e *environment) variables() (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		entries = append(entries, name+"="+e.Env[name])
	}
	return entries
}
