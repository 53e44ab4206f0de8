//go:build linux

package guest

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/network"
	"github.com/sbx/sbx/internal/guest/process"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/guest/sudo"
	"github.com/sbx/sbx/internal/handover"
	"github.com/sbx/sbx/internal/stage"
)

const shutdownLimit = 3 * time.Second

// How the guest and the daemon reach each other.
const (
	transportSocket = "socket"
	transportRelay  = "relay"
)

// Main runs the guest with its command-line arguments. Back ends use "init
// socket", "init relay" and "relay". Each drops capabilities and re-executes
// itself, as "serve" or "pipe".
func Main(arguments []string) error {
	// Stages are told apart by arguments, since an image chooses the environment.
	switch count := len(arguments); {
	case count == 2 && arguments[0] == "init" && isTransport(arguments[1]):
		return boot(arguments[1])
	case count == 3 && arguments[0] == "serve" && isTransport(arguments[1]):
		return serve(arguments[1], arguments[2], false)
	case count == 1 && arguments[0] == stage.Command:
		return stage.Run()
	case count == 1 && arguments[0] == protocol.InitLocal:
		return bootLocal()
	case count == 2 && arguments[0] == serveLocal:
		return serve(transportSocket, arguments[1], false, sudo.Serve)
	case count == 2 && arguments[0] == protocol.InitForEngine && isTransport(arguments[1]):
		return bootForEngine(arguments[1])
	case count >= 2 && arguments[0] == protocol.Tool:
		return runTool(arguments[1], arguments[2:])
	case count >= 1 && strings.HasPrefix(arguments[0], "pod-"):
		return runInPod(arguments[0], arguments[1:])
	case count == 1 && arguments[0] == "relay":
		return reexecuteWithout(allCapabilities(), "pipe")
	case count == 1 && arguments[0] == "pipe":
		restoreName()
		return pipe()
	}
	return errors.New("usage: sbx-guest init socket|relay, or sbx-guest relay; sbx runs these itself, inside a sandbox")
}

func isTransport(name string) bool { return name == transportSocket || name == transportRelay }

// requireInit keeps the guest from rewiring a host's network or signalling all of its processes.
func requireInit() error {
	if os.Getpid() != 1 {
		return errors.New("this must be PID 1 of a sandbox: start the container without an init of the engine's")
	}
	return nil
}

func boot(transport string) error {
	if err := requireInit(); err != nil {
		return err
	}
	var captureError string
	if err := network.InstallCapture(); err != nil {
		captureError = err.Error()
	}
	return reexecuteWithout([]int{unix.CAP_NET_ADMIN, unix.CAP_NET_RAW}, "serve", transport, captureError)
}

func serve(transport, captureError string, forEngine bool, extras ...func(*process.Table) error) error {
	if err := requireInit(); err != nil {
		return err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM, unix.SIGINT)
	// Caught, not ignored: children would inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGQUIT, unix.SIGPIPE)
	unix.Umask(0o022)
	restoreName()
	// Every sandbox pays for the guest's memory, and its work is mostly waiting.
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 4))
	debug.SetGCPercent(70)
	go reserveThreads()

	hostname, _ := os.Hostname()
	// Where these files are read-only, the redirect and the engine's settings remain.
	_ = network.ConfigureResolver("/etc", hostname)

	server, err := NewServer(Options{Root: "/", Environment: os.Environ(), IsInit: true, CaptureError: captureError})
	if err != nil {
		return err
	}
	server.processes.BeforeStart = offerSSHAgent()
	for _, extra := range extras {
		if err := extra(server.processes); err != nil {
			return err
		}
	}
	gateway := &network.Gateway{Dial: dialEgressSocket, Hostname: hostname, Capture: captureError == ""}
	if transport == transportRelay {
		gateway.Dial = server.DialEgress
	} else {
		gateway.HandOver = (&handover.Sender{Path: filepath.Join(protocol.SocketFolder, protocol.HandoverSocket)}).Send
	}
	if err := gateway.ServeProxy(); err != nil {
		return fmt.Errorf("listen on the proxy's port: %w", err)
	}
	if err := gateway.ServeNames(); err != nil && gateway.Capture {
		server.options.CaptureError = err.Error()
	}
	if forEngine && gateway.Capture {
		if err := gateway.ServeContainers(); err != nil {
			return fmt.Errorf("listen for the inner engine's containers: %w", err)
		}
	}
	if transport == transportSocket {
		go keepDialling(server)
	} else if err := acceptRelays(server); err != nil {
		return fmt.Errorf("listen for the relay: %w", err)
	}
	<-stop
	server.Shutdown(shutdownLimit)
	return nil
}
