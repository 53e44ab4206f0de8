package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/cli/output"
	"github.com/sbx/sbx/internal/filetree"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/snapshot/remote"
	"github.com/sbx/sbx/sandbox"
)

const placeHelp = `The place is s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://CONTAINER/PREFIX,
file:///FOLDER or REGISTRY/PATH. It holds any number of snapshots by name, and they
share their data. To use another name there, add #NAME, or for a registry :TAG.`

// snapshotPlace is an opened place, with the name that its address gave, if any.
type snapshotPlace struct {
	remote.Place
	// address has no name, and becomes one snapshot's with separator and a name.
	address, separator, name string
	close                    func() error
}

func (p snapshotPlace) of(name string) string {
	if strings.Contains(name, ":") {
		return p.address + "@" + name
	}
	return p.address + p.separator + name
}

func (a *app) openPlace(ctx context.Context, text string, create bool) (snapshotPlace, error) {
	location, name := text, ""
	if at := strings.LastIndexByte(text, '#'); at >= 0 && snapshot.CheckName(text[at+1:]) == nil {
		location, name = text[:at], text[at+1:]
	}
	if filepath.IsAbs(location) || strings.HasPrefix(location, ".") {
		folder, err := filepath.Abs(location)
		if err != nil {
			return snapshotPlace{}, err
		}
		location = (&url.URL{Scheme: "file", Path: folder}).String()
	}
	if !bucket.IsLocation(location) {
		return openRegistry(ctx, text)
	}
	opened, err := a.openBucket(ctx, location, create)
	if err != nil {
		return snapshotPlace{}, err
	}
	return snapshotPlace{remote.InBucket{Bucket: opened}, opened.Location().String(), "#", name, opened.Close}, nil
}

func openRegistry(ctx context.Context, text string) (snapshotPlace, error) {
	repository, name, err := remote.ParseRegistry(text)
	if err != nil {
		return snapshotPlace{}, err
	}
	h, stored, err := homeAndSettings()
	if err != nil {
		return snapshotPlace{}, err
	}
	host, err := registryauth.Host(repository.RegistryStr())
	if err != nil {
		return snapshotPlace{}, err
	}
	username, password, found, err := registryauth.Login(h, host)
	login := sandbox.RegistryLogin{Username: username, Password: password}
	if err != nil {
		return snapshotPlace{}, err
	} else if !found {
		login, _ = registryauth.FindDockerStore(os.Environ()).Login(ctx, host) // a broken helper must not keep anyone from an open registry
	}
	place, err := remote.NewInRegistry(repository, login, ownTransport(h, stored))
	return snapshotPlace{place, repository.String(), ":", name, func() error { return nil }}, err
}

// showTransfer shows one step that moves bytes.
func (a *app) showTransfer(step string, move func(moved func(done, total int64)) error) error {
	return a.showProgress(false, func(report func(sandbox.Progress)) error {
		report(sandbox.Progress{Kind: sandbox.ProgressStep, Text: step})
		return move(func(done, total int64) {
			report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: done, Total: total})
		})
	})
}

func newSnapshotPushCommand(a *app) *cobra.Command {
	var push remote.Push
	cmd := &cobra.Command{
		Use:   "push NAME PLACE",
		Short: "Send a snapshot to a bucket, a folder or a registry",
		Long: "Send a snapshot to a bucket, a folder or a registry, with only the data that is not\nthere yet. Whoever can read the place can read every file in it.\n\n" +
			placeHelp,
		Example: "  sbx snapshot push monday s3://my-bucket/sbx\n  sbx snapshot push monday registry.example.com/team/shop",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return runSnapshotPush(cmd.Context(), a, args[0], args[1], push)
		},
	}
	cmd.Flags().BoolVarP(&push.Replace, "force", "f", false, "replace what has that name there")
	cmd.Flags().BoolVar(&push.Repair, "repair", false, "send all of its data again, to mend a damaged copy")
	return cmd
}

