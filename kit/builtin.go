package kit

import (
	"bytes"
	"embed"
	"io/fs"
	"slices"
	"strings"
)

//go:embed all:builtin
var embedded embed.FS

// Builtins returns the names of the kits embedded in the binary, sorted.
func Builtins() []string {
	entries, _ := embedded.ReadDir("builtin") // The compiler has checked that it exists.
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

func builtinSource(name string) (Source, bool) {
	if !slices.Contains(Builtins(), name) {
		return Source{}, false
	}
	source := Source{Reference: name, Origin: Origin{Kind: OriginBuiltin, Location: name}, SpecName: "spec.yaml", Files: []File{}}
	root := "builtin/" + name
	err := fs.WalkDir(embedded, root, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := embedded.ReadFile(full)
		switch path := strings.TrimPrefix(full, root+"/"); {
		case path == source.SpecName:
			source.Spec, err = withSharedText(content)
		case !strings.HasPrefix(path, "files/"):
		case bytes.HasPrefix(content, []byte("#!")):
			// Embedding loses modes, so a shebang marks a program.
			source.Files = append(source.Files, File{Path: path, Mode: modeExecutable, Content: content})
		default:
			source.Files = append(source.Files, File{Path: path, Mode: modePlain, Content: content})
		}
		return err
	})
	return source, err == nil
}

// withSharedText replaces each line "#include NAME" with the file builtin/NAME,
// indented as that line is. The result is a spec that needs nothing else.
func withSharedText(text []byte) ([]byte, error) {
	var whole []byte
	for line := range bytes.Lines(text) {
		indent, name, found := bytes.Cut(line, []byte("#include "))
		if !found || len(bytes.TrimSpace(indent)) > 0 {
			whole = append(whole, line...)
			continue
		}
		shared, err := embedded.ReadFile("builtin/" + string(bytes.TrimSpace(name)))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(shared) {
			whole = append(append(whole, indent...), line...)
		}
	}
	return whole, nil
}

// isBuiltin goes by content alone: anyone can claim a name or a reference.
func isBuiltin(name, digest string) bool {
	source, ok := builtinSource(name)
	return ok && source.Digest() == digest
}
