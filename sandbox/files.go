package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/kit"
)

const agentUser = "agent"

// Accounts are a sandbox's users and groups besides the agent.
type Accounts = protocol.Accounts

// runsAs is the user of the agent's program.
func (c Config) runsAs() string { return cmp.Or(c.Accounts.RunAs, agentUser) }

// kitFile is a file to write, with its place in its kit.
type kitFile struct {
	protocol.File
	kit, field string
}

func staticFiles(field, folder string, files []kit.File) []kitFile {
	var placed []kitFile
	for _, file := range files {
		placed = append(placed, kitFile{
			protocol.File{Path: path.Join(folder, file.Path), Content: file.Content, Mode: file.Mode, User: agentUser}, file.Kit, field,
		})
	}
	return placed
}

func (c Config) setupFiles() []kitFile {
	var placed []kitFile
	position := map[string]int{}
	for _, file := range c.Plan.SetupFiles {
		content := strings.ReplaceAll(file.Content, "${WORKDIR}", c.Workspace())
		placed = append(placed, kitFile{
			protocol.File{Path: path.Clean(file.Path), Content: []byte(content), Mode: file.Mode, User: agentUser, OnlyIfMissing: file.OnlyIfMissing},
			file.Kit, fmt.Sprintf("setup.files[%d]", position[file.Kit]),
		})
		position[file.Kit]++
	}
	return placed
}

// writeFiles sends each run of files from one place together, so that a
// failure can name that place.
func writeFiles(ctx context.Context, guest *client.Client, files []kitFile) error {
	for len(files) > 0 {
		first := files[0]
		var batch []protocol.File
		for ; len(files) > 0 && files[0].kit == first.kit && files[0].field == first.field; files = files[1:] {
			batch = append(batch, files[0].File)
		}
		if err := guest.WriteFiles(ctx, batch); err != nil {
			return hint.With(fmt.Errorf("kit %s: %s: %w", first.kit, first.field, err),
				"check that no folder has that name, and that the user agent may write there; a file that root owns needs setup.install")
		}
	}
	return nil
}
