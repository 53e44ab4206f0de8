package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

const agentID = 1000

// WriteLayer returns a gzipped tar, which is the same for the same files.
func WriteLayer(files []File) ([]byte, error) {
	if err := Check(files); err != nil {
		return nil, err
	}
	var layer bytes.Buffer
	compressor := gzip.NewWriter(&layer)
	writer := tar.NewWriter(compressor)
	for _, file := range sorted(files) {
		err := writer.WriteHeader(&tar.Header{
			Typeflag: tar.TypeReg, Name: file.Path, Mode: int64(file.Mode()), Size: int64(len(file.Content)),
			Uid: agentID, Gid: agentID, ModTime: time.Unix(0, 0),
		})
		if err != nil {
			return nil, err
		}
		if _, err := writer.Write(file.Content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(writer.Close(), compressor.Close())
	return layer.Bytes(), err
}

// ReadLayer returns the files of a gzipped tar.
func ReadLayer(layer []byte) ([]File, error) {
	if len(layer) == 0 {
		return nil, nil
	}
	expanded, err := gzip.NewReader(bytes.NewReader(layer))
	if err != nil {
		return nil, fmt.Errorf("it is not a gzipped tar: %w", err)
	}
	// Headers count too: the tar reader consumes extended ones unseen.
	limited := &io.LimitedReader{R: expanded, N: MaxPackedBytes}
	reader := tar.NewReader(limited)
	var seen contents
	var files []File
	for {
		header, err := reader.Next()
		switch {
		case limited.N == 0:
			return nil, errTooLarge
		case errors.Is(err, io.EOF):
			return sorted(files), nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
		name, mode := header.Name, fs.ModeIrregular
		switch header.Typeflag {
		case tar.TypeReg:
			mode = 0
		case tar.TypeDir:
			name, mode = strings.TrimSuffix(name, "/"), fs.ModeDir
		case tar.TypeLink, tar.TypeSymlink:
			mode = fs.ModeSymlink
		}
		if err := seen.admit(name, mode, uint64(header.Size)); err != nil {
			return nil, err
		}
		if mode.IsDir() {
			continue
		}
		content, err := readContent(name, reader, uint64(header.Size))
		if err != nil {
			return nil, err
		}
		files = append(files, File{Path: name, Executable: header.Mode&0o111 != 0, Content: content})
	}
}
