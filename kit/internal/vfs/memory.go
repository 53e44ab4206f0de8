package vfs

import (
	"io/fs"
	"strings"

	"github.com/sbx/sbx/kit/internal/archive"
)

// FromFiles returns a folder that holds files, which have passed [archive.Check].
func FromFiles(files []archive.File) Root {
	top := memoryFolder{}
	for _, file := range files {
		parts, here := strings.Split(file.Path, "/"), top
		for _, part := range parts[:len(parts)-1] {
			next, ok := here[part].(memoryFolder)
			if !ok {
				next = memoryFolder{}
				here[part] = next
			}
			here = next
		}
		here[parts[len(parts)-1]] = memoryFile{file}
	}
	return Root{top}
}

type memoryFolder map[string]Node

func (memoryFolder) Mode() fs.FileMode                    { return fs.ModeDir | 0o755 }
func (f memoryFolder) Children() (map[string]Node, error) { return f, nil }
func (memoryFolder) Content() ([]byte, error)             { return nil, fs.ErrInvalid }

type memoryFile struct{ file archive.File }

func (f memoryFile) Mode() fs.FileMode                { return f.file.Mode() }
func (memoryFile) Children() (map[string]Node, error) { return nil, nil }
func (f memoryFile) Content() ([]byte, error)         { return f.file.Content, nil }
