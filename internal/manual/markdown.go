package manual

import (
	"fmt"
	"strings"
)

// Folder holds a page for each top-level command, and nothing else.
const Folder = "commands"

const notice = "<!-- Written by `make docs` from the commands' help. Change that, not this file. -->\n\n"

// Markdown returns the reference's pages, by their paths below docs.
func Markdown(root Command) map[string]string {
	pages := map[string]string{}
	var index strings.Builder
	fmt.Fprintf(&index, "%s# Commands\n\n%s\n", notice, prose(root.Description))
	writeFlags(&index, root.Flags)
	index.WriteString("\n[Running agents](running.md) has the questions and exit codes, and [Differences](differences.md)\nwhat Docker's sbx does otherwise.\n")
	for i, command := range root.Children {
		if i == 0 || command.Group != root.Children[i-1].Group {
			fmt.Fprintf(&index, "\n## %s\n\n| Command | Effect |\n|---|---|\n", command.Group)
		}
		path := Folder + "/" + strings.TrimPrefix(command.Path, root.Path+" ") + ".md"
		fmt.Fprintf(&index, "| [`%s`](%s) | %s |\n", command.Path, path, cell(command.Summary))
		var page strings.Builder
		fmt.Fprintf(&page, "%s# %s\n\n", notice, command.Path)
		writeCommand(&page, command)
		page.WriteString("\n[All commands, and the global flags](../commands.md)\n")
		pages[path] = page.String()
	}
	pages["commands.md"] = index.String()
	return pages
}

func writeCommand(page *strings.Builder, command Command) {
	page.WriteString(prose(command.Description) + "\n")
	if len(command.Children) == 0 || len(command.Flags) > 0 {
		fmt.Fprintf(page, "\nUsage: `%s`", command.Usage)
		if len(command.Aliases) > 0 {
			fmt.Fprintf(page, " (also spelled `%s`)", strings.Join(command.Aliases, "`, `"))
		}
		page.WriteString("\n")
		writeFlags(page, command.Flags)
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", command.Example)
	}
	for _, child := range command.Children {
		fmt.Fprintf(page, "\n## %s\n\n", child.Path)
		writeCommand(page, child)
	}
}

func writeFlags(page *strings.Builder, flags []Flag) {
	if len(flags) > 0 {
		page.WriteString("\n| Flag | Effect |\n|---|---|\n")
	}
	for _, flag := range flags {
		fmt.Fprintf(page, "| `%s` | %s |\n", strings.ReplaceAll(flag.Spelling, "|", `\|`), cell(flag.Effect))
	}
}

// prose keeps help's indented lines as a block of code, since they are aligned by hand.
func prose(help string) string {
	var lines []string
	inBlock := false
	for line := range strings.SplitSeq(strings.TrimSpace(help), "\n") {
		indented := strings.HasPrefix(line, "  ")
		if indented != inBlock && line != "" && lines[len(lines)-1] != "" {
			lines = append(lines, "")
		}
		if inBlock = indented; indented {
			lines = append(lines, "  "+line)
		} else {
			lines = append(lines, escape(line))
		}
	}
	return strings.Join(lines, "\n")
}

var markup = strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "~", `\~`, "](", `]\(`)

// escape leaves alone what is between backquotes, where Markdown reads no escapes.
func escape(text string) string {
	parts := strings.Split(text, "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = markup.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

func cell(text string) string { return strings.NewReplacer("|", `\|`, "\n", " ").Replace(escape(text)) }
