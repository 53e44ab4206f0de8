package manual

import (
	"fmt"
	"strings"
)

// Man returns a man page for each command, by file name, such as "sbx-kit-add.1".
// The date is spelled YYYY-MM-DD.
func Man(root Command, date string) map[string]string {
	pages := map[string]string{}
	var visit func(command Command, parents []Command)
	visit = func(command Command, parents []Command) {
		pages[manName(command)+".1"] = manPage(command, parents, date)
		for _, child := range command.Children {
			visit(child, append(parents, command))
		}
	}
	visit(root, nil)
	return pages
}

func manName(command Command) string { return strings.ReplaceAll(command.Path, " ", "-") }

func manPage(command Command, parents []Command, date string) string {
	var page strings.Builder
	name := manName(command)
	// Flags and paths must be neither hyphenated nor stretched.
	fmt.Fprintf(&page, ".TH %s 1 %s sbx \"sbx manual\"\n.nh\n.ad l\n", roff(strings.ToUpper(name)), date)
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n.SH SYNOPSIS\n", roff(name), roff(command.Summary))
	usage := command.Usage
	if len(command.Children) > 0 && usage == command.Path {
		usage += " COMMAND"
	}
	fmt.Fprintf(&page, "%s\n.SH DESCRIPTION\n", bold(usage))
	writeManProse(&page, command.Description)
	if len(command.Aliases) > 0 {
		fmt.Fprintf(&page, ".PP\nAlso spelled: %s.\n", roff(strings.Join(command.Aliases, ", ")))
	}
	if len(command.Flags) > 0 {
		page.WriteString(".SH OPTIONS\n")
	}
	for _, flag := range command.Flags {
		fmt.Fprintf(&page, ".TP\n%s\n%s\n", bold(flag.Spelling), roff(flag.Effect))
	}
	writeManCommands(&page, command.Children)
	if command.Example != "" {
		fmt.Fprintf(&page, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(command.Example))
	}
	if len(parents) > 0 {
		references := make([]string, len(parents))
		for i, parent := range parents {
			references[i] = bold(manName(parent)) + "(1)"
		}
		fmt.Fprintf(&page, ".SH SEE ALSO\n%s\n", strings.Join(references, ", "))
	}
	return page.String()
}

func writeManCommands(page *strings.Builder, commands []Command) {
	group := ""
	for i, command := range commands {
		if i == 0 {
			page.WriteString(".SH COMMANDS\n")
		}
		if command.Group != group && command.Group != "" {
			group = command.Group
			fmt.Fprintf(page, ".SS\n%s\n", roff(group))
		}
		fmt.Fprintf(page, ".TP\n%s(1)\n%s\n", bold(manName(command)), roff(command.Summary))
	}
}

// writeManProse leaves help's indented lines unfilled, since they are aligned by hand.
func writeManProse(page *strings.Builder, help string) {
	for i, paragraph := range strings.Split(strings.TrimSpace(help), "\n\n") {
		if i > 0 {
			page.WriteString(".PP\n")
		}
		for line := range strings.SplitSeq(paragraph, "\n") {
			if strings.HasPrefix(line, " ") {
				fmt.Fprintf(page, ".nf\n%s\n.fi\n", roff(line))
			} else {
				page.WriteString(roff(line) + "\n")
			}
		}
	}
}

func bold(text string) string { return `\fB` + roff(text) + `\fR` }

// roffEscapes has what roff would obey, or would print as a look-alike that no shell accepts.
var roffEscapes = map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '"': `\(dq`, '`': `\(ga`, '~': `\(ti`, '^': `\(ha`}

// roff escapes text, so that it prints as it is written.
func roff(text string) string {
	var escaped strings.Builder
	previous := '\n'
	for _, r := range text {
		switch {
		case r == '.' && previous == '\n':
			escaped.WriteString(`\&.`)
		case roffEscapes[r] != "":
			escaped.WriteString(roffEscapes[r])
		case r > '~':
			fmt.Fprintf(&escaped, `\[u%04X]`, r)
		default:
			escaped.WriteRune(r)
		}
		previous = r
	}
	return escaped.String()
}
