//go:build linux

// Package guest is the program that runs as PID 1 in a sandbox. It holds no
// secret and decides nothing. [Main] is its entry; a [Server] answers the daemon.
package guest

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/duplex"
	"github.com/sbx/sbx/internal/guest/process"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/guest/setup"
)

// Options describe the sandbox that a [Server] runs in.
type Options struct {
	// Root is the folder that Setup changes and users are found in: "/" in a sandbox.
	Root string
	// Environment is the image's.
	Environment []string
	// IsInit makes the server reap orphans, and signal every process on shutdown.
	IsInit bool
	// CaptureError says why capture is off. Empty means that it is on.
	CaptureError string
}

// Server answers the daemon's calls, on one connection at a time.
type Server struct {
	options   Options
	config    *ssh.ServerConfig
	processes *process.Table
	startup   *process.Startup
	setupMu   sync.Mutex
	// quotaMu keeps two copies from each taking all that is left.
	quotaMu   sync.Mutex
	startedAt time.Time

	mu      sync.Mutex
	current ssh.Conn
}

// NewServer returns a server with no connection. End it with Shutdown.
func NewServer(options Options) (*Server, error) {
	// SSH needs a host key. Nobody checks it: identity is the channel.
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.NewSignerFromKey(key)
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{Config: protocol.SSHConfig(), NoClientAuth: true}
	config.AddHostKey(signer)
	processes := process.NewTable(options.Root, options.Environment, options.IsInit)
	return &Server{options: options, startedAt: time.Now(), config: config, processes: processes, startup: process.NewStartup(processes)}, nil
}

// Serve answers calls on conn, in place of any earlier connection, until it
// ends. It closes conn, and fails only if the handshake does.
func (s *Server) Serve(conn net.Conn) error {
	defer conn.Close()
	connection, channels, requests, err := ssh.NewServerConn(conn, s.config)
	if err != nil {
		return err
	}
	s.mu.Lock()
	if s.current != nil {
		_ = s.current.Close()
	}
	s.current = connection
	s.mu.Unlock()

	go ssh.DiscardRequests(requests)
	for request := range channels {
		go s.dispatch(request)
	}
	return nil
}

// DialEgress opens a connection to the proxy inside the daemon's connection.
func (s *Server) DialEgress() (duplex.Conn, error) {
	s.mu.Lock()
	connection := s.current
	s.mu.Unlock()
	if connection == nil {
		return nil, errors.New("it has not connected")
	}
	channel, requests, err := connection.OpenChannel(protocol.EgressChannel, nil)
	if err != nil {
		return nil, err
	}
	return duplex.NewChannel(channel, requests), nil
}

// Shutdown asks all processes to end, and waits at most limit for them.
func (s *Server) Shutdown(limit time.Duration) { s.processes.Shutdown(limit) }

func (s *Server) dispatch(request ssh.NewChannel) {
	handle := s.handler(request.ChannelType())
	if handle == nil {
		_ = request.Reject(ssh.UnknownChannelType, "it has no such call")
		return
	}
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	handle(duplex.NewChannel(channel, requests))
}

type nothing struct{}

func (s *Server) handler(call string) func(io.ReadWriteCloser) {
	switch call {
	case protocol.CallHello:
		return simple(s.hello)
	case protocol.CallSetup:
		return simple(s.setup)
	case protocol.CallWriteFiles:
		return withRequest(s.writeFiles)
	case protocol.CallReadFile:
		return withRequest(readFile)
	case protocol.CallFolder:
		return simple(protocol.ReadFolder)
	case protocol.CallStartup:
		return simple(func(steps []protocol.StartupStep) (nothing, error) {
			s.startup.Begin(steps)
			return nothing{}, nil
		})
	case protocol.CallStartupStatus:
		return simple(func(wait time.Duration) (protocol.StartupStatus, error) { return s.startup.Status(wait), nil })
	case protocol.CallStartupOutput:
		return simple(s.startup.Output)
	case protocol.CallStart:
		return simple(s.processes.Start)
	case protocol.CallProcesses:
		return simple(func(nothing) ([]protocol.ProcessInfo, error) { return s.processes.List(), nil })
	case protocol.CallAttach:
		return withRequest(s.attach)
	case protocol.CallCopyIn:
		return withRequest(s.copyIn)
	case protocol.CallPlace:
		return withRequest(s.place)
	case protocol.CallMeasure:
		return simple(measure)
	case protocol.CallCopyOut:
		return withRequest(copyOut)
	case protocol.CallLane:
		return simple(s.lane)
	case protocol.CallForward:
		return withRequest(forward)
	case protocol.CallStop:
		return simple(func(id string) (nothing, error) { return nothing{}, s.processes.Stop(id) })
	case protocol.CallKill:
		return simple(func(id string) (nothing, error) { return nothing{}, s.processes.Kill(id) })
	}
	return nil
}

func (s *Server) hello(nothing) (protocol.Hello, error) {
	dir, _ := os.Getwd() // it may have been deleted
	return protocol.Hello{
		Environment:  s.options.Environment,
		Dir:          dir,
		Version:      protocol.Version,
		StartedAt:    s.startedAt,
		Ready:        s.startup.Begun(),
		Capture:      s.options.CaptureError == "",
		CaptureError: s.options.CaptureError,
	}, nil
}

func (s *Server) setup(wanted protocol.Setup) (nothing, error) {
	var npmPrefix string
	for _, variable := range s.options.Environment {
		if value, found := strings.CutPrefix(variable, "NPM_CONFIG_PREFIX="); found {
			npmPrefix = value
		}
	}
	s.setupMu.Lock()
	defer s.setupMu.Unlock()
	return nothing{}, setup.Apply(s.options.Root, npmPrefix, wanted)
}

func (s *Server) attach(channel io.ReadWriteCloser, id string) {
	found, err := s.processes.Find(id)
	if reply(channel, nothing{}, err); err == nil {
		found.Serve(channel)
	}
}

// withRequest returns a handler that reads the request and leaves the rest to handle.
func withRequest[Request any](handle func(io.ReadWriteCloser, Request)) func(io.ReadWriteCloser) {
	return func(channel io.ReadWriteCloser) {
		var request Request
		if err := protocol.ReadMessage(channel, protocol.MaxRequest, &request); err != nil {
			reply(channel, nothing{}, fmt.Errorf("read the request: %w", err))
			return
		}
		handle(channel, request)
	}
}

// simple returns a handler for a call that is one request and one reply.
func simple[Request, Result any](handle func(Request) (Result, error)) func(io.ReadWriteCloser) {
	return withRequest(func(channel io.ReadWriteCloser, request Request) {
		result, err := handle(request)
		reply(channel, result, err)
	})
}

func reply(channel io.Writer, result any, err error) {
	message := protocol.Reply[any]{Result: result}
	if err != nil {
		message = protocol.Reply[any]{Error: &protocol.Error{Message: err.Error()}}
		if coded, ok := errors.AsType[*protocol.Error](err); ok {
			message.Error.Code = coded.Code
		} else if errors.Is(err, fs.ErrNotExist) {
			message.Error.Code = protocol.CodeNotExist
		}
	}
	_ = protocol.WriteMessage(channel, message) // A daemon that has gone needs no answer.
}
