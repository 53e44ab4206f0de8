package kit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/kit/internal/transfer"
	"github.com/sbx/sbx/spec"
)

// ErrNotFound is wrapped by the error for a reference that leads to no kit.
var ErrNotFound = transfer.ErrNotFound

// LoadOptions adjusts [Load].
type LoadOptions struct {
	// Dir is where relative paths start. The default is the working directory.
	Dir string
	// Args and Remembered are those of [ComposeOptions]. Load needs them to
	// read a spec's parent, mixins and build context. It ignores unknown ones,
	// which may be meant for another kit.
	Args, Remembered map[string]string
	// Remote says how to fetch git and registry references.
	Remote Remote
	// Admit, when set, is called before each kit is read or fetched: parents,
	// mixins, embedded kits and cached copies too, but no built-in kit. Its
	// error ends the load, and is wrapped by Load's.
	Admit func(Origin) error
	// CoveredOnly reads just what the kit's own signature covers, with no
	// arguments. The result can be signed, but may lack kits that Open needs.
	CoveredOnly bool
}

// Load reads the kit that reference names: a bare word is a built-in kit, a
// directory or a ZIP starts with "./", "../", "/" or "file://", a git reference
// starts with "git+", and HOST/PATH:TAG or NAMESPACE/KIT:TAG is in a registry.
//
// It also reads the kit's build context, parents and mixins, unless the spec
// is invalid. While an argument lacks a value, it reads those that depend on none.
//
// It leaves validation to [Open]. But when some of the kit's files cannot be
// read, the error is a spec.Problems that also holds all that Open would find.
func Load(ctx context.Context, reference string, options LoadOptions) (Source, error) {
	kit, err := read(ctx, reference, options)
	if err != nil {
		return Source{}, err
	}
	if err := new(follower).follow(ctx, &kit, nil, options); err != nil {
		return Source{}, err
	}
	return kit.source, nil
}

// loaded is one kit as it was read, before the kits that it names.
type loaded struct {
	source Source
	// spec is nil if the kit is invalid or built in.
	spec *spec.Spec
	// home is the same for every reference to the kit, and is where its
	// relative references start.
	home string
	// unbound says that spec was read without its arguments.
	unbound bool
	// carrier is nil for a kit on disk. Dir is the kit's folder in it.
	carrier *carrier
	dir     string
}

func (o LoadOptions) arguments() arguments {
	return arguments{given: o.Args, remembered: o.Remembered, unbound: o.CoveredOnly}
}

func (o LoadOptions) admit(origin Origin) error {
	if o.Admit == nil {
		return nil
	}
	return o.Admit(origin)
}

// read fetches one kit by any form of reference.
func read(ctx context.Context, reference string, options LoadOptions) (loaded, error) {
	if strings.HasPrefix(reference, "file://") {
		address, err := url.Parse(reference)
		if err != nil || address.Path == "" || (address.Host != "" && address.Host != "localhost") || strings.ContainsAny(reference, "?#") {
			return loaded{}, hint.With(fmt.Errorf("%q is not the URL of a local folder", Redact(reference)), "write file:///absolute/path, or the path alone")
		}
		return loadPath(ctx, address.Path, options)
	}
	if isPath(reference) {
		return loadPath(ctx, reference, options)
	}
	if source, ok := builtinSource(reference); ok {
		return loaded{source: source}, nil
	}
	if isGit(reference) {
		return loadGit(ctx, reference, options)
	}
	if isOCI(reference) {
		return loadOCI(ctx, reference, options)
	}
	return loaded{}, explainUnknown(reference, options)
}

func isPath(reference string) bool {
	return filepath.IsAbs(reference) || strings.HasPrefix(reference+"/", "./") || strings.HasPrefix(reference+"/", "../")
}

func explainUnknown(reference string, options LoadOptions) error {
	if _, err := os.Stat(filepath.Join(options.Dir, reference)); err == nil && reference != "" {
		return hint.With(fmt.Errorf("%w: %q is not a built-in agent, and a path starts with ./", ErrNotFound, reference),
			"to use the local one, write %s", shellWord("./"+reference))
	}
	return explainName(reference)
}

func explainName(reference string) error {
	if strings.HasPrefix(reference, "~") {
		return hint.With(fmt.Errorf("%w: the shell did not expand the ~ in %q", ErrNotFound, reference), "write $HOME in place of ~")
	}
	if strings.ContainsAny(reference, "/:@") {
		return explainAddress(reference)
	}
	return hint.With(fmt.Errorf("%w: there is no built-in agent %q", ErrNotFound, reference),
		"choose one of %s, or give a kit's folder, such as ./my-kit", strings.Join(Builtins(), ", "))
}

func loadPath(ctx context.Context, path string, options LoadOptions) (loaded, error) {
	absolute := path
	if !filepath.IsAbs(path) {
		absolute = filepath.Join(options.Dir, path)
	}
	absolute, err := filepath.Abs(absolute)
	if err != nil {
		return loaded{}, fmt.Errorf("find kit %q: %w", path, err)
	}
	info, err := os.Stat(absolute)
	switch extension := strings.ToLower(filepath.Ext(absolute)); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return loaded{}, hint.With(fmt.Errorf("%w: %q does not exist", ErrNotFound, absolute), "check the path; a kit is a folder that holds spec.yaml")
	case err != nil:
		return loaded{}, unreadableKit(err)
	case info.IsDir():
		return loadDirectory(ctx, absolute, options)
	case extension == ".zip":
		return loadZIP(ctx, absolute, options)
	case extension == ".yaml" || extension == ".yml":
		return loaded{}, hint.With(fmt.Errorf("%w: %q is a file, and a kit is the folder that holds spec.yaml", ErrNotFound, absolute),
			"give the folder: %s", shellWord(filepath.Dir(absolute)))
	default:
		return loaded{}, hint.With(fmt.Errorf("%w: %q is not a folder", ErrNotFound, absolute), "give a folder that holds spec.yaml, or a file whose name ends in .zip")
	}
}

func unreadableKit(err error) error {
	return hint.With(fmt.Errorf("read kit: %w", err), "check that you may read the kit's folder")
}

func shellWord(word string) string { return plaintext.Line(plaintext.ShellWords(word)) }
