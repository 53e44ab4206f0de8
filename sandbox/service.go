package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
)

const (
	// A service gets listenPatience to open a port if its image exposes one.
	// Any other gets exitPatience, in which most that are misconfigured end.
	listenPatience = time.Minute
	exitPatience   = 2 * time.Second
	listenPoll     = 100 * time.Millisecond
	// serviceQueryTimeout keeps a sick engine from holding up each new process.
	serviceQueryTimeout = 2 * time.Second
	maxGuestFileBytes   = 16 << 20
)

// Service is an unprivileged container that shares a sandbox's loopback
// interface, and nothing else of it.
type Service struct {
	// Name is also a host name for the loopback address.
	Name string `json:"name"`
	// Image is as the user wrote it, and ImageID the [Image.ID] that it named.
	Image   string `json:"image"`
	ImageID string `json:"image_id,omitempty"`
	// Env holds NAME=value entries.
	Env []string `json:"env,omitempty"`
}

// ServiceState is what a [ServiceRunner] knows of a service.
type ServiceState struct {
	Running bool
	// Listens says that the image exposes a TCP port.
	Listens bool
	// The rest describes the last run of one that is not running.
	ExitCode    int
	OutOfMemory bool
	EndedAt     time.Time
	// LastOutput is untrusted.
	LastOutput string
}

// ServiceRunner is a [Backend] that runs an instance's services. Remove and
// Prune treat them as parts of the instance.
type ServiceRunner interface {
	// StartService starts a stopped service in the network of a running
	// instance, with the files that it had in any earlier generation. It can
	// neither change that network nor send raw packets. The certificates are
	// put at [ServiceCertificates].
	StartService(ctx context.Context, instance Instance, service Service, certificates []byte) error
	// StopServices stops every service of a sandbox ID, and keeps their files.
	StopServices(ctx context.Context, id string) error
	// ServiceState wraps [ErrNoInstance] for a service that was never started.
	ServiceState(ctx context.Context, instance Instance, name string) (ServiceState, error)
	// ServiceLog copies the last tail lines of a service's output, or all if tail
	// is negative, each behind its RFC 3339 time and a space. With follow, it goes
	// on until the service ends.
	ServiceLog(ctx context.Context, instance Instance, name string, tail int, follow bool, output io.Writer) error
}

// ServiceCertificates is the file in a service that holds the CAs to trust.
const ServiceCertificates = "/.sbx-ca-certificates.crt"

var errNoServices = errors.New("this back end cannot run services")

func (s *Sandbox) serviceRunner(ctx context.Context) (ServiceRunner, error) {
	backend, err := s.host.Backend(ctx)
	if err != nil {
		return nil, err
	}
	if runner, ok := backend.(ServiceRunner); ok {
		return runner, nil
	}
	return nil, errNoServices
}

func (i Instance) serviceNames() (names []string) {
	for _, service := range i.Services {
		names = append(names, service.Name)
	}
	return names
}

// directHosts are the names of the loopback interface, which need no proxy.
func (i Instance) directHosts() []string {
	return append([]string{"localhost", "127.0.0.1", "::1", protocol.GatewayHost}, i.serviceNames()...)
}

// startServices starts each service once the one before it listens. Only a new
// sandbox fails with a service: a broken one must not lock the user out.
func (s *Sandbox) startServices(ctx context.Context, guest *client.Client, isNew bool, report func(Progress)) error {
	if len(s.config.Instance.Services) == 0 {
		return nil
	}
	// One that outlived the instance is still in the network that it had.
	if err := s.stopServices(ctx); err != nil {
		return err
	}
	runner, err := s.serviceRunner(ctx)
	if err != nil {
		return err
	}
	certificates, err := guest.ReadFile(ctx, protocol.CABundlePath, maxGuestFileBytes)
	if err != nil {
		certificates = s.host.ProxyCA
	}
	for _, service := range s.config.Instance.Services {
		report(Progress{Kind: ProgressStep, Text: "Starting service " + service.Name})
		service.Env = append(s.serviceVariables(), service.Env...)
		taken := listeningPorts(ctx, guest)
		if err = runner.StartService(ctx, s.config.Instance, service, certificates); err != nil {
			err = fmt.Errorf("start service %s: %w", service.Name, err)
		} else {
			err = s.awaitService(ctx, guest, runner, service.Name, taken, report)
		}
		switch {
		case err == nil:
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case isNew && hint.Of(err) == "":
			return hint.With(err, "if it needs variables, give them with --service-env %s.NAME=value", service.Name)
		case isNew:
			return err
		default:
			report(s.serviceWarning(service.Name, err))
		}
	}
	return nil
}

