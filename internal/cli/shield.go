package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/workspace"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/shield"
	"github.com/sbx/sbx/sandbox"
)

const (
	// hostRunPatience is well above the time that the daemon gives its search.
	hostRunPatience = 10 * time.Second
	hostRunLines    = 40
	// unhiddenPatience keeps a huge workspace from holding up the agent.
	unhiddenPatience = time.Second
)

type shieldOptions struct{ hidden, private []string }

func (o *shieldOptions) bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.hidden, "hide", nil, "show this `PATH` of the workspace as empty, as .sbxignore does (repeatable)")
	flags.StringArrayVar(&o.private, "private", nil, "give the sandbox its own `FOLDER` in place of this one of the workspace (repeatable)")
}

func (o shieldOptions) locate(mounts []sandbox.Mount) (located sandbox.Shield, err error) {
	if located.Hidden, err = shield.Locate("--hide", o.hidden, mounts); err == nil {
		located.Private, err = shield.Locate("--private", o.private, mounts)
	}
	return located, err
}

// orderShield puts the flags in the request. In a terminal, it offers to make a
// missing private folder, which the sandbox's own is mounted on.
func (a *app) orderShield(ctx context.Context, o *order) error {
	located, err := o.shield.locate(o.request.Workspaces)
	if o.request.Shield.Hidden, o.request.Shield.Private = located.Hidden, located.Private; err != nil || !a.canAsk() || o.sends() {
		return err
	}
	for _, name := range shield.Missing(o.request.Shield.Private) {
		folders, err := workspace.Parse([]string{name})
		if err != nil {
			return err
		}
		if err := a.ask(ctx, fmt.Sprintf("--private needs the folder %s, which does not exist. Create it?", name)); err != nil {
			return err
		}
		if _, err := folders[0].Create(); err != nil {
			return err
		}
	}
	return nil
}

// plannedShield is what a sandbox that is created now would be kept from.
func (o *order) plannedShield() (hidden, private []string, err error) {
	planned, err := shield.Resolve(sandbox.Shield{Hidden: o.shield.hidden, Private: o.shield.private}, o.request.Workspaces)
	return planned.Hidden, planned.Private, err
}

func (d *differences) compareShield(o *order, box *api.SandboxDetail) error {
	want, err := o.shield.locate(box.Mounts)
	lacks := func(flag string, wanted, have []string) {
		for _, name := range wanted {
			if !liesIn(have, name) {
				d.lines, d.needsRemoval = append(d.lines, "+ "+flag+": "+name), true
			}
		}
	}
	lacks("--hide", want.Hidden, slices.Concat(box.Shield.Hidden, box.Shield.Omitted))
	lacks("--private", want.Private, slices.Concat(box.Shield.Private, box.Shield.Omitted))
	return err
}

// warnOfUnhidden names what .sbxignore has come to match since a sandbox was made.
func (a *app) warnOfUnhidden(box *api.SandboxDetail) {
	found := make(chan []string, 1)
	go func() {
		now, _ := shield.Resolve(sandbox.Shield{Private: box.Shield.Private}, sandbox.SharedMounts(box.Mounts)) // the agent may have spoilt the file
		found <- slices.DeleteFunc(now.Hidden, func(name string) bool { return liesIn(box.Shield.Hidden, name) })
	}()
	select {
	case names := <-found:
		if len(names) > 0 {
			a.warn("sandbox %[1]s can read %[2]s: .sbxignore counts only at creation. To hide more, remove it with `sbx rm %[1]s` and make a new one", box.Name, plaintext.Some(names))
		}
	case <-time.After(unhiddenPatience):
	}
}

func liesIn(folders []string, name string) bool {
	return slices.ContainsFunc(folders, func(outer string) bool { return strings.HasPrefix(name+"/", outer+"/") })
}

// nameHostRunChanges warns of changed files that the host may run, also after a signal.
func (a *app) nameHostRunChanges(ctx context.Context, sandboxName string) {
	if isShared() { // no folder of this machine is shared
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hostRunPatience)
	defer cancel()
	changes, err := a.runningDaemon().HostRunChanges(ctx, sandboxName)
	if err != nil && !daemonIsAway(err) && !api.HasCode(err, api.CodeNotFound) {
		a.warn("could not look for changed files that this machine may run: %v", err)
	}
	if len(changes.Files) > 0 {
		a.warn("these files changed, and git, your shell or an editor may act on them on this machine. Read them first:")
	}
	// The shortest paths are the likeliest to be run, and cannot be crowded out.
	slices.SortStableFunc(changes.Files, func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
	for i, name := range changes.Files {
		if i == hostRunLines {
			a.say("  and %d more", len(changes.Files)-i)
			break
		}
		if relative, inside := strings.CutPrefix(name, changes.Workspace+string(filepath.Separator)); inside && changes.Workspace != "" {
			name = relative
		}
		a.say("  %s", plaintext.Line(name))
	}
	if changes.Partial {
		a.note("the workspace is too large to search in full for files that this machine may run; its deepest folders were left out")
	}
}
