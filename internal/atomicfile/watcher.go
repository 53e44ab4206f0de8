package atomicfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// MaxSize is the largest file that [Read] accepts.
const MaxSize = 4 << 20

// settleTime exceeds the tick of a file's clock. Two edits within one tick
// look the same to stat, so a file younger than this is compared by content.
const settleTime = 50 * time.Millisecond

// Read returns the content of a small file, or nil if there is no such file.
// An empty file gives an empty slice that is not nil.
func Read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, MaxSize>>20)
	}
	return data, err
}

// Watcher keeps the parsed form of a file that others replace or edit. It is
// safe for concurrent use.
type Watcher[T any] struct {
	path  string
	parse func([]byte) (T, error)

	mu      sync.Mutex
	look    Look
	valid   bool
	settled bool
	info    fs.FileInfo
	data    []byte
	value   T
}

// NewWatcher reads nothing yet. parse is given what [Read] returns.
func NewWatcher[T any](path string, parse func([]byte) (T, error)) *Watcher[T] {
	return &Watcher[T]{path: path, parse: parse}
}

// Current returns the file's present value. While the file is unchanged it
// costs at most one stat and returns the same value. Errors are not remembered.
func (w *Watcher[T]) Current() (T, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.look.Recent() {
		return w.value, nil
	}
	look := NewLook()
	value, err := w.check()
	if err == nil {
		w.look = look
	}
	return value, err
}

func (w *Watcher[T]) check() (T, error) {
	var zero T
	info, err := os.Stat(w.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return zero, err
	}
	if w.valid && w.settled && sameVersion(w.info, info) {
		return w.value, nil
	}
	settled := info == nil || time.Since(info.ModTime()).Abs() > settleTime
	data, err := Read(w.path)
	if err != nil {
		return zero, err
	}
	if !w.valid || !bytes.Equal(data, w.data) || (data == nil) != (w.data == nil) {
		w.valid = false
		if w.value, err = w.parse(data); err != nil {
			return zero, err
		}
	}
	w.valid, w.info, w.data = true, info, data
	w.settled = settled && (info == nil) == (data == nil)
	return w.value, nil
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
