// Package sandbox takes a sandbox through its life: it applies a composed
// plan to a new instance, starts and stops it, and runs processes in it.
//
// Start with [Open] and [Sandbox.Create]. A [Backend], from a subpackage, runs
// the instance; the [Host] supplies all that a sandbox must not decide itself.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/kit"
)

// DefaultWorkspace is the working directory of a sandbox that mounts nothing.
const DefaultWorkspace = protocol.AgentHome + "/workspace"

// Errors for callers to branch on.
var (
	// ErrRemoved ends the operations of a sandbox that is removed or closed.
	ErrRemoved = errors.New("the sandbox was removed")
	// ErrStopped means that a sandbox has no processes to attach to.
	ErrStopped = errors.New("the sandbox has stopped")
)

// Config is all that must be stored to open a sandbox again.
type Config struct {
	Plan *kit.Plan `json:"plan"`
	// Instance has mounts as [ResolveMounts] returns them.
	Instance Instance    `json:"instance"`
	Image    ImageConfig `json:"image"`
	// Env holds the user's own NAME=value entries, none of them secret.
	Env    []string `json:"env,omitempty"`
	Shield Shield   `json:"shield,omitzero"`
	// Covers are the mounts that the instance has over its workspaces, to hide
	// paths or pin them. They are chosen when it is made.
	Covers []Mount `json:"covers,omitempty"`
	// Git has no Base in a clone until that has been made.
	Git Git `json:"git,omitzero"`
	// Ports is as the sandbox was opened with. Later choices go to whoever makes them.
	Ports PortChoices `json:"ports,omitzero"`
	// Owner is zero until the instance has been made.
	Owner Owner `json:"owner"`
	// Workdir takes the place of [DefaultWorkspace].
	Workdir string `json:"workdir,omitempty"`
	// QuotaBytes, unless 0, bounds what copies may bring to the workspace.
	QuotaBytes int64    `json:"quota_bytes,omitempty"`
	Accounts   Accounts `json:"accounts,omitzero"`
	Command    Command  `json:"command,omitzero"`
}

// Command takes the place of parts of the kit's. Nil keeps a part, and empty clears it.
type Command struct {
	Entrypoint []string `json:"entrypoint"`
	Args       []string `json:"args"`
}

// Workspace returns the working directory inside the sandbox.
func (c Config) Workspace() string {
	if !HasWorkspace(c.Instance.Mounts) {
		return cmp.Or(c.Workdir, DefaultWorkspace)
	}
	if clone := ClonePath(c.Instance.Mounts); clone != "" {
		return clone
	}
	return c.Instance.Mounts[0].Target
}

// OwnsWorkspace reports whether the working directory is a volume, and no folder of the host's.
func (c Config) OwnsWorkspace() bool {
	return !HasWorkspace(c.Instance.Mounts) || ClonePath(c.Instance.Mounts) != "" || c.Instance.Mounts[0].Sent
}

// AgentCommand returns the kit's command, else the image's, with the user's arguments.
func (c Config) AgentCommand(terminal bool, args []string) []string {
	plan := *c.Plan
	if c.Command.Entrypoint != nil { // the kit's arguments are for its own program
		plan.Entrypoint, plan.DefaultArgs, plan.InteractiveArgs = c.Command.Entrypoint, nil, nil
	}
	if c.Command.Args != nil {
		plan.DefaultArgs, plan.InteractiveArgs = c.Command.Args, c.Command.Args
	}
	if len(plan.Command(terminal, nil)) == 0 {
		return slices.Concat(c.Image.Command, args)
	}
	return plan.Command(terminal, args)
}