func (s *Sandbox) serviceVariables() []string {
	noProxy := strings.Join(s.config.Instance.directHosts(), ",")
	return append(protocol.TrustVariables(ServiceCertificates),
		"HTTP_PROXY="+protocol.ProxyURL, "HTTPS_PROXY="+protocol.ProxyURL, "NO_PROXY="+noProxy,
		"http_proxy="+protocol.ProxyURL, "https_proxy="+protocol.ProxyURL, "no_proxy="+noProxy)
}

// awaitService takes any new port for the service's, since a variable may have
// moved it from the one that the image exposes.
func (s *Sandbox) awaitService(ctx context.Context, guest *client.Client, runner ServiceRunner, name string, taken []int, report func(Progress)) error {
	for began := time.Now(); ; {
		opened := slices.DeleteFunc(listeningPorts(ctx, guest), func(port int) bool { return slices.Contains(taken, port) })
		state, err := runner.ServiceState(ctx, s.config.Instance, name)
		switch waited := time.Since(began); {
		case err != nil:
			return err
		case !state.Running:
			s.exitsShown.Store(name, state.EndedAt.UnixNano())
			return serviceExit(name, state)
		case len(opened) > 0:
			report(Progress{Kind: ProgressNotice, Text: fmt.Sprintf("service %s listens on localhost:%d in the sandbox", name, opened[0])})
			return nil
		case !state.Listens && waited > exitPatience:
			return nil
		case waited > listenPatience:
			report(Progress{Kind: ProgressWarning, Text: fmt.Sprintf("service %s has opened no port yet; see: sbx logs %s --service %[1]s", name, s.config.Instance.Name)})
			return nil
		}
		if !sleep(ctx, listenPoll) {
			return context.Cause(ctx)
		}
	}
}

// listeningSocket matches a row in the state LISTEN, as proc_net_tcp(5) has it.
var listeningSocket = regexp.MustCompile(`(?m)^ *\d+: [0-9A-F]+:([0-9A-F]{4}) [0-9A-F:]+ 0A `)

// listeningPorts returns what it can: without the tables, a wait runs its full time.
func listeningPorts(ctx context.Context, guest *client.Client) (ports []int) {
	ctx, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := guest.ReadFile(ctx, name, maxGuestFileBytes)
		for _, row := range listeningSocket.FindAllSubmatch(table, 1024) {
			port, _ := strconv.ParseUint(string(row[1]), 16, 16) // four digits
			ports = append(ports, int(port))
		}
	}
	slices.Sort(ports)
	return ports
}

func serviceExit(name string, state ServiceState) error {
	text := fmt.Sprintf("service %s exited with code %d", name, state.ExitCode)
	if state.OutOfMemory {
		text += ", out of memory"
	}
	return errors.New(text + lastLines(state.LastOutput))
}

func lastLines(output string) string {
	lines := &outputLines{report: func(Progress) {}}
	_, _ = lines.Write([]byte(output))
	if last := lines.last(); last != "" {
		return "\nLast output:\n  " + strings.ReplaceAll(last, "\n", "\n  ")
	}
	return ""
}

func (s *Sandbox) serviceWarning(name string, err error) Progress {
	return Progress{Kind: ProgressWarning, Text: fmt.Sprintf(
		"%v\nRead its log with `sbx logs %[2]s --service %[3]s`, and start it again with `sbx stop %[2]s && sbx start %[2]s`", err, s.config.Instance.Name, name)}
}

func (s *Sandbox) stopServices(ctx context.Context) error {
	if len(s.config.Instance.Services) == 0 {
		return nil
	}
	runner, err := s.serviceRunner(ctx)
	if err != nil {
		return err
	}
	return runner.StopServices(ctx, s.config.Instance.ID)
}

// ServiceExits warns, once each, of the services that have ended while the sandbox runs.
func (s *Sandbox) ServiceExits(ctx context.Context) (warnings []Progress) {
	if _, booted := s.link.current(); !booted || len(s.config.Instance.Services) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, serviceQueryTimeout)
	defer cancel()
	runner, err := s.serviceRunner(ctx)
	if err != nil {
		return nil
	}
	for _, name := range s.config.Instance.serviceNames() {
		state, err := runner.ServiceState(ctx, s.config.Instance, name)
		if err != nil || state.Running || state.EndedAt.IsZero() {
			continue
		}
		if shown, _ := s.exitsShown.Swap(name, state.EndedAt.UnixNano()); shown != state.EndedAt.UnixNano() {
			warnings = append(warnings, s.serviceWarning(name, serviceExit(name, state)))
		}
	}
	return warnings
}

// ServiceLog is that of [ServiceRunner], and its output untrusted. It does not start the sandbox.
func (s *Sandbox) ServiceLog(ctx context.Context, name string, tail int, follow bool, output io.Writer) error {
	runner, err := s.serviceRunner(ctx)
	if err != nil {
		return err
	}
	return runner.ServiceLog(ctx, s.config.Instance, name, tail, follow, output)
}
