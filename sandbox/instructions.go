package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/kit"
)

const (
	mixinFolder     = "kits-memory"
	maxProfileBytes = 4 << 20
)

// RefreshInstructions gives a running sandbox what [Host.Guidance] says now.
func (s *Sandbox) RefreshInstructions(ctx context.Context) error {
	guest, err := s.running(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, guestTimeout, s.silent())
	defer cancel()
	return s.writeInstructions(ctx, guest)
}

func (s *Sandbox) writeInstructions(ctx context.Context, guest *client.Client) error {
	instructions, folder := s.config.Plan.Instructions, profileFolder(s.config)
	user := "0"
	if within(protocol.AgentHome, folder) {
		user = agentUser
	}
	var files []protocol.File
	add := func(name, content string) {
		if !mounted(s.config, name) {
			files = append(files, protocol.File{Path: name, Content: []byte(content), Mode: 0o644, User: user})
		}
	}
	for _, mixin := range instructions.Mixins {
		add(mixinFile(folder, mixin.Kit), mixin.Content)
	}
	if instructions.Filename != "" {
		profile := path.Join(folder, instructions.Filename)
		existing, err := guest.ReadFile(ctx, profile, maxProfileBytes)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("read the image's own %s: %w", profile, err)
		}
		content := mergeProfile(string(existing), instructions, folder)
		if s.host.Guidance != nil {
			content = replaceSection(content, "sandbox", s.host.Guidance(ctx))
		}
		add(profile, content)
	}
	if err := guest.WriteFiles(ctx, files); err != nil {
		return fmt.Errorf("write the agent's instructions: %w", err)
	}
	return nil
}

// profileFolder is the workspace's nearest ancestor that is not the host's.
// Agents look for instructions in every folder above their own.
func profileFolder(config Config) string {
	folder := path.Dir(config.Workspace())
	for folder != "/" && mounted(config, folder) {
		folder = path.Dir(folder)
	}
	return folder
}

func mounted(config Config, name string) bool {
	return slices.ContainsFunc(config.Instance.Mounts, func(m Mount) bool { return within(m.Target, name) })
}

func mixinFile(folder, name string) string { return path.Join(folder, mixinFolder, name+".md") }

// mergeProfile keeps what the image's profile says outside our own sections.
func mergeProfile(existing string, instructions kit.Instructions, folder string) string {
	list := ""
	if len(instructions.Mixins) > 0 {
		list = "## Kits\n\nThis sandbox was made with these kits. Read each one's file, and follow it:\n"
	}
	for _, mixin := range instructions.Mixins {
		list += fmt.Sprintf("\n- %s: %s", mixin.Kit, mixinFile(folder, mixin.Kit))
	}
	return replaceSection(replaceSection(existing, "instructions", instructions.Content), "kits-section", list)
}

func replaceSection(document, name, content string) string {
	start, end := "<!-- sbx:"+name+" start -->", "<!-- sbx:"+name+" end -->"
	section := ""
	if content = strings.TrimSpace(content); content != "" {
		section = start + "\n" + content + "\n" + end
	}
	if before, rest, found := strings.Cut(document, start); found {
		if _, after, closed := strings.Cut(rest, end); closed {
			return before + section + after
		}
	}
	switch {
	case section == "":
		return document
	case document == "":
		return section + "\n"
	}
	return strings.TrimRight(document, "\n") + "\n\n" + section + "\n"
}
