package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/plaintext"
)

type diffOptions struct {
	sandbox, base, style string
	paths                []string
	format               output.Format
}

func newDiffCommand(a *app) *cobra.Command {
	var o diffOptions
	cmd := &cobra.Command{
		Use:   "diff SANDBOX [PATH...]",
		Short: "Show what changed in a sandbox's workspace",
		Long: `Show what changed in a sandbox's first workspace since the commit that it was
created on: commits, uncommitted changes and untracked files, as one patch.

Git runs inside the sandbox, and a stopped one stays stopped. A PATH is relative
to the workspace. On a terminal, control characters are shown as escapes.`,
		Example: `  sbx diff claude-shop
  sbx diff claude-shop --stat
  sbx diff claude-shop --base HEAD src
  sbx diff claude-shop --binary | git apply`,
		Args: arguments(1, unlimited),
	}
	flags := cmd.Flags()
	styles := [][2]string{
		{"stat", "show a summary for each file"}, {"shortstat", "show only the totals"}, {"numstat", "show added and removed lines as numbers"},
		{"name-only", "show only the files' names"}, {"name-status", "show each file's name and kind of change"}, {"binary", "include binary files in the patch"},
	}
	for _, style := range styles {
		flags.Bool(style[0], false, style[1])
	}
	flags.StringVar(&o.base, "base", "", "compare with this `COMMIT` instead; HEAD shows what is uncommitted")
	formatFlags(cmd, &o.format)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.sandbox, o.paths = args[0], args[1:]
		for _, style := range styles {
			if given, _ := flags.GetBool(style[0]); given && (o.style != "" || o.format.Structured()) {
				return usageError(cmd, fmt.Errorf("--%s goes with no other choice of output", style[0]))
			} else if given {
				o.style = style[0]
			}
		}
		return runDiff(cmd.Context(), a, o)
	}
	return cmd
}

func runDiff(ctx context.Context, a *app, o diffOptions) error {
	if o.format.Structured() {
		o.style = "list"
	}
	visit, err := a.daemon().Diff(ctx, o.sandbox, o.style, o.base, o.paths)
	switch {
	case err != nil:
		return err
	case o.format.Structured():
		var list fileList
		if err := a.runGit(ctx, visit, nil, &list); err != nil {
			return err
		}
		return o.format.Encode(a.stdout, list.files())
	case !terminal.Is(a.stdout): // exact, for git apply
		return a.runGit(ctx, visit, nil, a.stdout)
	}
	screen := &plaintext.LineWriter{To: a.stdout}
	if (o.style == "" || o.style == "binary") && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		screen.Style = colourPatchLine
	}
	err = a.runGit(ctx, visit, nil, screen)
	if flushed := screen.Flush(); err == nil {
		return flushed
	}
	return err
}

func colourPatchLine(line string) string {
	for _, kind := range [][2]string{{"diff ", "1"}, {"+++ ", "1"}, {"--- ", "1"}, {"@@", "36"}, {"+", "32"}, {"-", "31"}} {
		if strings.HasPrefix(line, kind[0]) {
			text := strings.TrimSuffix(line, "\n")
			return "\x1b[" + kind[1] + "m" + text + "\x1b[m" + line[len(text):]
		}
	}
	return line
}

// changedFile is one row of `sbx diff --json`.
type changedFile struct {
	Path   string `json:"path"`
	Status string `json:"status"`
}

// fileList collects git's letters and paths, each ended by a NUL.
type fileList []byte

func (l *fileList) Write(data []byte) (int, error) {
	if len(*l) > 64<<20 {
		return 0, errors.New("the list of changed files is longer than 64 MiB; name a PATH")
	}
	*l = append(*l, data...)
	return len(data), nil
}

func (l fileList) files() []changedFile {
	files := []changedFile{}
	for pair := range slices.Chunk(strings.Split(string(l), "\x00"), 2) {
		if len(pair) < 2 {
			break
		}
		status := "modified"
		switch pair[0] {
		case "A":
			status = "added"
		case "D":
			status = "deleted"
		}
		files = append(files, changedFile{pair[1], status})
	}
	return files
}
