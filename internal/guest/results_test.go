//go:build linux

package guest

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestPostTellsWhatTheHostSaid(t *testing.T) {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/refuse":
			http.Error(w, "too large", http.StatusForbidden)
		case "/mute":
			w.WriteHeader(http.StatusBadGateway)
		case "/drop":
			panic(http.ErrAbortHandler)
		default:
			body, err := io.ReadAll(r.Body)
			fmt.Fprintln(w, string(body), err)
		}
	}))
	defer host.Close()
	for _, test := range []struct {
		route, body string
		size        int64
		want        string
	}{
		{"/echo", "text", 4, "text <nil>"},
		{"/echo", "text that has grown", 4, "text <nil>"},
		{"/echo", "te", 4, "te unexpected EOF"},
		{"/refuse", strings.Repeat("x", 4<<20), 4 << 20, "error: too large"},
		{"/mute", "", 0, "error: the sbx daemon answered: HTTP/1.0 502 Bad Gateway"},
		{"/drop", "", 0, "error: the sbx daemon did not answer"},
	} {
		conn, err := net.DialTCP("tcp", nil, host.Listener.Addr().(*net.TCPAddr))
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		got, err := post(conn, test.route, strings.NewReader(test.body), test.size)
		if _ = conn.Close(); err != nil {
			got = "error: " + err.Error()
		}
		if !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", test.route, got, test.want)
		}
	}
}

func TestResultsRefuseBadArgumentsBeforeAskingTheHost(t *testing.T) {
	folder := t.TempDir()
	if err := syscall.Mkfifo(folder+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	for want, err := range map[string]error{
		"usage: sbx-publish":       Publish(nil),
		"usage: sbx-checkpoint":    Checkpoint([]string{"a", "b"}),
		"pack a folder first":      Publish([]string{folder}),
		"pipe is not a plain file": Publish([]string{folder + "/pipe"}),
		"no such file":             Publish([]string{folder + "/missing"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
