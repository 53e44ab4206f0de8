// Package stage is the local back end's work in a user namespace: laying out a
// sandbox for bubblewrap, and handling files that the host's user may not own.
// Only a new program can enter such a namespace, so `sbx-guest stage` does the
// work, on the host, one [Job] for each run.
package stage

// Command is the guest's argument for a job.
const Command = "stage"

// The descriptors that a stage is started with.
const (
	// JobFD carries the [Job], as JSON, once the namespace has its IDs.
	JobFD = 3
	// ResultFD takes the [Result]. A launch that succeeds closes it in silence.
	ResultFD = 4
	// FirstTreeFD is the first that a [Bind.Tree] can name.
	FirstTreeFD = 5
)

// The IDs inside a sandbox.
const (
	AgentID  = 1000
	NobodyID = 65534
	// IDCount is how many there are, unless there is only one.
	IDCount = 65536
)

// Job asks for one thing. Relative paths start in the back end's folder.
type Job struct {
	// OneID says that root is the namespace's only user and group.
	OneID bool

	Launch *Launch  `json:",omitempty"`
	Unpack *Unpack  `json:",omitempty"`
	Copy   *Copy    `json:",omitempty"`
	Remove []string `json:",omitempty"`
	// Measure asks for [Result.Sizes].
	Measure []string `json:",omitempty"`
	// Probe makes the mounts that a host may refuse a launch, and leaves nothing.
	Probe bool `json:",omitempty"`
}

// Mounts reports whether the job needs mount, PID and network namespaces too.
func (j Job) Mounts() bool { return j.Launch != nil || j.Probe }

// Unpack lays the tar archive on standard input over a folder, which it makes if need be.
type Unpack struct {
	Into string
	// Whiteouts makes the archive a layer, whose .wh. entries delete.
	Whiteouts bool
	// Room is the most that the archive may hold.
	Room Amount
}

// Amount counts files.
type Amount struct{ Bytes, Entries int64 }

// Copy makes To a copy of the folder From, in which nothing may be at work.
type Copy struct{ From, To string }

// Launch replaces the stage with bubblewrap, which runs the guest.
type Launch struct {
	Bubblewrap string
	Hostname   string
	Env        []string
	// Layers are the image's folders, from the top down. Changes go below Own.
	Layers []string
	Own    string
	// Guest and Sockets go to their usual places, whatever their targets say.
	Guest, Sockets Bind
	Binds          []Bind
}

// Bind is one mount.
type Bind struct {
	Target   string
	ReadOnly bool
	// Tree, unless 0, is a descriptor of a detached mount that stands for Source.
	Source string
	Tree   int
	// Volume makes Source if it is missing. With Seed, that gets the image's files.
	Volume, Seed bool
	// Tmpfs needs no Source. TmpfsBytes may be 0.
	Tmpfs      bool
	TmpfsBytes int64
}

// Result is how a job ended.
type Result struct {
	Error string
	// Cause is empty, or one of the constants.
	Cause  string
	Amount Amount
	Sizes  []int64
}

// The causes that the back end has advice for.
const (
	CauseNoRights = "no-rights" // the namespace came without its capabilities
	CauseOverlay  = "overlay"
	CauseKernel   = "kernel" // it lacks a system call
	CauseProc     = "proc"
	CauseTarget   = "target" // a mount would go where none may
)
