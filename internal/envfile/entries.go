package envfile

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/sbx/sbx/internal/safegit"
	"github.com/sbx/sbx/sandbox"
)

const maxEntries = 1000

type writtenEntry struct {
	Content *string                 `json:"content"`
	Folder  bool                    `json:"folder"`
	Entries map[string]writtenEntry `json:"entries"`
	Local   string                  `json:"local"`
	Git     string                  `json:"git"`
	Ref     string                  `json:"ref"`
	Owner   string                  `json:"owner"`
	Group   string                  `json:"group"`
	Mode    fs.FileMode             `json:"mode"`
}

func entryKinds() []string { return []string{"content", "folder", "entries", "local", "git"} }

type placedEntry struct {
	Entry
	field  string
	isFile bool
}

func readEntries(written map[string]writtenEntry, mounts []placedMount, known accounts, r *report) (entries []Entry) {
	all := flatten(written, "manifest.entries", Entry{Path: "."}, known, r)
	if !r.atMost("manifest.entries", len(all), maxEntries) {
		return nil
	}
	// By parts, so that what lies below an entry comes right after it.
	slices.SortStableFunc(all, func(a, b placedEntry) int {
		return slices.Compare(strings.Split(inOwnWorkspace(a.Path), "/"), strings.Split(inOwnWorkspace(b.Path), "/"))
	})
	var file string
	for i, entry := range all {
		switch {
		case i > 0 && all[i-1].Path == entry.Path:
			r.errorf(entry.field, "has the same path as %s; keep one of the two", all[i-1].field)
		case file != "" && isWithin(entry.Path, file):
			r.errorf(entry.field, "lies below %q, which is a file; move it, or make that a folder", file)
		case entry.isFile:
			file = entry.Path
		}
		for _, mount := range mounts {
			if isWithin(inOwnWorkspace(entry.Path), mount.absolute) {
				r.errorf(entry.field, "would be hidden by the mount at %q; move one of the two", mount.Path)
			} else if entry.isFile && isWithin(mount.absolute, inOwnWorkspace(entry.Path)) {
				r.errorf(mount.field+".path", "lies below %q, which is a file; move one of the two", entry.Path)
			}
		}
		entries = append(entries, entry.Entry)
	}
	return entries
}

func inOwnWorkspace(name string) string { return path.Join(sandbox.DefaultWorkspace, name) }

// isWithin reports whether a clean path is folder, or lies below it.
func isWithin(name, folder string) bool { return strings.HasPrefix(name+"/", folder+"/") }

// flatten leaves out the entries that it refuses.
func flatten(written map[string]writtenEntry, parentField string, parent Entry, known accounts, r *report) (all []placedEntry) {
	for _, name := range slices.Sorted(maps.Keys(written)) {
		w, field := written[name], parentField+"."+name
		known.checkUser(field+".owner", w.Owner, r)
		known.checkGroup(field+".group", w.Group, r)
		entry := placedEntry{field: field, Entry: Entry{
			Path: path.Join(parent.Path, name), Owner: cmp.Or(w.Owner, parent.Owner), Group: cmp.Or(w.Group, parent.Group), Mode: w.Mode,
		}}
		hasKind := entry.readKind(w, r)
		switch {
		case !isInside(name):
			r.errorf(field, `must be a relative path that stays in its folder, with no "..", "~", backslash or control character`)
		case !hasKind:
		case path.Clean(name) == "." && (parent.Kind != "" || entry.isFile || entry.Kind == KindFolder):
			r.errorf(field, `"." is only for a repository or a local folder that is the whole workspace; give this entry a name`)
		default:
			all = append(append(all, entry), flatten(w.Entries, field+".entries", entry.Entry, known, r)...)
		}
	}
	return all
}

// isInside also refuses what is meant as a path from elsewhere, and would only make an odd name.
func isInside(name string) bool {
	parts := strings.Split(name, "/")
	return !isBlank(parts[0]) && parts[0] != "~" && !slices.Contains(parts, "..") &&
		!strings.ContainsFunc(name, func(c rune) bool { return c == '\\' || unicode.IsControl(c) })
}

func (e *placedEntry) readKind(w writtenEntry, r *report) bool {
	if !r.exactlyOne(e.field, entryKinds(), w.Content != nil, w.Folder, w.Entries != nil, !isBlank(w.Local), w.Git != "") {
		return false
	}
	if w.Ref != "" && w.Git == "" {
		r.errorf(e.field+".ref", "goes only with git; remove it")
	}
	switch {
	case w.Content != nil:
		e.Kind, e.Content, e.Mode, e.isFile = KindFile, *w.Content, cmp.Or(e.Mode, 0o644), true
	case w.Git != "":
		e.Kind, e.Git, e.Ref = KindGit, w.Git, w.Ref
		r.check(e.field+".git", safegit.CheckURL(w.Git))
		r.check(e.field+".ref", safegit.CheckRef(w.Ref))
	case !isBlank(w.Local):
		// A plan must show what would really be copied. The path may not exist
		// until a lifecycle command has run.
		resolved, _ := filepath.EvalSymlinks(w.Local)
		info, err := os.Stat(w.Local)
		e.Kind, e.Local, e.isFile = KindLocal, cmp.Or(resolved, w.Local), err == nil && !info.IsDir()
	default:
		e.Kind, e.Mode = KindFolder, cmp.Or(e.Mode, 0o755)
	}
	return true
}
