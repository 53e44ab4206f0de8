package sandbox

import (
	"context"
	"io"
	"path"
	"slices"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/skills"
)

// Skills is how an instance has the skills that sandboxes share.
type Skills struct {
	// Mode is off, readonly or readwrite.
	Mode string `json:"mode,omitempty"`
	// Store is the folder on the host. If it is empty, nothing is mounted.
	Store string `json:"store,omitempty"`
}

func (s Skills) writable() bool { return s.Store != "" && s.Mode == skills.ReadWrite }

// engineInstance returns the instance with all that the engine must mount. Only
// a writable store needs the workspace's care for who owns its files.
func engineInstance(instance Instance, owner Owner) (_ Instance, err error) {
	instance.Mounts = instance.shared()
	shared := instance.Skills
	if shared.Store == "" {
		return mapMounts(instance, owner)
	}
	if err := (skills.Store{Folder: shared.Store}).Ensure(); err != nil {
		return instance, err
	}
	store := []Mount{{Source: realPath(shared.Store), Target: protocol.SkillsFolder, ReadOnly: !shared.writable()}}
	if shared.writable() {
		instance.Mounts = slices.Concat(instance.Mounts, store)
		return mapMounts(instance, owner)
	}
	instance, err = mapMounts(instance, owner)
	instance.Mounts = slices.Concat(instance.Mounts, store)
	return instance, err
}

// linkSkills brings the agent's folder up to date with the store. Mounting the
// store there would hide the skills that kits install.
func (s *Sandbox) linkSkills(ctx context.Context, guest *client.Client) {
	shared := s.config.Instance.Skills
	if shared.Store == "" {
		return
	}
	folder, extent := path.Join(protocol.AgentHome, skills.AgentFolder(s.config.Plan)), "each"
	if mounted(s.config, folder) {
		return // it is the host's, where the links would lead nowhere
	}
	if shared.writable() {
		extent = "whole"
	}
	ctx, cancel := context.WithTimeout(ctx, guestTimeout)
	defer cancel()
	link := protocol.ProcessSpec{Command: []string{protocol.BinaryPath, protocol.Tool, protocol.ToolLinkSkills, folder, extent}}
	if code, err := guest.Run(ctx, link, io.Discard); err != nil || code != 0 {
		s.Notify(Progress{Kind: ProgressWarning, Text: "the shared skills could not be linked into " + folder + "; check that it is a folder that the user agent may write to"})
	}
}
