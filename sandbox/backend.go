package sandbox

import (
	"context"
	"errors"
	"io"
	"strconv"
)

// Errors that a [Backend] wraps, for callers to branch on.
var (
	// ErrNoInstance means that the back end holds nothing for a sandbox.
	ErrNoInstance = errors.New("the sandbox's container is missing")
	// ErrNoImage means that an image is not in the back end's store.
	ErrNoImage = errors.New("image not found")
	// ErrNoRegistry means that a pull got no answer from any registry.
	ErrNoRegistry = errors.New("no registry answered")
	// ErrMountUnseen means that the engine cannot see a folder to be mounted.
	ErrMountUnseen = errors.New("the engine cannot see the folder")
	// ErrNoGPU means that an instance cannot start for want of a GPU driver.
	ErrNoGPU = errors.New("the engine cannot provide a GPU")
)

// Backend runs the guest, as PID 1, in instances of an image. An instance has
// no network interface but loopback. They are named by [Instance.Key].
// Every method is safe for concurrent use and bounds its own waiting.
type Backend interface {
	// Engine describes what runs the instances.
	Engine() Engine
	// Image describes a stored image, or wraps [ErrNoImage].
	Image(ctx context.Context, reference string) (Image, error)
	// Create makes a stopped instance. After a failure, call Remove.
	Create(ctx context.Context, instance Instance) error
	// Start starts a created instance, and does nothing to a running one.
	Start(ctx context.Context, instance Instance) error
	// Stop ends the instance's processes and keeps its files.
	Stop(ctx context.Context, key string) error
	// Remove deletes all that the back end holds for a sandbox ID, volumes
	// and snapshots included, running or not. Finding nothing is a success.
	Remove(ctx context.Context, id string) error
	// States reports every instance that belongs to this home, by key.
	States(ctx context.Context) (map[string]State, error)
	// Wait returns once the instance is not running, with the guest's last output.
	Wait(ctx context.Context, key string) (lastOutput string, err error)
	// Relay opens a connection to the guest of a running instance that has no
	// socket folder. The connection outlives ctx.
	Relay(ctx context.Context, key string) (io.ReadWriteCloser, error)
	// Close releases the connection to the engine. Instances keep running.
	Close() error
}

// RegistryLogin is what a registry is given for a pull. The zero value is anonymous.
type RegistryLogin struct {
	Username, Password string
	// IdentityToken is an OAuth refresh token, in place of the other two.
	IdentityToken string
}

// ImageStore is a [Backend] whose images can be fetched and made.
type ImageStore interface {
	// Pull fetches an image, and wraps [ErrNoRegistry] within seconds if no
	// registry can be reached.
	Pull(ctx context.Context, reference string, login RegistryLogin, report func(Progress)) error
	// Import stores a root file system, read as a tar archive, as an image.
	Import(ctx context.Context, rootFS io.Reader, reference string) error
	// Commit stores the files of a stopped instance as an image. The image
	// gets only the given configuration, and nothing of the instance's own.
	Commit(ctx context.Context, key, reference string, config ImageConfig) error
}

// Replacer is a [Backend] that can give a sandbox a new instance. Instances of
// two generations exist side by side, and share the sandbox's volumes.
type Replacer interface {
	// Snapshot stores the files of a stopped instance as an image that belongs
	// to its sandbox, with the configuration of the image that it came from.
	Snapshot(ctx context.Context, instance Instance) (Image, error)
	// Prune deletes the sandbox's instances other than keep, the volumes that a later
	// generation made or that keep has renewed, and the snapshots that keep does not need. It may be repeated.
	Prune(ctx context.Context, keep Instance) error
}

// Restorer is a [Backend] that can give an instance files of sbx's choosing.
type Restorer interface {
	// StartingImage returns an image with the configuration of like, in which a
	// saved sandbox's files will be made. It may hold any files, or none. One
	// that the back end makes for the purpose belongs to the instance's sandbox.
	StartingImage(ctx context.Context, instance Instance, like Image) (Image, error)
	// Fill unpacks a tar archive in a volume that the instance mounts read-only.
	Fill(ctx context.Context, instance Instance, volume string, archive io.Reader) error
}

// Enforcer is a [Backend] that knows which limits its engine cannot keep.
type Enforcer interface {
	// Unenforced describes each part of the instance that will have no effect.
	Unenforced(instance Instance) []string
}

// Builder is a [Backend] that builds images from Dockerfiles. The build's steps
// use the engine's own network, not the proxy.
type Builder interface {
	Build(ctx context.Context, build ImageBuild, report func(Progress)) error
}

// ImageBuild is one Dockerfile build.
type ImageBuild struct {
	// Context is a tar archive, and Dockerfile a path in it.
	Context    io.Reader
	Dockerfile string
	Args       map[string]string
	Target     string
	// Platform is empty for the engine's own.
	Platform  string
	Reference string
}

// Engine describes where instances run.
type Engine struct {
	// ID stays the same for as long as the engine keeps its data.
	ID string `json:"id"`
	// Address is where the engine was reached.
	Address string `json:"address"`
	// Socket is the path of the engine's unix socket on this host, if any.
	Socket string `json:"socket,omitempty"`
	// SharesSockets says that a unix socket on this host works in an instance.
	SharesSockets bool `json:"shares_sockets"`
	// Ownership says how file owners on this host appear in an instance.
	Ownership Ownership `json:"ownership"`
	// MemoryBytes is the memory of the engine's machine. At 0, sandboxes get no default limit.
	MemoryBytes int64 `json:"memory_bytes"`
}

