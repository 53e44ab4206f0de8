package provenance

import (
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"slices"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/sbx/sbx/kit"
)

// Commit is the state of the git checkout that a kit was pushed from.
type Commit struct {
	// Repository is the remote "origin", without any login.
	Repository string `json:"repository,omitempty"`
	ID         string `json:"id"`
	Dir        string `json:"dir,omitempty"`
	// Modified means that what was pushed differs from the commit.
	Modified bool `json:"modified"`
}

// findCommit does not run git, which would obey a .git/config that a sandbox may have written.
func findCommit(source kit.Source) (Commit, bool) {
	if source.Origin.Kind != kit.OriginDirectory {
		return Commit{}, false
	}
	repository, err := git.PlainOpenWithOptions(source.Origin.Location, &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
	if err != nil {
		return Commit{}, false
	}
	head, headErr := repository.Head()
	work, workErr := repository.Worktree()
	members, membersErr := source.Members()
	if errors.Join(headErr, workErr, membersErr) != nil {
		return Commit{}, false
	}
	commit, err := repository.CommitObject(head.Hash())
	if err != nil {
		return Commit{}, false
	}
	tree, err := commit.Tree()
	if err != nil {
		return Commit{}, false
	}
	dirOf := func(s kit.Source) string {
		dir, _ := filepath.Rel(work.Filesystem.Root(), s.Origin.Location) // "" matches no file of a kit elsewhere
		return filepath.ToSlash(dir)
	}
	found := Commit{ID: head.Hash().String(), Dir: dirOf(source)}
	found.Modified = slices.ContainsFunc(members, func(m kit.Member) bool {
		return m.Source.Origin.Kind == kit.OriginDirectory && !isCommitted(tree, dirOf(m.Source), m.Source)
	})
	if origin, err := repository.Remote("origin"); err == nil && len(origin.Config().URLs) > 0 {
		found.Repository = publicAddress(origin.Config().URLs[0])
	}
	return found, true
}

// isCommitted cannot tell a file that has left the build context from an ignored one.
func isCommitted(tree *object.Tree, dir string, source kit.Source) bool {
	matches := func(dir string, files ...kit.File) bool {
		return !slices.ContainsFunc(files, func(file kit.File) bool {
			entry, err := tree.FindEntry(path.Join(dir, file.Path))
			return err != nil || entry.Hash != plumbing.ComputeHash(plumbing.BlobObject, file.Content) ||
				file.Path != source.SpecName && (entry.Mode == filemode.Executable) != (file.Mode&0o100 != 0)
		})
	}
	committed := 0
	if files, err := tree.Tree(path.Join(dir, "files")); err == nil {
		if files.Files().ForEach(func(*object.File) error { committed++; return nil }) != nil {
			return false
		}
	}
	return committed == len(source.Files) && matches(dir, kit.File{Path: source.SpecName, Content: source.Spec}) && matches(dir, source.Files...) &&
		(source.Context == nil || matches(path.Join(dir, source.Context.Dir), source.Context.Files...))
}

// publicAddress drops a login and a query, and is empty for a path of this machine.
func publicAddress(remote string) string {
	endpoint, err := transport.NewEndpoint(remote)
	if err != nil || endpoint.Host == "" || endpoint.Protocol == "file" {
		return ""
	}
	address := &url.URL{Host: endpoint.Host, Path: endpoint.Path}
	if parsed, err := url.Parse(remote); err == nil && parsed.Host != "" {
		address = &url.URL{Host: parsed.Host, Path: parsed.Path}
	}
	address.Scheme = "git+" + endpoint.Protocol
	return address.String()
}
