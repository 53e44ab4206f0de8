package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/plaintext"
)

type syncOptions struct {
	sandbox                  string
	paths                    []string
	dryRun, force, overwrite bool
	queue                    bool
	format                   output.Format
}

func newSyncCommand(a *app) *cobra.Command {
	var o syncOptions
	cmd := &cobra.Command{
		Use:   "sync SANDBOX [PATH...]",
		Short: "Write a sandbox's changes back to its buckets",
		Long: `Show what a sandbox has changed in its writable bucket mounts, ask, and write that
to the buckets with your own credentials. Nothing goes the other way.

A PATH, absolute or relative to the workspace, selects a mount or a part of one.
If a file has changed in its bucket too, nothing is written and sbx exits with 1.`,
		Example: "  sbx sync claude-shop --dry-run\n  sbx sync claude-shop results -f",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.sandbox, o.paths = args[0], args[1:]
			err := runSync(cmd.Context(), a, o)
			if err != nil && cmd.Context().Err() != nil {
				return context.Cause(cmd.Context())
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.dryRun, "dry-run", false, "show the changes and write nothing")
	flags.BoolVar(&o.overwrite, "overwrite", false, "settle each conflict in the sandbox's favour")
	bindForce(flags, &o.force, "do not ask")
	flags.BoolVar(&o.queue, "queue", false, "ask in the approval queue, as without a terminal; it overrides -f")
	formatFlags(cmd, &o.format)
	return cmd
}

func runSync(ctx context.Context, a *app, o syncOptions) error {
	box, err := a.daemon().Sandbox(ctx, o.sandbox)
	if err != nil {
		return err
	}
	mounts, err := chooseSyncMounts(box, o.paths)
	if err != nil {
		return err
	}
	spool, err := newSpool()
	if err != nil {
		return err
	}
	defer os.RemoveAll(spool)
	for _, m := range mounts {
		defer m.close()
		if err := m.scan(ctx, a, box.ID, spool); err != nil {
			return fmt.Errorf("the mount at %s: %w", m.Path, err)
		}
	}
	err = a.syncScanned(ctx, box, mounts, o)
	if o.format.Structured() {
		return errors.Join(err, o.format.Encode(a.stdout, mounts))
	}
	return err
}

// syncScanned writes to no mount unless all can be written to.
func (a *app) syncScanned(ctx context.Context, box api.SandboxDetail, mounts []*syncMount, o syncOptions) error {
	var pending int
	var conflicts []string
	for _, m := range mounts {
		if err := a.showSync(ctx, m, o); err != nil {
			return err
		}
		pending += m.pending()
		for _, change := range m.Changes {
			if change.Conflict != "" {
				conflicts = append(conflicts, path.Join(m.Path, change.Path))
			}
		}
	}
	switch {
	case len(conflicts) > 0 && !o.overwrite:
		return hint.With(fmt.Errorf("nothing was written, because of conflicts with the bucket: %s", plaintext.Some(conflicts)),
			"make the sandbox's files match, name other PATHs, or add --overwrite to replace what the bucket has")
	case pending == 0:
		a.say("Nothing to sync")
	case !o.dryRun:
		if err := a.approveSync(ctx, box.ID, mounts, pending, o); err != nil {
			return err
		}
	}
	for _, m := range mounts {
		if o.dryRun || len(m.Changes) == 0 {
			continue
		}
		if err := m.apply(ctx, a, box.ID, o.overwrite); err != nil {
			return err
		}
		if m.pending() > 0 {
			a.say("Wrote %s to %s", countChanges(m.pending()), m.Source)
		}
	}
	return nil
}

func countChanges(n int) string {
	if n == 1 {
		return "1 change"
	}
	return fmt.Sprintf("%d changes", n)
}

// chooseSyncMounts never returns a read-only mount.
func chooseSyncMounts(box api.SandboxDetail, given []string) (mounts []*syncMount, err error) {
	var wanted, writable []string
	for _, b := range box.Buckets {
		if !b.ReadOnly {
			writable = append(writable, b.Path)
		}
	}
	if len(writable) == 0 {
		return nil, hint.With(fmt.Errorf("sandbox %s has no writable bucket mount", box.Name), "give one `readOnly: false` under manifest.mounts, and create the environment again")
	}
	overlap := func(a, b string) bool { return a == "/" || liesIn([]string{a}, b) || liesIn([]string{b}, a) }
	for _, name := range given {
		if !path.IsAbs(name) {
			name = path.Join(box.Workdir, name)
		}
		if name = path.Clean(name); !slices.ContainsFunc(writable, func(mount string) bool { return overlap(name, mount) }) {
			return nil, hint.With(fmt.Errorf("%s is in no writable bucket mount of sandbox %s", name, box.Name), "choose from: %s", strings.Join(writable, ", "))
		}
		wanted = append(wanted, strings.TrimSuffix(name, "/"))
	}
	if len(given) == 0 {
		wanted = writable
	}
	for _, b := range box.Buckets {
		if !b.ReadOnly && slices.ContainsFunc(wanted, func(name string) bool { return overlap(name, b.Path) }) {
			mounts = append(mounts, &syncMount{Path: b.Path, Source: b.Source, wanted: wanted})
		}
	}
	return mounts, nil
}

// newSpool avoids the system's temporary folder, which may be held in memory or shared with a sandbox.
func newSpool() (string, error) {
	h, err := home.Locate(os.Getenv)
	if err == nil {
		err = os.MkdirAll(h.TempFolder(), 0o700)
	}
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(h.TempFolder(), "sbx-sync-")
}
