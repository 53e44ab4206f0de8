package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/splice"
	"github.com/sbx/sbx/sandbox"
)

const (
	agentLabel = "agent"
	// touchEvery keeps a disk write out of all but a few commands.
	touchEvery    = time.Minute
	longestNotice = time.Minute
)

// prepareUse finds the request's sandbox, marks it as used, and stores the
// secrets among the variables. It returns the variables that may go inside.
func (d *daemon) prepareUse(r *http.Request, variables []string, strict bool, report func(sandbox.Progress)) (*entry, []string, error) {
	e, err := d.readyToStart(r.Context(), r.PathValue("name"), report)
	if err != nil {
		return nil, nil, err
	}
	env, err := splitEnv(e.plan, variables)
	if err != nil {
		return nil, nil, err
	}
	if strict {
		statuses, err := d.credentialStatus(e.plan, e.id, env.secrets)
		if err = cmp.Or(err, requireCredentials(e.plan, statuses, false)); err != nil {
			return nil, nil, err
		}
	}
	now := time.Now()
	e.mu.Lock()
	due := !now.Truncate(touchEvery).Equal(e.record.LastUsedAt.Truncate(touchEvery))
	e.record.LastUsedAt = now
	e.mu.Unlock()
	if due {
		if err := d.store.TouchSandbox(r.Context(), e.id, now); err != nil {
			d.log.Warn("cannot record a sandbox's use", "sandbox", e.name, "error", err)
		}
	}
	return e, env.plain, d.keepSecrets(r.Context(), e, env, report)
}

func (d *daemon) startProcess(r *http.Request, request api.ProcessRequest) (started api.Process, err error) {
	ctx := r.Context()
	e, env, err := d.prepareUse(r, request.Env, request.Strict, func(notice sandbox.Progress) { started.Notices = append(started.Notices, notice) })
	if err != nil {
		return started, err
	}
	d.shells.note(e.id, callerVariables(r), request.Agent)
	d.ensureBaseline(ctx, e)
	if request.Remember {
		if err := checkRememberable(ctx, e); err != nil {
			return started, err
		}
		if request.Command, err = rememberArguments(e.snapshot()); err != nil {
			return started, err
		}
	}
	process := sandbox.Process{
		Command: request.Command, Env: env, User: request.User, Dir: request.Dir, Stdin: request.Stdin, Background: request.Background,
		Terminal: request.TTY, Rows: request.Size.Rows, Columns: request.Size.Columns,
		Supervised: request.Agent, Timeout: request.Timeout,
	}
	if request.Agent {
		process.Command, process.Label = e.snapshot().Config.AgentCommand(request.TTY, request.Command), agentLabel
	}
	if len(process.Command) == 0 {
		return started, refuse(api.CodeInvalid, "name one after --, or set sandbox.entrypoint in the kit", "there is no command to run")
	}
	if err := d.admitProcess(ctx, e, request, &process); err != nil {
		return started, err
	} else if err := d.meetHalt(ctx, e, request, &started); err != nil {
		return started, err
	}
	if request.Agent && request.TTY {
		id, notices, err := agentToResume(ctx, e, request, env)
		if err != nil {
			return started, err
		}
		started.ID, started.Notices = id, append(started.Notices, notices...)
	}
	if started.Resumed = started.ID != ""; !started.Resumed {
		if request.Agent && !request.Remember {
			if err := d.beginRun(ctx, e, request.Conversation); err != nil {
				return started, err
			}
		}
		started.ID, err = e.box.StartProcess(ctx, process)
		if d.auditProcess(ctx, e, request, process, err); err != nil {
			return started, err
		}
	}
	if request.Agent && !request.TTY {
		if err := d.tether(ctx, e, started.ID); err != nil {
			return started, err
		}
	}
	started.SandboxID, started.OpensPages = e.id, keyOf(ctx) == "" && d.mayOpenPages(e)
	started.Notices = append(started.Notices, d.startupNotices(ctx, e, 0)...)
	return started, nil
}

// needsNewProcess is false for a credential, which applies at once, and for
// the variables that describe every terminal.
func needsNewProcess(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	return !sandbox.IsPlaceholder(value) && name != "TERM" && name != "COLORTERM"
}

func (d *daemon) notices(r *http.Request) ([]sandbox.Progress, error) {
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0s"))
	if err != nil || wait < 0 || wait > longestNotice {
		return nil, refuse(api.CodeInvalid, "", "wait must be a duration of at most %s", longestNotice)
	}
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return d.startupNotices(r.Context(), e, wait), nil
}

func (d *daemon) startupNotices(ctx context.Context, e *entry, wait time.Duration) []sandbox.Progress {
	failures, err := e.box.StartupFailures(ctx, wait)
	if err != nil {
		d.log.Warn("cannot ask about startup commands", "sandbox", e.name, "error", err)
	}
	notices := append([]sandbox.Progress{}, e.box.Notices()...)
	notices = append(notices, e.box.ServiceExits(ctx)...)
	for _, failure := range failures {
		notices = append(notices, sandbox.Progress{Kind: sandbox.ProgressWarning, Text: failure.Error() + "\n" + failure.Hint()})
	}
	return notices
}

// attach joins the client to a process. The frames pass through unread.
func (d *daemon) attach(w http.ResponseWriter, r *http.Request) {
	defer d.holds.take(r.PathValue("id"))()
	e, err := d.sandboxes.ready(r.Context(), r.PathValue("name"))
	if err != nil {
		writeError(w, err)
		return
	}
	process, err := e.box.Attach(r.Context(), r.PathValue("id"))
	if d.lifetime.Err() != nil {
		panic(http.ErrAbortHandler) // the client waits for the next daemon
	}
	if err != nil {
		writeError(w, fmt.Errorf("sandbox %s: %w", e.name, err))
		return
	}
	defer process.Close()
	e.sessions.Add(1)
	defer e.sessions.Add(-1)
	err = d.switchToStream(w, func(client io.Writer, fromClient io.Reader) {
		ended := make(chan struct{}, 2)
		pipe := func(to io.Writer, from io.Reader) {
			_ = splice.Copy(to, from) // either side resumes from its own offsets
			ended <- struct{}{}
		}
		go pipe(process, fromClient)
		go pipe(client, process)
		<-ended
	})
	if err != nil {
		writeError(w, err)
	}
}

// switchToStream gives use the client's connection, which ends with use or with
// the daemon. After an error, the request can still be answered.
func (d *daemon) switchToStream(w http.ResponseWriter, use func(client io.Writer, fromClient io.Reader)) error {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(d.lifetime, func() { _ = client.Close() })()
	header := w.Header().Clone()
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", api.StreamProtocol)
	if (&http.Response{StatusCode: http.StatusSwitchingProtocols, ProtoMajor: 1, ProtoMinor: 1, Header: header}).Write(client) == nil {
		var fromClient io.Reader = buffered
		if socket, ok := client.(syscall.Conn); ok {
			fromClient = struct {
				io.Reader
				syscall.Conn
			}{buffered, socket}
		}
		use(client, fromClient)
	}
	return nil
}
