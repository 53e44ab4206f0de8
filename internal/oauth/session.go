package oauth

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/policy"
)

// Session is one sandbox's use of one service's sign-in. It holds no state.
type Session struct {
	Broker             *Broker
	Store              Store
	SandboxID, Service string
	Config             *kit.OAuth
	// Transport carries the host's refreshes, under the sandbox's policy.
	Transport http.RoundTripper
	// Attended is asked once for each new login. It reports whether the user
	// has just been shown a sign-in page for this sandbox.
	Attended func() bool
	Log      *slog.Logger

	clock func() time.Time
}

func (s *Session) now() time.Time {
	if s.clock != nil {
		return s.clock()
	}
	return time.Now()
}

// Stored returns the login as it is, or nil.
func (s *Session) Stored() (*Login, error) {
	_, login, err := s.find()
	return login, err
}

// Current returns the login, refreshed if it was about to expire, or nil. After
// a failed refresh it is the old one, which the service is left to judge.
func (s *Session) Current(ctx context.Context) (*Login, error) {
	login, err := s.Stored()
	// The transport asks for credentials too, in the middle of a refresh.
	if login == nil || login.Refresh == "" || !login.expiring(s.now()) || ctx.Value(refreshKey{}) != nil {
		return login, err
	}
	login, reply, err := s.renew(ctx, nil)
	switch {
	case login == nil:
		return nil, err
	case err != nil:
		s.Log.Warn("cannot refresh a login", "service", s.Service, "error", err)
	case reply.status/100 != 2:
		s.Log.Warn("the issuer refused to refresh a login", "service", s.Service, "status", reply.status)
	}
	return login, nil
}

// IsTokenHost reports whether the target is where the kit's tokens are issued.
func (s *Session) IsTokenHost(target policy.Target) bool {
	pattern, err := policy.ParsePattern(s.Config.TokenHost)
	return err == nil && pattern.Match(target)
}

// IsTokenPath accepts every spelling that a lenient server might.
func (s *Session) IsTokenPath(requested string) bool {
	return foldPath(requested) == foldPath(s.Config.TokenPath)
}

func foldPath(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		text = plain
	}
	segments := strings.Split(strings.ReplaceAll(strings.ToLower(text), `\`, "/"), "/")
	for i := range segments {
		segments[i], _, _ = strings.Cut(segments[i], ";")
	}
	return strings.TrimSuffix(path.Clean("/"+strings.Join(segments, "/")), ".json")
}

// issued keeps a login from a kit that only shares its service's name.
func (s *Session) issued(login *Login) bool {
	endpoint, err := url.Parse(login.Endpoint)
	if err != nil {
		return false
	}
	target, err := policy.ParseTarget("https://"+endpoint.Host, 0)
	return err == nil && s.IsTokenHost(target) && s.IsTokenPath(endpoint.Path)
}

// Exchange makes a sandbox's request to the token endpoint. The response holds
// sentinels, and the tokens are stored before it is returned.
func (s *Session) Exchange(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	body, err := readBounded(request.Body)
	if err != nil {
		return nil, failf("the request to the token endpoint %v", err)
	}
	asked, refreshes := clientOf(s.Config, request, body)
	var reply *answer
	if refreshes {
		_, reply, err = s.renew(request.Context(), &asked)
	} else {
		reply, err = s.signIn(request, body, asked, next)
	}
	if err != nil {
		s.Log.Warn("a token request failed", "service", s.Service, "error", err)
		return nil, err
	}
	return reply.response(request), nil
}

func (s *Session) signIn(request *http.Request, body []byte, asked client, next http.RoundTripper) (*answer, error) {
	out := request.Clone(request.Context())
	out.Body, out.ContentLength, out.TransferEncoding = nil, int64(len(body)), nil
	if len(body) > 0 {
		out.Body = io.NopCloser(bytes.NewReader(body))
	}
	// Tokens are found only in a whole, ordinary response.
	for _, name := range []string{"Range", "Upgrade", "Connection"} {
		out.Header.Del(name)
	}
	response, err := next.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	blank := Login{ID: rand.Text(), Endpoint: "https://" + request.URL.Host + s.Config.TokenPath, Client: asked}
	reply, login, err := readAnswer(s.Config, response, blank, s.now())
	if login == nil {
		return reply, err
	}
	return reply, s.keep(request.Context(), login)
}
