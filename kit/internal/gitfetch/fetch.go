package gitfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/cache"
	"github.com/sbx/sbx/kit/internal/transfer"
)

// Repository is where commits come from.
type Repository struct {
	Reference Reference
	// Transport carries HTTP and HTTPS. It may be nil.
	Transport http.RoundTripper
	Cache     cache.Shelf
	Offline   bool
	Observer  transfer.Observer
}

// session is one conversation with git-upload-pack.
type session interface {
	AdvertisedReferencesContext(context.Context) (*packp.AdvRefs, error)
	UploadPack(context.Context, *packp.UploadPackRequest) (*packp.UploadPackResponse, error)
	io.Closer
}

// converse connects, reads the list of refs, and passes both to use.
func (r *Repository) converse(ctx context.Context, use func(session, *packp.AdvRefs) error) error {
	if r.Offline && !r.Reference.IsLocal() {
		return transfer.ErrOffline
	}
	err := r.Observer.Retry(ctx, func() error {
		if strings.HasPrefix(r.Reference.address.Scheme, "http") {
			return r.overHTTP(ctx, use)
		}
		return r.overPipes(ctx, use)
	})
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return hint.With(fmt.Errorf("%w: the repository is empty", transfer.ErrNotFound), "commit the kit and push it")
	}
	return err
}

// Resolve returns the commit that the reference names now.
func (r *Repository) Resolve(ctx context.Context) (commit string, err error) {
	if r.Reference.IsPinned() {
		return r.Reference.Ref, nil
	}
	err = r.converse(ctx, func(_ session, refs *packp.AdvRefs) (err error) {
		commit, err = findRef(refs, r.Reference.Ref)
		return err
	})
	return commit, err
}

// findRef prefers a tag to a branch of the same name, as git does.
func findRef(refs *packp.AdvRefs, ref string) (string, error) {
	if ref == "" || ref == "HEAD" {
		if refs.Head == nil {
			return "", hint.With(fmt.Errorf("%w: the repository has no default branch", transfer.ErrNotFound), "name a branch with #ref=BRANCH")
		}
		return refs.Head.String(), nil
	}
	for _, name := range []string{ref, "refs/" + ref, "refs/tags/" + ref, "refs/heads/" + ref} {
		for _, known := range []map[string]plumbing.Hash{refs.Peeled, refs.References} {
			if hash, ok := known[name]; ok {
				return hash.String(), nil
			}
		}
	}
	return "", hint.With(fmt.Errorf("%w: the repository has no branch or tag %.100q", transfer.ErrNotFound, ref),
		"check ref; a commit needs all 40 digits")
}

// fetch returns a pack that holds commit, if the server has it.
func (r *Repository) fetch(ctx context.Context, commit plumbing.Hash) (pack *packfile.Packfile, err error) {
	err = r.converse(ctx, func(s session, refs *packp.AdvRefs) error {
		request, err := requestFor(refs, commit)
		if err != nil {
			return err
		}
		response, err := s.UploadPack(ctx, request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Close() }()
		var from io.Reader = response
		if request.Capabilities.Supports(capability.Sideband64k) {
			from = sideband.NewDemuxer(sideband.Sideband64k, response)
		} else if request.Capabilities.Supports(capability.Sideband) {
			from = sideband.NewDemuxer(sideband.Sideband, response)
		}
		pack, err = readPack(ctx, r.Observer.Count(from, 0, 0))
		return err
	})
	if err != nil && strings.Contains(err.Error(), "not our ref") {
		return nil, noCommit(commit) // The protocol has only this text for it.
	}
	return pack, err
}

func noCommit(commit plumbing.Hash) error {
	return hint.With(fmt.Errorf("%w: the repository has no commit %s", transfer.ErrNotFound, commit), "check ref, and that the commit was pushed")
}

// requestFor asks for the commit alone where the server allows that, and
// otherwise for the history of every branch and tag.
func requestFor(refs *packp.AdvRefs, commit plumbing.Hash) (*packp.UploadPackRequest, error) {
	offers := refs.Capabilities.Supports
	request := packp.NewUploadPackRequestFromCapabilities(refs.Capabilities)
	var tips []plumbing.Hash
	for name, hash := range refs.References {
		if hash == commit || refs.Peeled[name] == commit {
			request.Wants = []plumbing.Hash{hash}
		}
		if strings.HasPrefix(name, "refs/heads/") || strings.HasPrefix(name, "refs/tags/") {
			tips = append(tips, hash)
		}
	}
	if (refs.Head != nil && *refs.Head == commit) || (len(request.Wants) == 0 && offers(capability.AllowReachableSHA1InWant)) {
		request.Wants = []plumbing.Hash{commit}
	}
	switch {
	case len(request.Wants) == 0 && tips == nil:
		return nil, noCommit(commit)
	case len(request.Wants) == 0:
		plumbing.HashesSort(tips)
		request.Wants = slices.Compact(tips)
	case offers(capability.Shallow):
		request.Depth = packp.DepthCommits(1)
		return request, request.Capabilities.Set(capability.Shallow)
	}
	return request, nil
}
