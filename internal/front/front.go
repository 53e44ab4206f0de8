// Package front is `sbx serve`: it offers the daemon's API over TCP to those
// who hold a key. It decides who gets in and how often. What a key may do is for
// the daemon to decide.
package front

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/apikey"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/home"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/upstream"
)

const checkEvery, daemonRetry = 200 * time.Millisecond, 5 * time.Second

// Config says where to listen, and for whom.
type Config struct {
	Home home.Home
	// Host is an address or a name. Port 0 means any free one.
	Host string
	Port int
	// CertFile and KeyFile, if set, are PEM files for TLS.
	CertFile, KeyFile string
	// AllowHosts and AllowOrigins add to what a request's Host and Origin may be.
	AllowHosts, AllowOrigins []string
	// ExtraKey, unless empty, is the value of [apikey.Variable].
	ExtraKey string
	// Pass, if set, makes this the server of `sbx console`, which takes no other key.
	Pass *Pass

	// Caller and Proxy stand in for the environment of every client.
	Caller api.Caller
	Proxy  upstream.Variables
	// Connect reaches the daemon, and starts it if need be.
	Connect func(context.Context) (net.Conn, error)
	// Ready is given the URL once requests are answered.
	Ready func(url string)
	// Warn is given a line for the owner.
	Warn func(format string, args ...any)

	// patience is how long a request may stall; 0 means the default.
	patience time.Duration
}

type server struct {
	Config
	settings *settings.Watcher
	keys     keyring
	logins   failedLogins
	tls      *tls.Config
	daemon   *httputil.ReverseProxy
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	s, err := newServer(config)
	if err != nil {
		return err
	}
	listener, claim, err := s.listen(ctx)
	if err != nil {
		return err
	}
	defer claim.Release()
	defer listener.Close()
	if err := s.wakeDaemon(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	web := &http.Server{
		Handler: s, ReadHeaderTimeout: s.patience, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: withConn, ConnState: noteState,
		ErrorLog: log.New(warnings(s.Warn), "", 0),
	}
	defer web.Close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(s.accepting(listener)) }()
	go s.keepDaemon(ctx)
	s.announce(listener.Addr().(*net.TCPAddr))
	for ticks := time.Tick(checkEvery); !claim.Lost(); s.keys.endRemoved() {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-ticks:
		}
	}
	return hint.With(fmt.Errorf("%s was emptied, so nothing would keep sandboxes from this port", s.Home.APIPortsFolder()), "run `sbx serve` again")
}

func newServer(config Config) (s *server, err error) {
	s = &server{Config: config, settings: settings.NewWatcher(config.Home.SettingsFile())}
	s.keys.store, s.daemon = apikey.NewStore(config.Home.APIKeysFile()), s.newProxy()
	if s.patience == 0 {
		s.patience = 10 * time.Second
	}
	if s.Pass != nil {
		s.keys.store, s.ExtraKey = nil, s.Pass.key
	}
	if s.ExtraKey != "" {
		key, err := apikey.FromVariable(s.ExtraKey)
		if err != nil {
			return nil, err
		}
		s.keys.extra = []apikey.Key{key}
	}
	if keys, err := s.keys.list(); err != nil {
		return nil, err
	} else if len(keys) == 0 {
		return nil, hint.With(errors.New("the API needs a key, and there is none"), "make one with `sbx api-key create NAME`, or set %s", apikey.Variable)
	}
	if _, err := s.settings.Current(); err != nil {
		return nil, err
	}
	if err := s.checkAllowed(); err != nil {
		return nil, err
	}
	if s.tls, err = loadTLS(s.CertFile, s.KeyFile); err != nil {
		return nil, err
	}
	return s, s.Home.Ensure()
}

func (s *server) announce(address *net.TCPAddr) {
	scheme := "https"
	if s.tls == nil {
		if scheme = "http"; !address.IP.IsLoopback() {
			s.Warn("%s is open to other machines without TLS, so keys and files travel in clear; add --tls-cert and --tls-key", s.Host)
		}
	}
	s.Ready(scheme + "://" + net.JoinHostPort(s.Host, fmt.Sprint(address.Port)))
}

func (s *server) wakeDaemon(ctx context.Context) error {
	conn, err := s.Connect(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}

// keepDaemon is for schedules and sandboxes, which need the daemon though no request comes.
func (s *server) keepDaemon(ctx context.Context) {
	for pause := checkEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = checkEvery
		if err := s.wakeDaemon(ctx); err != nil && ctx.Err() == nil {
			s.Warn("%v; %s", err, hint.Of(err))
			pause = daemonRetry
		}
	}
}

type warnings func(format string, args ...any)

func (warn warnings) Write(line []byte) (int, error) {
	warn("%s", line[:len(line)-1])
	return len(line), nil
}
