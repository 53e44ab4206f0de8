package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/spec"
)

const workspaceHelp = `AGENT is a built-in agent (%s) or the folder of a sandbox kit, such
as ./my-agent. Each PATH is shared at the same path inside, and the first is the
working directory. PATH:TARGET shares it elsewhere, and :ro keeps it read-only.`

// sandboxOptions is what run and create have in common.
type sandboxOptions struct {
	agent                        string
	paths                        []string
	name, template, pull, memory string
	kits, deny                   []string
	env                          envOptions
	cpus                         float64
	cpusGiven, quiet, yes        bool
}

func (o *sandboxOptions) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "the sandbox's `NAME` (default AGENT-FOLDER)")
	flags.StringVarP(&o.template, "template", "t", "", "use this `IMAGE` instead of the agent's")
	flags.StringArrayVar(&o.kits, "kit", nil, "add the mixin kit in this `FOLDER` (repeatable, applied in order)")
	o.env.bind(flags)
	flags.Float64Var(&o.cpus, "cpus", 0, "limit the `NUMBER` of CPUs (default all)")
	flags.StringVarP(&o.memory, "memory", "m", "", "limit memory to a `SIZE` such as 8g")
	flags.StringArrayVar(&o.deny, "deny-network", nil, "deny a `HOST` for this sandbox (repeatable)")
	o.pull = "missing"
	flags.Var(oneOf(&o.pull, "always", "missing", "never"), "pull", "when to pull the image")
	flags.BoolVar(&o.quiet, "no-progress", false, "show only notices and warnings")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "")
	hide(flags, "quiet")
	flags.BoolVarP(&o.yes, "yes", "y", false, "consent to what the kits ask for, credentials and privileges included")
	cloudFlags(flags, "allow-network", "image-ref", "platform", "ttl", "on-timeout", "new", "detach-keys")
	cloudFlag(flags, "volume", "v")
}

func (o *sandboxOptions) takeArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		o.agent, o.paths = args[0], args[1:]
	}
	o.cpusGiven = cmd.Flags().Changed("cpus")
	if cmd.Flags().Changed("name") {
		return sandbox.CheckName(o.name)
	}
	return nil
}

// order is what the user asked for, checked as far as it can be without the daemon.
type order struct {
	sandboxOptions
	request    api.CreateRequest
	workspaces []workspace.Workspace
	mixins     []kit.Source
	// agentKit is nil when no agent is given, or when agentErr says why the word
	// is no kit. It may still name a sandbox or its agent.
	agentKit  *kit.Source
	agentErr  error
	agentName string
}

// readOrder reads every file that the options name, once. With no PATH it takes defaultPaths.
func (a *app) readOrder(ctx context.Context, options sandboxOptions, defaultPaths ...string) (o *order, err error) {
	o = &order{sandboxOptions: options, agentName: options.agent}
	o.request = api.CreateRequest{Name: o.name, Template: o.template, Pull: o.pull, CPUs: o.cpus}
	if !(o.cpus >= 0) || math.IsInf(o.cpus, 0) {
		return nil, hint.With(fmt.Errorf("--cpus %v is not a number of CPUs", o.cpus), "give a number such as 2 or 0.5")
	}
	if o.memory != "" {
		if o.request.MemoryBytes, err = units.RAMInBytes(o.memory); err != nil || o.request.MemoryBytes < units.MiB {
			return nil, hint.With(fmt.Errorf("--memory %q is not a usable size", o.memory), "give a number and a unit, such as 8g or 512m")
		}
	}
	if o.request.DenyNetwork, err = splitResources(o.deny...); err != nil {
		return nil, fmt.Errorf("--deny-network: %w", err)
	}
	if o.request.Env, err = o.env.collect(a); err != nil {
		return nil, err
	}
	if err := o.loadKits(ctx); err != nil {
		return nil, err
	}
	if len(o.paths) > 0 {
		defaultPaths = o.paths
	}
	if o.workspaces, err = workspace.Parse(defaultPaths); err != nil {
		return nil, err
	}
	for _, w := range o.workspaces {
		o.request.Workspaces = append(o.request.Workspaces, w.Mount)
	}
	return o, nil
}

func (o *order) loadKits(ctx context.Context) error {
	for _, reference := range o.kits {
		source, err := kit.Load(ctx, reference, kit.LoadOptions{})
		if err != nil {
			return err
		}
		o.mixins = append(o.mixins, source)
	}
	sources, amongKits := kit.AgentFirst(o.agent, o.mixins)
	if !amongKits {
		if o.agent == "" {
			return checkEach(o.mixins)
		}
		agent, err := kit.Load(ctx, o.agent, kit.LoadOptions{})
		if errors.Is(err, kit.ErrNotFound) && sandbox.CheckName(o.agent) == nil {
			o.agentErr = err
			return checkEach(o.mixins)
		}
		if err != nil {
			return err
		}
		sources = slices.Concat([]kit.Source{agent}, o.mixins)
	}
	plan, err := kit.Compose(sources, kit.ComposeOptions{})
	if err != nil {
		return err
	}
	o.request.Kits, o.agentKit, o.mixins, o.agentName = sources, &sources[0], sources[1:], plan.Agent
	return nil
}

// checkEach reports the problems of kits that cannot be composed yet.
func checkEach(sources []kit.Source) error {
	var all spec.Problems
	for _, source := range sources {
		var problems spec.Problems
		if _, err := kit.Open(source, kit.OpenOptions{}); errors.As(err, &problems) {
			all = append(all, problems...)
		} else if err != nil {
			return err
		}
	}
	if len(all) > 0 {
		return all
	}
	return nil
}

// folder is the first workspace's path on the host, or "".
func (o *order) folder() string {
	if len(o.workspaces) == 0 {
		return ""
	}
	return o.workspaces[0].Source
}
