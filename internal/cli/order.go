package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/kitargs"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

const workspaceHelp = `AGENT is a built-in agent, which "sbx kit ls" lists, or a sandbox KIT.
` + referenceHelp + `

Each PATH is shared at the same path inside, and the first is the working directory.
PATH:TARGET shares it elsewhere, and :ro keeps it read-only.`

// The engine refuses fewer CPUs, and the guest cannot start in less memory.
const leastCPUs, leastMemory = 0.01, 16 * units.MiB

// containerOptions is what run, create and recreate have in common.
type containerOptions struct {
	template, pull, memory string
	cpus                   float64
}

func (o *containerOptions) bind(flags *pflag.FlagSet) {
	flags.StringVarP(&o.template, "template", "t", "", "use this `IMAGE` instead of the agent's")
	flags.Float64Var(&o.cpus, "cpus", 0, "limit the `NUMBER` of CPUs")
	flags.StringVarP(&o.memory, "memory", "m", "", "limit memory to a `SIZE` such as 8g")
	o.pull = "missing"
	flags.Var(oneOf(&o.pull, "always", "missing", "never"), "pull", "when to pull the image")
}

// checkLimits returns the memory limit, or 0 if none is given.
func (o *containerOptions) checkLimits() (memoryBytes int64, err error) {
	if !(o.cpus == 0 || o.cpus >= leastCPUs) || math.IsInf(o.cpus, 0) {
		return 0, hint.With(fmt.Errorf("--cpus %v is not a number of CPUs", o.cpus), "give a number such as 2 or 0.5; the least is 0.01")
	}
	if o.memory == "" {
		return 0, nil
	}
	if memoryBytes, err = units.RAMInBytes(o.memory); err != nil || memoryBytes < leastMemory {
		return 0, hint.With(fmt.Errorf("--memory %q is not a usable size", o.memory), "give a number and a unit, such as 8g or 512m; the least is 16m")
	}
	return memoryBytes, nil
}

// sandboxOptions is what run and create have in common.
type sandboxOptions struct {
	containerOptions
	fetchOptions
	backend string
	runtime string
	gpu     bool
	cache   bool
	serviceOptions
	lastingOptions
	shield                                shieldOptions
	agent, name                           string
	publish, mounts                       []string
	paths, kits, deny                     []string
	kitArgs                               kitargs.Flags
	personal                              personalOptions
	clone, copy                           bool
	env                                   envOptions
	cpusGiven, quiet, yes, dryRun, strict bool
	format                                output.Format
	hooks                                 orderHooks
}

// orderHooks let a command that is built on run or create take part in it. Each may be nil.
type orderHooks struct {
	// read is given the order once its kits are loaded, before any sandbox is looked for.
	read func(context.Context, *order) error
	// approved is called after consent, just before a sandbox is created.
	approved func(context.Context, *order) error
	created  func(context.Context, *order, api.Sandbox) error
}

func (o *sandboxOptions) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	o.containerOptions.bind(flags)
	o.serviceOptions.bind(flags)
	o.lastingOptions.bind(flags)
	flags.StringVar(&o.name, "name", "", "the sandbox's `NAME` (default AGENT-FOLDER)")
	backendFlag(flags, &o.backend)
	flags.StringVar(&o.runtime, "runtime", "", "use this container `RUNTIME` of the engine, such as runsc (gVisor) or kata, or this runtime class")
	flags.BoolVar(&o.gpu, "gpu", false, "give the sandbox all of the engine's GPUs")
	flags.BoolVar(&o.cache, "cache", false, "reuse what the same install steps left before, or keep it for next time")
	flags.StringArrayVar(&o.kits, "kit", nil, "add this mixin `KIT` (repeatable, applied in order)")
	o.kitArgs.Bind(flags)
	bindClone(flags, &o.clone)
	flags.BoolVar(&o.copy, "copy", false, copyUsage)
	o.fetchOptions.bind(flags)
	o.env.bind(flags)
	o.personal.bind(cmd)
	o.shield.bind(flags)
	flags.StringSliceVarP(&o.publish, "publish", "p", nil, "publish a port, as `[[IP:]HOST_PORT:]PORT[/PROTOCOL]` (repeatable)")
	flags.StringArrayVar(&o.mounts, "mount", nil, "share one more folder, as `HOST:PATH[:ro]` (repeatable)")
	flags.StringArrayVar(&o.deny, "deny-network", nil, "deny a `HOST` for this sandbox (repeatable)")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the composed plan and create nothing")
	formatFlags(cmd, &o.format)
	flags.BoolVar(&o.quiet, "no-progress", false, "show only notices and warnings")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "")
	hide(flags, "quiet")
	flags.BoolVarP(&o.yes, "yes", "y", false, "consent to what the kits ask for, credentials and privileges included")
	flags.BoolVar(&o.strict, "strict", false, "fail if a required credential is missing or not approved")
	cloudFlags(flags, "allow-network", "image-ref", "platform", "new")
	unsupportedFlags(flags)
	cloudFlag(flags, "volume", "v")
}

