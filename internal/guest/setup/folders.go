//go:build linux

package setup

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// imageAgentUID is agent's number in an image.
const imageAgentUID = 1000

// claimVolumes gives agent its volumes, and sets their modes, which an engine
// takes from the image's folder when it mounts a tmpfs or an empty volume.
func (s *system) claimVolumes(volumes []protocol.Volume) error {
	for _, volume := range volumes {
		if path := s.resolve(volume.Path); !s.isHosts(path) {
			if err := s.claimVolume(path, volume); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *system) claimVolume(resolved string, volume protocol.Volume) error {
	info, err := os.Stat(resolved)
	if err != nil {
		return err
	}
	uid, _ := owner(info)
	switch {
	case uid == imageAgentUID && uid != s.uid:
		// The engine filled it from a folder that it hid when agent was renumbered.
		err = s.giveTree(resolved, func(uid int) bool { return uid == imageAgentUID })
	case uid == 0 || volume.Tmpfs || isEmpty(resolved):
		// Otherwise it holds the data of another user, such as a database's.
		err = s.give(resolved)
	}
	mode := volume.Mode & 0o7777
	if volume.Tmpfs {
		mode = cmp.Or(mode, 0o1777)
	}
	if err != nil || mode == 0 {
		return err
	}
	if err := syscall.Chmod(resolved, mode); err != nil {
		return &os.PathError{Op: "chmod", Path: resolved, Err: err}
	}
	return nil
}

func isEmpty(folder string) bool {
	content, err := protocol.ReadFolder(folder)
	return err == nil && len(content.Names) == 0
}

// openParents lets agent reach every mount, and own the folders that the engine
// made for them in its home and its volumes.
func (s *system) openParents() error {
	home := s.resolve(protocol.AgentHome)
	for _, mount := range slices.Concat(s.mounts, s.volumes, []string{home}) {
		for parent := filepath.Dir(mount); parent != s.root && within(parent, s.root); parent = filepath.Dir(parent) {
			if s.isHosts(parent) {
				continue
			}
			info, err := os.Stat(parent)
			switch {
			case err != nil:
			case within(parent, home), s.madeInVolume(parent, info):
				err = s.give(parent)
			case info.Mode()&0o111 != 0o111:
				err = os.Chmod(parent, info.Mode()|0o111)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *system) madeInVolume(folder string, info os.FileInfo) bool {
	uid, _ := owner(info)
	return uid == 0 && slices.ContainsFunc(s.volumes, func(volume string) bool { return folder != volume && within(folder, volume) })
}
