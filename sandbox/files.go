package sandbox

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

const agentUser = "agent"

// writeKitFiles writes static files below folder as the agent, one kit at a
// time so that a failure can name its kit.
func writeKitFiles(ctx context.Context, guest *client.Client, stage, folder string, files []kit.File) error {
	var kits []string
	byKit := map[string][]protocol.File{}
	for _, file := range files {
		if !slices.Contains(kits, file.Kit) {
			kits = append(kits, file.Kit)
		}
		byKit[file.Kit] = append(byKit[file.Kit], protocol.File{
			Path: path.Join(folder, file.Path), Content: file.Content, Mode: file.Mode, User: agentUser,
		})
	}
	for _, name := range kits {
		if err := guest.WriteFiles(ctx, byKit[name]); err != nil {
			return hint.With(fmt.Errorf("kit %s: %s: %w", name, stage, err), "check that the user agent may write there, and that no folder has the file's name")
		}
	}
	return nil
}

func (s *Sandbox) writeSetupFiles(ctx context.Context, guest *client.Client) error {
	position := map[string]int{}
	for _, file := range s.config.Plan.SetupFiles {
		content := strings.ReplaceAll(file.Content, "${WORKDIR}", s.config.Workspace())
		err := guest.WriteFiles(ctx, []protocol.File{{
			Path: file.Path, Content: []byte(content), Mode: file.Mode, User: agentUser, OnlyIfMissing: file.OnlyIfMissing,
		}})
		if err != nil {
			return hint.With(fmt.Errorf("kit %s: setup.files[%d]: %w", file.Kit, position[file.Kit], err),
				"setup.files are written as the user agent; write a file that root owns from setup.install")
		}
		position[file.Kit]++
	}
	return nil
}
