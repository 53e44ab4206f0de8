package archive

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// zipComment versions our layout, and marks a ZIP in which every file is meant.
const zipComment = "sbx-kit-zip-v1"

// WriteZIP writes the same bytes for the same files, in whatever order they come.
func WriteZIP(to io.Writer, files []File) error {
	if err := Check(files); err != nil {
		return err
	}
	writer := zip.NewWriter(to)
	for _, file := range sorted(files) {
		header := &zip.FileHeader{Name: file.Path, Method: zip.Deflate, Modified: time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)}
		header.SetMode(file.Mode())
		content, err := writer.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := content.Write(file.Content); err != nil {
			return err
		}
	}
	return errors.Join(writer.SetComment(zipComment), writer.Close())
}

// ReadZIP returns the files of a ZIP, less those that Finder and Explorer add.
// It checks every header before it expands anything.
func ReadZIP(data []byte) ([]File, error) {
	reader, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, fmt.Errorf("it is not a ZIP file, or is cut short: %w", err)
	}
	var seen contents
	var files []File
	var entries []*zip.File
	for _, entry := range reader.File {
		name, folder := zipName(entry.Name)
		mode := entry.Mode()
		if folder {
			mode = fs.ModeDir
		}
		if name == "" && folder && strings.HasPrefix(entry.Name, ".") {
			continue
		}
		if err := seen.admit(name, mode, entry.UncompressedSize64); err != nil {
			return nil, err
		}
		if entry.Flags&1 != 0 {
			return nil, fmt.Errorf("%.200q is encrypted", name)
		}
		if !mode.IsDir() && (reader.Comment == zipComment || !isLitter(name)) {
			files, entries = append(files, File{Path: name, Executable: mode&0o111 != 0}), append(entries, entry)
		}
	}
	for i, entry := range entries {
		content, err := entry.Open()
		if err != nil {
			return nil, fmt.Errorf("%.200q cannot be read: %w", files[i].Path, err)
		}
		files[i].Content, err = readContent(files[i].Path, content, entry.UncompressedSize64)
		_ = content.Close()
		if err != nil {
			return nil, err
		}
	}
	return sorted(files), nil
}

// zipName undoes what Windows tools and tar do to a name.
func zipName(stored string) (name string, folder bool) {
	if !utf8.ValidString(stored) {
		stored, _ = charmap.CodePage437.NewDecoder().String(stored) // Every byte has a meaning.
	}
	name = strings.ReplaceAll(stored, `\`, "/")
	return strings.TrimSuffix(strings.TrimPrefix(name, "./"), "/"), strings.HasSuffix(name, "/")
}

func isLitter(name string) bool {
	return strings.HasPrefix(name, "__MACOSX/") || slices.Contains([]string{".DS_Store", "Thumbs.db", "desktop.ini"}, path.Base(name))
}
