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
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

func builtinSource(name string) (Source, bool) {
	if !slices.Contains(Builtins(), name) {
		return Source{}, false
	}
	source := Source{Reference: name, SpecName: "spec.yaml", Files: []File{}}
	root := "builtin/" + name
	err := fs.WalkDir(embedded, root, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := embedded.ReadFile(full)
		switch path := strings.TrimPrefix(full, root+"/"); {
		case path == source.SpecName:
			source.Spec = content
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

// isBuiltin goes by content alone: anyone can claim a name or a reference.
func isBuiltin(name, digest string) bool {
	source, ok := builtinSource(name)
	return ok && source.Digest() == digest
}
