package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/sandbox"
)

const maxEntries, maxBuckets, maxStores = 1000, 32, 16

// layout is enough of a configuration to tell where the workspace is, and whose.
func (c *checkedRequest) layout() sandbox.Config {
	return sandbox.Config{Workdir: c.workdir, Instance: sandbox.Instance{Mounts: c.mounts}}
}

// checkContents covers all that a new sandbox gets besides its kits and the host's folders.
func (c *checkedRequest) checkContents() error {
	const leaveOut = "name no PATH, so that sbx makes the workspace, or add --clone or --copy"
	switch layout := c.layout(); {
	case len(c.Entries) > maxEntries || len(c.Buckets) > maxBuckets || len(c.Memory) > maxStores:
		return refuse(api.CodeInvalid, "use fewer", "a sandbox may have %d entries, %d buckets and %d memory stores", maxEntries, maxBuckets, maxStores)
	case c.QuotaBytes < 0:
		return refuse(api.CodeInvalid, "use 0 for none", "a quota cannot be negative")
	case c.QuotaBytes > 0 && !layout.OwnsWorkspace():
		return refuse(api.CodeInvalid, leaveOut, "a quota bounds only a workspace that sbx owns, and %s is your own folder", c.mounts[0].Source)
	case len(c.Entries) > 0 && sandbox.HasWorkspace(c.mounts):
		return refuse(api.CodeInvalid, "leave out the workspace", "entries fill only a workspace that sbx makes")
	}
	for _, entry := range c.Entries {
		if !fs.ValidPath(entry.Path) || entry.Mode > 0o777 {
			return refuse(api.CodeInvalid, "give a clean path, relative to the workspace, and a mode up to 0777", "the entry %.200q is malformed", entry.Path)
		}
	}
	if err := c.Accounts.Check(); err != nil {
		return invalid(err)
	}
	return cmp.Or(checkTTL(api.TTLRequest{TTL: c.TTL, OnTimeout: c.OnTimeout}, nil), checkBudget(c.MaxTokens), c.checkSent(), c.checkMemory(), c.checkBuckets())
}

func (c *checkedRequest) checkMemory() error {
	for i, attached := range c.Memory {
		if err := attached.Check(); err != nil {
			return invalid(err)
		}
		if slices.ContainsFunc(c.Memory[:i], func(other memory.Attachment) bool { return strings.EqualFold(other.Store, attached.Store) }) {
			return refuse(api.CodeInvalid, "give each store one mode", "the memory store %s is named twice", attached.Store)
		}
	}
	if c.Remember && !writesNotes(c.Memory) {
		return errNowhereToRemember()
	}
	if len(c.Memory) == 0 {
		return nil
	}
	// An exchange would take the files of a folder mounted there for notes, and delete them.
	if err := sandbox.CheckApart(protocol.MemoryFolder, c.layout().Workspace(), c.mounts, nil); err != nil {
		return refuse(api.CodeInvalid, "mount your folder at another path, written as PATH:TARGET", "cannot put memory stores at %s: %v", protocol.MemoryFolder, err)
	}
	c.moreVolumes = append(c.moreVolumes, sandbox.Volume{Path: protocol.MemoryFolder, Apart: true})
	return nil
}

func (c *checkedRequest) checkBuckets() error {
	c.Buckets = slices.Clone(c.Buckets)
	workspace := c.layout().Workspace()
	for i := range c.Buckets {
		mounted := &c.Buckets[i]
		location, err := bucket.Parse(mounted.Source)
		if err != nil {
			return invalid(err)
		}
		if !path.IsAbs(mounted.Path) {
			mounted.Path = path.Join(workspace, mounted.Path)
		}
		mounted.Source, mounted.Path = location.String(), path.Clean(mounted.Path)
		if err := sandbox.CheckApart(mounted.Path, workspace, c.mounts, c.moreVolumes); err != nil {
			return refuse(api.CodeInvalid, "choose another path, such as /data", "cannot mount %s at %s: %v", mounted.Source, mounted.Path, err)
		}
		c.moreVolumes = append(c.moreVolumes, sandbox.Volume{Path: mounted.Path, Apart: true, ReadOnly: mounted.ReadOnly})
	}
	return nil
}

// prepareStores makes those that are missing, so that a first run needs no other command.
func (d *daemon) prepareStores(ctx context.Context, attached []memory.Attachment, report func(sandbox.Progress)) error {
	for _, one := range attached {
		db, err := d.notes.open(ctx)
		if err != nil {
			return err
		}
		if created, err := db.Ensure(ctx, one.Store); err != nil {
			return err
		} else if created {
			report(sandbox.Progress{Kind: sandbox.ProgressNotice, Text: "the memory store " + one.Store + " is new, and empty"})
		}
	}
	return nil
}

// fill creates the sandbox with its snapshot's files, its entries and its buckets.
func (d *daemon) fill(ctx context.Context, e *entry, c checkedRequest, report func(sandbox.Progress), save func(sandbox.Config) error) error {
	contents := sandbox.Contents{Entries: d.sentEntries(c)}
	if c.origin != nil {
		c.reportMissing(report)
		contents.Saved = new(c.origin.saved(e.plan, report))
	}
	for _, entry := range c.Entries {
		contents.Entries = append(contents.Entries, sandbox.Entry{
			Path: path.Join(c.layout().Workspace(), entry.Path), User: entry.User, Group: entry.Group, Mode: entry.Mode, Open: d.uploadOpener(entry.Upload),
		})
	}
	for _, mounted := range c.Buckets {
		if err := d.writeBaseline(e, mounted.Path, mounted.Baseline); err != nil {
			return fmt.Errorf("record what %s holds: %w", mounted.Source, err)
		}
		contents.Entries = append(contents.Entries, sandbox.Entry{Path: mounted.Path, Open: d.uploadOpener(mounted.Upload)})
	}
	report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Creating sandbox " + e.name})
	if c.Cache && len(contents.Entries)+len(c.Accounts.Users)+len(c.Accounts.Groups) == 0 {
		return d.createCached(ctx, e, report, save)
	}
	return e.box.CreateWith(ctx, contents, report, save)
}
