package e2e

import (
	"slices"
	"strings"
)

// features returns the manual's table of back ends: for each row, this back end's cell.
func (c conformance) features() map[string]string {
	_, section, _ := strings.Cut(readFile(c.t, "../docs/backends.md"), "\n| Feature ")
	table, _, _ := strings.Cut(section, "\n\n")
	rows := strings.Split(table, "\n")
	column := slices.Index(strings.Split(rows[0], " "), c.name)/2 + 1
	cells := map[string]string{}
	for _, row := range rows[2:] {
		fields := strings.Split(strings.Trim(row, "| "), " | ")
		cells[fields[0]] = fields[column]
	}
	return cells
}

// refusals asks for each thing that the manual says the back end lacks.
func (c conformance) refusals() {
	built := c.kit("built", `{schemaVersion: "2", kind: sandbox, name: built, sandbox: {build: {context: .}}}`, "Dockerfile", "FROM scratch\n")
	creation := func(args ...string) []string { return c.creation("refused", append(args, "--yes")...) }
	asking := map[string][][]string{
		"A folder shared with the host: a workspace, `--mount`, `--skills readwrite`": {creation("."), creation("--skills", "readwrite"), {"mount", "box", c.work + ":/mnt/more"}},
		"Privileged mode and `--docker`":                                              {creation("--docker"), creation("--kit", c.mixin("mighty", "security: {privileged: true}"))},
		"`--service`":                                                                 {creation("--service", "db=postgres")},
		"A kit's Dockerfile":                                                          {{"create", built, "--name", "refused", "--yes"}},
		"`--gpu`, or a kit's GPU":                                                     {creation("--gpu")},
		"`--cpus` and `--memory`, or a kit's limits":                                  {creation("--cpus", "1"), creation("--memory", "1g")},
		"`--runtime`":                                                                 {creation("--runtime", "runsc")},
		"`--cache`":                                                                   {creation("--cache")},
		"A read-only bucket mount":                                                    {c.declaration("refused", `{mounts: [{source: "file://../bucket", path: /bucket}]}`)},
		"`sbx template ls`, `load` and `rm`":                                          {{"template", "ls"}},
		"`sbx template save`":                                                         {{"template", "save", "other", "refused:1"}},
	}
	features := c.features()
	equal(c.t, "rows of the table that are read", len(features) >= len(asking), true)
	for feature, answer := range features {
		if answer != "no" {
			continue
		}
		equal(c.t, "ways to ask for "+feature, len(asking[feature]) > 0, true)
		for _, command := range asking[feature] {
			c.refused(command, "the "+c.name+" back end")
		}
	}
	equal(c.t, "sandboxes", len(c.sandboxes()), 2)
	c.nothingUnknown()
}
