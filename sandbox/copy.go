package sandbox

import (
	"context"
	"io"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// Copied says what [Sandbox.CopyIn] brought.
type Copied = filecopy.Summary

// CopyIn unpacks a tar archive, whose first entry holds all the others, and gives
// its files to the agent. That entry becomes path; or, if path is a folder, name
// in it, or its contents where name is empty. A stopped sandbox stays stopped.
func (s *Sandbox) CopyIn(ctx context.Context, path, name string, archive io.Reader) (copied Copied, err error) {
	err = s.visit(ctx, func(guest *client.Client) error {
		copied, err = guest.CopyIn(ctx, protocol.CopyIn{
			Path: path, Name: name, UID: s.config.Owner.UID, GID: s.config.Owner.GID, User: s.config.Accounts.RunAs, Quota: s.config.quota(),
		}, archive)
		return err
	})
	return copied, err
}

func (c Config) quota() protocol.Quota {
	if c.QuotaBytes == 0 {
		return protocol.Quota{}
	}
	return protocol.Quota{Folder: c.Workspace(), Bytes: c.QuotaBytes}
}

// Measure says what a folder holds, and whether that has changed.
type Measure = protocol.Measure

// Measure looks at a folder of a running sandbox, or returns [ErrStopped].
func (s *Sandbox) Measure(ctx context.Context, folder string) (Measure, error) {
	guest, _ := s.link.current()
	if guest == nil {
		return Measure{}, ErrStopped
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return guest.Measure(ctx, folder)
}

// CopyOut gives use a tar archive of path, or with follow of what a link there
// leads to. The archive is untrusted. A stopped sandbox stays stopped.
func (s *Sandbox) CopyOut(ctx context.Context, path string, follow bool, use func(archive io.Reader) error) error {
	return s.visit(ctx, func(guest *client.Client) error {
		return guest.CopyOut(ctx, protocol.CopyOut{Path: path, Follow: follow}, use)
	})
}
