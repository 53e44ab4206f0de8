package kit

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit/internal/cache"
	"github.com/sbx/sbx/kit/internal/gitfetch"
	"github.com/sbx/sbx/kit/internal/registry"
	"github.com/sbx/sbx/kit/internal/transfer"
	"github.com/sbx/sbx/spec"
)

// ErrOffline is wrapped by the error for what [Remote.Offline] prevents.
var ErrOffline = transfer.ErrOffline

// Remote says how to reach registries and git servers. The zero value uses the
// default transport and the user's own logins, and caches nothing.
type Remote struct {
	// CacheDir is a folder for the cache alone, made when needed. Any number of
	// processes may share it, and it may be deleted at any time.
	CacheDir string
	// Offline uses no network, so only pinned references in the cache load.
	Offline bool
	// Transport carries every request to a registry or to git over HTTPS.
	Transport http.RoundTripper
	// RegistryLogin is asked before Docker's credential store and helpers, once
	// a registry wants a login. Host may have a port; Docker Hub is "docker.io".
	RegistryLogin func(ctx context.Context, host string) (username, password string, ok bool, err error)
	// Progress is called often, on the caller's goroutine.
	Progress func(Progress)
}

// Progress is a report on one fetch or push.
type Progress struct {
	// Reference holds no credentials.
	Reference string
	// Done and Total count bytes. Total is 0 while it is unknown.
	Done, Total int64
	// Retrying is a failure that is about to be tried again.
	Retrying error
	// Finished marks the last report, whether or not the transfer succeeded.
	Finished bool
}

// ResolveReference returns what [Origin.Pinned] would be if a git or registry
// reference were loaded now, and downloads no kit. A pinned one needs no network.
func ResolveReference(ctx context.Context, reference string, remote Remote) (pinned string, err error) {
	if isGit(reference) {
		parsed, err := parseGit(reference)
		if err != nil {
			return "", err
		}
		repository, e := remote.git(parsed)
		defer e.finish()
		if parsed.Ref, err = repository.Resolve(ctx); err != nil {
			return "", e.failed("look up", err)
		}
		return parsed.String(), nil
	}
	parsed, err := parseOCI(reference)
	if err != nil {
		return "", err
	}
	repository, e := remote.registry(parsed)
	defer e.finish()
	digest, err := repository.Resolve(ctx)
	if err != nil {
		return "", e.failed("look up", err)
	}
	return parsed.At(digest).String(), nil
}

func (r Remote) git(reference gitfetch.Reference) (*gitfetch.Repository, *exchange) {
	e := r.newExchange(OriginGit, reference.Location(), reference.String(), reference.IsPinned())
	return &gitfetch.Repository{Reference: reference, Transport: r.Transport, Cache: e.shelf, Offline: r.Offline, Observer: e.observer()}, e
}

func (r Remote) registry(reference registry.Reference) (*registry.Repository, *exchange) {
	e := r.newExchange(OriginOCI, reference.Location(), reference.String(), reference.Digest != "")
	return &registry.Repository{
		Reference: reference, Transport: r.Transport, Login: r.RegistryLogin, Cache: e.shelf, Offline: r.Offline, Observer: e.observer(),
	}, e
}

// exchange is the user's view of the work on one reference.
type exchange struct {
	remote Remote
	shelf  cache.Shelf
	label  string
	pinned bool
	// last is the latest report, or nil if none awaits its end.
	last *Progress
}

func (r Remote) newExchange(kind, location, label string, pinned bool) *exchange {
	return &exchange{remote: r, shelf: cache.Open(r.CacheDir, kind, location), label: label, pinned: pinned}
}

func (e *exchange) observer() transfer.Observer {
	return transfer.Observer{
		Moved:    func(done, total int64) { e.report(Progress{Done: done, Total: total}) },
		Retrying: func(cause error) { e.report(Progress{Retrying: cause}) },
	}
}

func (e *exchange) report(progress Progress) {
	if progress.Reference = e.label; e.remote.Progress != nil && !e.remote.Offline {
		e.last = &progress
		e.remote.Progress(progress)
	}
}

func (e *exchange) finish() {
	if e.last != nil {
		e.report(Progress{Done: e.last.Done, Total: e.last.Total, Finished: true})
		e.last = nil
	}
}

// remember notes what a tag or branch gave, only to advise an offline user.
func (e *exchange) remember(pinned string) {
	if !e.pinned {
		_ = e.shelf.Put(e.lastEntry(), fmt.Appendf(nil, "%s\n", pinned))
	}
}

func (e *exchange) lastEntry() string { return fmt.Sprintf("last-%x", sha256.Sum256([]byte(e.label))) }

// failed names the reference, and gives err a next step if it has none.
func (e *exchange) failed(verb string, err error) error {
	var problems spec.Problems
	if err == nil || errors.As(err, &problems) {
		return err
	}
	err = fmt.Errorf("%s %s: %w", verb, e.label, err)
	switch {
	case hint.Of(err) != "" || errors.Is(err, context.Canceled):
		return err
	case !errors.Is(err, ErrOffline) && e.pinned && verb == "fetch":
		return hint.With(err, "check your network and the settings for a company proxy; a copy in the cache loads with --offline")
	case !errors.Is(err, ErrOffline):
		return hint.With(err, "check the address, your network, and the settings for a company proxy and its certificates")
	case verb != "fetch":
		return hint.With(err, "try again without --offline")
	case e.pinned:
		return hint.With(fmt.Errorf("%w, and the cache holds no whole copy", err), "load it once without --offline")
	}
	const maxReferenceBytes = 4096
	err = fmt.Errorf("%w, and a tag or branch may have moved", err)
	if last, ok := e.shelf.Get(e.lastEntry(), maxReferenceBytes, func(line []byte) bool { return len(line) > 0 && line[len(line)-1] == '\n' }); ok {
		return hint.With(err, "leave out --offline, or name what it last gave: %s", shellWord(string(last[:len(last)-1])))
	}
	return hint.With(err, "leave out --offline, or name a cached kit by its digest or its commit")
}
