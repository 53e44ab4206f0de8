package kit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/archive"
	"github.com/sbx/sbx/kit/internal/vfs"
)

// embeddedFolder holds, in a packed kit, the kits that it names by relative paths.
const embeddedFolder = ".sbx-kits"

// embeddedPath is where a packed kit keeps the kit that it names by reference.
func embeddedPath(reference string) string {
	sum := sha256.Sum256([]byte(path.Clean(reference)))
	return fmt.Sprintf("%s/%x", embeddedFolder, sum[:8])
}

// carrier is an archive or a commit. The relative paths of its kits stay in it.
type carrier struct {
	root vfs.Root
	// id tells carriers apart, and noun is what to call this one.
	id, noun string
	// describe labels the kit at dir, which the kit labelled by names as reference.
	describe func(dir, by, reference string) (label string, origin Origin)
	// settle, when set, ends a read, and may replace its error.
	settle func(error) error
}

func archiveCarrier(files []archive.File, label, location string) *carrier {
	return &carrier{root: vfs.FromFiles(files), id: label, noun: "archive", describe: func(_, by, reference string) (string, Origin) {
		return by + "!" + reference, Origin{Kind: OriginEmbedded, Location: location}
	}}
}

// read reads the kit at dir.
func (c *carrier) read(ctx context.Context, dir, label string, origin Origin, options LoadOptions) (kit loaded, err error) {
	if c.settle != nil {
		defer func() { err = c.settle(err) }()
	}
	root, dir, err := c.root.Sub(dir)
	switch {
	case errors.Is(err, vfs.ErrEscapes):
		return loaded{}, c.leaves(label)
	case errors.Is(err, fs.ErrNotExist):
		return loaded{}, hint.With(fmt.Errorf("%w: %q is not in the %s", ErrNotFound, label, c.noun),
			"check the path; sbx kit pack and sbx kit push put in all that a kit names")
	case err == nil:
		_, err = root.Top.Children()
	}
	if err != nil {
		return loaded{}, hint.With(fmt.Errorf("read %q: %w", label, err), "check the kit's path in the %s", c.noun)
	}
	if !root.Top.Mode().IsDir() && isZIP(dir) && origin.Kind == OriginGit {
		data, _, err := c.root.Read(dir, archive.MaxPackedBytes)
		if err != nil {
			return loaded{}, err
		}
		return readZIP(ctx, data, label, Origin{Kind: OriginEmbedded, Location: origin.Location}, options)
	}
	kit, err = readFolder(ctx, root, Source{Reference: label, Origin: origin}, options.arguments())
	kit.carrier, kit.dir, kit.home = c, dir, c.id+"\x00"+dir
	return kit, err
}

func (c *carrier) leaves(what string) error {
	return hint.With(fmt.Errorf("%w: %.300q leads out of the kit's %s, and a fetched kit may name no path of this machine", ErrNotFound, what, c.noun),
		"its author must publish it with sbx kit pack or sbx kit push, or name a git or registry reference")
}

// readNamed reads a parent or mixin of k.
func (k *loaded) readNamed(ctx context.Context, reference string, options LoadOptions) (loaded, error) {
	c := k.carrier
	switch {
	case c != nil && namesThisMachine(reference):
		return loaded{}, c.leaves(Redact(reference))
	case c != nil && !IsRemote(reference) && !isRelative(reference):
		return loaded{}, explainName(reference)
	case !isRelative(reference):
		return read(ctx, reference, options)
	case c == nil:
		// An unpacked ZIP works as the ZIP did.
		if _, err := os.Stat(filepath.Join(k.home, embeddedPath(reference))); err == nil {
			reference = "./" + embeddedPath(reference)
		}
		return read(ctx, reference, options)
	}
	dir := path.Join(k.dir, embeddedPath(reference))
	if _, err := c.root.Stat(dir); err != nil {
		dir = path.Join(k.dir, reference)
	}
	if strings.HasPrefix(dir+"/", "../") {
		return loaded{}, c.leaves(reference)
	}
	label, origin := c.describe(dir, k.source.Reference, reference)
	if err := options.admit(origin); err != nil {
		return loaded{}, err
	}
	return c.read(ctx, dir, label, origin, options)
}
