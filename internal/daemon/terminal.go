package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/coder/websocket"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/stream"
)

const (
	maxTerminalMessage = 1 << 20
	// maxCloseReason is the protocol's.
	maxCloseReason = 123
)

// terminal runs a shell for a browser, which can speak no other stream. The shell ends with its connection.
func (d *daemon) terminal(w http.ResponseWriter, r *http.Request) {
	rows, badRows := strconv.ParseUint(cmp.Or(r.URL.Query().Get("rows"), "24"), 10, 16)
	columns, badColumns := strconv.ParseUint(cmp.Or(r.URL.Query().Get("columns"), "80"), 10, 16)
	if badRows != nil || badColumns != nil || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		writeError(w, refuse(api.CodeInvalid, "", "this route is a WebSocket, and its rows and columns are numbers below 65536"))
		return
	}
	// `sbx serve` has checked the Origin, and has changed the Host that this would compare it with.
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{api.TerminalProtocol}, InsecureSkipVerify: true})
	if err != nil {
		return
	}
	socket.SetReadLimit(maxTerminalMessage)
	// A browser shows nothing of a refused handshake, so every failure is a reason for closing.
	code, err := d.runShell(r, socket, stream.Size{Rows: uint16(rows), Columns: uint16(columns)})
	status, reason := websocket.StatusNormalClosure, fmt.Sprintf("the shell ended with exit code %d", code)
	if err != nil {
		status, reason = websocket.StatusInternalError, err.Error()
	}
	_ = socket.Close(status, strings.ToValidUTF8(reason[:min(len(reason), maxCloseReason)], "")) // the browser may have left
}

func (d *daemon) runShell(r *http.Request, socket *websocket.Conn, size stream.Size) (code int, err error) {
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	keys, typed := io.Pipe()
	defer keys.Close()
	resize := make(chan stream.Size, 1)
	go func() {
		defer hangUp()
		readTerminal(ctx, socket, typed, resize)
	}()
	return d.runAttached(ctx, r, api.ProcessRequest{
		Command: []string{"sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"},
		Env:     []string{"TERM=xterm-256color"}, TTY: true, Stdin: true, Size: size,
	}, stream.Session{Stdin: keys, Stdout: screen{ctx, socket}, Size: size, Resize: resize})
}

func readTerminal(ctx context.Context, socket *websocket.Conn, typed io.Writer, resize chan<- stream.Size) {
	for {
		// A read that is cancelled would drop the connection before its reason is sent.
		kind, data, err := socket.Read(context.WithoutCancel(ctx))
		var size stream.Size
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			_, _ = typed.Write(data) // the shell may have ended
		case json.Unmarshal(data, &size) == nil:
			select {
			case resize <- size:
			case <-ctx.Done():
			}
		}
	}
}

type screen struct {
	ctx    context.Context //nolint:containedctx // Write takes none
	socket *websocket.Conn
}

func (s screen) Write(data []byte) (int, error) {
	return len(data), s.socket.Write(s.ctx, websocket.MessageBinary, data)
}
