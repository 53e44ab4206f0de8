package gitfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/kit/internal/transfer"
)

const maxRefListBytes = 64 << 20

// overHTTP asks git's credential helpers only once the server wants a login.
func (r *Repository) overHTTP(ctx context.Context, use func(session, *packp.AdvRefs) error) error {
	login := r.Reference.login
	var auth transport.AuthMethod
	if password, _ := login.Password(); login != nil {
		auth = &githttp.BasicAuth{Username: login.Username(), Password: password}
	}
	err := r.tryHTTP(ctx, auth, use)
	if _, given := login.Password(); !given && errors.Is(err, transport.ErrAuthenticationRequired) {
		if stored := r.askHelpers(ctx); stored != nil {
			err = r.tryHTTP(ctx, stored, use)
		}
	}
	switch host := r.Reference.address.Host; {
	case errors.Is(err, transport.ErrAuthenticationRequired), errors.Is(err, transport.ErrAuthorizationFailed):
		return hint.With(fmt.Errorf("%s wants a login that may read the repository", host),
			"check the address, and store a login in a git credential helper: git ls-remote %s must work without asking", r.Reference.address.String())
	case errors.Is(err, transport.ErrRepositoryNotFound):
		return hint.With(fmt.Errorf("%w: %s has no such repository", transfer.ErrNotFound, host), "check the address, and that your login may read it")
	}
	return err
}

func (r *Repository) tryHTTP(ctx context.Context, auth transport.AuthMethod, use func(session, *packp.AdvRefs) error) error {
	endpoint, err := transport.NewEndpoint(r.Reference.address.String())
	if err != nil {
		return err
	}
	client := githttp.NewClient(&http.Client{Transport: guardedTransport{transfer.Watched(r.Transport)}})
	s, err := client.NewUploadPackSession(endpoint, auth)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	refs, err := s.AdvertisedReferencesContext(ctx)
	if err == nil {
		err = use(s, refs)
	}
	var unexpected *plumbing.UnexpectedError
	if errors.As(err, &unexpected) {
		err = unexpected.Err
	}
	var status *githttp.Err
	if errors.As(err, &status) && transfer.TransientStatus(status.StatusCode()) {
		return transfer.Transient(err)
	}
	return err
}

// guardedTransport bounds the replies that go-git reads whole, and lets no
// redirect lead to plain HTTP.
type guardedTransport struct{ base http.RoundTripper }

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !transfer.IsLoopback(request.URL.Hostname()) {
		return nil, errors.New("the server redirects to plain HTTP")
	}
	response, err := t.base.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	listsRefs := request.Method == http.MethodGet
	if listsRefs && response.StatusCode == http.StatusOK && !strings.HasPrefix(response.Header.Get("Content-Type"), "application/x-git-") {
		_ = response.Body.Close()
		return nil, hint.With(errors.New("the answer is not that of a git server"), "use the address that git clone takes, not that of a web page")
	}
	if listsRefs || response.StatusCode != http.StatusOK {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, maxRefListBytes), response.Body}
	}
	return response, nil
}

// askHelpers returns nil if git is absent or knows no login. It never prompts.
func (r *Repository) askHelpers(ctx context.Context) *githttp.BasicAuth {
	ctx, cancel := context.WithTimeout(ctx, transfer.Patience)
	defer cancel()
	address := r.Reference.address
	address.User = r.Reference.login
	command := safegit.Command(ctx, "credential", "fill")
	command.Stdin = strings.NewReader("url=" + address.String() + "\n\n")
	output, err := command.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	var auth githttp.BasicAuth
	for line := range strings.SplitSeq(string(output), "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "username":
			auth.Username = value
		case "password":
			auth.Password = value
		}
	}
	return &auth
}
