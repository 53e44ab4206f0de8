package envfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
)

const (
	// Name is the file that a folder stands for.
	Name = "sbxenv.yaml"
	// hiddenName is the older name, and that of the base layer.
	hiddenName = "." + Name
	maxBytes   = 1 << 20
)

// ErrNotFound means that a path leads to no environment file.
var ErrNotFound = errors.New("no environment file")

func readLayers(options Options) ([]*layer, error) {
	dir, err := filepath.Abs(options.Dir)
	if err != nil {
		return nil, err
	}
	paths := options.Paths
	if len(paths) == 0 {
		paths = []string{dir}
	}
	var layers []*layer
	var seen []fs.FileInfo
	isNew := func(info fs.FileInfo) bool {
		return !slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) })
	}
	for _, given := range paths {
		path, info, err := find(from(dir, given))
		if err != nil {
			return nil, err
		}
		if isNew(info) {
			layers, seen = append(layers, &layer{path: path}), append(seen, info)
		}
	}
	if len(options.Paths) == 0 && options.UserHome != "" {
		path := filepath.Join(options.UserHome, hiddenName)
		if info, err := os.Stat(path); err == nil && isNew(info) {
			layers = slices.Insert(layers, 0, &layer{path: path, base: true})
		} else if err != nil && !isMissing(err) {
			return nil, hint.With(err, "correct that file, or give a PATH to do without it")
		}
	}
	for _, l := range layers {
		if l.data, err = read(l.path); err != nil {
			return nil, err
		}
	}
	return layers, nil
}

func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func find(path string) (string, fs.FileInfo, error) {
	info, err := os.Stat(path)
	if isMissing(err) {
		return "", nil, hint.With(fmt.Errorf("%w at %s", ErrNotFound, path), "give the path of a file, or of a folder that holds %s", Name)
	} else if err != nil || !info.IsDir() {
		return path, info, hint.With(err, "check the path and its permissions")
	}
	for _, name := range []string{Name, hiddenName} {
		if info, err := os.Stat(filepath.Join(path, name)); !isMissing(err) {
			return filepath.Join(path, name), info, hint.With(err, "check the path and its permissions")
		}
	}
	err = fmt.Errorf("%w in %s", ErrNotFound, path)
	if _, other := os.Stat(filepath.Join(path, "sbxenv.yml")); other == nil {
		return "", nil, hint.With(err, "rename sbxenv.yml to %s, or give its path", Name)
	}
	return "", nil, hint.With(err, "write %s there, or give the path of one; see %s", Name, reference)
}

func read(path string) ([]byte, error) {
	// Opening a pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, hint.With(err, "check the path and its permissions")
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, hint.With(fmt.Errorf("%s is not a plain file", path), "save the environment in a file, and give its path")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(data) > maxBytes {
		return nil, hint.With(fmt.Errorf("%s is larger than %d MiB", path, maxBytes>>20), "move long content into files, and bring them in with local entries")
	}
	return data, err
}
