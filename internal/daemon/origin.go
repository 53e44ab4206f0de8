package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/store"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
)

// origin is the earlier sandbox that a new one, or a new container, continues.
type origin struct {
	snapshot.Record
	// installed lists the kits whose work is among its files.
	installed []kit.Info
	// files is nil for a fork, until its source has been read.
	files  *snapshot.Snapshot
	source *entry
}

// openOrigin keeps a snapshot's files until ctx ends.
func (d *daemon) openOrigin(ctx context.Context, name string) (*origin, error) {
	files, err := d.snapshots.Open(name)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, files.Close)
	record, err := files.Record()
	if err != nil {
		return nil, explainDamage(err, files.Info)
	}
	from, err := newOrigin(ctx, record)
	if err != nil {
		return nil, fmt.Errorf("snapshot %s: %w", name, err)
	}
	from.files = files
	return from, nil
}

func explainDamage(err error, info snapshot.Info) error {
	if !errors.Is(err, snapshot.ErrDamaged) {
		return err
	}
	if info.Source != "" {
		return hint.With(err, "fetch it again: %s", plaintext.ShellWords("sbx", "snapshot", "pull", "--force", info.Source, info.Name))
	}
	return hint.With(err, "use another snapshot, or pull this one from where you pushed it; `sbx snapshot rm %s` removes it", info.Name)
}

// newOrigin takes built-in kits from this release. Their saved bytes may be an
// older one's, or may only claim to be built in.
func newOrigin(ctx context.Context, record snapshot.Record) (from *origin, err error) {
	from = &origin{Record: record}
	from.Kits = slices.Clone(record.Kits)
	for i, source := range from.Kits {
		if source.Origin.Kind == kit.OriginBuiltin && slices.Contains(kit.Builtins(), source.Reference) {
			if from.Kits[i], err = kit.Load(ctx, source.Reference, kit.LoadOptions{}); err != nil {
				return nil, err
			}
		}
	}
	plan, err := kit.Compose(from.Kits, kit.ComposeOptions{Remembered: from.KitArgs})
	if err != nil {
		return nil, invalid(err)
	}
	from.installed = plan.Kits
	return from, nil
}

// takeOrigin fills in what a request leaves to its snapshot, or to the sandbox that it forks.
func (d *daemon) takeOrigin(ctx context.Context, c *checkedRequest) (err error) {
	switch {
	case c.From == "" && c.Fork == "":
		return nil
	case c.From != "" && c.Fork != "", c.Template != "", c.Cache, len(c.Entries) > 0, c.Pin != api.ImagePin{}:
		return refuse(api.CodeInvalid, "leave out --template and --cache; `sbx recreate` gives a sandbox another image", "a sandbox that continues another has that one's image and files")
	case c.Fork != "":
		c.origin, err = d.takeFork(ctx, c)
	default:
		if c.origin, err = d.openOrigin(ctx, c.From); err == nil {
			c.Env = slices.Concat(c.origin.files.Env, c.Env)
			c.Workspaces = c.origin.place(c.Workspaces)
		}
	}
	if err == nil {
		c.adoptOrigin()
	}
	return err
}

func (c *checkedRequest) adoptOrigin() {
	if len(c.Kits) == 0 {
		c.Kits = c.origin.Kits
	}
	c.Template, c.Accounts, c.Command, c.workdir = c.origin.Template, c.origin.Accounts, c.origin.Command, c.origin.Workspace
	for _, volume := range c.origin.Volumes {
		c.moreVolumes = append(c.moreVolumes, sandbox.Volume{Path: volume})
	}
}

// place keeps the working directory, by which agents find their history.
func (o *origin) place(mounts []sandbox.Mount) []sandbox.Mount {
	mounts = slices.Clone(mounts)
	switch {
	case !sandbox.HasWorkspace(mounts):
	case o.HasWorkspace:
		mounts[0].Extra = true
	case mounts[0].Target == "":
		mounts[0].Target = o.Workspace
	}
	return mounts
}

// sourceID is that of the sandbox that is forked, or empty.
func (o *origin) sourceID() string {
	if o == nil {
		return ""
	}
	return o.source.scopeID()
}

// remembered is nil without an origin.
func (o *origin) remembered() map[string]string {
	if o == nil {
		return nil
	}
	return o.KitArgs
}

// checkOrigin refuses an origin that does not suit the rest of the request.
func (d *daemon) checkOrigin(ctx context.Context, c *checkedRequest) error {
	from := c.origin
	if from == nil {
		return nil
	}
	c.build = nil
	if clone := sandbox.ClonePath(c.mounts); clone != "" && c.From != "" {
		return refuse(api.CodeInvalid, "leave out --clone", "a sandbox from a snapshot cannot be given a new clone")
	}
	if from.files == nil {
		return nil
	}
	if err := c.checkFits(); err != nil || from.files.SandboxID != "" {
		return err
	}
	return d.checkPulled(ctx, c)
}

