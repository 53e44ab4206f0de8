package kit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/vfs"
	"github.com/sbx/sbx/spec"
)

// maxUnreadable ends the walk of a tree that is plainly no kit.
const maxUnreadable = 200

// maxFolderLinks stops links to folders from multiplying a small tree.
const maxFolderLinks = 100

var errTooLarge = vfs.ErrTooLarge

// directoryReader copies a kit's folder into a Source. Every access goes
// through root, so no link leads out of the folder.
type directoryReader struct {
	root     folder
	source   Source
	problems spec.Problems
	tree
}

// tree is the walk of one folder: files/ or the build context.
type tree struct {
	top   string
	files []File
	// ignored, when set, says whether to leave out a path, and all below it.
	ignored func(name string) (itself, below bool)
	// What to say past the limits.
	tooManyFiles, tooManyBytes string
	// What is left of the limits. The walk ends when any is negative.
	entries     int
	folderLinks int
	bytes       int64
}

func loadDirectory(ctx context.Context, dir string, options LoadOptions) (loaded, error) {
	origin := Origin{Kind: OriginDirectory, Location: dir}
	if err := options.admit(origin); err != nil {
		return loaded{}, err
	}
	// A kit's "../base" is beside the kit itself, not beside a link to it.
	home, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return loaded{}, unreadableKit(err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return loaded{}, unreadableKit(err)
	}
	defer func() { _ = root.Close() }()
	kit, err := readFolder(ctx, diskFolder{root}, Source{Reference: dir, Origin: origin}, options.arguments())
	kit.home = home
	return kit, err
}

// readFolder fills in source, which has only its labels.
func readFolder(ctx context.Context, root folder, source Source, args arguments) (_ loaded, err error) {
	source.Files = []File{}
	d := directoryReader{root: root, source: source}

	names := []string{"spec.yaml", "spec.yml"}
	found := slices.IndexFunc(names, d.exists)
	if found < 0 {
		return loaded{}, d.explainMissingSpec()
	}
	d.source.SpecName = names[found]
	var parsed *spec.Spec
	var problems spec.Problems
	switch d.source.Spec, _, err = d.readFile(d.source.SpecName, spec.MaxBytes); {
	case errors.Is(err, errTooLarge):
		d.problem(d.source.SpecName, fmt.Sprintf("the spec is larger than %d MiB; move long scripts into files/home", spec.MaxBytes>>20))
	case err != nil:
		d.unreadable(d.source.SpecName, err)
	default:
		if parsed, problems = parseSpec(d.source, args); parsed == nil {
			// A kit is packed and signed whole even while its arguments lack values.
			args = unbound
			parsed, _ = parseSpec(d.source, args)
		}
	}
	d.readSignature()
	if d.exists("files") {
		d.source.Files = d.readTree(ctx, tree{top: "files", tooManyFiles: tooManyFiles(), tooManyBytes: tooManyBytes()})
	}
	if parsed != nil && parsed.Sandbox != nil && parsed.Sandbox.Build != nil {
		d.source.Context = d.readContext(ctx, parsed.Sandbox.Build)
	}
	if err := ctx.Err(); err != nil {
		return loaded{}, err
	}
	if len(d.problems) > 0 {
		return loaded{}, slices.Concat(problems, d.problems, checkFiles(d.source))
	}
	return loaded{source: d.source, spec: parsed, unbound: args.unbound}, nil
}

func (d *directoryReader) readSignature() {
	if kind := d.source.Origin.Kind; (kind != OriginDirectory && kind != OriginGit) || !d.exists(SignatureFile) {
		return
	}
	switch bundle, _, err := d.readFile(SignatureFile, MaxAttachmentBytes); {
	case errors.Is(err, errTooLarge):
		d.problem(SignatureFile, fmt.Sprintf("is larger than %d KiB, so it is no signature; remove it, or sign the kit again", MaxAttachmentBytes>>10))
	case err != nil:
		d.unreadable(SignatureFile, err)
	default:
		d.source.Signatures = [][]byte{bundle}
	}
}

func (d *directoryReader) readTree(ctx context.Context, t tree) []File {
	t.files, t.entries, t.folderLinks, t.bytes = []File{}, MaxFiles, maxFolderLinks, MaxFileBytes
	d.tree = t
	d.walk(ctx, t.top, nil)
	return d.files
}

