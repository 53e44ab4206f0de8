package daemon

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/stream"
)

// execute attaches in the place of a client that speaks only JSON.
func (d *daemon) execute(r *http.Request, request api.ExecRequest) (api.ExecResult, error) {
	if len(request.Command) == 0 {
		return api.ExecResult{}, refuse(api.CodeInvalid, `write it as ["sh", "-c", "..."]`, "command: it is required")
	}
	process := api.ProcessRequest{
		Command: request.Command, Env: request.Env, User: request.User, Dir: request.Dir, Timeout: request.Timeout, Stdin: true,
	}
	// Nobody else knows of the process, so it ends with its client.
	kill := make(chan string, 1)
	defer context.AfterFunc(r.Context(), func() { kill <- "KILL" })()
	var stdout, stderr cappedText
	code, err := d.runAttached(d.lifetime, r, process, stream.Session{Stdin: strings.NewReader(request.Stdin), Stdout: &stdout, Stderr: &stderr, Signals: kill})
	return api.ExecResult{ExitCode: code, Stdout: string(stdout.kept), Stderr: string(stderr.kept), Truncated: stdout.cut || stderr.cut}, err
}

// runAttached starts the request's process, and gives it the session's streams
// until it or ctx ends. A process that loses them is stopped.
func (d *daemon) runAttached(ctx context.Context, r *http.Request, request api.ProcessRequest, session stream.Session) (code int, err error) {
	started, err := d.startProcess(r, request)
	if err != nil {
		return 0, err
	}
	e, err := d.sandboxes.ready(r.Context(), started.SandboxID)
	if err != nil {
		return 0, err
	}
	e.sessions.Add(1)
	defer e.sessions.Add(-1)
	session.Dial = func(ctx context.Context) (io.ReadWriteCloser, error) { return e.box.Attach(ctx, started.ID) }
	if code, err = session.Run(ctx); err != nil {
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = e.box.StopProcess(ending, started.ID) // its sandbox may have stopped
	}
	return code, err
}

type cappedText struct {
	kept []byte
	cut  bool
}

func (c *cappedText) Write(p []byte) (int, error) {
	room := min(len(p), api.MaxExecOutput-len(c.kept))
	c.kept, c.cut = append(c.kept, p[:room]...), c.cut || room < len(p)
	return len(p), nil
}
