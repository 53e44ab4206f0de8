package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// draftPrefix starts the name of a file that is still being written.
const draftPrefix = ".sbx-put-"

var errNoFolder = hint.With(errors.New("the folder does not exist"), "check the path, or create the folder")

// folder serves file://. gocloud's driver would follow links out of it.
type folder struct {
	root     *os.Root
	changing sync.Mutex
}

func openFolder(name string, create bool) (*folder, error) {
	if create {
		if err := os.MkdirAll(name, 0o700); err != nil {
			return nil, hint.With(errors.New(err.Error()), "choose a folder that you may write to")
		}
	}
	root, err := os.OpenRoot(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoFolder
	} else if err != nil {
		return nil, hint.With(err, "name a folder that you may read")
	}
	return &folder{root: root}, nil
}

func (f *folder) Close() error { return f.root.Close() }

// explain tells a missing object from a folder that has gone.
func (f *folder) explain(err error) error {
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return err
	}
	if _, err := os.Stat(f.root.Name()); err != nil {
		return errNoFolder
	}
	return fs.ErrNotExist
}

func (f *folder) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		if err := f.explain(fs.ErrNotExist); !errors.Is(err, fs.ErrNotExist) {
			yield(Object{}, err)
			return
		}
		f.walk(ctx, "", prefix, yield)
	}
}

// walk leaves out links, pipes and drafts. It reports whether to go on.
func (f *folder) walk(ctx context.Context, below, prefix string, yield func(Object, error) bool) bool {
	var entries []fs.DirEntry
	opened, err := f.root.OpenFile(below+".", os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err == nil {
		entries, err = opened.ReadDir(0)
		_ = opened.Close()
	}
	if err == nil {
		err = ctx.Err()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		yield(Object{}, err)
		return false
	}
	for _, entry := range entries {
		switch key := below + entry.Name(); {
		case strings.HasPrefix(entry.Name(), draftPrefix):
		case entry.IsDir() && (strings.HasPrefix(key, prefix) || strings.HasPrefix(prefix, key+"/")):
			if !f.walk(ctx, key+"/", prefix, yield) {
				return false
			}
		case entry.Type().IsRegular() && strings.HasPrefix(key, prefix):
			if object, err := f.Stat(ctx, key); !errors.Is(err, fs.ErrNotExist) && !yield(object, err) {
				return false
			}
		}
	}
	return true
}

func describe(key string, info fs.FileInfo) (Object, error) {
	if info.IsDir() {
		return Object{}, fs.ErrNotExist
	} else if !info.Mode().IsRegular() {
		return Object{}, hint.With(errors.New("it is a link, pipe, socket or device"), "move it away")
	}
	return Object{key, info.Size(), fmt.Sprintf("%x-%x-%x", info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano(), info.Size())}, nil
}

func (f *folder) Stat(_ context.Context, key string) (Object, error) {
	info, err := f.root.Lstat(key)
	if err != nil {
		return Object{}, f.explain(err)
	}
	return describe(key, info)
}

func (f *folder) Read(_ context.Context, key string) (io.ReadCloser, Object, error) {
	// It may be a pipe, whose opening would wait for a writer.
	file, err := f.root.OpenFile(key, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, Object{}, f.explain(err)
	}
	var object Object
	info, err := file.Stat()
	if err == nil {
		object, err = describe(key, info)
	}
	if err != nil {
		_ = file.Close()
		return nil, Object{}, err
	}
	return file, object, nil
}

func (f *folder) Write(ctx context.Context, key string, content io.Reader, only Condition) (Object, error) {
	name := draftPrefix + rand.Text()
	draft, err := f.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return Object{}, f.explain(err)
	}
	defer func() { _ = f.root.Remove(name) }()
	defer draft.Close()
	if old, err := f.root.Lstat(key); err == nil && old.Mode().IsRegular() {
		_ = draft.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	defer context.AfterFunc(ctx, func() { _ = draft.Close() })()
	_, err = io.Copy(draft, content)
	if ctx.Err() != nil {
		return Object{}, ctx.Err()
	} else if err != nil {
		return Object{}, err
	}
	// The kernel's own stamp is too coarse to tell two quick versions apart.
	_ = f.root.Chtimes(name, time.Time{}, time.Now())
	if err := draft.Sync(); err != nil {
		return Object{}, err
	}
	info, err := draft.Stat()
	if err != nil {
		return Object{}, err
	}
	err = f.change(ctx, key, only, func() error {
		if err := f.root.MkdirAll(path.Dir(key), 0o777); err != nil {
			return err
		}
		return f.root.Rename(name, key)
	})
	if err != nil {
		return Object{}, err
	}
	return describe(key, info)
}

func (f *folder) Delete(ctx context.Context, key string, only Condition) error {
	return f.change(ctx, key, only, func() error {
		if _, err := f.Stat(ctx, key); err != nil {
			return err
		}
		if err := f.root.Remove(key); err != nil {
			return err
		}
		// As in a bucket, a folder goes with its last object.
		for parent := path.Dir(key); parent != "."; parent = path.Dir(parent) {
			if info, err := f.root.Lstat(parent); err != nil || !info.IsDir() || f.root.Remove(parent) != nil {
				break
			}
		}
		return nil
	})
}

// change checks a condition and acts on it, while no other sbx can.
func (f *folder) change(ctx context.Context, key string, only Condition, act func() error) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	lock, err := f.root.Open(".")
	if err != nil {
		return f.explain(err)
	}
	defer lock.Close()
	// Any other error is from a file system with no locks, where the check must do.
	for errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
	if only != (Condition{}) {
		if current, err := f.Stat(ctx, key); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if !only.Holds(current) {
			return ErrChanged
		}
	}
	return act()
}