func (d *directoryReader) exists(name string) bool {
	_, err := d.root.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

func (d *directoryReader) explainMissingSpec() error {
	const maxCandidates = 200
	names, _ := d.root.List(".", maxCandidates) // Only the advice depends on it.
	for _, name := range names {
		if extension := path.Ext(name); extension != ".yaml" && extension != ".yml" {
			continue
		}
		if data, _, err := d.readFile(name, spec.MaxBytes); err == nil && spec.IsV3(data) {
			_, problems := spec.Parse(data, spec.ParseOptions{File: d.source.locate(name)})
			return problems
		}
	}
	err := fmt.Errorf("%w: %q holds no spec.yaml", ErrNotFound, d.source.Reference)
	for _, name := range names {
		if _, statErr := d.root.Lstat(name + "/spec.yaml"); statErr == nil && d.source.Origin.Kind == OriginDirectory {
			return hint.With(err, "a folder inside it does: %s", shellWord(d.source.locate(name)))
		} else if statErr == nil && d.source.Origin.Kind == OriginGit {
			return hint.With(err, "the folder %.100q inside it does; name the kit's folder with dir=, after the #", name)
		}
	}
	return hint.With(err, "give the kit's own folder; docs/kits.md shows how to write a kit")
}

func (d *directoryReader) walk(ctx context.Context, name string, parents []fs.FileInfo) {
	if d.skips(name) {
		return
	}
	if message := checkPath(name); message != "" {
		d.problem(name, message)
		return
	}
	info, err := d.root.Lstat(name)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if info, err = d.root.Stat(name); err == nil && info.IsDir() {
			d.folderLinks--
		}
	}
	switch {
	case d.folderLinks < 0:
		d.problem(name, fmt.Sprintf("the kit follows more than %d links to folders; copy the files in instead", maxFolderLinks))
	case err != nil:
		d.unreadable(name, err)
	case !info.IsDir():
		d.addFile(name)
	case slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return d.root.Same(parent, info) }):
		d.problem(name, "this link leads back to a folder that contains it; remove it")
	default:
		children, err := d.root.List(name, d.entries+1)
		if err != nil {
			d.unreadable(name, err)
		}
		if d.entries -= len(children); d.entries < 0 {
			d.problem(d.top, d.tooManyFiles)
		}
		for _, child := range children {
			if d.entries < 0 || d.folderLinks < 0 || d.bytes < 0 || len(d.problems) >= maxUnreadable || ctx.Err() != nil {
				return
			}
			d.walk(ctx, path.Join(name, child), append(parents, info))
		}
	}
}

// skips follows no link, so an ignored one may lead anywhere.
func (d *directoryReader) skips(name string) bool {
	if d.ignored == nil || name == d.top {
		return false
	}
	itself, below := d.ignored(name)
	if !itself || below {
		return itself
	}
	info, err := d.root.Lstat(name)
	return err != nil || !info.IsDir()
}

func (d *directoryReader) addFile(name string) {
	content, mode, err := d.readFile(name, d.bytes)
	switch {
	case errors.Is(err, errTooLarge):
		d.bytes = -1
		d.problem(name, d.tooManyBytes)
	case err != nil:
		d.unreadable(name, err)
	default:
		d.bytes -= int64(len(content))
		d.files = append(d.files, File{Path: name, Mode: mode, Content: content})
	}
}

func (d *directoryReader) readFile(name string, limit int64) ([]byte, uint32, error) {
	content, mode, err := d.root.Read(name, limit)
	if mode&0o111 != 0 {
		return content, modeExecutable, err
	}
	return content, modePlain, err
}

func (d *directoryReader) unreadable(name string, err error) {
	var pathError *fs.PathError
	if errors.As(err, &pathError) {
		err = pathError.Err
	}
	if target, linkErr := d.root.Readlink(name); linkErr == nil {
		d.problem(name, fmt.Sprintf("cannot follow the link to %q: %v; a link must be relative and lead to a file or folder inside the kit", target, err))
		return
	}
	d.problem(name, fmt.Sprintf("cannot be read: %v", err))
}

func (d *directoryReader) problem(name, message string) {
	d.problems = append(d.problems, spec.Problem{File: d.source.locate(name), Message: message})
}
