package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/consent"
	"github.com/sbx/sbx/internal/cli/kitargs"
	"github.com/sbx/sbx/internal/cli/planview"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// changeOptions is what recreate and kit add have in common.
type changeOptions struct {
	fetchOptions
	kitArgs                   kitargs.Flags
	yes, force, quiet, dryRun bool
}

func (o *changeOptions) bind(flags *pflag.FlagSet) {
	o.kitArgs.Bind(flags)
	o.fetchOptions.bind(flags)
	flags.BoolVarP(&o.yes, "yes", "y", false, "ask nothing, and consent to what the kits ask for")
	flags.BoolVarP(&o.force, "force", "f", false, "go ahead even if the sandbox is in use, which ends its processes")
	flags.BoolVar(&o.quiet, "no-progress", false, "show only notices and warnings")
	flags.BoolVar(&o.dryRun, "dry-run", false, "print the new plan and what changes, and change nothing")
}

func (o changeOptions) loader(a *app) *kitLoader {
	return &kitLoader{app: a, offline: o.offline, quiet: o.quiet}
}

// change gives a sandbox a new container, and prints done if it has one.
func (a *app) change(ctx context.Context, box api.SandboxDetail, request api.ChangeRequest, o changeOptions, done string) (err error) {
	request.Caller = describeCaller()
	request.Force = o.force || o.dryRun
	review, err := a.daemon().ReviewChange(ctx, box.ID, request)
	if err != nil {
		return err
	}
	showAnyway(&review)
	if o.dryRun {
		flags := planview.Flags{
			Workspaces: box.Workspaces, Template: cmp.Or(request.Template, box.Template),
			CPUs: cmp.Or(request.CPUs, box.CPUs), MemoryBytes: cmp.Or(request.MemoryBytes, box.MemoryBytes), GPU: box.GPU,
		}
		flags.Services, flags.Docker = box.Services, review.Docker
		_, err := io.WriteString(a.stdout, planview.Text(review.Plan, flags, o.loader(a).signers(ctx, kitsAfter(box, request)...))+"\n"+describeChanges(review.Changes))
		return err
	}
	if request.Consent, err = a.reviewChange(ctx, box, request, review, o); err != nil {
		return err
	}
	changed, err := a.withProgress(o.quiet, func(report func(sandbox.Progress)) (api.Sandbox, error) {
		return a.daemon().Change(ctx, box.ID, request, report)
	})
	if err != nil && ctx.Err() != nil {
		return a.awaitRollback(ctx, box, request.Snapshot != "")
	}
	if err != nil {
		return err
	}
	a.showPorts(changed)
	a.showStartupFailures(ctx, box.ID, startupWait)
	return a.result("%s", done)
}

func kitsAfter(box api.SandboxDetail, request api.ChangeRequest) []kit.Source {
	if request.Add == nil {
		return request.Kits
	}
	return append(slices.Clone(box.Kits), *request.Add)
}

func describeChanges(changes []kit.Change) string {
	return cmp.Or(planview.Changes(changes), "The kits are unchanged.\n")
}

