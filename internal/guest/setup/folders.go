//go:build linux

package setup

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// claimVolumes gives agent the volumes that are still as the engine made them: root's.
func (s *system) claimVolumes(volumes []protocol.Volume) error {
	for _, volume := range volumes {
		path := s.resolve(volume.Path)
		if s.isHosts(path) {
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		uid, _ := owner(info)
		// The owner does not tell when agent is root or has been given its whole home.
		content, err := protocol.ReadFolder(path)
		isNew := (uid == 0 && s.uid != 0) || (err == nil && len(content.Names) == 0)
		if !isNew {
			continue
		}
		if volume.Mode != 0 {
			if err := syscall.Chmod(path, volume.Mode&0o7777); err != nil {
				return &os.PathError{Op: "chmod", Path: path, Err: err}
			}
		}
		if err := s.give(path); err != nil {
			return err
		}
	}
	return nil
}

// openParents lets agent reach every mount, and own the folders that the engine
// made for them in its home.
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
			case within(parent, home):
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