// Host is what a sandbox needs from the trusted side. Every field is
// required, unless it says that it may be nil.
type Host struct {
	// Backend connects to the engine. It is not called while the guest
	// answers, so running sandboxes do not depend on the engine's health.
	Backend func(context.Context) (Backend, error)
	// Egress takes ownership of each connection out of the sandbox.
	Egress func(net.Conn)
	// ProxyCA is the certificate, as PEM, that the proxy signs with.
	ProxyCA []byte
	// Certificates returns the other CAs that the sandbox should trust, as PEM.
	Certificates func() ([]byte, error)
	// Injects reports whether the proxy would now add that service's credential.
	Injects func(service string) (bool, error)
	// Supply is asked for each new process. It may be nil.
	Supply func() (Supply, error)
	// CredentialFile returns what a sign-in's file should hold, given what it
	// holds. Nothing removes it, and displaces asks for a copy of the old
	// content. It may be nil.
	CredentialFile func(c kit.Credential, current []byte) (next []byte, displaces bool, err error)
	// BlockedHosts lists what the proxy has refused the sandbox since then.
	BlockedHosts func(ctx context.Context, since time.Time) []string
	// BackupFolder receives the workspace files that a kit replaces.
	BackupFolder string
	// Log receives the untrusted output of install and startup commands. It may be nil.
	Log func(kit, step string, lines []string)
	// Restarted is told whenever a stopped sandbox has started. It may be nil.
	Restarted func(context.Context)
	// MaskFolder receives the empty file and folder that hide paths. The engine must see it.
	MaskFolder string
	// Guidance returns Markdown for the agent's instructions. It may be nil.
	Guidance func(context.Context) string
}

// Sandbox is an open sandbox, running or not. It is safe for concurrent use;
// creating, starting, stopping and removing take turns.
type Sandbox struct {
	config Config
	host   Host
	link   *link
	ports  ports
	// confirmed maps each source to the os.FileInfo of the folder that is mounted.
	confirmed sync.Map
	// exitsShown maps each service to the time of its last reported exit.
	exitsShown sync.Map
	// previous is the instance that this one is made to replace, if any.
	previous *Instance
	// aroundInstall, if not nil, decides whether and how the install steps run.
	aroundInstall func(ctx context.Context, guest *client.Client, install func() error) error
	// installed says that the image being launched is a cached install.
	installed bool
	// contents is what the instance being made starts with.
	contents Contents

	lifetime context.Context
	end      context.CancelCauseFunc
	turn     chan struct{}
	// visitors counts the visits and copies under way.
	visitors atomic.Int32

	mu            sync.Mutex
	stopping      bool
	bootedAt      time.Time
	failuresShown int
	// unwritten holds the setup files that a start could not write.
	unwritten []*StepError
	notices   []Progress
}

// Open makes a sandbox reachable, and lets a running one reach the proxy
// again. It changes nothing in the back end. The caller must Close it.
func Open(config Config, host Host) (*Sandbox, error) {
	s := &Sandbox{config: config, host: host, turn: make(chan struct{}, 1)}
	s.lifetime, s.end = context.WithCancelCause(context.Background())
	s.ports.configure(config)
	s.link = newLink(host.Egress, func() {
		_, _ = s.Publish() // whoever asks for the ports gets the error
		s.logStartup()
	})
	if folder := config.Instance.SocketFolder; folder != "" {
		if err := s.link.listen(folder); err != nil {
			s.Close()
			return nil, err
		}
	} else if config.Owner != (Owner{}) { // it has been created
		s.link.relay(host.Backend, config.Instance.Key())
	}
	return s, nil
}

// Close cuts the sandbox off from the host. Its processes keep running.
func (s *Sandbox) Close() {
	s.end(ErrRemoved)
	s.link.close()
	s.ports.close()
}

// takeTurn waits for other operations. The returned context also ends when the
// sandbox is closed, so that a stuck operation cannot hold up its removal.
func (s *Sandbox) takeTurn(ctx context.Context) (context.Context, func(), error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	case <-s.lifetime.Done():
		return nil, nil, ErrRemoved
	}
	if s.lifetime.Err() != nil {
		<-s.turn
		return nil, nil, ErrRemoved
	}
	ctx, cancel := context.WithCancelCause(ctx)
	unhook := context.AfterFunc(s.lifetime, func() { cancel(ErrRemoved) })
	return ctx, func() {
		unhook()
		cancel(nil)
		<-s.turn
	}, nil
}
