package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/sandbox"
)

// memoryKeyPrefix and a store's name make its object's key.
const memoryKeyPrefix = "memory/"

func newMemoryPushCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "push STORE DEST",
		Short: "Save a store with its history in a bucket or folder",
		Long: `Save a store with its history as the object DEST/memory/STORE. It is refused
if that copy has versions which this store lacks: pull first.`,
		Example: "  sbx memory push shop s3://team-bucket/sbx\n  sbx memory push shop file:///mnt/backup",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runMemoryPush(cmd.Context(), a, args[0], args[1], force)
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "replace the copy, whatever it holds")
	return cmd
}

func runMemoryPush(ctx context.Context, a *app, store, destination string, force bool) error {
	if _, err := a.daemon().MemoryNotes(ctx, store); err != nil {
		return err
	}
	remote, err := a.openBucket(ctx, destination, true)
	if err != nil {
		return err
	}
	defer remote.Close()
	where, key, outcome := remote.Location().String(), memoryKeyPrefix+store, "Pushed %s to %s"
	pullFirst := func(cause error) error {
		return hint.With(cause, "pull first with `%s`, or replace the copy with --force", plaintext.ShellWords("sbx", "memory", "pull", where, store))
	}
	err = a.showProgress(false, func(report func(sandbox.Progress)) error {
		var only bucket.Condition
		if !force {
			var d memory.Divergence
			object, err := readStoreCopy(ctx, remote, store, report, func(export io.Reader) (err error) {
				d, err = a.daemon().CompareMemory(ctx, store, export)
				return err
			})
			switch only.Version = object.Version; {
			case errors.Is(err, errNoStoreCopy):
				only.Absent = true
			case err != nil:
				return err
			case d.Behind > 0:
				return pullFirst(fmt.Errorf("the copy in %s has versions that memory store %s lacks", where, store))
			case d.Ahead == 0:
				outcome = "%s is up to date in %s"
				return nil
			}
		}
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Pushing " + store})
		export, err := a.daemon().ExportMemory(ctx, store)
		if err != nil {
			return err
		}
		defer export.Close()
		if _, err = remote.Write(ctx, key, &storeTransfer{from: export, report: report}, only); errors.Is(err, bucket.ErrChanged) {
			return pullFirst(fmt.Errorf("someone else has just pushed %s to %s", store, where))
		}
		return err
	})
	if err != nil {
		return err
	}
	return a.result(outcome, store, where)
}

func newMemoryPullCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "pull SRC[#NAME] STORE",
		Short: "Bring a store's copy in from a bucket or folder",
		Long: `Bring in the copy SRC/memory/STORE, or the one called NAME, and create the store
if need be. Versions that only this machine has are kept, on top of the copy's.
The notes that come in are not reviewed: pull only from a place that you trust.`,
		Example: "  sbx memory pull s3://team-bucket/sbx shop\n  sbx memory pull 'file:///mnt/backup#shop' shop-restored",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runMemoryPull(cmd.Context(), a, args[0], args[1])
		},
	}
}

func runMemoryPull(ctx context.Context, a *app, source, store string) error {
	source, name, named := strings.Cut(source, "#")
	if !named {
		name = store
	}
	if err := cmp.Or(memory.CheckName(store), memory.CheckName(name)); err != nil {
		return err
	}
	remote, err := a.openBucket(ctx, source, false)
	if err != nil {
		return err
	}
	defer remote.Close()
	var result memory.Imported
	err = a.showProgress(false, func(report func(sandbox.Progress)) error {
		_, err := readStoreCopy(ctx, remote, name, report, func(export io.Reader) (err error) {
			result, err = a.daemon().ImportMemory(ctx, store, export)
			return err
		})
		return err
	})
	switch {
	case errors.Is(err, errNoStoreCopy):
		return explainMissingStoreCopy(ctx, remote, name)
	case err != nil:
		return err
	case len(result.Conflicts) > 0:
		a.warn("some notes were changed on both sides; this machine's are now %s", plaintext.Some(result.Conflicts))
	}
	if result.Ahead > 0 && !named {
		a.note("the copy lacks some of this machine's versions; send them with: %s", plaintext.ShellWords("sbx", "memory", "push", store, remote.Location().String()))
	}
	if result.Behind == 0 {
		return a.result("%s has every version from %s", store, remote.Location())
	}
	return a.result("Pulled %s from %s", store, remote.Location())
}

var errNoStoreCopy = errors.New("there is no copy of the store")

// readStoreCopy streams a store's object to use.
func readStoreCopy(ctx context.Context, remote *bucket.Bucket, name string, report func(sandbox.Progress), use func(io.Reader) error) (bucket.Object, error) {
	content, object, err := remote.Read(ctx, memoryKeyPrefix+name)
	if errors.Is(err, fs.ErrNotExist) {
		return bucket.Object{}, errNoStoreCopy
	}
	if err != nil {
		return object, err
	}
	defer content.Close()
	report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Reading the copy of " + name})
	transfer := &storeTransfer{from: content, total: object.Size, report: report}
	err = use(transfer)
	// The client would blame a failed download on the daemon.
	if cause := transfer.failure.Load(); err != nil && cause != nil {
		err = *cause
	}
	if err != nil {
		err = fmt.Errorf("read %s%s in %s: %w", memoryKeyPrefix, name, remote.Location(), err)
	}
	return object, err
}

func explainMissingStoreCopy(ctx context.Context, remote *bucket.Bucket, name string) error {
	const mostListed = 1000
	missing := fmt.Errorf("%s has no memory store %s", remote.Location(), name)
	var names []string
	for object, err := range remote.List(ctx, memoryKeyPrefix) {
		if err != nil {
			return fmt.Errorf("%w, and cannot be listed: %w", missing, err)
		}
		if other := strings.TrimPrefix(object.Key, memoryKeyPrefix); memory.CheckName(other) == nil {
			names = append(names, other)
		}
		if len(names) == mostListed {
			break
		}
	}
	if len(names) == 0 {
		return hint.With(missing, "it has none at all; check the location, or save one there with: sbx memory push STORE DEST")
	}
	slices.Sort(names)
	return hint.With(missing, "it has %s; name one with: sbx memory pull 'SRC#NAME' STORE", plaintext.Some(names))
}

// storeTransfer reports how much has been read, and keeps the cause of a failure.
type storeTransfer struct {
	from        io.Reader
	done, total int64
	report      func(sandbox.Progress)
	failure     atomic.Pointer[error]
}

func (t *storeTransfer) Read(data []byte) (int, error) {
	n, err := t.from.Read(data)
	t.done += int64(n)
	t.report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: t.done, Total: t.total})
	if err != nil && !errors.Is(err, io.EOF) {
		t.failure.Store(&err)
	}
	return n, err
}
