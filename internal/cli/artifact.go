package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

func newArtifactCommand(a *app) *cobra.Command {
	return group("artifact", "List, fetch and remove the files that agents handed out with sbx-publish",
		"  sbx artifact ls\n  sbx artifact get claude-shop report.md -o report.md",
		newArtifactLsCommand(a), newArtifactGetCommand(a), newArtifactRmCommand(a))
}

func newArtifactLsCommand(a *app) *cobra.Command {
	var format output.Format
	cmd := &cobra.Command{
		Use: "ls [SANDBOX]", Aliases: []string{"list"},
		Short:   "List artifacts, also those of removed sandboxes",
		Example: "  sbx artifact ls\n  sbx artifact ls claude-shop --json",
		Args:    arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			all, err := a.daemon().Artifacts(cmd.Context(), cmp.Or(args...))
			switch {
			case err != nil:
				return err
			case format.Structured():
				return format.Encode(a.stdout, output.List(all))
			case len(all) == 0:
				return a.result("No artifacts found. Inside a sandbox, `sbx-publish FILE` makes one.")
			}
			var rows [][]string
			for _, one := range all {
				rows = append(rows, []string{one.Sandbox, one.Name, humanSize(one.Bytes), timeAgo(one.CreatedAt), timeUntil(one.ExpiresAt), one.ID})
			}
			return output.WriteTable(a.stdout, []string{"SANDBOX", "NAME", "SIZE", "PUBLISHED", "EXPIRES", "ID"}, rows)
		},
	}
	formatFlags(cmd, &format)
	return cmd
}

// findArtifact takes a name or an ID. Of several sandboxes that had one name, it takes the latest's.
func (a *app) findArtifact(ctx context.Context, sandbox, name string) (artifact.Artifact, error) {
	all, err := a.daemon().Artifacts(ctx, sandbox)
	if err != nil {
		return artifact.Artifact{}, err
	}
	slices.Reverse(all)
	for _, field := range []func(artifact.Artifact) string{func(one artifact.Artifact) string { return one.ID }, func(one artifact.Artifact) string { return one.Name }} {
		if at := slices.IndexFunc(all, func(one artifact.Artifact) bool { return field(one) == name }); at >= 0 && sandbox != "" {
			return all[at], nil
		}
	}
	return artifact.Artifact{}, hint.With(fmt.Errorf("sandbox '%s' has no artifact %q", sandbox, name), "it may have expired; list them with: sbx artifact ls")
}

func newArtifactGetCommand(a *app) *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "get SANDBOX NAME",
		Short: "Save an artifact as a file",
		Long: `Save an artifact as a file, never as an executable one. NAME may be an ID. Without
-o it gets its own name in the current directory, and replaces nothing.`,
		Example: "  sbx artifact get claude-shop report.md -o ~/report.md\n  sbx artifact get claude-shop site.tar.gz -o - | tar tz",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			found, err := a.findArtifact(cmd.Context(), args[0], args[1])
			switch {
			case err != nil:
				return err
			case file != "-":
				return a.saveArtifact(cmd.Context(), found, file)
			case terminal.Is(a.stdout):
				text := &plaintext.LineWriter{To: a.stdout}
				return cmp.Or(a.fetchArtifact(cmd.Context(), found, text), text.Flush())
			}
			return a.fetchArtifact(cmd.Context(), found, a.stdout)
		},
	}
	cmd.Flags().StringVarP(&file, "output", "o", "", "write this `FILE`, or a file in this folder, or with - standard output")
	return cmd
}

func (a *app) fetchArtifact(ctx context.Context, found artifact.Artifact, to io.Writer) error {
	content, err := a.daemon().ArtifactContent(ctx, found)
	if err != nil {
		return err
	}
	defer content.Close()
	sum := sha256.New()
	if _, err := filecopy.Pour(io.MultiWriter(to, sum), content); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if fmt.Sprintf("%x", sum.Sum(nil)) != found.SHA256 {
		return hint.With(fmt.Errorf("the stored copy of %s is damaged", found.Name), "have the sandbox publish it again")
	}
	return nil
}

// saveArtifact lets the sandbox's choice of a name replace no file, and follows no link that a sandbox could have made.
func (a *app) saveArtifact(ctx context.Context, found artifact.Artifact, file string) error {
	named := file != "" && !isFolder(file)
	if !named {
		file = filepath.Join(file, found.Name)
	}
	open, err := a.guardedOpener(ctx)
	if err != nil {
		return err
	}
	folder, base := filepath.Split(file)
	root, err := open(folder + ".")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	defer root.Close()
	switch there, err := root.Lstat(base); {
	case errors.Is(err, fs.ErrNotExist):
	case !named:
		return hint.With(fmt.Errorf("%s already exists", file), "to replace it, name it with -o")
	case err == nil && !there.Mode().IsRegular():
		return hint.With(fmt.Errorf("%s is a link, a device or a pipe", file), "name a plain file, or use -o - and a redirection")
	}
	draftName := ".sbx-" + found.ID
	draft, err := root.OpenFile(draftName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	defer root.Remove(draftName) //nolint:errcheck // it has been renamed, unless this failed
	err = a.showTransfer("Fetching "+found.Name, func(moved func(done, total int64)) error {
		return a.fetchArtifact(ctx, found, &countingWriter{to: draft, counted: func(done int64) { moved(done, found.Bytes) }})
	})
	if err = cmp.Or(err, draft.Close()); err == nil {
		err = root.Rename(draftName, base)
	}
	if err != nil {
		return err
	}
	return a.result("Saved %s (%s)", file, humanSize(found.Bytes))
}

type countingWriter struct {
	to      io.Writer
	done    int64
	counted func(done int64)
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.to.Write(p)
	w.done += int64(n)
	w.counted(w.done)
	return n, err
}

func newArtifactRmCommand(a *app) *cobra.Command {
	var all bool
	var format output.Format
	cmd := &cobra.Command{
		Use: "rm SANDBOX NAME...", Aliases: []string{"remove"},
		Short:   "Remove artifacts",
		Example: "  sbx artifact rm claude-shop report.md\n  sbx artifact rm claude-shop --all",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 || args[0] == "" || all == (len(args) > 1) {
				return usageError(cmd, errors.New("give a sandbox, and either the names of its artifacts or --all"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			names := args[1:]
			if all {
				found, err := a.daemon().Artifacts(cmd.Context(), args[0])
				if err != nil {
					return err
				}
				names = describeEach(found, func(one artifact.Artifact) string { return one.Name })
			}
			return a.removeEach(cmd.Context(), "Artifact", names, format, func(ctx context.Context, name string) (string, error) {
				found, err := a.findArtifact(ctx, args[0], name)
				if err != nil {
					return "", err
				}
				return found.ID, a.daemon().RemoveArtifact(ctx, found)
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "remove all that the sandbox published")
	acceptForce(cmd)
	formatFlags(cmd, &format)
	return cmd
}
