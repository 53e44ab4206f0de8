// Package protocol is what the daemon and the guest agree on: paths, calls and
// their messages. A new daemon serves old guests, so fields and calls are only
// ever added. docs/guest-protocol.md describes the exchange.
package protocol

import (
	"time"

	"github.com/sbx/sbx/internal/stream"
)

// Version is the protocol's version.
const Version = 1

// Places inside a sandbox.
const (
	BinaryFolder     = "/.sbx/bin"
	BinaryPath       = BinaryFolder + "/sbx-guest"
	SocketFolder     = "/.sbx/host"
	ControlSocket    = "control.sock"
	EgressSocket     = "egress.sock"
	HandoverSocket   = "handover.sock"
	CABundlePath     = "/etc/ssl/certs/ca-certificates.crt"
	AgentHome        = "/home/agent"
	PersistentScript = "/etc/sandbox-persistent.sh"
	// JavaTrustStorePath holds all of CABundlePath, in a form that any JDK
	// reads without a password.
	JavaTrustStorePath = "/etc/ssl/sbx-truststore.jks"
	// BrowserPath is a link to BinaryPath, which under that name opens a URL.
	BrowserPath = "/usr/local/bin/sbx-open"
)

// Addresses inside a sandbox.
const (
	DNSAddress  = "127.0.0.53"
	GatewayHost = "gateway.docker.internal"
	ProxyPort   = "3128"
	ProxyURL    = "http://" + GatewayHost + ":" + ProxyPort
)

// CapturedHeader is "1" on a CONNECT that the guest made for a program that
// knows no proxy.
const CapturedHeader = "Sbx-Captured"

// Hello describes a guest at the moment of connecting.
type Hello struct {
	Version int `json:"version"`
	// StartedAt is when this boot began, by the sandbox's clock.
	StartedAt time.Time `json:"startedAt,omitzero"`
	// Ready says that Startup has been called since this boot.
	Ready bool `json:"ready"`
	// Capture says that programs that know no proxy are served too.
	Capture bool `json:"capture"`
	// CaptureError says why they are not.
	CaptureError string `json:"captureError,omitempty"`
	// Environment and Dir are those that the guest was started with.
	Environment []string `json:"environment,omitempty"`
	Dir         string   `json:"dir,omitempty"`
}

// Setup fits an image to its sandbox. Applying it again changes nothing.
type Setup struct {
	// UID and GID become the numbers of the user agent.
	UID int `json:"uid"`
	GID int `json:"gid"`
	// Mounts are the host's folders and files, in which nothing is changed.
	Mounts  []string `json:"mounts,omitempty"`
	Volumes []Volume `json:"volumes,omitempty"`
	// Certificates, in PEM, replace those that an earlier Setup added.
	Certificates []byte   `json:"certificates,omitempty"`
	Accounts     Accounts `json:"accounts,omitzero"`
	Workspace    string   `json:"workspace,omitempty"`
}

// Volume is storage that belongs to agent.
type Volume struct {
	Path string `json:"path"`
	// Mode is the Unix mode at every start. 0 leaves a disk volume's alone,
	// and means 1777 for a tmpfs.
	Mode  uint32 `json:"mode,omitempty"`
	Tmpfs bool   `json:"tmpfs,omitempty"`
}

// ProcessSpec describes a process to start.
type ProcessSpec struct {
	Command []string `json:"command"`
	// Env is laid over the image's. HOME, USER, LOGNAME and SHELL default from the user.
	Env []string `json:"env,omitempty"`
	// User is a name, uid or uid:gid. "" and "1000" always mean agent.
	User string `json:"user,omitempty"`
	// Dir defaults to the container's working directory.
	Dir  string      `json:"dir,omitempty"`
	TTY  bool        `json:"tty,omitempty"`
	Size stream.Size `json:"size,omitzero"`
	// Stdin lets attachers send input. Without it a headless process reads /dev/null.
	Stdin bool `json:"stdin,omitempty"`
	// Background drops the oldest output while nobody is attached.
	Background bool `json:"background,omitempty"`
	// Label, of at most 256 bytes, comes back in [ProcessInfo].
	Label string `json:"label,omitempty"`
	// Supervised keeps a terminal's screen for later attachers. Without a
	// terminal, a signal to end acts as [CallStop] does, but keeps the output.
	Supervised bool `json:"supervised,omitempty"`
	// Timeout, unless 0, is when the process is stopped, with [ExitTimedOut].
	Timeout time.Duration `json:"timeout,omitempty"`
}

// ProcessInfo describes a process that can be attached to.
type ProcessInfo struct {
	ID       string `json:"id"`
	Label    string `json:"label,omitempty"`
	TTY      bool   `json:"tty,omitempty"`
	Attached bool   `json:"attached,omitempty"`
	Exited   bool   `json:"exited,omitempty"`
}

// File is a file to write. Missing parents are created.
type File struct {
	Path string `json:"path"`
	// Content travels after the [FileHeader], not in it.
	Content []byte `json:"-"`
	// Mode is the Unix mode; 0 means 0644.
	Mode uint32 `json:"mode,omitempty"`
	// User, as in [ProcessSpec], lends its rights and owns the file.
	User          string `json:"user,omitempty"`
	OnlyIfMissing bool   `json:"onlyIfMissing,omitempty"`
}

// Folder is enough of a folder to tell whether two views show the same one.
type Folder struct {
	ModTime time.Time `json:"modTime"`
	// Names are the first [MaxFolderNames] in sorted order.
	Names []string `json:"names"`
}

// StartupStep is a command that runs at each boot, with no terminal or input.
type StartupStep struct {
	ProcessSpec
	// Background lets the next step begin at once.
	Background bool `json:"background,omitempty"`
}

// StartupStatus is the progress of this boot's steps.
type StartupStatus struct {
	// Done says that every foreground step has ended, or one has failed.
	Done bool `json:"done"`
	// Failures includes background steps that have exited with an error.
	Failures []StartupFailure `json:"failures,omitempty"`
}

// StartupFailure describes a step that failed.
type StartupFailure struct {
	Index    int `json:"index"`
	ExitCode int `json:"exitCode"`
	// Output is the step's last lines, as it wrote them.
	Output string `json:"output"`
}
