package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

const rootHelp = `Run coding agents in sandboxes that reach only the hosts you allow.

Alone on a terminal, sbx opens its dashboard. Results go to standard output, and
everything else to standard error. sbx asks a question only when all three
standard streams are terminals, and uses no colour when NO_COLOR is set.

With SBX_HOST and SBX_API_KEY set, commands go to that shared daemon.`

// helpGroups sorts the top-level commands for help. The last group takes the rest.
var helpGroups = []struct {
	title    string
	commands []string
}{
	{"Sandboxes", []string{"run", "create", "exec", "ls", "inspect", "start", "stop", "rm", "recreate", "env", "tui"}},
	{"Files and ports", []string{"cp", "diff", "port", "ports", "mount", "umount"}},
	{"What agents get", []string{"policy", "secret", "kit", "mcp", "skills", "template", "login", "logout"}},
	{"Lasting work", []string{"snapshot", "fork", "artifact", "memory", "sync", "ttl", "usage", "budget"}},
	{"Agents as a service", []string{"init", "apply", "chat", "session", "deployment", "serve", "api-key"}},
	{"Upkeep", []string{"diagnose", "logs", "events", "audit", "df", "prune", "reset", "daemon"}},
	{"This installation", nil},
}

func groupCommands(root *cobra.Command) {
	for _, group := range helpGroups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range root.Commands() {
			if cmd.GroupID == "" && (group.commands == nil || slices.Contains(group.commands, cmd.Name())) {
				cmd.GroupID = group.title
			}
		}
	}
	root.SetHelpCommandGroupID(helpGroups[len(helpGroups)-1].title)
}

// Commands returns the command tree, to be read and not run.
func Commands() *cobra.Command { return newRootCommand(new(app)) }
