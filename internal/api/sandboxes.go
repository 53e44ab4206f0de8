package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/memory"
	"github.com/sbx/sbx/internal/placement"
	"github.com/sbx/sbx/internal/registryauth"
	"github.com/sbx/sbx/internal/settings"
	"github.com/sbx/sbx/internal/snapshot"
	"github.com/sbx/sbx/internal/stream"
	"github.com/sbx/sbx/internal/template"
	"github.com/sbx/sbx/kit"
	"github.com/sbx/sbx/sandbox"
	"github.com/sbx/sbx/sandbox/docker"
)

// Caller carries what the daemon would otherwise take from its own environment.
type Caller struct {
	Engine docker.Endpoint `json:"engine"`
	// NoEngine says why Engine is empty. Only Docker's back end needs one.
	NoEngine *Error `json:"no_engine,omitempty"`
	// Cluster says where the caller's kubectl would look.
	Cluster placement.Cluster `json:"cluster,omitzero"`
	// Overrides holds the caller's variables that override settings.
	Overrides map[string]string   `json:"overrides,omitempty"`
	Host      template.HostConfig `json:"host"`
	// UserHome is the caller's home directory, which is never mounted.
	UserHome string `json:"user_home,omitempty"`
	// DockerLogins is asked for an image's login when sbx has none.
	DockerLogins registryauth.DockerStore `json:"docker_logins,omitzero"`
}

// DescribeCaller fills in where an environment's sandboxes go.
func DescribeCaller(getenv func(string) string) Caller {
	engine, err := docker.Resolve(getenv)
	caller := Caller{Engine: engine, Cluster: placement.FindCluster(getenv), Overrides: settings.Overrides(getenv), UserHome: getenv("HOME")}
	if err != nil {
		caller.NoEngine = &Error{Code: CodeInvalid, Message: err.Error(), Next: hint.Of(err)}
	}
	return caller
}

