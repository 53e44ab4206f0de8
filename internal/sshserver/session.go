package sshserver

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/api"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/stream"
)

// exitCannotRun is ssh's own code for a failure that is not the command's.
const exitCannotRun = 255

// session is one channel of RFC 4254 section 6.
type session struct {
	*hangUp
	channel ssh.Channel
	process api.ProcessRequest
	resize  chan stream.Size
	// unread says that the client's own output has closed, as by `| head`.
	unread atomic.Bool
}

// Write takes the process's standard output.
func (s *session) Write(data []byte) (int, error) {
	if s.unread.Load() {
		return 0, io.ErrClosedPipe
	}
	return s.channel.Write(data)
}

func serveSession(ctx context.Context, opening ssh.NewChannel, run Run) {
	channel, requests, err := opening.Accept()
	if err != nil {
		return
	}
	s := &session{hangUp: newHangUp(ctx), channel: channel, process: api.ProcessRequest{Stdin: true}, resize: make(chan stream.Size, 1)}
	defer s.cancel()
	var running sync.WaitGroup
	for request := range requests {
		begun := s.process.Command != nil
		_ = request.Reply(s.apply(request.Type, request.Payload), nil) // a client that has left ends the loop
		if process := s.process; !begun && process.Command != nil {
			running.Go(func() { s.follow(run, process) })
		}
	}
	s.begin()
	running.Wait()
}

// apply grants only what it names, which leaves out agent and X11 forwarding.
func (s *session) apply(kind string, payload []byte) (granted bool) {
	var one struct{ Text string }
	hasText := ssh.Unmarshal(payload, &one) == nil
	switch {
	case kind == "window-change":
		return s.changeWindow(payload)
	case kind == "signal" && hasText:
		s.signal(one.Text)
	case kind == "eow@openssh.com":
		s.unread.Store(true)
	case s.process.Command != nil:
		return false
	case kind == "pty-req":
		return s.takeTerminal(payload)
	case kind == "env":
		// SendEnv may name secrets, and locales that the image lacks.
		var variable struct{ Name, Value string }
		if ssh.Unmarshal(payload, &variable) != nil || variable.Name != "COLORTERM" {
			return false
		}
		s.process.Env = append(s.process.Env, variable.Name+"="+variable.Value)
	case kind == "shell":
		// Not a login shell, whose profile would replace the image's PATH.
		s.process.Command = []string{"/bin/sh", "-c", `exec "$SHELL"`}
		if !s.process.TTY {
			s.process.Dir = protocol.AgentHome
		}
	case kind == "exec" && hasText:
		// Editors put their servers at relative paths, and mean the home directory.
		s.process.Command, s.process.Dir = []string{"/bin/sh", "-c", `exec "$SHELL" -c "$1"`, "sh", one.Text}, protocol.AgentHome
	case kind == "subsystem" && one.Text == "sftp":
		s.process.Command, s.process.Dir, s.process.TTY = []string{protocol.BinaryPath, protocol.Tool, protocol.ToolSFTP}, protocol.AgentHome, false
	default:
		return false
	}
	return true
}

func (s *session) takeTerminal(payload []byte) bool {
	var terminal struct {
		Kind                         string
		Columns, Rows, Width, Height uint32
		Modes                        string
	}
	if ssh.Unmarshal(payload, &terminal) != nil {
		return false
	}
	s.process.TTY, s.process.Size = true, size(terminal.Rows, terminal.Columns)
	// Images describe only the common terminals, and by default a process is told of one.
	if kind := terminal.Kind; kind == "dumb" || kind == "vt100" || strings.HasPrefix(kind, "screen") || strings.HasPrefix(kind, "tmux") {
		s.process.Env = append(s.process.Env, "TERM="+kind)
	}
	return true
}

func (s *session) changeWindow(payload []byte) bool {
	var window struct{ Columns, Rows, Width, Height uint32 }
	if ssh.Unmarshal(payload, &window) != nil {
		return false
	}
	select {
	case <-s.resize: // only the latest counts
	default:
	}
	s.resize <- size(window.Rows, window.Columns)
	return true
}

func size(rows, columns uint32) stream.Size {
	return stream.Size{Rows: uint16(min(rows, math.MaxUint16)), Columns: uint16(min(columns, math.MaxUint16))}
}

// follow ignores failed writes, which mean that the client has left.
func (s *session) follow(run Run, process api.ProcessRequest) {
	code, err := run(s.ctx, process, stream.Session{Stdin: s.channel, Stdout: s, Stderr: s.channel.Stderr(), Resize: s.resize, Signals: s.signals})
	if err != nil {
		code = exitCannotRun
		_, _ = fmt.Fprintf(s.channel.Stderr(), "sbx: %s\r\n", plaintext.Line(err.Error()))
	}
	_ = s.channel.CloseWrite()
	_, _ = s.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Code uint32 }{uint32(code)}))
	_ = s.channel.Close()
}
