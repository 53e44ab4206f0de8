package protocol

// Calls that move much data.
const (
	CallCopyIn  = "copy-in@sbx"  // CopyIn, then a tar archive → filecopy.Summary
	CallCopyOut = "copy-out@sbx" // CopyOut → nothing, then a tar archive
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
}

// CopyOut asks for a file, link or folder.
type CopyOut struct {
	Path   string `json:"path"`
	Follow bool   `json:"follow,omitempty"`
}
