package envfile

import "io/fs"

// Manifest says what a new sandbox starts with.
type Manifest struct {
	// Entries come parents first. A parent that is not declared has no entry.
	Entries []Entry
	Mounts  []Mount
	Users   []User
	Groups  []Group
	// RunAs is one of Users, agent or root, or empty for the default.
	RunAs string
}

// Kind says what an [Entry] is made from.
type Kind string

// The kinds of [Entry].
const (
	KindFile   Kind = "file"
	KindFolder Kind = "folder"
	KindLocal  Kind = "local"
	KindGit    Kind = "git"
)

// Entry is one thing to put in the workspace.
type Entry struct {
	// Path is clean and relative to the workspace. It is "." only for a local
	// copy or a repository.
	Path string
	Kind Kind
	// Content is that of a file.
	Content string
	// Local is the host path to copy, with links resolved if it exists.
	Local string
	// Git is a URL or a host path. Ref is a branch, a tag, a full commit, or
	// empty for the repository's HEAD.
	Git, Ref string
	// Owner and Group are empty for the default.
	Owner, Group string
	// Mode is that of the entry itself, not of what it holds. It is zero only
	// for a local copy or a repository that keeps its own.
	Mode fs.FileMode
}

// Mount brings a bucket's prefix to a path.
type Mount struct {
	// Source is a URL of which only the scheme is checked.
	Source string
	// Path is clean, and absolute or relative to the workspace.
	Path     string
	ReadOnly bool
}

// User is an account to add. A zero UID leaves the choice to the sandbox.
type User struct {
	Name   string   `json:"name"`
	UID    int      `json:"uid"`
	Groups []string `json:"groups"`
}

// Group is a group to add. A zero GID leaves the choice to the sandbox.
type Group struct {
	Name string `json:"name"`
	GID  int    `json:"gid"`
}

// writtenManifest is a [Manifest] as the file has it.
type writtenManifest struct {
	Entries map[string]writtenEntry `json:"entries"`
	Mounts  []writtenMount          `json:"mounts"`
	Users   []User                  `json:"users"`
	Groups  []Group                 `json:"groups"`
	RunAs   string                  `json:"runAs"`
}

func (w writtenManifest) build(workspace *Workspace, r *report) Manifest {
	if workspace != nil && len(w.Entries) > 0 {
		r.errorf("manifest.entries", "fill a workspace of sbx's own, so they cannot go with workspace (in %s); remove one of the two", r.at(r.places["workspace"], "").File)
	}
	known := validateAccounts(w, r)
	mounts := readMounts(w.Mounts, workspace, r)
	m := Manifest{Entries: readEntries(w.Entries, mounts, known, r), Users: w.Users, Groups: w.Groups, RunAs: w.RunAs}
	for _, mount := range mounts {
		m.Mounts = append(m.Mounts, mount.Mount)
	}
	return m
}

func (r *report) atMost(field string, count, limit int) bool {
	if count > limit {
		r.errorf(field, "has %d items; keep it to %d", count, limit)
	}
	return count <= limit
}
