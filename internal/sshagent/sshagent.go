// Package sshagent lets a sandbox use the keys in the user's SSH agent, and
// nothing else of that agent.
package sshagent

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// The requests that change nothing in an agent (draft-miller-ssh-agent, section 6.1).
const (
	requestIdentities = 11
	requestSignature  = 13
)

// patience leaves time to touch a hardware key or confirm a prompt.
const patience = 2 * time.Minute

// ErrRefused is for a request that would add, remove or lock keys, or load a provider.
var ErrRefused = errors.New("a sandbox may only list the SSH agent's keys and ask for signatures")

// Signs reports whether a request asks for a signature.
func Signs(request []byte) bool { return len(request) > 0 && request[0] == requestSignature }

// Ask passes one message to the agent at socket, on a connection of its own,
// and returns the answer.
func Ask(ctx context.Context, socket string, request []byte) ([]byte, error) {
	if lists := len(request) == 1 && request[0] == requestIdentities; !lists && !Signs(request) || len(request) > protocol.MaxSSHAgentMessage {
		return nil, ErrRefused
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := protocol.WriteSSHAgentMessage(conn, request); err != nil {
		return nil, err
	}
	return protocol.ReadSSHAgentMessage(conn)
}
