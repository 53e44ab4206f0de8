package protocol

// Calls that move much data.
const (
	CallCopyIn  = "copy-in@sbx"  // CopyIn, then a tar archive → filecopy.Summary
	CallCopyOut = "copy-out@sbx" // CopyOut → nothing, then a tar archive
	CallPlace   = "place@sbx"    // Place, then a tar archive → filecopy.Summary
	CallMeasure = "measure@sbx"  // a path → Measure
	CallLane    = "lane@sbx"     // Lane → nothing
)

// LaneSocket lies in [SocketFolder], and takes the connections that [CallLane] asks for.
const LaneSocket = "lane.sock"

// Lane asks the guest to dial [LaneSocket], send the ticket, and serve one call
// on that connection, free of SSH's encryption and windows.
type Lane struct {
	Ticket [16]byte `json:"ticket"`
	Call   string   `json:"call"`
}

// CopyIn says where an archive goes, and who owns its files.
type CopyIn struct {
	Path string `json:"path"`
	// Name is what the copy is called if Path is a folder. Empty merges it with that folder.
	Name string `json:"name,omitempty"`
	UID  int    `json:"uid"`
	GID  int    `json:"gid"`
	// User, as in [ProcessSpec], takes the place of UID and GID.
	User  string `json:"user,omitempty"`
	Quota Quota  `json:"quota,omitzero"`
}

// Quota refuses a copy that would leave more than Bytes in Folder. 0 is no limit.
type Quota struct {
	Folder string `json:"folder"`
	Bytes  int64  `json:"bytes"`
}

// Place says where an archive goes in a new sandbox. It becomes Path, or joins a
// folder there. No link leads it out of Base.
type Place struct {
	Base string `json:"base"`
	// Path is relative to Base. Missing parents are made, for ParentUser.
	Path       string `json:"path"`
	ParentUser string `json:"parentUser"`
	User       string `json:"user"`
	// Mode, unless 0, is that of Path itself.
	Mode  uint32 `json:"mode,omitempty"`
	Quota Quota  `json:"quota,omitzero"`
}

// Measure describes what a folder holds, without other mounts.
type Measure struct {
	Bytes int64 `json:"bytes"`
	// Stamp changes whenever anything in it does.
	Stamp uint64 `json:"stamp"`
}

// CopyOut asks for a file, link or folder.
type CopyOut struct {
	Path   string `json:"path"`
	Follow bool   `json:"follow,omitempty"`
}
