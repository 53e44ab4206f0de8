package client

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// WriteFiles writes files in order, and stops at the first that fails.
func (c *Client) WriteFiles(ctx context.Context, files []protocol.File) error {
	_, err := exchange(ctx, c, protocol.CallWriteFiles, len(files), func(channel io.ReadWriter) (nothing, error) {
		// A guest that fails stops reading, and its reply says why.
		_ = sendFiles(bufio.NewWriterSize(channel, 32<<10), files)
		return readReply[nothing](channel)
	})
	return err
}

func sendFiles(w *bufio.Writer, files []protocol.File) error {
	for _, file := range files {
		if err := protocol.WriteMessage(w, protocol.FileHeader{File: file, Size: int64(len(file.Content))}); err != nil {
			return err
		}
		if _, err := w.Write(file.Content); err != nil {
			return err
		}
	}
	return w.Flush()
}

// ReadFile reads a regular file, as root. A file of more than limit bytes is
// an error, and a missing one wraps [io/fs.ErrNotExist].
func (c *Client) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	request := protocol.ReadRequest{Path: path, Limit: limit}
	return exchange(ctx, c, protocol.CallReadFile, request, func(channel io.ReadWriter) ([]byte, error) {
		size, err := readReply[int64](channel)
		if err != nil {
			return nil, err
		}
		if size < 0 || size > limit {
			return nil, fmt.Errorf("read %s: the sandbox offers %d bytes, and the limit is %d", path, size, limit)
		}
		content, err := io.ReadAll(io.LimitReader(channel, size))
		if err != nil || int64(len(content)) < size {
			return nil, disconnected(io.ErrUnexpectedEOF)
		}
		return content, nil
	})
}

// Folder describes a folder, for comparison with [protocol.ReadFolder]. A
// missing one wraps [io/fs.ErrNotExist].
func (c *Client) Folder(ctx context.Context, path string) (protocol.Folder, error) {
	folder, err := call[protocol.Folder](ctx, c, protocol.CallFolder, path)
	folder.Names = folder.Names[:min(len(folder.Names), protocol.MaxFolderNames)]
	return folder, err
}
