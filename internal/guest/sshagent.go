//go:build linux

package guest

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/network"
	"github.com/sbx/sbx/internal/guest/protocol"
)

// offerSSHAgent returns a function that opens the agent's socket for the first
// process whose variables name it. The daemon decides on each request.
func offerSSHAgent() func(environment []string) {
	listen := sync.OnceFunc(func() {
		_ = os.MkdirAll(filepath.Dir(protocol.SSHAgentSocket), 0o755)
		_ = os.Remove(protocol.SSHAgentSocket) // an earlier boot's
		listener, err := net.Listen("unix", protocol.SSHAgentSocket)
		if err == nil {
			go network.Accept(listener, relaySSHAgent)
			err = os.Chmod(protocol.SSHAgentSocket, 0o666)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, "sbx-guest: offer the SSH agent:", err)
		}
	})
	return func(environment []string) {
		if slices.Contains(environment, "SSH_AUTH_SOCK="+protocol.SSHAgentSocket) {
			listen()
		}
	}
}

func relaySSHAgent(client duplex.Socket) {
	defer client.Close()
	for {
		request, err := protocol.ReadSSHAgentMessage(client)
		if err != nil || protocol.WriteSSHAgentMessage(client, askSSHAgent(request)) != nil {
			return
		}
	}
}

func askSSHAgent(request []byte) []byte {
	failure := []byte(protocol.SSHAgentFailure)
	conn, err := net.Dial("tcp", "127.0.0.1:"+protocol.ProxyPort)
	if err != nil {
		return failure
	}
	defer conn.Close()
	// If this fails, so does the read. HTTP/1.0 by hand keeps net/http out of the guest.
	_, _ = fmt.Fprintf(conn, "POST http://%s%s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", protocol.GatewayHost, protocol.SSHAgentPath, len(request), request)
	answer, _ := io.ReadAll(io.LimitReader(conn, 2*protocol.MaxSSHAgentMessage))
	head, body, _ := bytes.Cut(answer, []byte("\r\n\r\n"))
	if status := bytes.Fields(head); len(status) < 2 || string(status[1]) != "200" || len(body) == 0 {
		return failure
	}
	return body
}
