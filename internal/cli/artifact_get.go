package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/artifact"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
)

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
	taken := hint.With(fmt.Errorf("%s already exists", file), "to replace it, name it with -o")
	switch there, err := root.Lstat(base); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return fmt.Errorf("cannot write %s: %w", file, err)
	case !named:
		return taken
	case !there.Mode().IsRegular():
		return hint.With(fmt.Errorf("%s is a link, a device or a pipe", file), "name a plain file, or use -o - and a redirection")
	}
	draftName := ".sbx-" + rand.Text()
	draft, err := root.OpenFile(draftName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
	}
	defer root.Remove(draftName) //nolint:errcheck // it has been renamed, unless this failed
	err = a.showTransfer("Fetching "+found.Name, func(moved func(done, total int64)) error {
		return a.fetchArtifact(ctx, found, &countingWriter{to: draft, counted: func(done int64) { moved(done, found.Bytes) }})
	})
	if err = cmp.Or(err, draft.Close()); err != nil {
		return err
	}
	if _, err := root.Lstat(base); err == nil && !named { // it appeared during the transfer
		return taken
	}
	if err := root.Rename(draftName, base); err != nil {
		return fmt.Errorf("cannot write %s: %w", file, err)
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
