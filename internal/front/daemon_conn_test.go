package front

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sbx/sbx/internal/api"
)

// hungUp is a daemon that reads no more, and whose answer is yet to be read.
type hungUp struct{ net.Conn }

func (hungUp) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestRefusalOfAnUnreadBodyArrives(t *testing.T) {
	near, far := net.Pipe()
	defer far.Close()
	time.AfterFunc(50*time.Millisecond, func() {
		fmt.Fprintf(far, "HTTP/1.1 403 Forbidden\r\n%s: ci\r\nContent-Length: 2\r\n\r\nno", api.KeyHeader)
	})
	s := &server{Config: Config{Connect: func(context.Context) (net.Conn, error) { return hungUp{near}, nil }}}
	answer, ctx := httptest.NewRecorder(), context.WithValue(t.Context(), keyInContext{}, "ci")
	s.newProxy().ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodPut, api.UploadsPath, strings.NewReader("archive")))
	if answer.Code != http.StatusForbidden || answer.Body.String() != "no" {
		t.Errorf("got %d %s", answer.Code, answer.Body)
	}
}
