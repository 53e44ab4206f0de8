package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/bucketmount"
	"github.com/sbx/sbx/internal/cli/envplan"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// syncMount is one writable mount on its way back, and its structured result.
type syncMount struct {
	Path    string               `json:"path"`
	Source  string               `json:"source"`
	Changes []bucketmount.Change `json:"changes"`
	Skipped []string             `json:"skipped"`
	// Synced says that the bucket now has all of Changes.
	Synced bool `json:"synced"`

	// wanted holds the absolute paths to which the sync is limited.
	wanted   []string
	baseline []bucketmount.File
	bucket   *bucket.Bucket
}

func (m *syncMount) close() {
	if m.bucket != nil {
		_ = m.bucket.Close() // every write has been confirmed
	}
}

// pending counts the changes that the bucket lacked.
func (m *syncMount) pending() (n int) {
	for _, change := range m.Changes {
		if !change.Settled {
			n++
		}
	}
	return n
}

// scan keeps the changed files in spool, so that what is shown is what is written.
func (m *syncMount) scan(ctx context.Context, a *app, sandboxID, spool string) (err error) {
	if m.baseline, err = a.daemon().Baseline(ctx, sandboxID, m.Path); err != nil {
		return err
	}
	if spool, err = os.MkdirTemp(spool, ""); err != nil {
		return err
	}
	err = a.showProgress(false, func(report func(sandbox.Progress)) error {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Reading " + m.Path})
		archive, err := a.daemon().CopyOut(ctx, sandboxID, m.Path, false)
		if err != nil {
			return err
		}
		defer archive.Close()
		if m.Changes, m.Skipped, err = bucketmount.Scan(io.TeeReader(archive, &byteReport{report: report}), m.baseline, spool); err == nil {
			_, _ = io.CopyN(io.Discard, archive, 1) // waits for a sandbox that was stopped to stop again
		}
		return err
	})
	m.Changes = slices.DeleteFunc(m.Changes, func(c bucketmount.Change) bool { return !liesIn(m.wanted, path.Join(m.Path, c.Path)) })
	m.Changes, m.Skipped, m.Synced = output.List(m.Changes), output.List(m.Skipped), len(m.Changes) == 0
	if err != nil || len(m.Changes) == 0 {
		return err
	}
	if err := checkUnmoved(m.Source); err != nil {
		return err
	}
	if m.bucket, err = a.openBucket(ctx, m.Source, false); err != nil {
		return err
	}
	return bucketmount.FindConflicts(ctx, m.bucket, m.Changes)
}

// checkUnmoved refuses a file:// folder that has become a link, as a sandbox could make it.
func checkUnmoved(source string) error {
	location, err := bucket.Parse(source)
	if folder := location.Folder(); err == nil && folder != "" && envplan.RealPath(folder) != folder {
		return hint.With(fmt.Errorf("%s now leads to %s", folder, envplan.RealPath(folder)), "put the folder back, or take the files out with `sbx cp`")
	}
	return err
}

func (m *syncMount) apply(ctx context.Context, a *app, sandboxID string, overwrite bool) error {
	var next []bucketmount.File
	err := a.showProgress(m.pending() == 0, func(report func(sandbox.Progress)) (err error) {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: "Writing to " + m.Source})
		next, err = bucketmount.Apply(ctx, m.bucket, m.baseline, m.Changes, overwrite, func(done, total int64) {
			report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: done, Total: total})
		})
		return err
	})
	if m.Synced = err == nil; err != nil && !slices.Equal(next, m.baseline) {
		a.note("some changes were written to %s; sync again for the rest", m.Source)
	}
	// Also after a failure, or what was written would later look like someone else's change.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupPatience)
	defer cancel()
	if failure := a.daemon().SetBaseline(ctx, sandboxID, m.Path, next); failure != nil {
		return errors.Join(err, hint.With(fmt.Errorf("record what was written to %s: %w", m.Source, failure), "sync again before the files change"))
	}
	return err
}

// byteReport reports how much is written to it.
type byteReport struct {
	report func(sandbox.Progress)
	done   int64
}

func (b *byteReport) Write(p []byte) (int, error) {
	b.done += int64(len(p))
	b.report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: b.done})
	return len(p), nil
}
