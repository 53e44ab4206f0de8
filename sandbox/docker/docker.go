// Package docker runs sandboxes as containers of a Docker engine.
//
// [Resolve] finds the engine from a user's environment, and [Connect] returns
// a [Backend] for it. Every container, volume and snapshot carries the labels
// sbx.home and sbx.sandbox, and a back end touches only those of its own home.
package docker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/sandbox"
)

// How long the engine may take over each kind of request.
const (
	connectTimeout = 10 * time.Second
	queryTimeout   = 30 * time.Second
	changeTimeout  = 2 * time.Minute
	storeTimeout   = 30 * time.Minute
)

// Options configures [Connect].
type Options struct {
	Endpoint Endpoint
	// HomeID keeps apart the sandboxes of homes that share an engine.
	HomeID string
	// Guest returns the path of a static guest for a GOARCH. That file must
	// never change, since containers mount it.
	Guest func(ctx context.Context, arch string) (path string, err error)
}

// Backend is a [sandbox.Backend], with all its optional abilities, on one engine.
type Backend struct {
	client       *client.Client
	options      Options
	engine       sandbox.Engine
	cpus         int
	controls     controls
	architecture string
	runtimes     []string
	// registryPatience is how long a pull waits for a registry's first word.
	registryPatience time.Duration
}

var (
	_ sandbox.Backend    = (*Backend)(nil)
	_ sandbox.ImageStore = (*Backend)(nil)
	_ sandbox.Replacer   = (*Backend)(nil)
	_ sandbox.Enforcer   = (*Backend)(nil)
	_ sandbox.Builder    = (*Backend)(nil)
)

// Connect checks that the engine answers and can run sandboxes. It takes
// nothing from the environment. Errors have a Hint method with the next step.
// The caller closes the back end.
func Connect(ctx context.Context, options Options) (*Backend, error) {
	if options.HomeID == "" {
		return nil, errors.New("connect to the Docker engine: no home ID was given")
	}
	api, err := newClient(options.Endpoint)
	if err != nil {
		return nil, err
	}
	b := &Backend{client: api, options: options, registryPatience: 10 * time.Second}
	if err := b.handshake(ctx); err != nil {
		api.Close()
		return nil, err
	}
	return b, nil
}

// Dial returns a back end that is good only for reading images. It makes no
// request, so the engine need not be running.
func Dial(endpoint Endpoint) (*Backend, error) {
	api, err := newClient(endpoint)
	return &Backend{client: api, options: Options{Endpoint: endpoint}}, err
}

func newClient(endpoint Endpoint) (*client.Client, error) {
	network, address, err := parseHost(endpoint.Host, endpoint.TLS)
	if err != nil {
		return nil, err
	}
	// A transport of our own has no proxy, whatever HTTP_PROXY says.
	transport := &http.Transport{
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     30 * time.Second,
		DisableCompression:  true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dial(ctx, network, address)
		},
	}
	if endpoint.TLS && network == "tcp" {
		transport.TLSClientConfig, err = tlsconfig.Client(tlsconfig.Options{
			CAFile: endpoint.TLSCA, CertFile: endpoint.TLSCert, KeyFile: endpoint.TLSKey,
			InsecureSkipVerify: endpoint.TLSSkipVerify, ExclusiveRootPools: true, MinVersion: tls.VersionTLS12,
		})
		if err != nil {
			return nil, hint.With(fmt.Errorf("load the TLS files for the Docker engine at %s: %w", endpoint.Host, err), tlsHint)
		}
	}
	return client.NewClientWithOpts(
		client.WithHost(network+"://"+address),
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithAPIVersionNegotiation(),
	)
}

const tlsHint = "check ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH, or those of the Docker context"

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
}

