package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/sbx/sbx/internal/idmap"
)

// agentID is the UID and GID that images give the user agent.
const agentID = 1000

// Owner says who the user agent is inside, so that the files which it writes
// in a workspace belong to the host's user.
type Owner struct {
	Method OwnerMethod `json:"method"`
	UID    int         `json:"uid"`
	GID    int         `json:"gid"`
}

// OwnerMethod is how the agent comes to own the workspace.
type OwnerMethod string

// The kinds of [OwnerMethod].
const (
	OwnerByNumber OwnerMethod = "number" // the agent has the IDs that the workspace shows inside
	OwnerByIDMap  OwnerMethod = "idmap"  // a mount shows the workspace's owner as the agent
)

var (
	rootOwner  = Owner{Method: OwnerByNumber}
	imageOwner = Owner{OwnerByNumber, agentID, agentID}
)

func (o Owner) hasImageNumbers() bool { return o.UID == agentID && o.GID == agentID }

func chooseOwner(ownership Ownership, hasMounts bool, hostUID, hostGID int) Owner {
	switch {
	case !hasMounts || ownership == OwnershipTranslated:
		return imageOwner
	case ownership == OwnershipRootless:
		return rootOwner
	case hostUID == 0:
		return Owner{OwnerByIDMap, agentID, agentID}
	}
	return Owner{OwnerByNumber, hostUID, hostGID}
}

// errNoIDMap marks a failure that running the agent as root gets around.
var errNoIDMap = errors.New("no idmapped mount")

// mapMounts returns the instance as the engine must see it. Idmapped mounts do
// not survive a reboot, so they are checked before every start.
func mapMounts(instance Instance, owner Owner) (Instance, error) {
	if err := checkSources(instance.Mounts); err != nil || owner.Method != OwnerByIDMap {
		return instance, err
	}
	instance.Mounts = slices.Clone(instance.Mounts)
	for i, mount := range instance.Mounts {
		info, err := os.Stat(mount.Source)
		if err != nil {
			return instance, err
		}
		stat := info.Sys().(*syscall.Stat_t)
		mapping := idmap.Mapping{HostUID: int(stat.Uid), HostGID: int(stat.Gid), InsideUID: owner.UID, InsideGID: owner.GID}
		mapped := filepath.Join(mapFolder(instance.ID), strconv.Itoa(i))
		if err := idmap.Ensure(mount.Source, mapped, mapping); err != nil {
			return instance, fmt.Errorf("%w: %w", errNoIDMap, err)
		}
		instance.Mounts[i].Source = mapped
	}
	return instance, nil
}

func mapFolder(id string) string { return filepath.Join(idmap.Root(), id) }

// releaseMounts removes nothing recursively: a workspace may still be below.
func releaseMounts(id string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	entries, err := os.ReadDir(mapFolder(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, idmap.Release(filepath.Join(mapFolder(id), entry.Name())))
	}
	if err != nil {
		return err
	}
	if err := os.Remove(mapFolder(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
