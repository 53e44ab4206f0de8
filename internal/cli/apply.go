package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apply"
	"github.com/sbx/sbx/internal/atomicfile"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
)

type applyOptions struct {
	fetchOptions
	dryRun, yes, adopt bool
	format             output.Format
}

func newApplyCommand(a *app) *cobra.Command {
	var o applyOptions
	cmd := &cobra.Command{
		Use:   "apply FILE...",
		Short: "Create or update agents, environments and deployments from files",
		Long: `Create or update agents (Markdown with front matter), environments (YAML) and
deployments (either). A FILE may be a folder. They refer to each other by name,
and all are checked before any is applied. sbx-apply.lock, beside them, records
what they made. Nothing is ever removed.`,
		Example: "  sbx apply .\n  sbx apply reviewer.md nightly.yaml --dry-run",
		Args:    arguments(1, unlimited),
		RunE:    func(cmd *cobra.Command, args []string) error { return runApply(cmd.Context(), a, args, o) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.dryRun, "dry-run", false, "check the files and say what would change")
	flags.BoolVarP(&o.yes, "yes", "y", false, "agree to what the kits ask for, credential bindings included")
	flags.BoolVar(&o.adopt, "adopt", false, "update what another folder applied under the same name")
	o.bind(flags)
	formatFlags(cmd, &o.format)
	return cmd
}

// agentService returns the daemon's client for routes that may make a sandbox, now or on a schedule.
func (a *app) agentService() *api.Client {
	if !isShared() {
		a.daemon().Caller = new(describeCaller())
	}
	return a.daemon()
}

func runApply(ctx context.Context, a *app, paths []string, o applyOptions) error {
	documents, skipped, err := apply.Read(paths)
	for _, file := range skipped {
		a.note("%s is no agent, environment or deployment, and is passed over", file)
	}
	if err != nil {
		return err
	}
	kits := appliedKits{app: a, loader: o.loader(a)}
	if err := kits.load(ctx, documents); err != nil {
		return err
	}
	options := apply.Options{Adopt: o.adopt}
	options.Client = a.agentService()
	if _, err := options.Client.Daemon(ctx); err != nil { // which gives a new home its ID
		return err
	}
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return err
	}
	id, err := a.daemonID(h)
	if err != nil {
		return err
	}
	options.Home = fmt.Sprintf("%.8x", sha256.Sum256(id))
	// Two runs at once would each find that something is missing, and each create it.
	unlock, err := atomicfile.Lock(filepath.Join(h.TempFolder(), "apply"))
	if err != nil {
		return hint.With(err, "another `sbx apply` is running; try again when it has ended")
	}
	defer unlock()
	plan, err := apply.NewPlan(ctx, documents, options)
	if err != nil {
		return err
	}
	if err := kits.review(ctx, plan.Steps, h, o); err != nil {
		return err
	}
	return a.carryOut(ctx, plan, o)
}

// daemonID tells this daemon from others. It also readies the folder of apply's lock.
func (a *app) daemonID(h home.Home) ([]byte, error) {
	if !isShared() {
		return os.ReadFile(h.IDFile())
	}
	host, err := a.sharedHost()
	if err != nil {
		return nil, err
	}
	return []byte(host.String()), os.MkdirAll(h.TempFolder(), 0o700)
}

func (a *app) carryOut(ctx context.Context, plan *apply.Plan, o applyOptions) (err error) {
	var done []*apply.Step
	show := func(step *apply.Step) {
		if done = append(done, step); o.format.Structured() {
			return
		}
		line := strings.ToUpper(step.Type[:1]) + step.Type[1:] + " " + step.Name
		if o.dryRun && step.Action != apply.Unchanged {
			line += " would be"
		}
		if line += " " + step.Action; step.Version > 0 {
			line += fmt.Sprintf(" (version %d)", step.Version)
		}
		_ = a.result("%s", line) // a closed stdout is no reason to skip the rest
	}
	if o.dryRun {
		for _, step := range plan.Steps {
			show(step)
		}
	} else {
		err = plan.Commit(ctx, show)
	}
	if o.format.Structured() {
		return cmp.Or(err, o.format.Encode(a.stdout, output.List(done)))
	}
	return err
}
