//go:build linux

package guest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// OpenPage asks the host to show a page in the user's browser. It is what the
// guest does under the name of a browser, such as xdg-open.
func OpenPage(arguments []string) error {
	if len(arguments) != 1 {
		return errors.New("give one URL, to be opened in the browser of this sandbox's host")
	}
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", protocol.ProxyPort))
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	// HTTP/1.0 by hand, since net/http would double the guest's size.
	if _, err := fmt.Fprintf(conn, "POST http://%s%s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s",
		protocol.GatewayHost, protocol.OpenPagePath, len(arguments[0]), arguments[0]); err != nil {
		return err
	}
	answer, err := io.ReadAll(io.LimitReader(conn, 64<<10))
	head, body, _ := strings.Cut(string(answer), "\r\n\r\n")
	if status := strings.Fields(head); len(status) < 2 || status[1] != "200" {
		return errors.Join(err, fmt.Errorf("%s\nOpen it yourself: %s", strings.TrimSpace(body), arguments[0]))
	}
	return nil
}
