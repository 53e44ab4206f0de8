package template

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// aptSource is one archive and suite in apt's sources.
type aptSource struct {
	uri, suite, signedBy string
	// standardFile says that it is in a file that Debian itself writes.
	standardFile bool
}

// readApt finds the mirrors of Debian's own archive, on a host that runs Debian.
func (h *HostConfig) readApt(root string) {
	release := map[string]string{}
	for line := range strings.Lines(readText(filepath.Join(root, "etc/os-release"))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		release[name] = strings.Trim(value, `"'`)
	}
	if release["ID"] != "debian" {
		return
	}
	h.AptSuite = release["VERSION_CODENAME"]

	sources := readAptSources(filepath.Join(root, "etc/apt"))
	for _, source := range sources {
		if !source.isDebians(sources) {
			continue
		}
		mirror := publicURL(firstMirror(root, source.uri))
		if base, isSecurity := strings.CutSuffix(source.suite, "-security"); base != h.AptSuite && base != "stable" && base != "oldstable" {
			continue
		} else if isSecurity {
			h.AptSecurityMirror = cmp.Or(h.AptSecurityMirror, mirror)
		} else {
			h.AptMirror = cmp.Or(h.AptMirror, mirror)
		}
	}
}

// isDebians tells Debian's archive from a vendor's that uses the same suites.
func (s aptSource) isDebians(all []aptSource) bool {
	if s.signedBy != "" {
		return strings.Contains(s.signedBy, "debian-archive-")
	}
	hasUpdates := slices.ContainsFunc(all, func(other aptSource) bool { return other.uri == s.uri && other.suite == s.suite+"-updates" })
	return hasUpdates || strings.HasSuffix(s.suite, "-security") || s.standardFile && strings.Contains(s.uri, "debian")
}

// firstMirror follows the list of mirrors that Debian's cloud images use.
func firstMirror(root, uri string) string {
	path, isList := strings.CutPrefix(uri, "mirror+file:")
	if !isList {
		return uri
	}
	for line := range strings.Lines(readText(filepath.Join(root, path))) {
		if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
			return words[0]
		}
	}
	return ""
}

func readAptSources(folder string) []aptSource {
	var sources []aptSource
	extra, _ := filepath.Glob(filepath.Join(folder, "sources.list.d", "*"))
	for _, path := range append([]string{filepath.Join(folder, "sources.list")}, extra...) {
		var found []aptSource
		switch filepath.Ext(path) {
		case ".list":
			found = parseOneLineSources(readText(path))
		case ".sources":
			found = parseStanzaSources(readText(path))
		}
		for _, source := range found {
			source.standardFile = slices.Contains([]string{"sources.list", "debian.list", "debian.sources"}, filepath.Base(path))
			sources = append(sources, source)
		}
	}
	return sources
}

// parseOneLineSources reads `deb [OPTIONS] URI SUITE COMPONENT...`, as in sources.list(5).
func parseOneLineSources(text string) (sources []aptSource) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) < 4 || words[0] != "deb" {
			continue
		}
		var source aptSource
		if strings.HasPrefix(words[1], "[") {
			options, rest, _ := strings.Cut(line, "]")
			_, source.signedBy, _ = strings.Cut(options, "signed-by=")
			words = append(words[:1], strings.Fields(rest)...)
		}
		if len(words) >= 4 && slices.Contains(words[3:], "main") {
			source.uri, source.suite = words[1], words[2]
			sources = append(sources, source)
		}
	}
	return sources
}

// parseStanzaSources reads the deb822 style of sources.list(5).
func parseStanzaSources(text string) (sources []aptSource) {
	fields, name := map[string][]string{}, ""
	for line := range strings.Lines(text + "\n\n") {
		switch {
		case strings.HasPrefix(line, "#"):
		case strings.TrimSpace(line) == "":
			sources = append(sources, stanzaSources(fields)...)
			clear(fields)
		case line[0] == ' ' || line[0] == '\t':
			fields[name] = append(fields[name], strings.Fields(line)...)
		default:
			key, value, _ := strings.Cut(line, ":")
			name = strings.ToLower(key)
			fields[name] = strings.Fields(value)
		}
	}
	return sources
}

func stanzaSources(fields map[string][]string) (sources []aptSource) {
	if !slices.Contains(fields["types"], "deb") || !slices.Contains(fields["components"], "main") ||
		slices.Contains(fields["enabled"], "no") || len(fields["uris"]) == 0 {
		return nil
	}
	signedBy := strings.Join(fields["signed-by"], " ")
	for _, suite := range fields["suites"] {
		sources = append(sources, aptSource{uri: fields["uris"][0], suite: suite, signedBy: signedBy})
	}
	return sources
}
