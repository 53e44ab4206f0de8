package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/cli/terminal"
	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/hint"
)

// copyPlace is one side of a copy. The host's has no sandbox.
type copyPlace struct{ sandbox, path string }

func newCpCommand(a *app) *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "cp [flags] SOURCE DESTINATION",
		Short: "Copy a file or folder into or out of a sandbox",
		Long: `Copy a file or folder into or out of a sandbox, running or stopped.

Exactly one side is SANDBOX:/absolute/path. The copy lands inside DESTINATION if
that is a folder, and otherwise becomes DESTINATION. SOURCE/. stands for a folder's
contents. Permissions and links are kept, and files copied in belong to agent.
Nothing at DESTINATION changes until the whole copy has arrived.`,
		Example: `  sbx cp notes.txt claude-shop:/home/agent/
  sbx cp claude-shop:/tmp/report ./report
  sbx cp ./fixtures/. claude-shop:/home/agent/data`,
		Args: arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, to := readCopyPlace(args[0]), readCopyPlace(args[1])
			if err := checkCopyPlaces(from, to); err != nil {
				return err
			}
			return runCp(cmd.Context(), a, from, to, follow)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow-link", "L", false, "if SOURCE is a symbolic link, copy what it leads to")
	return cmd
}

// readCopyPlace takes a colon after a slash as part of a name on the host.
func readCopyPlace(argument string) copyPlace {
	if name, inside, found := strings.Cut(argument, ":"); found && name != "" && name[0] != '.' && !strings.Contains(name, "/") {
		return copyPlace{name, inside}
	}
	return copyPlace{path: argument}
}

func checkCopyPlaces(from, to copyPlace) error {
	switch {
	case from.sandbox == "" && to.sandbox == "":
		return hint.With(errors.New("neither side is in a sandbox"), "write one as SANDBOX:/absolute/path")
	case from.sandbox != "" && to.sandbox != "":
		return hint.With(errors.New("both sides name a sandbox"), "copy by way of this machine; write a file here that has a colon in its name as ./NAME")
	}
	for _, place := range []copyPlace{from, to} {
		switch {
		case place.sandbox != "" && !path.IsAbs(place.path):
			return hint.With(fmt.Errorf("the path %q in sandbox %s is not absolute", place.path, place.sandbox), "write the whole path, as in %s:/home/agent/notes.txt", place.sandbox)
		case place.path == "":
			return hint.With(errors.New("the path on this machine is empty"), "write . for the current directory")
		case place.path == "-":
			return hint.With(errors.New("cp does not use standard input or output"), "pipe through `sbx exec -i SANDBOX tar`, or write ./- for a file of that name")
		}
	}
	return nil
}

// guardedOpener follows no link out of a workspace, since any sandbox may have made one.
func (a *app) guardedOpener(ctx context.Context) (filecopy.Opener, error) {
	boxes, err := a.daemon().Sandboxes(ctx)
	var workspaces []string
	for _, box := range boxes {
		workspaces = append(workspaces, box.Workspaces...)
	}
	return filecopy.Guarding(workspaces), err
}

func runCp(ctx context.Context, a *app, from, to copyPlace, follow bool) error {
	open, err := a.guardedOpener(ctx)
	if err != nil {
		return err
	}
	transfer, prefix := a.copyOut, ""
	if to.sandbox != "" {
		transfer, prefix = a.copyIn, to.sandbox+":"
	}
	copied, err := transfer(ctx, from, to, follow, open)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	if copied.Skipped > 0 {
		a.warn("pipes, sockets and devices are not copied; left out %d, such as %s", copied.Skipped, strings.Join(copied.SkippedNames, ", "))
	}
	if terminal.Is(a.stderr) {
		a.say("Copied %s to %s%s", units.HumanSize(float64(copied.Bytes)), prefix, copied.Path)
	}
	return nil
}

func (a *app) copyIn(ctx context.Context, from, to copyPlace, follow bool, open filecopy.Opener) (filecopy.Summary, error) {
	source, err := filecopy.Open(open, from.path, follow)
	if errors.Is(err, fs.ErrNotExist) {
		return filecopy.Summary{}, hint.With(err, "check the path; it is on this machine")
	} else if err != nil {
		return filecopy.Summary{}, err
	}
	defer source.Close()
	archive, packed := io.Pipe()
	defer archive.Close()
	go func() {
		_ = filecopy.Pack(packed, source) // the archive says why it failed, and the answer repeats that
		_ = packed.Close()
	}()
	return a.daemon().CopyIn(ctx, to.sandbox, to.path, filecopy.NameOf(from.path), archive)
}

func (a *app) copyOut(ctx context.Context, from, to copyPlace, follow bool, open filecopy.Opener) (filecopy.Summary, error) {
	archive, err := a.daemon().CopyOut(ctx, from.sandbox, from.path, follow)
	if err != nil {
		return filecopy.Summary{}, err
	}
	defer archive.Close()
	// A link in the root folder, such as /tmp on macOS, is the system's own.
	if path.Dir(to.path) == "/" && isFolder(to.path) {
		to.path += "/"
	}
	copied, err := filecopy.Unpack(archive, filecopy.Destination{Path: to.path, Name: filecopy.NameOf(from.path), Open: open})
	if err == nil {
		_, _ = io.CopyN(io.Discard, archive, 1) // waits for a sandbox that was stopped to stop again
	}
	return copied, err
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
