package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/google/uuid"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/checkout"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/hostremote"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/sandbox"
)

// The daemon never looks at the repository of a clone that was sent, which may
// be on another machine. So the command line keeps its remote, and judges its work.

// remoteOf also returns the command by which git reaches the daemon.
func (a *app) remoteOf(folder, name, id string) (hostremote.Remote, string, error) {
	if id != "" && uuid.Validate(id) != nil || sandbox.CheckName(name) != nil { // both go into a shell command
		return hostremote.Remote{}, "", errors.New("the daemon has given the sandbox a malformed name or ID")
	}
	remote := hostremote.Remote{Repository: safegit.Repository(folder), Sandbox: name, ID: id}
	if isShared() {
		host, err := a.sharedHost()
		if err != nil {
			return remote, "", err
		}
		remote.Home = host.String()
		return remote, hostremote.SharedCommand(host.Pin()), nil
	}
	h, err := home.Locate(os.Getenv)
	remote.Home = h.Folder
	return remote, hostremote.Command(h), err
}

// addRemote only warns, since the sandbox is complete and the next run tries again.
func (a *app) addRemote(ctx context.Context, box api.Sandbox, folder string) {
	ctx = context.WithoutCancel(ctx)
	remote, command, err := a.remoteOf(folder, box.Name, box.ID)
	moved := ""
	if err == nil && remote.Has(ctx) {
		if err = remote.Add(ctx, command); err == nil { // sbx may have moved
			return
		}
	}
	if err == nil {
		err = remote.Add(ctx, command)
	}
	if err == nil {
		moved, err = remote.SetAside(ctx)
	}
	if err != nil {
		a.warn("git fetch sandbox-%[1]s will not work: %[2]v. Once that is put right, run this in %[3]s: sbx run -d --name %[1]s", box.Name, err, folder)
		return
	}
	if moved != "" {
		a.note("what you fetched from an earlier sandbox of this name is now under %s", moved)
	}
	a.note("the clone was sent your commits, without uncommitted changes; get its own with: git fetch %s", remote.Name())
}

// dropRemote is for a sandbox that is gone. A remote that is left only fails to fetch.
func (a *app) dropRemote(ctx context.Context, box api.Sandbox) {
	if !box.Clone || !box.Sent || len(box.Workspaces) == 0 {
		return
	}
	remote, _, err := a.remoteOf(box.Workspaces[0], box.Name, box.ID)
	if err == nil {
		err = remote.Drop(context.WithoutCancel(ctx))
	}
	if err != nil {
		a.warn("the git remote sandbox-%s is left: %v", box.Name, err)
	}
}

// findWork asks what a sandbox's removal would destroy. If nothing, it keeps the
// proof for [app.removeSandbox], so that the daemon refuses if more work has come since.
func (a *app) findWork(ctx context.Context, name string) (api.Work, error) {
	work, err := a.daemon().Work(ctx, name)
	if err != nil || work.Survey == "" {
		return work, err
	}
	held, err := checkout.ReadWork(work.Survey)
	if err != nil {
		return work, err
	}
	lacking, err := hostremote.Remote{Repository: safegit.Repository(work.Repository), Sandbox: work.Sandbox}.Lacks(ctx, held.Commits)
	if err != nil { // the repository is on another machine, or gone
		lacking = held.All()
	}
	if work.Lines = slices.Concat(held.Describe(lacking), work.Lines); len(work.Lines) == 0 {
		a.fetched.Store(name, work.Digest())
	}
	return work, nil
}

// fetchedProof is empty unless [app.findWork] found a sent clone's work to be safe.
func (a *app) fetchedProof(name string) string {
	proof, _ := a.fetched.Load(name)
	text, _ := proof.(string)
	return text
}

// removeSandbox takes discard to mean that the user has seen what is lost.
func (a *app) removeSandbox(ctx context.Context, name, proof string, force, discard bool) (box api.Sandbox, err error) {
	switch {
	case discard && !force:
		box, err = a.daemon().RemoveWithWork(ctx, name)
	case proof != "" && !force:
		box, err = a.daemon().RemoveFetched(ctx, name, proof)
	default:
		box, err = a.daemon().Remove(ctx, name, force)
	}
	if err == nil {
		a.dropRemote(ctx, box)
	}
	if box.Problem != "" {
		a.warn("%s: %s", box.Name, box.Problem)
	}
	return box, err
}
