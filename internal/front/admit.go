package front

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/console"
	"github.com/sbx/sbx/internal/settings"
)

// refusal is the front's own answer in place of the daemon's.
type refusal struct {
	status     int
	body       api.Error
	retryAfter time.Duration
}

func refuse(status int, code api.Code, next, format string, args ...any) *refusal {
	return &refusal{status: status, body: api.Error{Code: code, Message: fmt.Sprintf(format, args...), Next: next}}
}

func (r *refusal) after(wait time.Duration) *refusal {
	r.retryAfter = wait
	return r
}

func (r *refusal) write(w http.ResponseWriter) {
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(r.retryAfter.Seconds()))))
	}
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sbx"`)
	}
	api.WriteRefusal(w, r.status, &r.body)
}

// unreadable keeps the cause, which describes this machine, from a stranger.
func unreadable(what, command string) *refusal {
	return refuse(http.StatusServiceUnavailable, api.CodeUnavailable, "its owner finds the cause with: "+command, "the server cannot read its %s", what)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	why := s.serve(w, r)
	if why == nil {
		return
	}
	if r.ContentLength != 0 { // wait for no body
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	}
	why.write(w)
}

func (s *server) serve(w http.ResponseWriter, r *http.Request) *refusal {
	if why := s.checkSite(w, r); why != nil {
		return why
	}
	if isPreflight(r) { // which never has a key
		answerPreflight(w, r)
		return nil
	}
	if why := checkHeader(r); why != nil {
		return why
	}
	limits, err := s.settings.Current()
	if err != nil {
		return unreadable("settings", "sbx settings ls")
	}
	if console.Serves(r.URL.Path) {
		return s.serveConsole(w, r, limits)
	}
	key, why := s.authenticate(r, limits)
	if why != nil {
		return why
	}
	defer key.open.Add(-1)
	if why := key.begin(limits); why != nil {
		return why
	}
	if theirs := r.Header.Get(api.VersionHeader); theirs != "" && theirs != api.Version {
		return refuse(http.StatusConflict, api.CodeVersion, "upgrade the older of the two", "the server speaks API version %s, and this client %.20q", api.Version, theirs)
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), keyInContext{}, key.name))
	defer cancel()
	defer context.AfterFunc(key.valid, func() {
		cancel()
		_ = ctx.Value(connInContext{}).(net.Conn).Close() // its reader may have stalled
	})()
	r = r.WithContext(ctx)
	if why := s.limitBody(w, r, limits); why != nil {
		return why
	}
	s.daemon.ServeHTTP(w, r)
	return nil
}

// authenticate counts only failures, so a stranger at the same address locks nobody out.
func (s *server) authenticate(r *http.Request, limits *settings.Settings) (*holder, *refusal) {
	keys, err := s.keys.list()
	if err != nil {
		return nil, unreadable("keys", "sbx api-key ls")
	}
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	problem := "the request has no API key"
	for _, secret := range []string{r.Header.Get("X-Api-Key"), strings.TrimSpace(bearer), takeSocketKey(r)} {
		if secret == "" {
			continue
		}
		if key, ok := apikey.Find(keys, secret); ok {
			return s.keys.holderOf(key), nil
		}
		problem = "the API key is wrong, or has been removed"
	}
	if why := s.logins.count(r.RemoteAddr, limits); why != nil {
		return nil, why
	}
	return nil, refuse(http.StatusUnauthorized, api.CodeUnauthorized, "send one from `sbx api-key create NAME` as Authorization: Bearer KEY, or as x-api-key", "%s", problem)
}