// checkOriginVolumes keeps an origin's volumes out of the host's folders, buckets and memory stores.
func (c *checkedRequest) checkOriginVolumes() error {
	if c.origin == nil {
		return nil
	}
	mounts := c.mounts
	if c.From == "" { // a fork's copies, and a restored sandbox's, are among the files
		mounts = sandbox.SharedMounts(mounts)
	}
	declared := slices.DeleteFunc(slices.Clone(c.origin.Image.Volumes), func(path string) bool { // a mount takes its place
		return slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return m.Target == path })
	})
	for _, path := range slices.Concat(c.origin.Volumes, declared) {
		if sandbox.CheckVolumes([]sandbox.Volume{{Path: path}}, nil) != nil {
			return refuse(api.CodeInvalid, "use another snapshot", "the snapshot has a volume at %.200q, which the sandbox needs", path)
		}
		for _, mount := range mounts {
			if strings.HasPrefix(path+"/", mount.Target+"/") {
				return refuse(api.CodeInvalid, "make a sandbox from it without that folder, or with the folder elsewhere, written as PATH:TARGET",
					"the snapshot has files of its own at %.200q, where your folder %s is mounted", path, mount.Source)
			}
		}
	}
	for _, path := range c.origin.Volumes {
		if slices.ContainsFunc(c.moreVolumes, func(v sandbox.Volume) bool { return v.Apart && strings.HasPrefix(path+"/", v.Path+"/") }) {
			return refuse(api.CodeInvalid, "make a sandbox from it that has none there",
				"the snapshot has files of its own at %.200q, where the sandbox has a bucket or its memory stores", path)
		}
	}
	return nil
}

func (c *checkedRequest) checkFits() error {
	if c.QuotaBytes == 0 {
		return nil
	}
	size, err := c.origin.files.BytesIn(c.origin.Workspace)
	if err == nil && size > c.QuotaBytes {
		return refuse(api.CodeInvalid, "make a sandbox from it with a larger --quota", "the snapshot's workspace holds %s, which is past the quota of %s",
			units.BytesSize(float64(size)), units.BytesSize(float64(c.QuotaBytes)))
	}
	return explainDamage(err, c.origin.files.Info)
}

// saved leaves a kit to be installed if the plan has another version of it, or other arguments.
func (o *origin) saved(plan *kit.Plan, report func(sandbox.Progress)) sandbox.Saved {
	var done []string
	for _, now := range plan.Kits {
		if slices.ContainsFunc(o.installed, func(was kit.Info) bool {
			return was.Name == now.Name && was.Digest == now.Digest && maps.Equal(was.Args, now.Args)
		}) {
			done = append(done, now.Name)
		}
	}
	return sandbox.Saved{
		Image: o.Image, Owner: o.Owner, Kits: done, HasWorkspace: o.HasWorkspace,
		Send: func(conn io.ReadWriter) error {
			return explainDamage(o.files.Send(conn, reportBytes(report)), o.files.Info)
		},
	}
}

// verify reads all of a snapshot, so that damage is found before any process is ended.
func (o *origin) verify(report func(sandbox.Progress)) error {
	report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Checking snapshot " + o.files.Name})
	chunks, err := o.files.Distinct()
	if err == nil {
		err = o.files.Export(io.Discard, chunks)
	}
	return explainDamage(err, o.files.Info)
}

// reportMissing says what the earlier sandbox had, and the new one must be given.
func (c *checkedRequest) reportMissing(report func(sandbox.Progress)) {
	if !c.origin.HasWorkspace && !sandbox.HasWorkspace(c.mounts) {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: fmt.Sprintf(
			"the workspace is empty: %s was a folder of the host's, which no snapshot holds. To mount your copy there, give its PATH after --from", c.origin.Workspace)})
	}
	if c.From != "" && len(c.mounts) > 0 {
		text := "your folder " + c.mounts[0].Source + " is at " + c.mounts[0].Target + " inside"
		if c.origin.HasWorkspace {
			text += "; the workspace is the snapshot's own, at " + c.origin.Workspace
		}
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: text})
	}
	unset := slices.DeleteFunc(slices.Clone(c.origin.Variables), func(name string) bool {
		return slices.ContainsFunc(c.Env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	})
	if len(unset) > 0 {
		report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "the values of variables do not travel with a snapshot; give these with -e: " + plaintext.Some(unset)})
	}
}

// takeRestore makes a change that of going back to a snapshot.
func (d *daemon) takeRestore(ctx context.Context, c *checkedRequest, name string, record store.Sandbox) (err error) {
	if c.origin, err = d.openOrigin(ctx, name); err != nil {
		return err
	}
	if config := record.Config; c.origin.HasWorkspace && (!config.OwnsWorkspace() || config.Workspace() != c.origin.Workspace) {
		return refuse(api.CodeInvalid, "make a new sandbox from it: sbx create --from "+name,
			"snapshot %s holds a workspace at %s, and sandbox '%s' has none of its own there", name, c.origin.Workspace, config.Instance.Name)
	}
	c.adoptOrigin()
	c.workdir, c.QuotaBytes = record.Config.Workdir, record.Config.QuotaBytes
	return nil
}

// continueIn gives a record what comes with the files.
func (o *origin) continueIn(record *store.Sandbox) {
	record.Config.Accounts, record.Config.Command, record.ImageDigests = o.Accounts, o.Command, nil
	if o.HasWorkspace {
		record.Config.Git.Base = o.GitBase
	}
}
