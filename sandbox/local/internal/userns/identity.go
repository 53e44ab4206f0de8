// Package userns runs stages in user namespaces, and finds them again.
package userns

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/stage"
)

// rootsBase starts the IDs of root's sandboxes. It lies above what useradd and systemd hand out.
const rootsBase = 0x73620000

// Kind is a way to give a sandbox its IDs.
type Kind string

// The kinds.
const (
	// Shifted is root's: no ID inside is anyone's on the host.
	Shifted Kind = "shifted"
	// Subordinate makes agent the host's user, and takes the rest from /etc/subuid.
	Subordinate Kind = "subordinate"
	// OneID makes root the host's user, and has no other.
	OneID Kind = "one"
)

// Identity says which of the host's IDs stand for those inside.
type Identity struct {
	Kind Kind `json:"kind"`
	// UID and GID are the host user's.
	UID int `json:"uid"`
	GID int `json:"gid"`
	// FirstUID and FirstGID are root's, unless there is one ID.
	FirstUID int `json:"first_uid,omitempty"`
	FirstGID int `json:"first_gid,omitempty"`
}

// Available returns the identities that this process can use, the best first.
func Available() []Identity {
	own := Identity{Kind: OneID, UID: os.Geteuid(), GID: os.Getegid()}
	full := own
	if own.UID == 0 {
		// Only a root that is someone else on the real host may be root inside.
		mapping, _ := os.ReadFile("/proc/self/uid_map")
		if fields := strings.Fields(string(mapping)); len(fields) >= 3 && fields[0] == "0" && fields[1] != "0" {
			return []Identity{own}
		}
		full.Kind, full.FirstUID, full.FirstGID = Shifted, rootsBase, rootsBase
		return []Identity{full}
	}
	names := []string{strconv.Itoa(own.UID)}
	if account, err := user.LookupId(names[0]); err == nil {
		names = append(names, account.Username)
	}
	users, _ := os.ReadFile("/etc/subuid")
	groups, _ := os.ReadFile("/etc/subgid")
	full.Kind, full.FirstUID, full.FirstGID = Subordinate, firstSubordinate(string(users), names), firstSubordinate(string(groups), names)
	if full.FirstUID == 0 || full.FirstGID == 0 || Program("newuidmap") == "" || Program("newgidmap") == "" {
		return []Identity{own}
	}
	return []Identity{full, own}
}

// firstSubordinate returns the start of the first range that is large enough, or 0.
func firstSubordinate(table string, names []string) int {
	for line := range strings.Lines(table) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || !slices.Contains(names, fields[0]) {
			continue
		}
		first, badFirst := strconv.ParseUint(fields[1], 10, 32)
		count, badCount := strconv.ParseUint(fields[2], 10, 32)
		if badFirst == nil && badCount == nil && first > 0 && count >= stage.IDCount-1 && first+stage.IDCount < 1<<32 {
			return int(first)
		}
	}
	return 0
}

// mapping returns the lines of uid_map or gid_map.
func (i Identity) mapping(own, first int) string {
	const agent = stage.AgentID
	switch i.Kind {
	case Shifted:
		return fmt.Sprintln(0, first, stage.IDCount)
	case Subordinate:
		return fmt.Sprintln(0, first, agent) + fmt.Sprintln(agent, own, 1) + fmt.Sprintln(agent+1, first+agent, stage.IDCount-agent-1)
	}
	return fmt.Sprintln(0, own, 1)
}

// Mkdir makes a folder, if it is missing, that both this process and a stage can write in.
func (i Identity) Mkdir(folder string) error {
	// A stage enters it before it has an ID, and so without its capabilities.
	if err := os.Mkdir(folder, 0o711); err != nil && !os.IsExist(err) {
		return err
	}
	if i.Kind == Shifted {
		return os.Chown(folder, i.FirstUID, i.FirstGID)
	}
	return os.Chown(folder, -1, i.GID) // it may have got its parent's group
}

// Program returns the path of one of the host's programs, or "". The system's
// comes first, whatever PATH the daemon was started with.
func Program(name string) string {
	for _, candidate := range []string{filepath.Join("/usr/bin", name), filepath.Join("/usr/local/bin", name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}
