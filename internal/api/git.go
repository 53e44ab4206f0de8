package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// CodeUnfetched refuses a removal that would destroy work in a sandbox's clone.
const CodeUnfetched Code = "unfetched_work"

// Unfetched names, a line each, the work that exists only in a sandbox's clone.
// A clone that cannot be examined is one such line. Without a clone there is none.
func (c *Client) Unfetched(ctx context.Context, name string) ([]string, error) {
	return call[[]string](ctx, c, http.MethodGet, sandboxPath(name)+"/git/unfetched", nil)
}

// RemoveWithWork is [Client.Remove] without force, for a user who has agreed
// to lose what [Client.Unfetched] names.
func (c *Client) RemoveWithWork(ctx context.Context, name string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodDelete, sandboxPath(name)+"?unfetched=discard", nil)
}

// UploadPack connects a [stream.Session] to git-upload-pack in a sandbox's
// clone. The version is git's GIT_PROTOCOL. Call [Client.LeaveGit] afterwards.
func (c *Client) UploadPack(ctx context.Context, name, version string) (io.ReadWriteCloser, error) {
	return c.upgrade(ctx, sandboxPath(name)+"/git/upload-pack?"+url.Values{"protocol": {version}}.Encode())
}

// Diff is like [Client.UploadPack], for what changed in the first workspace
// since base, or else since the sandbox was created.
func (c *Client) Diff(ctx context.Context, name, format, base string, paths []string) (io.ReadWriteCloser, error) {
	return c.upgrade(ctx, sandboxPath(name)+"/git/diff?"+url.Values{"format": {format}, "base": {base}, "path": paths}.Encode())
}

// LeaveGit returns once a sandbox that was started only to run git has stopped again.
func (c *Client) LeaveGit(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodPost, sandboxPath(name)+"/git/leave", nil, nil)
}
