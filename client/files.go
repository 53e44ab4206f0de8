package client

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// CopyIn unpacks a tar archive whose first entry holds all the others. That
// entry becomes the absolute path or, if that is a folder, gives it its contents.
func (c *Client) CopyIn(ctx context.Context, sandbox, path string, archive io.Reader) error {
	return c.act(ctx, http.MethodPut, sandboxPath(sandbox)+"/files?path="+url.QueryEscape(path), archive)
}

// CopyOut returns a tar archive of an absolute path or, with follow, of what a
// link there leads to. The sandbox makes it, so trust none of its names or links.
func (c *Client) CopyOut(ctx context.Context, sandbox, path string, follow bool) (io.ReadCloser, error) {
	return c.open(ctx, sandboxPath(sandbox)+"/files?"+url.Values{"path": {path}, "follow": {strconv.FormatBool(follow)}}.Encode())
}

// WriteFile puts one file at an absolute path.
func (c *Client) WriteFile(ctx context.Context, sandbox, path string, content []byte) error {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := writer.WriteHeader(&tar.Header{Name: "file", Mode: 0o644, Size: int64(len(content)), ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := writer.Write(content)
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return c.CopyIn(ctx, sandbox, path, &archive)
}

// OpenFile reads one file at an absolute path. The sandbox decides how long it is.
func (c *Client) OpenFile(ctx context.Context, sandbox, path string) (io.ReadCloser, error) {
	archive, err := c.CopyOut(ctx, sandbox, path, true)
	if err != nil {
		return nil, err
	}
	reader := tar.NewReader(archive)
	header, err := reader.Next()
	if err == nil && header.Typeflag != tar.TypeReg {
		err = errors.New("it is not a file")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read %s in sandbox %s: %w", path, sandbox, err), archive.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{reader, archive}, nil
}
