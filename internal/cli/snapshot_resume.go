package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/consent"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// loadSnapshotKits puts the snapshot's kits before the order's own mixins.
func (o *order) loadSnapshotKits(ctx context.Context, given []kit.Source) error {
	saved, err := o.loader.app.daemon().Snapshot(ctx, o.from)
	if err != nil {
		return err
	}
	if len(o.paths) > 0 && o.paths[0] == saved.Agent && !isFolder(o.paths[0]) {
		return hint.With(errors.New("with --from, the snapshot names the agent"), "leave out %s; any other arguments are folders to mount", saved.Agent)
	}
	o.saved, o.agentKit, o.mixins, o.request.From = &saved, &saved.Kits[0], slices.Concat(saved.Kits[1:], given), saved.Name
	args := map[string]string{}
	maps.Copy(args, saved.KitArgs)
	maps.Copy(args, o.request.KitArgs)
	o.request.KitArgs = args
	return nil
}

// nameAfterSnapshot finds a sandbox from a snapshot a name. It is always a new one.
func (a *app) nameAfterSnapshot(ctx context.Context, o *order) error {
	boxes, err := a.daemon().Sandboxes(ctx)
	if err != nil {
		return err
	}
	taken := func(name string) bool {
		return slices.ContainsFunc(boxes, func(box api.Sandbox) bool { return strings.EqualFold(box.Name, name) })
	}
	if taken(o.name) {
		return hint.With(fmt.Errorf("sandbox '%s' already exists", o.name), "choose another --name, or take that one back with: sbx snapshot restore %s %s", o.name, o.from)
	}
	o.request.Name = cmp.Or(o.name, o.saved.Sandbox)
	for attempt := 1; taken(o.request.Name); attempt++ {
		o.request.Name = sandbox.DefaultName(o.agentName, o.from, attempt)
	}
	return o.addMandatory(ctx)
}

// showPulled adds to a consent screen that a snapshot is more than its kits.
func (a *app) showPulled(review api.Review) {
	if pulled := review.Pulled; pulled != nil {
		a.say("Snapshot %s came from %s.", pulled.Name, pulled.Source)
		a.say("  Its %d files (%s) are the whole system: any program in it may be its maker's, and will", pulled.Files, humanSize(pulled.Bytes))
		a.say("  run with the hosts and credentials above. Where its kits came from may be only its own word.")
		a.say("")
	}
}

func newSnapshotRestoreCommand(a *app) *cobra.Command {
	var o changeOptions
	cmd := &cobra.Command{
		Use:   "restore SANDBOX NAME",
		Short: "Take a sandbox back to a snapshot",
		Long: `Take a sandbox back to a snapshot. Its kits, packages, volumes, agent history and own
workspace become the snapshot's. It keeps its name, rules, secrets and variables, and
your folders, its buckets and its memory stores stay as they are. A failure leaves
it as it was.`,
		Example: "  sbx snapshot restore claude-shop before-upgrade",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runRestore(cmd.Context(), a, args[0], args[1], o)
		},
	}
	cmd.Flags().BoolVarP(&o.force, "force", "f", false, "do not ask, and go ahead even if the sandbox is in use, which ends its processes")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask, and consent to what the snapshot and its kits ask for")
	return cmd
}

func runRestore(ctx context.Context, a *app, name, snapshot string, o changeOptions) error {
	box, err := a.daemon().Sandbox(ctx, name)
	if err != nil {
		return err
	}
	saved, err := a.daemon().Snapshot(ctx, snapshot)
	if err != nil {
		return err
	}
	file, err := settings.LoadOrg()
	if err != nil {
		return err
	}
	request := api.ChangeRequest{Snapshot: saved.Name}
	if request.Kits, request.KitArgs, err = o.loader(a).withMandatory(ctx, file, saved.Kits, saved.KitArgs); err != nil {
		return err
	}
	if isShared() && len(file.Mixins) == 0 { // the server has these very bytes
		request.Kits = nil
	}
	return a.change(ctx, box, request, o, fmt.Sprintf("Sandbox %s restored to %s", box.Name, saved.Name))
}

func newForkCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "fork SANDBOX NEW",
		Short: "Make a second sandbox that starts as a copy of another",
		Long: `Make a second sandbox that starts as a copy of another: its files, agent history, own
workspace, buckets, rules, secrets and limits. Processes, published ports and sign-ins
are not copied. A folder of yours that the first has mounted is shared by both.`,
		Example: "  sbx fork claude-shop second-try",
		Args:    arguments(2, 2),
		RunE:    func(cmd *cobra.Command, args []string) error { return runFork(cmd.Context(), a, args[0], args[1], yes) },
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "consent to what the kits ask for, credentials and privileges included")
	return cmd
}

func runFork(ctx context.Context, a *app, source, name string, yes bool) error {
	if err := sandbox.CheckName(name); err != nil {
		return err
	}
	original, err := a.daemon().Sandbox(ctx, source)
	if err != nil {
		return err
	}
	request := api.CreateRequest{Name: name, Fork: original.ID}
	request.Caller = describeCaller()
	review, err := a.daemon().Review(ctx, request)
	if err != nil {
		return err
	}
	if asking := review.NeedsConsent && a.canAsk() && !yes; asking {
		a.say("Sandbox %s would get what these kits ask for:", name)
		fmt.Fprint(a.stderr, consent.Screen(review.Plan, original.Mounts, original.Template, (&kitLoader{app: a}).signers(ctx, original.Kits...)))
		fmt.Fprint(a.stderr, planview.Companions{Docker: review.Docker}.Consent())
		if err := a.ask(ctx, "Allow this?"); err != nil {
			return err
		}
		yes = true
	}
	if review.NeedsConsent && yes {
		request.Consent = review.Digest
	}
	box, err := a.sendCreation(ctx, request, false)
	if err != nil {
		return err
	}
	if box.Sent && box.Clone {
		if theirs, _, err := a.remoteOf(original.Mounts[0].Source, original.Name, original.ID); err == nil && theirs.Has(ctx) {
			a.addRemote(ctx, box, original.Mounts[0].Source)
		}
	}
	a.showStartupFailures(ctx, box.ID, startupWait)
	defer a.say("Launch its agent with: sbx run --name %s", box.Name)
	return a.result("Sandbox %s forked from %s", box.Name, original.Name)
}

// checkFrom refuses what a snapshot decides.
func (o sandboxOptions) checkFrom() error {
	if o.from != "" && (o.template != "" || o.cache || o.clone) {
		return hint.With(errors.New("--from goes with none of --template, --cache and --clone"), "a snapshot brings its own image and files; `sbx recreate` gives a sandbox another image")
	}
	return nil
}
