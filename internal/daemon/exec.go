package daemon

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/stream"
)

// execute attaches in the place of a client that speaks only JSON.
func (d *daemon) execute(r *http.Request, request api.ExecRequest) (api.ExecResult, error) {
	if len(request.Command) == 0 {
		return api.ExecResult{}, refuse(api.CodeInvalid, `write it as ["sh", "-c", "..."]`, "command: it is required")
	}
	started, err := d.startProcess(r, api.ProcessRequest{
		Command: request.Command, Env: request.Env, User: request.User, Dir: request.Dir, Timeout: request.Timeout, Stdin: true,
	})
	if err != nil {
		return api.ExecResult{}, err
	}
	e, err := d.sandboxes.ready(r.Context(), started.SandboxID)
	if err != nil {
		return api.ExecResult{}, err
	}
	e.sessions.Add(1)
	defer e.sessions.Add(-1)
	// Nobody else knows of the process, so it ends with its client.
	kill := make(chan string, 1)
	defer context.AfterFunc(r.Context(), func() { kill <- "KILL" })()
	var stdout, stderr cappedText
	code, err := stream.Session{
		Dial:  func(ctx context.Context) (io.ReadWriteCloser, error) { return e.box.Attach(ctx, started.ID) },
		Stdin: strings.NewReader(request.Stdin), Stdout: &stdout, Stderr: &stderr, Signals: kill,
	}.Run(d.lifetime)
	return api.ExecResult{ExitCode: code, Stdout: string(stdout.kept), Stderr: string(stderr.kept), Truncated: stdout.cut || stderr.cut}, err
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
