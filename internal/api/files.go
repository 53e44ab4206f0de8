package api

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/sbx/sbx/internal/filecopy"
	"github.com/sbx/sbx/sandbox"
)

// ArchiveType is the content type of a copy, whose size has no limit.
const ArchiveType = "application/x-tar"

// inLargeChunks works because the transport lets a bufio.Reader choose their size.
func inLargeChunks(body io.Reader) io.Reader {
	return bufio.NewReaderSize(struct{ io.Reader }{body}, filecopy.BufferSize)
}

// CopyIn sends a tar archive; see [sandbox.Sandbox.CopyIn].
func (c *Client) CopyIn(ctx context.Context, name, path, as string, archive io.Reader) (copied sandbox.Copied, err error) {
	query := url.Values{"path": {path}, "name": {as}}
	response, err := c.send(ctx, http.MethodPut, sandboxPath(name)+"/files?"+query.Encode(), inLargeChunks(archive), http.Header{"Content-Type": {ArchiveType}})
	if err != nil {
		return copied, err
	}
	defer response.Body.Close()
	return copied, c.disconnected(ctx, json.NewDecoder(response.Body).Decode(&copied))
}

// CopyOut returns a tar archive of the sandbox's making, for [filecopy.Unpack].
// It ends once a sandbox that was stopped has stopped again.
func (c *Client) CopyOut(ctx context.Context, name, path string, follow bool) (io.ReadCloser, error) {
	return c.public.CopyOut(ctx, name, path, follow)
}