func runSnapshotPush(ctx context.Context, a *app, name, destination string, push remote.Push) error {
	whole, err := a.daemon().SnapshotChunks(ctx, name)
	if err != nil {
		return err
	}
	place, err := a.openPlace(ctx, destination, true)
	if err != nil {
		return err
	}
	defer place.close() //nolint:errcheck // every write has been confirmed
	push.Name, push.Root, push.Chunks = cmp.Or(place.name, name), whole.Root, whole.Chunks
	if err := snapshot.CheckName(push.Name); err != nil {
		return err
	}
	push.Export = func(chunks []filetree.Chunk) (io.ReadCloser, error) {
		return a.daemon().ExportChunks(ctx, name, chunks)
	}
	var sent int64
	err = a.showTransfer("Pushing "+place.of(push.Name), func(moved func(done, total int64)) (err error) {
		push.Moved = moved
		sent, err = push.To(ctx, place)
		return err
	})
	if errors.Is(err, snapshot.ErrExists) {
		return hint.With(err, "add --force to replace it, or choose another name: %s", place.of("NAME"))
	} else if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return a.result("Snapshot %s pushed to %s; %s sent", name, place.of(push.Name), humanSize(sent))
}

func newSnapshotPullCommand(a *app) *cobra.Command {
	var request api.SnapshotRequest
	var format output.Format
	cmd := &cobra.Command{
		Use:   "pull PLACE NAME",
		Short: "Fetch a snapshot that was pushed",
		Long: "Fetch the snapshot of that name, or the only one there, and call it NAME. Nothing in\nit runs until you make a sandbox from it, which needs your consent.\n\n" +
			placeHelp,
		Example: "  sbx snapshot pull s3://my-bucket/sbx monday\n  sbx snapshot pull registry.example.com/team/shop:monday theirs",
		Args:    arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[1]
			info, err := pullSnapshot(cmd.Context(), a, args[0], request)
			if err != nil {
				return cmp.Or(context.Cause(cmd.Context()), err)
			}
			defer a.say("Resume it with: sbx create --from %s", info.Name)
			return a.showSnapshot(info, "pulled", format)
		},
	}
	cmd.Flags().BoolVarP(&request.Force, "force", "f", false, "replace a snapshot of that name here")
	formatFlags(cmd, &format)
	return cmd
}

func pullSnapshot(ctx context.Context, a *app, source string, request api.SnapshotRequest) (info snapshot.Info, err error) {
	if err := snapshot.CheckName(request.Name); err != nil {
		return info, err
	}
	place, err := a.openPlace(ctx, source, false)
	if err != nil {
		return info, err
	}
	defer place.close() //nolint:errcheck // nothing was written
	pull := remote.Pull{Lacking: func(chunks []filetree.Chunk) ([]filetree.Chunk, error) { return a.daemon().LackingChunks(ctx, chunks) }}
	if pull.Name, err = place.choose(ctx, request.Name); err != nil {
		return info, err
	}
	pull.Import = func(root snapshot.Root, frames io.Reader) (err error) {
		info, err = a.daemon().ImportSnapshot(ctx, request, place.of(pull.Name), root, frames)
		return err
	}
	err = a.showTransfer("Pulling "+place.of(pull.Name), func(moved func(done, total int64)) error {
		pull.Moved = moved
		return pull.From(ctx, place)
	})
	if err != nil && hint.Of(err) == "" {
		err = hint.With(fmt.Errorf("pull %s: %w", place.of(pull.Name), err), "nothing was stored; whoever made it can push it again, with --force --repair")
	}
	return info, err
}

// choose returns the name in the address, else the wanted one, else the only one there.
func (p snapshotPlace) choose(ctx context.Context, wanted string) (string, error) {
	wanted = cmp.Or(p.name, wanted)
	if _, err := p.Parcel(ctx, wanted); !errors.Is(err, fs.ErrNotExist) {
		return wanted, nil // the pull explains anything else
	}
	names, err := p.Names(ctx)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case len(names) == 0:
		return "", hint.With(fmt.Errorf("%s holds no snapshot", p.address), "give the place that `sbx snapshot push` was given")
	case len(names) == 1 && p.name == "":
		return names[0], nil
	}
	slices.Sort(names)
	return "", hint.With(fmt.Errorf("%s has no snapshot %s, but: %s", p.address, wanted, plaintext.Some(names)), "name one, as in: %s", plaintext.ShellWords(p.of(names[0])))
}
