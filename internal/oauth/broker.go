package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/sbx/sbx/secret"
)

const (
	refreshTimeout = 30 * time.Second
	// freshFor is how long a refresh answers every request for another.
	freshFor = 30 * time.Second
	// retryAfter is how long a failed refresh stands for the next ones.
	retryAfter = 5 * time.Second
)

// Store is the part of [secret.Store] that holds logins.
type Store interface {
	Get(secret.Key) (string, error)
	Set(secret.Key, string) error
	Delete(secret.Key) error
}

// Broker makes the sessions of a service take turns. Its zero value is ready.
type Broker struct {
	services sync.Map // of *service, by name
}

// service is what the sessions of one service share. The turn guards the rest.
type service struct {
	turn chan struct{}
	// unsaved holds refreshed logins that the store refused. The stored refresh
	// token is spent by then, so these are the only good ones.
	unsaved map[secret.Key]*Login
	// told holds the sandboxes that know of the last refresh.
	told   map[string]bool
	failed *failedRefresh
}

type failedRefresh struct {
	token, sandboxID string
	at               time.Time
	// Either the issuer refused, or one sandbox could not reach it.
	refusal *answer
	err     error
}

func (s *Session) takeTurn(ctx context.Context) (*service, func(), error) {
	found, _ := s.Broker.services.LoadOrStore(s.Service, &service{turn: make(chan struct{}, 1), unsaved: map[secret.Key]*Login{}, told: map[string]bool{}})
	shared := found.(*service)
	select {
	case shared.turn <- struct{}{}:
		return shared, func() { <-shared.turn }, nil
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
}

func (s *Session) key(scope string) secret.Key {
	return secret.Key{Scope: scope, Service: s.Service, Kind: secret.KindLogin}
}

// read returns nil if nothing is stored under the key.
func (s *Session) read(key secret.Key) (*Login, error) {
	stored, err := s.Store.Get(key)
	if errors.Is(err, secret.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, failf("the host cannot read the %s login", s.Service).because(err)
	}
	return decodeLogin(s.Service, stored)
}

func (s *Session) write(key secret.Key, login *Login) error {
	data, err := json.Marshal(login)
	if err == nil {
		err = s.Store.Set(key, string(data))
	}
	if err != nil {
		return failf("the host cannot store the %s login", s.Service).because(err)
	}
	return nil
}

// find returns the sandbox's own login, else the global one, else nil.
func (s *Session) find() (secret.Key, *Login, error) {
	for _, key := range []secret.Key{s.key(s.SandboxID), s.key("")} {
		if login, err := s.read(key); err != nil || login != nil && s.issued(login) {
			return key, login, err
		}
	}
	return secret.Key{}, nil, nil
}

// keep stores a new login. Any sandbox can sign in to a stranger's account, so
// one replaces the login of all others only when the user had a hand in it.
func (s *Session) keep(ctx context.Context, login *Login) error {
	_, release, err := s.takeTurn(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	defer release()
	global, err := s.read(s.key(""))
	vacant, attended := global == nil && err == nil, s.Attended()
	if !vacant && (!attended || global != nil && !s.issued(global)) {
		return s.write(s.key(s.SandboxID), login)
	}
	if err := s.write(s.key(""), login); err != nil {
		return err
	}
	if err := s.Store.Delete(s.key(s.SandboxID)); err != nil && !errors.Is(err, secret.ErrNotFound) {
		return failf("the host cannot remove the sandbox's earlier %s login", s.Service).because(err)
	}
	return nil
}

// renew refreshes the login, unless another caller has. asked is nil when the
// host wants the refresh. The login is nil only if there is none to use.
func (s *Session) renew(ctx context.Context, asked *client) (*Login, *answer, error) {
	shared, release, err := s.takeTurn(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	key, login, err := s.find()
	if login == nil {
		return nil, refusal("nobody is signed in to " + s.Service), err
	}
	if unsaved := shared.unsaved[key]; unsaved != nil && unsaved.ID == login.ID {
		if err := s.write(key, unsaved); err != nil {
			return nil, nil, err
		}
		login = unsaved
	}
	delete(shared.unsaved, key)

	now := s.now()
	news := login.Refreshed && (!shared.told[s.SandboxID] || now.Sub(login.IssuedAt) < freshFor)
	if !login.expiring(now) && (asked == nil || news) {
		shared.told[s.SandboxID] = shared.told[s.SandboxID] || asked != nil
		return login, recall(s.Config, login, now), nil
	}
	if login.Refresh == "" {
		return login, refusal("the " + s.Service + " login has no refresh token"), nil
	}
	if f := shared.failed; f != nil && f.token == login.Refresh && now.Sub(f.at) < retryAfter && (f.refusal != nil || f.sandboxID == s.SandboxID) {
		return login, f.refusal, f.err
	}
	reply, next, err := s.refresh(ctx, *login, asked)
	if next == nil {
		shared.failed = &failedRefresh{login.Refresh, s.SandboxID, s.now(), reply, err}
		return login, reply, err
	}
	shared.told = map[string]bool{s.SandboxID: asked != nil}
	if current, err := s.read(key); err == nil && (current == nil || current.ID != login.ID) {
		return nil, refusal("the " + s.Service + " login was removed"), nil
	}
	if err := s.write(key, next); err != nil {
		shared.unsaved[key] = next
		return nil, nil, err
	}
	return next, reply, nil
}

type refreshKey struct{}

// refresh outlasts its caller: the token is spent once the issuer has seen it.
func (s *Session) refresh(ctx context.Context, login Login, asked *client) (*answer, *Login, error) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), refreshKey{}, true), refreshTimeout)
	defer cancel()
	if asked != nil {
		login.Client = login.Client.following(*asked)
	}
	login.Refreshed = true
	request, err := login.Client.refreshRequest(ctx, &login)
	if err != nil {
		return nil, nil, failf("the %s login has an unusable token endpoint; sign in again", s.Service)
	}
	response, err := s.Transport.RoundTrip(request)
	if err != nil {
		hide := newHider([][2]string{{login.Access, marker}, {login.Refresh, marker}})
		return nil, nil, failf("the host cannot refresh the %s login: %s", s.Service, hide(err.Error()))
	}
	return readAnswer(s.Config, response, login, s.now())
}

// refusal tells a client to sign in again (RFC 6749 section 5.2).
func refusal(reason string) *answer {
	body, contentType := message{fields: map[string]any{"error": "invalid_grant", "error_description": "sbx: " + reason + "; sign in again"}}.encode()
	return &answer{http.StatusBadRequest, http.Header{"Content-Type": {contentType}}, body}
}