// reviewChange shows what is new and asks one question. It returns the consent, if any.
func (a *app) reviewChange(ctx context.Context, box api.SandboxDetail, request api.ChangeRequest, review api.Review, o changeOptions) (string, error) {
	asking, recreating := a.canAsk() && !o.yes, request.Add == nil
	if asking || !o.quiet {
		fmt.Fprint(a.stderr, describeChanges(review.Changes))
		if news := needingConsent(review); review.NeedsConsent && len(news.Kits) > 0 {
			a.say("")
			a.say("Sandbox %s would get what these kits ask for:", box.Name)
			fmt.Fprint(a.stderr, consent.Screen(news, box.Mounts, cmp.Or(request.Template, box.Template), o.loader(a).signers(ctx, kitsAfter(box, request)...)))
		}
		fmt.Fprint(a.stderr, planview.Companions{Docker: review.Docker}.Consent())
		if review.NeedsConsent {
			a.showPulled(review)
		}
	}
	loses, verb := whatRecreateLoses, "recreate"
	if request.Snapshot != "" {
		loses, verb = "all that changed in its own files, volumes and history since the snapshot", "restore"
		asking = asking && (!o.force || review.NeedsConsent)
	}
	if recreating && !asking && !o.yes && !o.force {
		return "", hint.With(fmt.Errorf("cannot ask without a terminal whether sandbox %s may lose %s; nothing was changed", box.Name, loses),
			"add --yes to go ahead and consent to what the kits ask for, or --force to go ahead without that consent")
	}
	question := "Allow this?"
	if recreating {
		a.note("sandbox %s loses %s", box.Name, loses)
		if question = strings.ToUpper(verb[:1]) + verb[1:] + " it?"; review.NeedsConsent {
			question = "Allow this, and " + verb + " it?"
		}
	}
	if asking && (recreating || review.NeedsConsent) {
		if err := a.ask(ctx, question); err != nil {
			return "", err
		}
	}
	for _, credential := range missingKeys(review) {
		known := slices.ContainsFunc(box.Plan.Credentials, func(c kit.Credential) bool { return c.Service == credential.Service })
		if !known {
			if err := a.offerKey(ctx, credential, asking); err != nil {
				return "", err
			}
		}
	}
	if review.NeedsConsent && (asking || o.yes) {
		return review.Digest, nil
	}
	return "", nil
}

// needingConsent narrows a plan's kits to those that change. Consent covers the
// whole plan, so it also keeps each kit that may have gone without so far.
func needingConsent(review api.Review) *kit.Plan {
	if review.Pulled != nil { // its programs get all of it
		return review.Plan
	}
	plan, shown := *review.Plan, map[string]bool{}
	for _, change := range review.Changes {
		shown[change.Kit] = true
	}
	if plan.Build != nil {
		shown[plan.Build.Kit] = true
	}
	unbound := map[string][]string{}
	for _, status := range review.Credentials {
		unbound[status.Service] = status.Unbound
	}
	for _, credential := range plan.Credentials {
		for _, route := range credential.Routes {
			shown[route.Kit] = shown[route.Kit] || !route.Builtin && len(unbound[credential.Service]) > 0
		}
		if oauth := credential.OAuth; oauth != nil && (oauth.Passthrough || !oauth.Builtin && len(unbound[credential.Service]) > 0) {
			shown[oauth.Kit] = true
		}
	}
	plan.Kits = slices.DeleteFunc(slices.Clone(plan.Kits), func(info kit.Info) bool { return !shown[info.Name] && !info.Privileged })
	return &plan
}

// awaitRollback stays until the daemon has undone a change that the user cancelled.
func (a *app) awaitRollback(ctx context.Context, old api.SandboxDetail, restoring bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
	defer cancel()
	a.say("Cancelling the change to %s", old.Name)
	daemon := a.runningDaemon()
	settled, err := daemon.Settle(ctx, old.Name)
	var now api.SandboxDetail
	if err == nil {
		now, err = daemon.Sandbox(ctx, old.ID)
	}
	switch {
	case err != nil:
		a.warn("could not wait for the old container: %v; check with: sbx ls", err)
	case settled.Interrupted != nil:
		a.showNotices([]sandbox.Progress{{Kind: sandbox.ProgressNotice, Text: settled.Interrupted.Message}})
		a.say("Sandbox %s has its old container back", old.Name)
	case restoring:
		a.say("Sandbox %s is as it was, unless the restore had already finished; `sbx events` shows which", old.Name)
	case now.Digest != old.Digest:
		a.warn("the change was already complete, so sandbox %s has the new kits", old.Name)
	default:
		a.say("Sandbox %s keeps its kits", old.Name)
	}
	return exitStatus(exitCancelled)
}
