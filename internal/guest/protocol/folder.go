package protocol

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
)

// MaxFolderNames bounds [Folder.Names].
const MaxFolderNames = 256

// ReadFolder describes a local folder as the guest describes one of its own.
func ReadFolder(path string) (Folder, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return Folder{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return Folder{}, err
	}
	folder := Folder{ModTime: info.ModTime().UTC()}
	for {
		names, err := file.Readdirnames(4096)
		if errors.Is(err, io.EOF) {
			return folder, nil
		}
		if err != nil {
			return Folder{}, err
		}
		for _, name := range names {
			// JSON carries only UTF-8, and both views must come out alike.
			folder.Names = append(folder.Names, strings.ToValidUTF8(name, "\uFFFD"))
		}
		slices.Sort(folder.Names)
		folder.Names = folder.Names[:min(len(folder.Names), MaxFolderNames)]
	}
}
