//go:build disable_grpc_modules

// Package cloud is a [bucket.Store] on gocloud.dev/blob. Only cmd/sbx-storage may
// import it; see guestbin.StorageTag for its build tag.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"mime"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"

	"github.com/sbx/sbx/internal/bucket"
)

// An upload holds a few parts in memory. S3 takes 10,000 of them.
const partSize, partsAtOnce, attempts = 8 << 20, 2, 3

// as reaches a driver's own types.
type as = func(any) bool

// provider does what gocloud has no portable way for.
type provider interface {
	// version is that of an object's attributes or reader.
	version(as) string
	beforeRead(as) error
	// beforeWrite and beforeDelete have the server enforce a condition.
	// Once the write is done, written gives its version.
	beforeWrite(context.Context, as, bucket.Condition) (written func() string)
	beforeDelete(as, bucket.Condition)
	// refusal finds the server's answer in an error.
	refusal(error) refusal
	// login says how to give a credential.
	login() string
}

type store struct {
	provider
	blobs    *blob.Bucket
	location bucket.Location
}

// Open connects through transport, and checks that the location can be listed.
func Open(ctx context.Context, location bucket.Location, transport *http.Transport, silence time.Duration) (bucket.Store, error) {
	s := &store{location: location}
	transport = tuned(transport)
	var err error
	switch location.Scheme() {
	case "s3":
		s.provider = amazon{}
		s.blobs, err = openAmazon(ctx, location, transport, silence)
	case "gs":
		s.provider = google{}
		s.blobs, err = openGoogle(ctx, location, &http.Client{Transport: watched{transport.RoundTrip, silence}})
	default:
		s.provider = azure{}
		s.blobs, err = openAzure(ctx, location, &http.Client{Transport: watched{transport.RoundTrip, silence}})
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s, s.probe(ctx)
}

func (s *store) Close() error { return s.blobs.Close() }

// probe lists, since only then does "not found" mean the bucket.
func (s *store) probe(ctx context.Context) error {
	_, _, err := s.blobs.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: s.location.Prefix()})
	return s.explain(err)
}

// explainObject is explain for a call about one object.
func (s *store) explainObject(ctx context.Context, err error) error {
	if err != nil && s.refusal(err).status == http.StatusNotFound {
		return cmp.Or(s.probe(ctx), fs.ErrNotExist)
	}
	return s.explain(err)
}

func (s *store) List(ctx context.Context, prefix string) iter.Seq2[bucket.Object, error] {
	return func(yield func(bucket.Object, error) bool) {
		for objects := s.blobs.List(&blob.ListOptions{Prefix: s.location.Prefix() + prefix}); ; {
			object, err := objects.Next(ctx)
			if err == io.EOF { //nolint:errorlint // a wrapped one is a broken connection
				return
			} else if err != nil {
				yield(bucket.Object{}, s.explain(err))
				return
			}
			// An empty key is the marker of the location's own folder.
			if key, below := strings.CutPrefix(object.Key, s.location.Prefix()); below && key != "" && !yield(bucket.Object{Key: key, Size: object.Size}, nil) {
				return
			}
		}
	}
}

func (s *store) Stat(ctx context.Context, key string) (bucket.Object, error) {
	object, err := s.stat(ctx, key)
	return object, s.explainObject(ctx, err)
}

func (s *store) stat(ctx context.Context, key string) (bucket.Object, error) {
	attributes, err := s.blobs.Attributes(ctx, s.location.Prefix()+key)
	if err != nil {
		return bucket.Object{}, err
	}
	return bucket.Object{Key: key, Size: attributes.Size, Version: s.version(attributes.As)}, nil
}

func (s *store) Read(ctx context.Context, key string) (io.ReadCloser, bucket.Object, error) {
	reader, err := s.blobs.NewReader(ctx, s.location.Prefix()+key, &blob.ReaderOptions{BeforeRead: s.beforeRead})
	if err != nil {
		return nil, bucket.Object{}, s.explainObject(ctx, err)
	}
	return download{reader, s}, bucket.Object{Key: key, Size: reader.Size(), Version: s.version(reader.As)}, nil
}

type download struct {
	io.ReadCloser
	from *store
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != io.EOF { //nolint:errorlint // a wrapped one is a broken connection
		err = d.from.explain(err)
	}
	return n, err
}

// check stands in for servers that ignore conditions.
func (s *store) check(ctx context.Context, key string, only bucket.Condition) error {
	if only == (bucket.Condition{}) {
		return nil
	}
	current, err := s.stat(ctx, key)
	if err != nil && s.refusal(err).status != http.StatusNotFound {
		return err
	} else if only.Holds(current) {
		return nil
	} else if err != nil {
		return cmp.Or(s.probe(ctx), bucket.ErrChanged)
	}
	return bucket.ErrChanged
}

// explainChange is explainObject for a call with a condition.
func (s *store) explainChange(ctx context.Context, err error, only bucket.Condition) error {
	if err = s.explainObject(ctx, err); errors.Is(err, fs.ErrNotExist) && only.Version != "" {
		return bucket.ErrChanged
	}
	return err
}

// receiptKey finds, in an upload's context, where to note the version that it
// made. Asking afterwards could give the version of someone else's write.
type receiptKey struct{}

func noteVersion(ctx context.Context, version string) {
	if receipt, ok := ctx.Value(receiptKey{}).(*atomic.Value); ok {
		receipt.Store(version)
	}
}

func notedVersion(ctx context.Context) func() string {
	return func() string {
		version, _ := ctx.Value(receiptKey{}).(*atomic.Value).Load().(string)
		return version
	}
}

func (s *store) Write(ctx context.Context, key string, content io.Reader, only bucket.Condition) (bucket.Object, error) {
	uploading, abandon := context.WithCancel(context.WithValue(ctx, receiptKey{}, new(atomic.Value)))
	defer abandon()
	var written func() string
	writer, err := s.blobs.NewWriter(uploading, s.location.Prefix()+key, &blob.WriterOptions{
		BufferSize: partSize, MaxConcurrency: partsAtOnce, IfNotExist: only.Absent,
		ContentType: cmp.Or(mime.TypeByExtension(path.Ext(key)), "application/octet-stream"),
		BeforeWrite: func(driver as) error {
			written = s.beforeWrite(uploading, driver, only)
			return nil
		},
	})
	if err != nil {
		return bucket.Object{}, s.explain(err)
	}
	size, err := io.Copy(struct{ io.Writer }{writer}, content)
	if err == nil {
		err = s.check(ctx, key, only)
	}
	if err != nil {
		abandon() // or Close would store what has come so far
	}
	if err = cmp.Or(err, writer.Close()); err != nil {
		return bucket.Object{}, s.explainChange(ctx, err, only)
	}
	return bucket.Object{Key: key, Size: size, Version: written()}, nil
}

func (s *store) Delete(ctx context.Context, key string, only bucket.Condition) error {
	err := s.check(ctx, key, only)
	if err == nil && only.Absent {
		return fs.ErrNotExist
	} else if err == nil {
		err = s.blobs.DeleteWithOptions(ctx, s.location.Prefix()+key, &blob.DeleteOptions{BeforeDelete: func(driver as) error {
			s.beforeDelete(driver, only)
			return nil
		}})
	}
	return s.explainChange(ctx, err, only)
}
