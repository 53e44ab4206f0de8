package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/textfile"
)

func newMemoryCatCommand(a *app) *cobra.Command {
	var version int
	cmd := &cobra.Command{
		Use:     "cat STORE PATH",
		Short:   "Print a note",
		Long:    "Print a note. On a terminal, control characters are shown as escapes.",
		Example: "  sbx memory cat shop MEMORY.md\n  sbx memory cat shop MEMORY.md --version 3",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			note, err := a.daemon().ReadMemoryNote(cmd.Context(), args[0], args[1], version)
			if err != nil {
				return err
			}
			if terminal.Is(a.stdout) {
				note.Content = plaintext.Block(note.Content)
			}
			_, err = io.WriteString(a.stdout, note.Content)
			return err
		},
	}
	cmd.Flags().IntVar(&version, "version", 0, "print it as version `N` of the store left it")
	return cmd
}

func newMemoryPutCommand(a *app) *cobra.Command {
	var as string
	cmd := &cobra.Command{
		Use:     "put STORE FILE",
		Short:   "Add or replace a note, creating the store if need be",
		Example: "  sbx memory put shop MEMORY.md\n  echo 'Run make test first.' | sbx memory put shop - --as topics/build.md",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[1] == "-" && as == "" {
				return hint.With(errors.New("a note from standard input has no name"), "give it one with --as PATH")
			}
			return runMemoryPut(cmd.Context(), a, args[0], args[1], cmp.Or(as, filepath.Base(args[1])))
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "the note's `PATH` in the store (default: the file's name)")
	return cmd
}

func runMemoryPut(ctx context.Context, a *app, store, file, path string) error {
	content, err := readNoteFile(a.stdin, file)
	if err != nil {
		return err
	}
	if err := memory.CheckPath(path); err != nil {
		return hint.With(err, "choose another with --as, such as topics/build.md")
	}
	if err := memory.CheckNote(path, content); err != nil {
		return err
	}
	result, err := a.daemon().PutMemoryNote(ctx, store, api.MemoryNote{Path: path, Content: string(content)})
	switch {
	case err != nil:
		return err
	case !result.Changed:
		return a.result("%s in %s is unchanged", path, store)
	}
	return a.result("Saved %s in %s as version %d", path, store, result.Version)
}

func readNoteFile(in io.Reader, file string) ([]byte, error) {
	if file != "-" {
		opened, err := os.Open(file)
		if err != nil {
			return nil, hint.With(fmt.Errorf("read the note: %w", err), "name a text file, or - for standard input")
		}
		defer opened.Close()
		in = opened
	}
	// UTF-16 with Windows line endings shrinks to as little as a quarter.
	const most = 4*memory.MaxNoteBytes + 2
	data, err := io.ReadAll(io.LimitReader(in, most+1))
	switch {
	case err != nil:
		return nil, hint.With(fmt.Errorf("read the note: %w", err), "name a text file, or - for standard input")
	case len(data) > most:
		return nil, hint.With(fmt.Errorf("the note is larger than %d KiB", memory.MaxNoteBytes>>10), "split it into smaller notes")
	}
	if data, err = textfile.Decode(data); err != nil {
		return nil, fmt.Errorf("read the note %s: %w", file, err)
	}
	return data, nil
}

func newMemoryRmCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use: "rm STORE [PATH...]", Aliases: []string{"remove"},
		Short: "Remove notes, or a whole store",
		Long: `Remove notes, which stay in the store's history. Without a PATH, remove the
store with its history and the changes that wait for review.`,
		Example: "  sbx memory rm shop topics/build.md\n  sbx memory rm shop -f",
		Args:    arguments(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return removeMemoryStore(cmd.Context(), a, args[0], force)
			}
			result, err := a.daemon().RemoveMemoryNotes(cmd.Context(), args[0], args[1:])
			if err != nil {
				return err
			}
			return a.result("Removed %s from %s as version %d", plaintext.Some(args[1:]), args[0], result.Version)
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	return cmd
}

func removeMemoryStore(ctx context.Context, a *app, store string, force bool) error {
	stores, err := a.daemon().MemoryStores(ctx)
	if err != nil {
		return err
	}
	// A store that is missing or in use needs no question: the daemon refuses it.
	if at := slices.IndexFunc(stores, func(s api.MemoryStore) bool { return s.Name == store }); at >= 0 && len(stores[at].Sandboxes) == 0 {
		if err := a.confirm(ctx, force, fmt.Sprintf("Remove memory store %s, with all its notes and history?", store)); err != nil {
			return err
		}
	}
	if err := a.daemon().RemoveMemoryStore(ctx, store); err != nil {
		return err
	}
	return a.result("Removed memory store %s", store)
}
