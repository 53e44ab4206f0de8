//go:build linux

// Package setup fits an image to its sandbox: the user agent, its folders,
// shells, sudo, trusted certificates and a browser. It needs no program from the image.
package setup

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// Apply fits the file system at root, writing only what differs. It changes
// nothing in a host mount, and one that is interrupted is finished by the next.
// npmPrefix is the image's NPM_CONFIG_PREFIX, or empty.
func Apply(root, npmPrefix string, wanted protocol.Setup) error {
	if wanted.UID < 0 || wanted.GID < 0 {
		return errors.New("set up the sandbox: agent's UID and GID must not be negative")
	}
	s := &system{root: resolveLinks(root), uid: wanted.UID, gid: wanted.GID}
	s.workspace = s.resolve(wanted.Workspace)
	for _, mount := range wanted.Mounts {
		s.mounts = append(s.mounts, s.resolve(mount))
	}
	for _, volume := range wanted.Volumes {
		s.volumes = append(s.volumes, s.resolve(volume.Path))
	}
	var owned []string
	if filepath.IsAbs(npmPrefix) {
		owned = append(owned, npmPrefix)
	}
	for _, volume := range wanted.Volumes {
		owned = append(owned, volume.Path)
	}
	for _, step := range []struct {
		subject string
		apply   func() error
	}{
		{"the user agent", func() error { return s.ensureAgent(owned) }},
		{"the folders above mounts", s.openParents},
		// A volume may be one of those folders, and its own mode wins.
		{"volumes", func() error { return s.claimVolumes(wanted.Volumes) }},
		{"users and groups", func() error { return s.ensureAccounts(wanted.Accounts) }},
		{"shells", s.configureShells},
		{"sudo", s.configureSudo},
		{"the stand-in for sudo", s.fitLocal},
		{"trusted certificates", func() error { return s.trust(wanted.Certificates) }},
		{"Java's trust store", s.writeJavaTrustStore},
		{"the browser", s.linkBrowsers},
		{"sbx-publish and sbx-checkpoint", s.linkHelpers},
	} {
		if err := step.apply(); err != nil {
			return fmt.Errorf("set up %s in the sandbox: %w", step.subject, err)
		}
	}
	return nil
}
