package envfile

import (
	"path/filepath"
	"reflect"

	"gopkg.in/yaml.v3"

	"github.com/sbx/sbx/internal/yamltree"
)

// Options says which files to load.
type Options struct {
	// Paths are files, or folders that hold one. With none, the file in Dir is
	// merged over the one in UserHome.
	Paths []string
	// Dir is where relative Paths start. Empty means the working directory.
	Dir string
	// UserHome is what ~ stands for. If it is empty, there is no base layer.
	UserHome string
	// Args are values for the arguments that the files declare.
	Args map[string]string
}

// Load reads, merges and checks environment files, which may be untrusted.
// Mistakes in them come back together, as [Problems]. No error quotes a secret.
func Load(options Options) (*File, error) {
	layers, err := readLayers(options)
	if err != nil {
		return nil, err
	}
	return parse(layers, options)
}

// layer is one file.
type layer struct {
	path string
	data []byte
	// base marks the user's defaults for every project.
	base bool
	root *yaml.Node
}

// parse needs a layer that is not the base.
func parse(layers []*layer, options Options) (*File, error) {
	f := &File{}
	for _, l := range layers {
		f.Files = append(f.Files, l.path)
		if f.ProjectFile == "" && !l.base {
			f.ProjectFile, f.ProjectDir = l.path, filepath.Dir(l.path)
		}
	}
	r, readable := newReport(f), true
	for _, l := range layers {
		readable = l.readTree(r) && readable
	}
	if !readable {
		return nil, r.err()
	}
	values := resolveArgs(f, layers, options.Args, r)
	root := &yaml.Node{Kind: yaml.MappingNode}
	for _, l := range layers {
		l.checkBase(r)
		l.fill(f, values, r)
		l.normalize(options.UserHome, r)
		root = merge(root, l.root, nil)
	}
	g := &grammar{report: r}
	yamltree.Decode(root, "", reflect.ValueOf(f).Elem(), g)
	validate(f, r)
	f.Manifest = g.manifest.build(f.Workspace, r)
	if err := r.err(); err != nil {
		return nil, err
	}
	dropDuplicates(f)
	for _, warning := range r.sorted() {
		f.Warnings = append(f.Warnings, warning.String())
	}
	return f, nil
}