func (o *sandboxOptions) takeArguments(cmd *cobra.Command, args []string) error {
	if o.paths = args; len(args) > 0 && o.from == "" {
		o.agent, o.paths = args[0], args[1:]
	}
	if err := cmp.Or(checkBranchFlag(cmd), o.checkFrom()); err != nil {
		return err
	}
	o.cpusGiven = cmd.Flags().Changed("cpus")
	if o.format != "" && !o.dryRun {
		return usageError(cmd, errors.New("--json and --format go only with --dry-run"))
	}
	if cmd.Flags().Changed("name") {
		return sandbox.CheckName(o.name)
	}
	return nil
}

// order is what the user asked for, checked as far as it can be without the daemon.
type order struct {
	sandboxOptions
	loader     *kitLoader
	request    api.CreateRequest
	workspaces []workspace.Workspace
	mixins     []kit.Source
	// agentKit is nil when no agent is given, or when the word is no kit. It may
	// still name a sandbox or its agent.
	agentKit  *kit.Source
	agentName string
	// plan is nil when the kits make no new sandbox, and notNew then says why.
	// An existing sandbox may have the agent or the arguments that they lack.
	plan   *kit.Plan
	notNew error
	// hasMandatory says that mixins ends in the organisation's.
	hasMandatory bool
	// saved is the snapshot of --from.
	saved *api.SnapshotDetail
}

// readOrder reads every file that the options name, once. With no PATH it takes defaultPaths.
func (a *app) readOrder(ctx context.Context, options sandboxOptions, defaultPaths ...string) (o *order, err error) {
	o = &order{sandboxOptions: options, agentName: options.agent}
	o.loader = &kitLoader{app: a, offline: o.offline, quiet: o.quiet}
	o.request = api.CreateRequest{Name: o.name, Template: o.template, Pull: o.pull, CPUs: o.cpus, Strict: o.strict}
	o.request.Backend, o.request.Runtime, o.request.GPU, o.request.Cache = o.backend, o.runtime, o.gpu, o.cache
	if o.request.MemoryBytes, err = o.checkLimits(); err != nil {
		return nil, err
	}
	if err := cmp.Or(o.addServices(&o.request), o.addTo(&o.request)); err != nil {
		return nil, err
	}
	if o.request.Skills, err = o.personal.skillsMode(); err != nil {
		return nil, err
	}
	if o.request.KitArgs, err = o.kitArgs.Collect(); err != nil {
		return nil, err
	}
	if o.request.DenyNetwork, err = splitResources(o.deny...); err != nil {
		return nil, fmt.Errorf("--deny-network: %w", err)
	}
	if o.request.Env, err = o.env.collect(a); err != nil {
		return nil, err
	}
	if len(o.paths) > 0 || o.from != "" {
		defaultPaths = o.paths
	}
	if o.request.Publish, err = readPorts(o.publish); err != nil {
		return nil, err
	}
	var badWorkspace error // a kit's problems come first
	o.workspaces, badWorkspace = o.parseWorkspaces(defaultPaths)
	if err := o.loadKits(ctx, nil); err != nil {
		return nil, a.adviseReattaching(ctx, o, err)
	}
	if err := o.compose(); err != nil {
		return nil, err
	}
	if badWorkspace != nil {
		return nil, badWorkspace
	}
	if err := o.listWorkspaces(); err != nil {
		return nil, err
	}
	if o.hooks.read != nil {
		return o, o.hooks.read(ctx, o)
	}
	return o, nil
}

func (o *order) loadKits(ctx context.Context, remembered map[string]string) error {
	options := kit.LoadOptions{Args: o.request.KitArgs, Remembered: remembered}
	sources, err := o.loader.loadAll(ctx, o.kits, options)
	if err != nil {
		return err
	}
	if o.from != "" {
		return o.loadSnapshotKits(ctx, sources)
	}
	// The old form: run --kit ./agent-kit KITNAME.
	if sources, amongKits := kit.AgentFirst(o.agent, sources); amongKits {
		o.agentKit, o.mixins = &sources[0], sources[1:]
		return nil
	}
	if o.mixins = sources; o.agent == "" {
		return nil
	}
	reference, err := agentReference(o.agent)
	if err != nil {
		return err
	}
	agent, err := o.loader.load(ctx, reference, options)
	if errors.Is(err, kit.ErrNotFound) && sandbox.CheckName(reference) == nil {
		o.notNew = err
		return nil
	}
	o.agentKit = &agent
	return err
}

// compose fails only where no existing sandbox could make the kits valid.
func (o *order) compose() (err error) {
	sources := o.mixins
	if o.agentKit == nil {
		err = checkEach(sources)
	} else {
		sources = slices.Concat([]kit.Source{*o.agentKit}, o.mixins)
		o.request.Kits, o.agentName = sources, headingOf(*o.agentKit).Name
		o.plan, err = kit.Compose(sources, kit.ComposeOptions{Args: o.request.KitArgs})
		o.notNew = err
	}
	if o.plan != nil {
		o.agentName = o.plan.Agent
	}
	nameless := o.agentKit != nil && o.agentName == ""
	if !nameless && (len(o.request.KitArgs) > 0 || slices.ContainsFunc(sources, declaresArgs)) {
		return nil
	}
	return err
}

// folder is the first workspace's path on the host, or "".
func (o *order) folder() string {
	if len(o.workspaces) == 0 || o.workspaces[0].Extra {
		return ""
	}
	return o.workspaces[0].Source
}

func backendFlag(flags *pflag.FlagSet, backend *string) {
	flags.Var(oneOf(backend, placement.Backends()...), "backend", "where the sandbox runs, if not where the setting backend says")
}
