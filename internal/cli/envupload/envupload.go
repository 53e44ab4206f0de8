// Package envupload streams a manifest's entries and buckets to the daemon.
package envupload

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/bucket"
	"github.com/sbx/sbx/internal/bucketmount"
	"github.com/sbx/sbx/internal/envfile"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/manifest"
	"github.com/sbx/sbx/sandbox"
)

const (
	atOnce       = 4
	dropPatience = 10 * time.Second
)

// Describe puts a manifest in a request, without its content.
func Describe(m envfile.Manifest, request *api.CreateRequest) {
	for _, entry := range m.Entries {
		request.Entries = append(request.Entries, api.Entry{Path: entry.Path, User: entry.Owner, Group: entry.Group, Mode: uint32(entry.Mode)})
	}
	for _, mount := range m.Mounts {
		request.Buckets = append(request.Buckets, api.NewBucket{Bucket: api.Bucket(mount)})
	}
	request.Accounts.RunAs = m.RunAs
	for _, user := range m.Users {
		request.Accounts.Users = append(request.Accounts.Users, protocol.Account{Name: user.Name, ID: user.UID, Groups: user.Groups})
	}
	for _, group := range m.Groups {
		request.Accounts.Groups = append(request.Accounts.Groups, protocol.Account{Name: group.Name, ID: group.GID})
	}
}

// Sender uploads one manifest.
type Sender struct {
	Daemon     *api.Client
	OpenBucket func(ctx context.Context, location string) (*bucket.Bucket, error)
	// Pin returns a repository's commit, or "".
	Pin        func(envfile.Entry) string
	TempFolder string

	report func(sandbox.Progress)
	sent   atomic.Int64
	mu     sync.Mutex
	ids    []string
}

// Send fills in what [Describe] left out, and returns each entry's commit. Unless
// a sandbox is then made, the caller must call [Sender.Drop].
func (s *Sender) Send(ctx context.Context, m envfile.Manifest, request *api.CreateRequest, report func(sandbox.Progress)) ([]string, error) {
	s.report = report
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, mount := range m.Mounts {
		group.Go(func() error {
			if err := s.sendBucket(ctx, &request.Buckets[i]); err != nil {
				return fmt.Errorf("the mount at %s: %w", mount.Path, err)
			}
			return nil
		})
	}
	commits := make([]string, len(m.Entries))
	for i, entry := range m.Entries {
		group.Go(func() (err error) {
			request.Entries[i].Upload, err = s.upload(ctx, func(ctx context.Context, w io.Writer) (err error) {
				commits[i], err = manifest.Pack(ctx, entry, manifest.Options{TempFolder: s.TempFolder, Commit: s.Pin(entry)}, w)
				return err
			})
			return err
		})
	}
	return commits, group.Wait()
}

// SendOne uploads what pack writes, and returns its ID. [Sender.Drop] covers it too.
func (s *Sender) SendOne(ctx context.Context, report func(sandbox.Progress), pack func(context.Context, io.Writer) error) (string, error) {
	s.report = report
	s.sent.Store(0)
	return s.upload(ctx, pack)
}

func (s *Sender) sendBucket(ctx context.Context, mount *api.NewBucket) error {
	b, err := s.OpenBucket(ctx, mount.Source)
	if err != nil {
		return err
	}
	defer b.Close()
	mount.Upload, err = s.upload(ctx, func(ctx context.Context, w io.Writer) (err error) {
		mount.Baseline, err = bucketmount.Download(ctx, b, w, func(_, _ int64) {})
		return err
	})
	return err
}

// upload fails with the error of the side that failed first.
func (s *Sender) upload(ctx context.Context, pack func(context.Context, io.Writer) error) (id string, err error) {
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	archive, packed := io.Pipe()
	var packing sync.WaitGroup
	packing.Go(func() {
		err := pack(ctx, counted{packed, s})
		if err != nil {
			fail(err)
		}
		_ = packed.CloseWithError(err)
	})
	// Breaking the archive ends the request. Cancelling that could lose the ID of a complete upload.
	requestCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() {
		_ = packed.CloseWithError(context.Cause(ctx))
		time.AfterFunc(dropPatience, abandon)
	})()
	upload, err := s.Daemon.Upload(requestCtx, archive)
	if err != nil {
		fail(err)
	} else {
		s.mu.Lock()
		s.ids = append(s.ids, upload.ID)
		s.mu.Unlock()
	}
	_ = archive.Close()
	packing.Wait()
	return upload.ID, context.Cause(ctx)
}

type counted struct {
	io.Writer
	sender *Sender
}

func (c counted) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.sender.report(sandbox.Progress{Kind: sandbox.ProgressTransfer, Done: c.sender.sent.Add(int64(n))})
	return n, err
}

// Drop deletes the uploads, also after a signal. Any that it misses expire.
func (s *Sender) Drop(ctx context.Context, daemon *api.Client) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropPatience)
	defer cancel()
	for _, id := range s.ids {
		_ = daemon.DropUpload(ctx, id)
	}
}
