package apply

import (
	"bytes"
	"embed"
	"path/filepath"
)

//go:embed starter
var starter embed.FS

// StarterFile is one of the files of a first set.
type StarterFile struct {
	Path    string
	Content []byte
}

// Starter returns an agent, an environment and a paused deployment. The name has only letters, digits and hyphens.
func Starter(folder, name string) (files []StarterFile) {
	entries, _ := starter.ReadDir("starter") // the compiler has checked that it exists
	for _, entry := range entries {
		content, _ := starter.ReadFile("starter/" + entry.Name())
		files = append(files, StarterFile{filepath.Join(folder, entry.Name()), bytes.ReplaceAll(content, []byte("NAME"), []byte(name))})
	}
	return files
}
