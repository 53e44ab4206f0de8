package sandbox

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/kit"
)

// parallelEntries is how many entries are unpacked at once.
const parallelEntries = 4

// Contents is what a sandbox starts with, besides what its kits bring.
type Contents struct {
	// Saved may be nil.
	Saved *Saved
	// Entries are in place before any install step runs.
	Entries []Entry
}

// Entry is a file or folder for the workspace, or the files of a volume that is apart or sent.
type Entry struct {
	// Path is absolute and clean.
	Path string
	// User and Group are names. The default is the user that the agent runs as.
	User, Group string
	// Mode, unless 0, is that of Path itself.
	Mode uint32
	// Open returns a tar archive whose first entry holds all the others.
	Open func() (io.ReadCloser, error)
}

// CreateWith is [Sandbox.Create] for a sandbox that starts with contents.
func (s *Sandbox) CreateWith(ctx context.Context, contents Contents, report func(Progress), save func(Config) error) error {
	ctx, release, err := s.takeTurn(ctx)
	if err != nil {
		return err
	}
	defer release()
	return s.applyContents(ctx, contents, report, save)
}

func (s *Sandbox) applyContents(ctx context.Context, contents Contents, report func(Progress), save func(Config) error) error {
	s.contents = contents
	defer func() { s.contents = Contents{} }()
	todo := wholePlan(s.config.Plan)
	if saved := contents.Saved; saved != nil {
		written := func(file kit.File) bool { return slices.Contains(saved.Kits, file.Kit) }
		todo.homeFiles = slices.DeleteFunc(slices.Clone(todo.homeFiles), written)
		todo.workspaceFiles = slices.DeleteFunc(slices.Clone(todo.workspaceFiles), written)
		todo.install = slices.DeleteFunc(slices.Clone(todo.install), func(step kit.InstallStep) bool { return slices.Contains(saved.Kits, step.Kit) })
	}
	return s.apply(ctx, todo, report, save)
}

// placeEntries goes by depth, so that an entry comes after any that it lies in.
func (s *Sandbox) placeEntries(ctx context.Context, backend Backend, guest *client.Client, report func(Progress)) error {
	byDepth := map[int][]Entry{}
	for _, entry := range s.contents.Entries {
		depth := strings.Count(entry.Path, "/")
		byDepth[depth] = append(byDepth[depth], entry)
	}
	if len(byDepth) > 0 {
		report(Progress{Kind: ProgressStep, Text: "Filling the workspace"})
	}
	for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
		placing, ctx := errgroup.WithContext(ctx)
		placing.SetLimit(parallelEntries)
		for _, entry := range byDepth[depth] {
			placing.Go(func() error {
				if err := s.place(ctx, backend, guest, entry); err != nil {
					return fmt.Errorf("make %s: %w", entry.Path, err)
				}
				return nil
			})
		}
		if err := placing.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) place(ctx context.Context, backend Backend, guest *client.Client, entry Entry) error {
	archive, err := entry.Open()
	if err != nil {
		return err
	}
	defer archive.Close()
	request := protocol.Place{
		Base: s.config.Workspace(), ParentUser: s.config.runsAs(), Mode: entry.Mode, Quota: s.config.quota(),
		User: strings.TrimSuffix(cmp.Or(entry.User, s.config.runsAs())+":"+entry.Group, ":"),
	}
	inOwn := s.config.OwnsWorkspace() && within(request.Base, entry.Path)
	switch at := slices.IndexFunc(s.config.Instance.Volumes, func(v Volume) bool { return v.Apart && v.Path == entry.Path }); {
	case at >= 0 && s.config.Instance.Volumes[at].ReadOnly:
		return s.fill(ctx, backend, entry.Path, archive)
	case at >= 0, s.config.Instance.holdsSent(entry.Path) && !inOwn:
		request.Base, request.Quota = entry.Path, protocol.Quota{}
	case !inOwn:
		return errors.New("it does not lie in a workspace of the sandbox's own")
	}
	request.Path = path.Clean("./" + strings.TrimPrefix(entry.Path, request.Base))
	_, err = guest.Place(ctx, request, archive)
	return err
}

// fill gives the engine, which unpacks as root, nothing but plain files and folders.
func (s *Sandbox) fill(ctx context.Context, backend Backend, volume string, archive io.Reader) error {
	restorer, ok := backend.(Restorer)
	if !ok {
		return errNoRestorer
	}
	plain, toPlain := io.Pipe()
	defer plain.Close()
	defer context.AfterFunc(ctx, func() { _ = toPlain.CloseWithError(context.Cause(ctx)) })()
	go func() { _ = toPlain.CloseWithError(copyPlain(tar.NewWriter(toPlain), tar.NewReader(archive))) }()
	return restorer.Fill(ctx, s.config.Instance, volume, plain)
}

func copyPlain(to *tar.Writer, from *tar.Reader) error {
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			return to.Close()
		} else if err != nil {
			return err
		}
		mode, isPlain := map[byte]int64{tar.TypeDir: 0o755, tar.TypeReg: 0o644}[header.Typeflag]
		name := path.Clean(header.Name)
		if !isPlain || !fs.ValidPath(name) {
			return fmt.Errorf("%.200q is no plain file or folder", header.Name)
		}
		if err := to.WriteHeader(&tar.Header{Typeflag: header.Typeflag, Name: name, Mode: mode, Size: header.Size, ModTime: header.ModTime}); err != nil {
			return err
		}
		if _, err := io.Copy(to, from); err != nil {
			return err
		}
	}
}