// Ownership is how an engine presents the owners of mounted files.
type Ownership string

const (
	// OwnershipDirect passes user IDs through unchanged.
	OwnershipDirect Ownership = "direct"
	// OwnershipRootless shows the host user as root.
	OwnershipRootless Ownership = "rootless"
	// OwnershipTranslated gives every file written inside to the host user,
	// as the file sharing of an engine in a VM on macOS does.
	OwnershipTranslated Ownership = "translated"
)

// Image is a stored image.
type Image struct {
	ID           string
	Architecture string // as GOARCH spells it
	ImageConfig
	// Volumes are the paths of those that it declares.
	Volumes []string `json:",omitempty"`
	// Digests name it in registries, as REPOSITORY@DIGEST.
	Digests []string `json:"-"`
}

// ImageConfig is the part of an image's configuration that a sandbox uses.
type ImageConfig struct {
	Env        []string // NAME=value
	User       string
	WorkingDir string
	// Command is the image's entrypoint with its arguments.
	Command []string
}

// Instance is what a [Backend] needs to run one sandbox.
type Instance struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Generation counts the instances that the sandbox had before this one.
	Generation int `json:"generation,omitempty"`
	// Image is an [Image.ID].
	Image string `json:"image"`
	// Base describes the image whose files and settings the sandbox has, for a back
	// end that cannot ask its engine. After a restoring, Image may be another. It may be nil.
	Base *Image `json:"base,omitempty"`
	// SocketFolder is the host folder with the daemon's sockets for this
	// sandbox, mounted read-only. Empty selects [Backend.Relay] instead.
	SocketFolder string   `json:"socket_folder,omitempty"`
	Mounts       []Mount  `json:"mounts,omitempty"`
	Volumes      []Volume `json:"volumes,omitempty"`
	// Renewed maps a volume's path to the generation that gave it fresh storage.
	Renewed    map[string]int `json:"renewed,omitempty"`
	Resources  Resources      `json:"resources"`
	Skills     Skills         `json:"skills,omitzero"`
	Privileged bool           `json:"privileged,omitempty"`
	// Runtime names the engine's container runtime. Empty means its default.
	Runtime string `json:"runtime,omitempty"`
	// Services need a [ServiceRunner].
	Services []Service `json:"services,omitempty"`
	// Docker, if not nil, needs Privileged.
	Docker *InnerEngine `json:"docker,omitempty"`
}

// Key names the instance to its [Backend].
func (i Instance) Key() string {
	if i.Generation == 0 {
		return i.ID
	}
	return i.ID + "." + strconv.Itoa(i.Generation)
}

// Mount shares a host folder or file with an instance.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"read_only,omitempty"`
	// CloneAt, on the first mount, is the working directory: a volume with a git
	// clone of Source. The mount itself is then read-only, at [CloneSource].
	CloneAt string `json:"clone_at,omitempty"`
	// Extra, on the first mount, leaves [DefaultWorkspace] the working directory.
	Extra bool `json:"extra,omitempty"`
	// Sent says that the sandbox got a copy of Source, which is only a name here.
	// The copy is the volume at Target, and a [Backend] is never given such a mount.
	Sent bool `json:"sent,omitempty"`
}

// IsShared reports whether the instance sees the host's own files.
func (m Mount) IsShared() bool { return !m.Sent }

// Volume is storage that belongs to a sandbox rather than to its instance.
type Volume struct {
	Path string `json:"path"`
	// Tmpfs keeps the files in memory, until the instance stops.
	Tmpfs     bool   `json:"tmpfs,omitempty"`
	SizeBytes int64  `json:"size_bytes,omitempty"`
	Mode      uint32 `json:"mode,omitempty"`
	// Apart keeps its files out of snapshots, and as they are when one is restored.
	Apart bool `json:"apart,omitempty"`
	// ReadOnly needs a [Restorer].
	ReadOnly bool `json:"read_only,omitempty"`
}

// Resources limits an instance. A zero field means no limit.
type Resources struct {
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	// GPU is a count or "all".
	GPU string `json:"gpu,omitempty"`
}

// State says whether a sandbox's processes are running.
type State string

// The states that a [Backend] reports.
const (
	StateRunning State = "running"
	StateStopped State = "stopped"
)

// Progress is one report from a long operation.
type Progress struct {
	Kind ProgressKind `json:"kind"`
	Text string       `json:"text"`
	// Done and Total count bytes in a [ProgressTransfer]. Total may be 0.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
}

// ProgressKind says how to show a [Progress].
type ProgressKind string

// The kinds of [Progress].
const (
	ProgressStep     ProgressKind = "step"     // a new step began
	ProgressOutput   ProgressKind = "output"   // the step printed a line, which is untrusted
	ProgressTransfer ProgressKind = "transfer" // the step moved bytes
	ProgressNotice   ProgressKind = "notice"   // something that the user should know
	ProgressWarning  ProgressKind = "warning"  // something that may not work as the user expects
)