// CreateRequest asks for a new sandbox.
type CreateRequest struct {
	Caller Caller `json:"caller"`
	Name   string `json:"name"`
	// Kits holds the agent's kit, then the mixins in order.
	Kits []kit.Source `json:"kits"`
	// KitArgs holds values by name, or by KIT.name for one kit.
	KitArgs map[string]string `json:"kit_args,omitempty"`
	// Workspaces have absolute sources. The first is the working directory.
	// An empty target means the source's own path.
	Workspaces []sandbox.Mount `json:"workspaces,omitempty"`
	// Uploads has, for each workspace that is sent, the ID of its content: the folder,
	// or for a clone a folder that holds only .git. A review needs none.
	Uploads []string `json:"uploads,omitempty"`
	// GitBase is the commit that a first workspace which is sent as a copy is on.
	GitBase string `json:"git_base,omitempty"`
	// Shield has paths that are absolute or relative to the first workspace.
	// The daemon adds what each workspace's .sbxignore matches.
	Shield sandbox.Shield `json:"shield,omitzero"`
	// GitName and GitEmail are the author of commits made inside.
	GitName  string `json:"git_name,omitempty"`
	GitEmail string `json:"git_email,omitempty"`
	// Publish holds ports as in [PortsRequest].
	Publish []string `json:"publish,omitempty"`
	// Template replaces the kit's image.
	Template string `json:"template,omitempty"`
	// Backend is docker, kubernetes or local. The default is the setting backend.
	Backend string `json:"backend,omitempty"`
	// Runtime names one of the engine's container runtimes, or a cluster's runtime class.
	Runtime string `json:"runtime,omitempty"`
	// GPU asks for all of the engine's GPUs.
	GPU bool `json:"gpu,omitempty"`
	// Cache uses and fills the install cache.
	Cache bool `json:"cache,omitempty"`
	// Pull is always, missing (the default) or never.
	Pull string `json:"pull,omitempty"`
	// Env holds NAME=value entries. One that names the variable of a kit's
	// credential becomes a secret of the sandbox instead.
	Env         []string `json:"env,omitempty"`
	CPUs        float64  `json:"cpus,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	DenyNetwork []string `json:"deny_network,omitempty"`
	Detached    bool     `json:"detached,omitempty"`
	// Services start in this order.
	Services []Service `json:"services,omitempty"`
	// Docker asks for an engine inside, or for none. Nil lets the image's tag decide.
	Docker *bool `json:"docker,omitempty"`
	// Ephemeral has the daemon remove the sandbox once no client holds it (see
	// [Client.Hold]) and no agent runs in it.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Skills is off, readonly or readwrite. The default is the setting skills.defaultMode.
	Skills string `json:"skills,omitempty"`
	// Strict refuses to go on without a required credential.
	Strict bool `json:"strict,omitempty"`
	// From names a snapshot whose files the sandbox starts with. Kits and KitArgs
	// default to the snapshot's, and only a kit that it lacks is installed.
	From string `json:"from,omitempty"`
	// Fork names a sandbox to copy as it is now. It needs no other field but Name, Caller and Consent.
	Fork string `json:"fork,omitempty"`
	// Entries fill a workspace that is the sandbox's own.
	Entries  []Entry          `json:"entries,omitempty"`
	Buckets  []NewBucket      `json:"buckets,omitempty"`
	Accounts sandbox.Accounts `json:"accounts,omitzero"`
	// QuotaBytes bounds what may be uploaded to such a workspace.
	QuotaBytes int64 `json:"quota_bytes,omitempty"`
	// MaxTokens, unless 0, is how many tokens it may use before models are refused to it.
	MaxTokens int64 `json:"max_tokens,omitempty"`
	// TTL, unless 0, is the sandbox's lifetime, and OnTimeout as in [TTLRequest].
	TTL       time.Duration `json:"ttl_ns,omitempty"`
	OnTimeout string        `json:"on_timeout,omitempty"`
	// Memory names stores, which are made if they are missing. Remember needs one that takes notes.
	Memory   []memory.Attachment `json:"memory,omitempty"`
	Remember bool                `json:"remember,omitempty"`
	MCP      MCPChoice           `json:"mcp,omitzero"`
	// Secrets are the sandbox's own, whatever their Sandbox says.
	Secrets []SecretRequest `json:"secrets,omitempty"`
	Command sandbox.Command `json:"command,omitzero"`
	Pin     ImagePin        `json:"pin,omitzero"`
	// Consent is the [Review.Digest] that the user agreed to. Without it,
	// unbound credentials are withheld and privileged mode and builds are refused.
	Consent string `json:"consent,omitempty"`
}

// Review is what a [CreateRequest] would do, checked but not carried out.
type Review struct {
	Plan   *kit.Plan `json:"plan"`
	Digest string    `json:"digest"`
	// NeedsConsent is false when the kits are all built in, or when the user
	// has agreed to this very plan and its credentials are still bound.
	NeedsConsent bool               `json:"needs_consent"`
	Credentials  []CredentialStatus `json:"credentials"`
	// Changes lists what a [ChangeRequest] would make different.
	Changes []kit.Change `json:"changes,omitempty"`
	// Docker says that the sandbox would be privileged, for an engine inside.
	Docker bool `json:"docker,omitempty"`
	// Pulled is the snapshot that the sandbox would be made from, if that came from elsewhere.
	Pulled *snapshot.Info `json:"pulled,omitempty"`
	// PolicyChosen is false until `sbx policy init` has run.
	PolicyChosen bool `json:"policy_chosen"`
}

// CredentialStatus says what stands between a credential and its use.
type CredentialStatus struct {
	Service string `json:"service"`
	// Stored says that a secret exists, or comes with the request.
	Stored bool `json:"stored"`
	// Unbound lists the domains that the user has not approved yet.
	Unbound []string `json:"unbound,omitempty"`
}

// Sandbox is one row of `sbx ls`.
type Sandbox struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	Agent string `json:"agent"`
	// Backend is as in [CreateRequest].
	Backend string `json:"backend"`
	// Status is running or stopped; or else creating, removing, missing (the
	// container is gone) or unknown (its engine does not answer).
	Status string `json:"status"`
	// Workspaces are host paths, with ":ro" after a read-only one.
	Workspaces []string  `json:"workspaces"`
	CreatedAt  time.Time `json:"created_at"`
	LastUsedAt time.Time `json:"last_used_at"`
	Detached   bool      `json:"detached"`
	// Ephemeral says that the sandbox was made with --rm.
	Ephemeral bool `json:"ephemeral,omitempty"`
	// Clone says that the sandbox works in its own clone of the first workspace.
	Clone bool `json:"clone,omitempty"`
	// Sent says that the workspaces named at creation were uploaded, and are not shared.
	Sent bool `json:"sent,omitempty"`
	// Lifetime is nil for a sandbox that lasts until it is stopped.
	Lifetime *Lifetime `json:"lifetime,omitempty"`
	Buckets  []Bucket  `json:"buckets,omitempty"`
	// Memory and Remember are as in [CreateRequest].
	Memory   []memory.Attachment `json:"memory,omitempty"`
	Remember bool                `json:"remember,omitempty"`
	// Ports is empty unless the sandbox is running.
	Ports []Port `json:"ports,omitempty"`
	// Problem explains a status of missing or unknown, or a stop that nobody asked for.
	Problem string `json:"problem,omitempty"`
}

// Port is a port of the host that leads into a sandbox.
type Port struct {
	HostIP      string `json:"host_ip"`
	HostPort    int    `json:"host_port"`
	SandboxPort int    `json:"sandbox_port"`
	// Protocol is tcp4, tcp6, udp4 or udp6.
	Protocol string `json:"protocol"`
	// Name is the kit's label for the port.
	Name string `json:"name,omitempty"`
}

// SandboxDetail is a sandbox with all that it was made from.
type SandboxDetail struct {
	Sandbox
	// MCPServers names those that its gateway offers.
	MCPServers  []string        `json:"mcp_servers,omitempty"`
	Plan        *kit.Plan       `json:"plan"`
	Kits        []kit.Source    `json:"kits"`
	Mounts      []sandbox.Mount `json:"mounts"`
	Template    string          `json:"template,omitempty"`
	CPUs        float64         `json:"cpus,omitempty"`
	MemoryBytes int64           `json:"memory_bytes,omitempty"`
	Shield      sandbox.Shield  `json:"shield,omitzero"`
	// GPU is as in [CreateRequest]. Limits says what the engine could provide.
	GPU bool `json:"gpu,omitempty"`
	// Runtime is empty for the engine's default.
	Runtime string `json:"runtime,omitempty"`
	// Credentials has one entry for each of the plan's.
	Credentials []CredentialStatus `json:"credentials"`
	// Digest is the plan's, for [Client.Consent].
	Digest string `json:"digest"`
	// Services run beside the sandbox, and Docker says that an engine runs in it.
	Services []Service `json:"services,omitempty"`
	Docker   bool      `json:"docker,omitempty"`
	// Published holds the ports that the user chose, as in [PortsRequest].
	Published []string `json:"published,omitempty"`
	// ImageID and Limits are those of the container.
	ImageID string            `json:"image_id,omitempty"`
	Limits  sandbox.Resources `json:"limits"`
	// ImageDigests name the image in registries, as REPOSITORY@DIGEST.
	ImageDigests []string `json:"image_digests,omitempty"`
	// Workdir is the working directory inside.
	Workdir string `json:"workdir"`
	// QuotaBytes is as in [CreateRequest]. UsedBytes is known while such a sandbox runs.
	QuotaBytes int64  `json:"quota_bytes,omitempty"`
	UsedBytes  *int64 `json:"used_bytes,omitempty"`
	RunAs      string `json:"run_as,omitempty"`
	// StartedAt is zero unless the sandbox is running.
	StartedAt time.Time `json:"started_at,omitzero"`
	// Skills is as in [CreateRequest].
	Skills string `json:"skills,omitempty"`
	// Sessions counts the attached clients.
	Sessions int `json:"sessions"`
}

// Event is one line in the answer to a long operation. The last line has
// no Progress.
type Event struct {
	Progress *sandbox.Progress `json:"progress,omitempty"`
	Sandbox  *Sandbox          `json:"sandbox,omitempty"`
	Snapshot *snapshot.Info    `json:"snapshot,omitempty"`
	Error    *Error            `json:"error,omitempty"`
}

// ProcessRequest starts a process, and its sandbox if that is stopped.
type ProcessRequest struct {
	// Agent runs the kit's own command, with Command as further arguments. In a
	// terminal it resumes an agent that lost its own, unless the request asks
	// for something that only a new process can have. Without a terminal, the
	// agent is stopped when it has no client.
	Agent   bool     `json:"agent,omitempty"`
	Command []string `json:"command,omitempty"`
	// Env is as in [CreateRequest], but plain values last for this process only.
	Env  []string `json:"env,omitempty"`
	User string   `json:"user,omitempty"`
	// Dir is absolute, or relative to the first workspace.
	Dir   string      `json:"dir,omitempty"`
	TTY   bool        `json:"tty,omitempty"`
	Size  stream.Size `json:"size"`
	Stdin bool        `json:"stdin,omitempty"`
	// Background says that nobody will attach, so output may be dropped.
	Background bool `json:"background,omitempty"`
	// SSH says, for the audit timeline, that an SSH client asked for it.
	SSH bool `json:"ssh,omitempty"`
	// TakeOver resumes an agent even if another terminal is attached to it.
	TakeOver bool `json:"take_over,omitempty"`
	// Timeout, in nanoseconds, is when the process is stopped, with exit code 124.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Strict is as in [CreateRequest].
	Strict bool `json:"strict,omitempty"`
	// Conversation groups what an agent writes to memory stores with what earlier
	// runs of that name wrote. Without it, each launch is a group of its own.
	Conversation string `json:"conversation,omitempty"`
	// Remember, with Agent, asks the agent that ran last to write down what it learnt.
	Remember bool `json:"remember,omitempty"`
}

// Process is a started process, ready for [Client.Attach].
type Process struct {
	ID        string `json:"id"`
	SandboxID string `json:"sandbox_id"`
	// Resumed says that the process was already running.
	Resumed bool `json:"resumed,omitempty"`
	// OpensPages says that the client should wait in [Client.NextPage] while attached.
	OpensPages bool `json:"opens_pages,omitempty"`
	// Notices are for the user to read first.
	Notices []sandbox.Progress `json:"notices,omitempty"`
}

// Settled is the answer of [Client.Settle].
type Settled struct {
	// Interrupted says where a creation stood when its client left.
	Interrupted *Error `json:"interrupted,omitempty"`
}

// ConsentRequest agrees to the plan of an existing sandbox.
type ConsentRequest struct {
	Digest string `json:"digest"`
}

func sandboxPath(name string) string { return "/v1/sandboxes/" + url.PathEscape(name) }

// Review checks a request as [Client.Create] would (name, kits, workspaces and
// engine), and changes nothing.
func (c *Client) Review(ctx context.Context, request CreateRequest) (Review, error) {
	return call[Review](ctx, c, http.MethodPost, "/v1/reviews", request)
}

// Create makes and starts a sandbox. If ctx ends, the daemon undoes the work;
// [Client.Settle] waits for that.
func (c *Client) Create(ctx context.Context, request CreateRequest, report func(sandbox.Progress)) (Sandbox, error) {
	return c.follow(ctx, "/v1/sandboxes", request, report)
}

// Settle returns once no operation is under way on the sandbox of that name,
// whether or not one exists.
func (c *Client) Settle(ctx context.Context, name string) (Settled, error) {
	return call[Settled](ctx, c, http.MethodPost, sandboxPath(name)+"/settle", nil)
}

// Sandboxes lists every sandbox, by name.
func (c *Client) Sandboxes(ctx context.Context) ([]Sandbox, error) {
	return call[[]Sandbox](ctx, c, http.MethodGet, "/v1/sandboxes", nil)
}

// Sandbox describes one sandbox. Here and below, name may also be an ID.
func (c *Client) Sandbox(ctx context.Context, name string) (SandboxDetail, error) {
	return call[SandboxDetail](ctx, c, http.MethodGet, sandboxPath(name), nil)
}

// Consent binds the credentials that a sandbox was created without.
func (c *Client) Consent(ctx context.Context, name, digest string) error {
	return c.do(ctx, http.MethodPost, sandboxPath(name)+"/consent", ConsentRequest{digest}, nil)
}

// StartRequest starts a sandbox.
type StartRequest struct {
	// Env is as in [CreateRequest], but only its secrets are used.
	Env      []string `json:"env,omitempty"`
	Detached bool     `json:"detached,omitempty"`
	// Strict is as in [CreateRequest].
	Strict bool `json:"strict,omitempty"`
	// KeepCut leaves in place what the stop button has cut, for a start that nobody may have meant.
	KeepCut bool `json:"keep_cut,omitempty"`
}

// Start starts a sandbox, unless it is running.
func (c *Client) Start(ctx context.Context, name string, request StartRequest, report func(sandbox.Progress)) (Sandbox, error) {
	return c.follow(ctx, sandboxPath(name)+"/start", request, report)
}

// Stop stops a sandbox and keeps its files.
func (c *Client) Stop(ctx context.Context, name string) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodPost, sandboxPath(name)+"/stop", nil)
}

// Remove deletes a sandbox with its rules and secrets. Without force, one that
// has a client attached is refused with [CodeInUse], and one whose clone holds
// unfetched work with [CodeUnfetched].
func (c *Client) Remove(ctx context.Context, name string, force bool) (Sandbox, error) {
	return call[Sandbox](ctx, c, http.MethodDelete, sandboxPath(name)+"?force="+strconv.FormatBool(force), nil)
}

// Notices returns, once each, the failures of startup commands that nobody has
// been shown. It waits up to wait for the startup commands to end.
func (c *Client) Notices(ctx context.Context, name string, wait time.Duration) ([]sandbox.Progress, error) {
	return call[[]sandbox.Progress](ctx, c, http.MethodPost, sandboxPath(name)+"/notices?wait="+wait.String(), nil)
}

// StartProcess starts a process in a sandbox.
func (c *Client) StartProcess(ctx context.Context, name string, request ProcessRequest) (Process, error) {
	return call[Process](ctx, c, http.MethodPost, sandboxPath(name)+"/processes", request)
}

// Attach connects to a process, for [stream.Session]. It never starts a
// sandbox: a stopped one, like a process that is gone, is [CodeNotFound].
func (c *Client) Attach(ctx context.Context, process Process) (io.ReadWriteCloser, error) {
	return c.upgrade(ctx, sandboxPath(process.SandboxID)+"/processes/"+url.PathEscape(process.ID)+"/attach")
}
