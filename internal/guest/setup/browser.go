//go:build linux

package setup

import (
	"errors"
	"os"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// linkBrowsers makes the guest the program that opens URLs. Under the common
// names it gives way to the image's own, even one that is installed afterwards.
func (s *system) linkBrowsers() error {
	if err := s.linkToGuest(protocol.BrowserPath); err != nil {
		return err
	}
	for _, name := range []string{"xdg-open", "www-browser", "sensible-browser"} {
		link := path.Join(path.Dir(protocol.BrowserPath), name)
		ours := s.isGuestLink(link)
		theirs := slices.ContainsFunc(programFolders(), func(folder string) bool {
			_, err := os.Lstat(s.resolveParent(folder + name))
			return err == nil && !s.isGuestLink(folder+name)
		})
		var err error
		switch {
		case ours && theirs:
			err = s.remove(link)
		case !ours && !theirs:
			err = s.linkToGuest(link)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *system) linkHelpers() error {
	return errors.Join(s.linkToGuest(protocol.PublishPath), s.linkToGuest(protocol.CheckpointPath))
}

func (s *system) isGuestLink(link string) bool {
	target, _ := os.Readlink(s.resolveParent(link))
	return target == protocol.BinaryPath
}

func (s *system) linkToGuest(link string) error {
	resolved := s.resolveParent(link)
	if s.isHosts(resolved) || s.isGuestLink(link) {
		return nil
	}
	if err := s.remove(link); err != nil {
		return err
	}
	if err := os.MkdirAll(path.Dir(resolved), 0o755); err != nil {
		return err
	}
	return os.Symlink(protocol.BinaryPath, resolved)
}
