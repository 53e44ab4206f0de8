package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/envupload"
	"github.com/sbx/sbx/internal/cli/sending"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/sandbox"
)

const copyUsage = "send a copy of each folder instead of sharing it; get files back with sbx cp or sbx diff"

// listWorkspaces puts the workspaces in the request, as --clone and --copy want them.
func (o *order) listWorkspaces() error {
	if err := o.applyClone(); err != nil {
		return err
	}
	o.request.Workspaces = nil
	for _, w := range o.workspaces {
		if o.copy {
			w.Mount = asSent(w.Mount)
		}
		o.request.Workspaces = append(o.request.Workspaces, w.Mount)
	}
	return nil
}

// asSent drops :ro from a copy, through which nothing reaches the user's folder anyway.
func asSent(mount sandbox.Mount) sandbox.Mount {
	mount.Sent, mount.ReadOnly = true, mount.CloneAt != ""
	return mount
}

func (o *order) sends() bool {
	return slices.ContainsFunc(o.request.Workspaces, func(m sandbox.Mount) bool { return m.Sent })
}

// reviewSending is the daemon's review. A clone is sent if the back end cannot mount its repository.
func (a *app) reviewSending(ctx context.Context, o *order) (api.Review, error) {
	if err := a.prepareSending(ctx, o); err != nil {
		return api.Review{}, err
	}
	review, err := a.daemon().Review(ctx, o.request)
	if api.HasCode(err, api.CodeCannotMount) && o.clone && !o.sends() && len(o.workspaces) == 1 {
		o.request.Workspaces[0].Sent = true
		return a.reviewSending(ctx, o)
	}
	return review, err
}

// prepareSending settles what is left out, since the daemon may be unable to look.
func (a *app) prepareSending(ctx context.Context, o *order) error {
	if !o.sends() {
		return nil
	}
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return err
	}
	omitted, err := sending.Prepare(o.request.Workspaces, o.request.Shield, []sandbox.Protected{
		{Path: os.Getenv("HOME"), What: "your home directory"}, {Path: h.Folder, What: "sbx's state", Contents: true}, {Path: h.BindingsFile, What: "sbx's credential bindings"},
	})
	if err != nil {
		return err
	}
	o.request.Shield = sandbox.Shield{Omitted: omitted}
	if o.clone {
		remote, _, err := a.remoteOf(o.folder(), o.request.Name, "")
		if err != nil {
			return err
		}
		return remote.Check(ctx)
	}
	if o.folder() != "" {
		o.request.GitBase = safegit.Head(ctx, o.folder())
	}
	return nil
}

// sendWorkspaces uploads them. Unless a sandbox is then made, the caller must call drop.
func (a *app) sendWorkspaces(ctx context.Context, o *order) (drop func(), err error) {
	if !o.sends() {
		return func() {}, nil
	}
	sender := &envupload.Sender{Daemon: a.daemon()}
	drop = func() { sender.Drop(ctx, a.runningDaemon()) }
	h, err := home.Locate(os.Getenv)
	if err != nil {
		return drop, err
	}
	omitted := o.request.Shield.Omitted
	o.request.Uploads = make([]string, len(o.request.Workspaces))
	err = a.showProgress(o.quiet, func(report func(sandbox.Progress)) (err error) {
		for i, mount := range o.request.Workspaces {
			for _, warning := range sending.Warnings(ctx, mount, omitted) {
				report(sandbox.Progress{Kind: sandbox.ProgressWarning, Text: warning})
			}
			if o.workspaces[i].ReadOnly && mount.CloneAt == "" {
				report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "the agent can change its copy of " + mount.Source + ", despite :ro; your folder stays as it is"})
			}
			report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Sending " + mount.Source})
			o.request.Uploads[i], err = sender.SendOne(ctx, report, func(ctx context.Context, w io.Writer) error {
				return sending.Pack(ctx, w, mount, omitted, h.TempFolder())
			})
			if err != nil {
				return fmt.Errorf("send %s: %w", mount.Source, err)
			}
		}
		if len(omitted) > 0 && o.copy {
			var names []string
			for _, name := range omitted {
				names = append(names, strings.TrimPrefix(name, o.workspaces[0].Source+"/"))
			}
			report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "left out of the copy: " + plaintext.Some(names)})
		}
		return nil
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return drop, err
}

// explainSent says how work comes back from a new sandbox, and adds a clone's remote.
func (a *app) explainSent(ctx context.Context, box api.Sandbox, folder string) {
	switch {
	case !box.Sent:
	case box.Clone:
		a.addRemote(ctx, box, folder)
	default:
		a.note("sandbox %[1]s works on a copy, which goes when it is removed; get changes back with `sbx cp` or `sbx diff %[1]s`", box.Name)
	}
}

// compareCopy lets an order without --copy find a sandbox that was sent its
// folders, which gives the agent less than was ordered.
func (d *differences) compareCopy(o *order, box *api.SandboxDetail) {
	for i, want := range o.request.Workspaces {
		at := slices.IndexFunc(box.Mounts, func(have sandbox.Mount) bool { return have.Source == want.Source })
		switch {
		case at < 0:
		case box.Mounts[at].Sent:
			o.request.Workspaces[i] = asSent(want)
		case want.Sent && want.CloneAt == "":
			d.lines, d.needsRemoval = append(d.lines, "+ --copy (the sandbox shares "+workspace.Format(box.Mounts[at])+")"), true
		}
	}
}
