//go:build linux

package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// askHost posts size bytes to one of the daemon's routes for sandboxes, and
// returns its answer. A refusal is the error's text.
func askHost(route string, body io.Reader, size int64, patience time.Duration) (string, error) {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", protocol.ProxyPort))
	if err != nil {
		return "", fmt.Errorf("reach the sbx daemon: %w", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	return post(conn.(*net.TCPConn), route, body, size)
}

func post(conn *net.TCPConn, route string, body io.Reader, size int64) (string, error) {
	// HTTP/1.0 by hand, since net/http would double the guest's size.
	if _, err := fmt.Fprintf(conn, "POST http://%s%s HTTP/1.0\r\nContent-Length: %d\r\n\r\n", protocol.GatewayHost, route, size); err != nil {
		return "", err
	}
	go func() { // a refusal comes before the body has gone
		if _, err := io.CopyN(conn, body, size); err != nil {
			_ = conn.CloseWrite()
		}
	}()
	answer, err := io.ReadAll(io.LimitReader(conn, 64<<10))
	head, text, _ := strings.Cut(string(answer), "\r\n\r\n")
	switch text = strings.TrimSpace(text); {
	case text == "" && head == "":
		return "", cmp.Or(err, errors.New("the sbx daemon did not answer; on the host, check: sbx daemon status"))
	case !strings.HasPrefix(head[min(len(head), len("HTTP/1.x ")):], "200"):
		status, _, _ := strings.Cut(head, "\r\n")
		return "", errors.New(cmp.Or(text, "the sbx daemon answered: "+status))
	}
	return text, nil
}
