package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/sandbox"
)

// forcedPatience keeps a sandbox that does not answer from holding up `rm -f`.
const forcedPatience = 15 * time.Second

func bindClone(flags *pflag.FlagSet, clone *bool) {
	flags.BoolVar(clone, "clone", false, "work in a private git clone of the first PATH; get its commits with: git fetch sandbox-NAME")
	flags.Var(retiredBranch{}, "branch", "")
	flags.Lookup("branch").NoOptDefVal = "auto"
	hide(flags, "branch")
}

// retiredBranch remembers nothing: the flag's presence is the error.
type retiredBranch struct{}

func (retiredBranch) String() string   { return "" }
func (retiredBranch) Type() string     { return "string" }
func (retiredBranch) Set(string) error { return nil }

func checkBranchFlag(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("branch") {
		return nil
	}
	return hint.With(errors.New("--branch is no longer supported; use --clone instead"),
		"--clone gives the sandbox its own clone, where the agent can make any branch; get it with: git fetch sandbox-NAME")
}

// applyClone turns the first workspace into the read-only source of a clone.
func (o *order) applyClone() error {
	switch {
	case !o.clone:
		return nil
	case o.folder() == "":
		return hint.With(errors.New("--clone needs a workspace to clone"), "name the repository, as in: sbx create %s . --clone", cmp.Or(o.agent, "claude"))
	case len(o.workspaces[0].Missing) > 0:
		return hint.With(fmt.Errorf("cannot clone %s: it does not exist", o.folder()), "name a git checkout")
	case o.workspaces[0].ReadOnly:
		return hint.With(errors.New("a clone cannot be read-only"), "drop :ro; with --clone, your own folder is read-only already")
	}
	first := &o.workspaces[0].Mount
	first.CloneAt, first.Target, first.ReadOnly = workspace.Target(*first), sandbox.CloneSource, true
	return nil
}

// compareClone also lets an order without --clone find a sandbox that has one,
// which gives the agent less than was ordered.
func (d *differences) compareClone(o *order, box *api.SandboxDetail) {
	clone := sandbox.ClonePath(box.Mounts)
	if o.clone && clone == "" && len(o.paths) == 0 { // with a PATH, the workspaces differ
		d.lines, d.needsRemoval = append(d.lines, "+ --clone (the sandbox was made without it)"), true
	}
	if wanted := o.request.Workspaces; !o.clone && clone != "" && len(wanted) > 0 &&
		workspace.Same(wanted[0], sandbox.Mount{Source: box.Mounts[0].Source, Target: clone}) {
		wanted[0] = box.Mounts[0]
	}
}

// nameUnfetched prints the work that removing the sandboxes would destroy, and
// returns the names of those that hold any, or that cannot be asked.
func (a *app) nameUnfetched(ctx context.Context, names []string, forced bool) (holders []string) {
	if forced {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, forcedPatience)
		defer cancel()
	}
	type answer struct {
		work api.Work
		err  error
	}
	daemon, answers := a.daemon(), make([]chan answer, len(names))
	for i, name := range names {
		answers[i] = make(chan answer, 1)
		go func() {
			work, err := a.findWork(ctx, name)
			answers[i] <- answer{work, err}
		}()
	}
	for i, name := range names {
		got := <-answers[i]
		if len(got.work.Copies) > 0 {
			a.warn("sandbox %s has its own copy of %s: changes that you have not copied back are lost with it", name, plaintext.Some(got.work.Copies))
		}
		switch {
		case api.HasCode(got.err, api.CodeNotFound), errors.Is(ctx.Err(), context.Canceled): // the removal reports it
		case errors.Is(got.err, context.DeadlineExceeded):
			holders = append(holders, name)
			a.warn("sandbox %s did not say in time whether it holds unfetched work", name)
		case got.err != nil:
			holders = append(holders, name)
			a.warn("cannot tell whether sandbox %s holds unfetched work: %v", name, got.err)
		case len(got.work.Lines) > 0:
			holders = append(holders, name)
			a.warn("sandbox %s holds work that exists nowhere else:", name)
			for _, line := range got.work.Lines {
				a.say("  %s", line)
			}
			if box, err := daemon.Sandbox(ctx, name); !forced && err == nil && box.Clone {
				a.say("To keep it, commit it inside and run: git fetch sandbox-%s", name)
			}
		}
	}
	return holders
}

// keepsWork reports whether --rm has to leave a sandbox, and says why.
func (a *app) keepsWork(ctx context.Context, box api.Sandbox) bool {
	if !box.Clone && len(box.Buckets) == 0 || len(a.nameUnfetched(ctx, []string{box.Name}, false)) == 0 {
		return false
	}
	if _, err := a.daemon().Stop(ctx, box.ID); err != nil {
		a.printError(err)
	}
	a.note("--rm has only stopped sandbox %[1]s; remove it with: sbx rm %[1]s", box.Name)
	return true
}

// newUploadPackCommand is what git runs to fetch from the remote sandbox-NAME.
func newUploadPackCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use: "git-upload-pack SANDBOX [PATH]", Hidden: true, Args: arguments(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			visit, err := a.daemon().UploadPack(cmd.Context(), args[0], os.Getenv("GIT_PROTOCOL"))
			if api.HasCode(err, api.CodeNotFound) {
				return hint.With(errors.New("this remote's sandbox no longer exists"), "remove it with `git remote remove`; what you fetched stays under refs/sandboxes/")
			} else if err != nil {
				return err
			}
			return a.runGit(cmd.Context(), visit, a.stdin, &checkout.Packets{To: a.stdout})
		},
	}
}

// runGit carries the streams of git in a sandbox, and waits until that is as it was found.
func (a *app) runGit(ctx context.Context, visit api.Visit, stdin io.Reader, stdout io.Writer) error {
	stderr := &plaintext.LineWriter{To: a.stderr}
	code, err := stream.Session{Dial: stream.Once(visit), Stdin: stdin, Stdout: stdout, Stderr: stderr}.Run(ctx)
	_ = stderr.Flush()
	_ = a.runningDaemon().EndVisit(ctx, visit) // the result is complete without it
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err == nil && code != 0 {
		return exitStatus(code)
	}
	return err
}
