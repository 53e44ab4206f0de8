// Package bucket reads and writes objects in S3, Google Cloud Storage, Azure
// Blob and host folders. Start with [Parse] and [Open].
//
// The cloud SDKs would slow the start of every command, so they are in the
// program sbx-storage, which Open starts and which calls [Serve].
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// ErrChanged means that a [Condition] did not hold, and nothing was done.
var ErrChanged = errors.New("the object was changed by someone else")

// Object describes what a key holds.
type Object struct {
	// Key is relative to the location.
	Key  string
	Size int64
	// Version is opaque, and changes when the content does. List may leave it empty.
	Version string
}

// Condition guards a change. The zero value always holds.
type Condition struct {
	Absent  bool
	Version string
}

// Holds reports whether c allows a change to an object, which is zero if missing.
func (c Condition) Holds(current Object) bool {
	return (!c.Absent || current == Object{}) && (c.Version == "" || c.Version == current.Version)
}

// Store is a provider's side of a [Bucket], whose methods describe it.
type Store interface {
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
	Stat(ctx context.Context, key string) (Object, error)
	Read(ctx context.Context, key string) (io.ReadCloser, Object, error)
	Write(ctx context.Context, key string, content io.Reader, only Condition) (Object, error)
	Delete(ctx context.Context, key string, only Condition) error
	Close() error
}

// Options are for [Open].
type Options struct {
	// CacheFolder keeps sbx-storage.
	CacheFolder string
	// Create makes a missing file:// folder. A bucket is never made.
	Create bool
	// Notice, if set, is told of a long wait.
	Notice func(string)
	// Helper is an sbx-storage to run in place of the one that sbx carries.
	Helper string
	// Patience is how long a server may stay silent. Zero means a minute.
	Patience time.Duration
}

// Bucket is an open location. It is safe for concurrent use. An error wraps
// [io/fs.ErrNotExist] only if the bucket is there and the object is not.
type Bucket struct {
	location Location
	store    Store
}

// Open checks that a location can be listed. The caller must close the result,
// which outlives ctx.
func Open(ctx context.Context, location Location, options Options) (*Bucket, error) {
	b := &Bucket{location: location}
	var err error
	if folder := location.Folder(); folder != "" {
		b.store, err = openFolder(folder, options.Create)
	} else {
		b.store, err = startHelper(ctx, location, options)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", location, err)
	}
	return b, nil
}

// Location returns what was opened.
func (b *Bucket) Location() Location { return b.location }

// Close ends the transfers that are under way.
func (b *Bucket) Close() error { return b.store.Close() }

// List yields the objects whose keys start with prefix, in no set order. An
// error is the last item. The keys are untrusted: see [CheckKey].
func (b *Bucket) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		for object, err := range b.store.List(ctx, prefix) {
			if err != nil {
				yield(Object{}, fmt.Errorf("list %s: %w", b.location, err))
				return
			}
			if !yield(object, nil) {
				return
			}
		}
	}
}

// Stat describes an object.
func (b *Bucket) Stat(ctx context.Context, key string) (object Object, err error) {
	if err = usable(ctx, key); err == nil {
		object, err = b.store.Stat(ctx, key)
	}
	return object, b.about("look up", key, err)
}

// Read opens an object, which the caller must close. It gives exactly
// Object.Size bytes, or an error.
func (b *Bucket) Read(ctx context.Context, key string) (content io.ReadCloser, object Object, err error) {
	if err = usable(ctx, key); err == nil {
		content, object, err = b.store.Read(ctx, key)
	}
	if err != nil {
		return nil, Object{}, b.about("read", key, err)
	}
	return &sized{ctx, content, object.Size, func(err error) error { return b.about("read", key, err) }}, object, nil
}

// Write replaces an object whole or not at all, also if content fails.
func (b *Bucket) Write(ctx context.Context, key string, content io.Reader, only Condition) (object Object, err error) {
	if err = usable(ctx, key); err == nil {
		object, err = b.store.Write(ctx, key, content, only)
	}
	return object, b.about("write", key, err)
}

// Delete removes an object. One that is missing fails a condition on its version.
func (b *Bucket) Delete(ctx context.Context, key string, only Condition) (err error) {
	if err = usable(ctx, key); err == nil {
		err = b.store.Delete(ctx, key, only)
	}
	return b.about("delete", key, err)
}

func usable(ctx context.Context, key string) error {
	if err := CheckKey(key); err != nil {
		return hint.With(fmt.Errorf("the name cannot be used: %w", err), "choose another name")
	}
	return ctx.Err()
}

func (b *Bucket) about(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.200q in %s: %w", verb, key, b.location, err)
}

var errBroken = hint.With(errors.New("the transfer broke off, or the object changed during it"), "try again")

// sized fails unless its content has the promised length.
type sized struct {
	ctx context.Context
	io.ReadCloser
	left  int64
	about func(error) error
}

func (s *sized) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, s.about(err)
	}
	n, err := s.ReadCloser.Read(p)
	s.left -= int64(n)
	switch ended := errors.Is(err, io.EOF); {
	case s.left < 0, ended && s.left > 0:
		return 0, s.about(errBroken)
	case ended:
		return n, io.EOF
	}
	return n, s.about(err)
}
