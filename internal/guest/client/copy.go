package client

import (
	"context"
	"io"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// CopyIn sends an archive for the guest to unpack.
func (c *Client) CopyIn(ctx context.Context, request protocol.CopyIn, archive io.Reader) (filecopy.Summary, error) {
	return c.sendArchive(ctx, protocol.CallCopyIn, request, archive)
}

// Place is [Client.CopyIn] for the first files of a sandbox.
func (c *Client) Place(ctx context.Context, request protocol.Place, archive io.Reader) (filecopy.Summary, error) {
	return c.sendArchive(ctx, protocol.CallPlace, request, archive)
}

// Measure describes what a folder holds. A missing one is empty.
func (c *Client) Measure(ctx context.Context, folder string) (protocol.Measure, error) {
	return call[protocol.Measure](ctx, c, protocol.CallMeasure, folder)
}

func (c *Client) sendArchive(ctx context.Context, name string, request any, archive io.Reader) (summary filecopy.Summary, err error) {
	err = c.transfer(ctx, name, request, func(conn duplex.Conn) error {
		// A guest that fails stops reading, and an archive that ends early makes it fail. Its reply says why.
		_, _ = filecopy.Pour(conn, archive)
		_ = conn.CloseWrite()
		summary, err = readReply[filecopy.Summary](conn)
		return err
	})
	return summary, err
}

// CopyOut gives use an archive of the guest's making. A missing source wraps [io/fs.ErrNotExist].
func (c *Client) CopyOut(ctx context.Context, request protocol.CopyOut, use func(archive io.Reader) error) error {
	return c.transfer(ctx, protocol.CallCopyOut, request, func(conn duplex.Conn) error {
		if _, err := readReply[nothing](conn); err != nil {
			return err
		}
		return use(conn)
	})
}

// transfer runs work on a connection whose calls return when ctx ends.
func (c *Client) transfer(ctx context.Context, name string, request any, work func(duplex.Conn) error) error {
	conn := c.openLane(ctx, name, request)
	if conn == nil {
		channel, err := await(ctx, func() (ssh.Channel, error) { return c.open(name, request) }, func(late ssh.Channel) { _ = late.Close() })
		if err != nil {
			return err
		}
		conn = newForward(channel)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err := work(conn)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