func (b *Backend) handshake(caller context.Context) error {
	ctx, cancel := context.WithTimeout(caller, connectTimeout)
	defer cancel()
	host := b.options.Endpoint.Host
	ping, err := b.client.Ping(ctx)
	if err != nil && !errdefs.IsNotFound(err) {
		return b.explain("connect", err)
	}
	if ping.APIVersion == "" {
		return hint.With(fmt.Errorf("what answers at %s is not a Docker engine", host), "check DOCKER_HOST and `docker context ls`")
	}
	b.client.NegotiateAPIVersionPing(ping)

	ctx, cancel = context.WithTimeout(caller, queryTimeout)
	defer cancel()
	info, err := b.client.Info(ctx)
	if err != nil {
		return b.explain("describe the engine", err)
	}
	if info.OSType != "linux" {
		return hint.With(fmt.Errorf("the Docker engine at %s runs %q containers", host, info.OSType), "switch it to Linux containers")
	}
	if hasSecurityOption(info, "userns") {
		// Remapped users cannot write a workspace, and a container that opts out
		// gets an image whose files, sudo among them, do not belong to root.
		return hint.With(fmt.Errorf("the Docker engine at %s runs with userns-remap, under which a sandbox cannot write its workspace", host),
			"set DOCKER_HOST to an engine without userns-remap; a rootless engine works")
	}
	b.engine = describeEngine(host, info, runtime.GOOS, localKernel())
	b.cpus = info.NCPU
	b.runtimes = slices.Sorted(maps.Keys(info.Runtimes))
	b.controls = controls{cpu: info.CPUCfsQuota && info.CPUCfsPeriod, memory: info.MemoryLimit, swap: info.SwapLimit, pids: info.PidsLimit}
	b.controls.quota = slices.Contains(info.DriverStatus, [2]string{"Backing Filesystem", "xfs"})
	b.architecture = cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}[info.Architecture], info.Architecture)
	return nil
}

// explain adds what failed to an error of the client. Where the engine itself
// is the trouble, it says that instead, with the next step.
func (b *Backend) explain(action string, err error) error {
	host := b.options.Endpoint.Host
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return hint.With(fmt.Errorf("the Docker engine at %s does not answer (%s: %w)", host, action, context.DeadlineExceeded),
			"check it with `docker info`, and restart it if that hangs too")
	case !client.IsErrConnectionFailed(err):
		return fmt.Errorf("%s: %w", action, err)
	}
	// The client words every failure to connect alike, so learn the cause.
	network, address, _ := parseHost(host, b.options.Endpoint.TLS)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	conn, cause := dial(ctx, network, address)
	if errors.Is(cause, fs.ErrPermission) {
		return hint.With(fmt.Errorf("no permission to use the Docker engine at %s: %w", host, fs.ErrPermission),
			"join the socket's group (usually `sudo usermod -aG docker $USER`), log in again, then run `sbx daemon stop`")
	} else if cause != nil {
		return hint.With(fmt.Errorf("no Docker engine is running at %s: %w", host, innermost(cause)),
			"start Docker (`sudo systemctl start docker`, Docker Desktop or Colima), or set DOCKER_HOST to an engine that is running; "+
				"Linux can also do without one: sbx settings set backend local")
	}
	conn.Close()
	next := "check it with `docker info`, then try again"
	if b.options.Endpoint.TLS {
		next = tlsHint
	}
	return hint.With(fmt.Errorf("the connection to the Docker engine at %s failed (%s): %w", host, action, err), "%s", next)
}

func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

func describeEngine(host string, info system.Info, goos, kernel string) sandbox.Engine {
	engine := sandbox.Engine{ID: info.ID, Address: host, MemoryBytes: info.MemTotal, Ownership: sandbox.OwnershipDirect}
	if path, local := strings.CutPrefix(host, "unix://"); local {
		engine.Socket = path
	}
	desktop := strings.Contains(info.OperatingSystem, "Docker Desktop")
	// A socket works only within one kernel, and these runtimes bring their own.
	ownKernel := strings.Contains(info.DefaultRuntime, "runsc") || strings.Contains(info.DefaultRuntime, "gvisor") || strings.Contains(info.DefaultRuntime, "kata")
	engine.SharesSockets = engine.Socket != "" && goos == "linux" && info.KernelVersion == kernel && !desktop && !ownKernel
	// Docker Desktop on WSL shares the distribution's kernel, and its user IDs.
	wsl := strings.Contains(strings.ToLower(info.KernelVersion), "microsoft")
	switch {
	case goos == "darwin":
		engine.Ownership = sandbox.OwnershipTranslated
	case hasSecurityOption(info, "rootless"), desktop && !wsl:
		engine.Ownership = sandbox.OwnershipRootless
	}
	return engine
}

func hasSecurityOption(info system.Info, name string) bool {
	return slices.ContainsFunc(info.SecurityOptions, func(option string) bool {
		return slices.Contains(strings.Split(option, ","), "name="+name)
	})
}

// localKernel returns this host's Linux release, or "".
func localKernel() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return strings.TrimSpace(string(release))
}

// Engine describes the engine as it was at [Connect].
func (b *Backend) Engine() sandbox.Engine { return b.engine }

// Close releases idle connections. Containers and relays carry on.
func (b *Backend) Close() error { return b.client.Close() }
