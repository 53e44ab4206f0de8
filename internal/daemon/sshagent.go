package daemon

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/sshagent"
)

// noteSSHAgent follows the user from one login session's agent to the next.
func (d *daemon) noteSSHAgent(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if socket, err := url.QueryUnescape(r.Header.Get(api.SSHAgentHeader)); err == nil && filepath.IsAbs(socket) {
			d.callersSSHAgent.Store(socket)
		}
		next.ServeHTTP(w, r)
	})
}

func (d *daemon) forwardsSSHAgent(e *entry) bool {
	return !e.hidden && setting(d, (*settings.Settings).Bool, settings.SSHAgentForwardingEnabled)
}

// offerSSHAgent adds to a new process's variables.
func (d *daemon) offerSSHAgent(e *entry, variables map[string]string) {
	if d.forwardsSSHAgent(e) {
		variables["SSH_AUTH_SOCK"] = protocol.SSHAgentSocket
	}
}

// serveSSHAgent reads the setting for each request, so turning it off acts at once.
func (d *daemon) serveSSHAgent(e *entry) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !d.forwardsSSHAgent(e) {
			http.Error(w, "the setting "+settings.SSHAgentForwardingEnabled+" is false", http.StatusForbidden)
			return
		}
		request, err := io.ReadAll(io.LimitReader(r.Body, protocol.MaxSSHAgentMessage+1))
		if err != nil {
			http.Error(w, "the request is incomplete", http.StatusBadRequest)
			return
		}
		callers, _ := d.callersSSHAgent.Load().(string)
		socket := cmp.Or(setting(d, (*settings.Settings).String, settings.SSHAgentSocketPath), callers)
		switch answer, err := sshagent.Ask(r.Context(), socket, request); {
		case errors.Is(err, sshagent.ErrRefused):
			http.Error(w, err.Error(), http.StatusForbidden)
		case err != nil:
			d.log.Warn("cannot reach the SSH agent; run sbx from a shell that has SSH_AUTH_SOCK, or set "+settings.SSHAgentSocketPath, "sandbox", e.name, "error", err)
			http.Error(w, "the host's SSH agent does not answer", http.StatusBadGateway)
		default:
			if sshagent.Signs(request) {
				d.log.Info("the SSH agent was asked for a signature", "sandbox", e.name)
			}
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(answer) // the sandbox has left
		}
	}
}
