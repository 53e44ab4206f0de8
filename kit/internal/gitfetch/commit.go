package gitfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sbx/sbx/kit/internal/vfs"
)

var errSubmodule = errors.New("it is a git submodule, which sbx does not fetch; copy the files in, or name its repository")

// Commit reads the objects of one commit as they are needed: from the cache,
// or else from one download. Only what is read is cached.
type Commit struct {
	// ID is the commit's 40 digits.
	ID   string
	Root vfs.Root

	repository *Repository
	download   func() (*packfile.Packfile, error)
	pack       *packfile.Packfile
	err        error
}

// Open finds the reference's commit. The context also governs later reads.
func (r *Repository) Open(ctx context.Context) (*Commit, error) {
	id, err := r.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	hash := plumbing.NewHash(id)
	c := &Commit{ID: id, repository: r, download: func() (*packfile.Packfile, error) { return r.fetch(ctx, hash) }}
	var commit object.Commit
	if err := c.decode(plumbing.CommitObject, hash, commit.Decode); err != nil {
		return nil, err
	}
	c.Root.Top = &node{commit: c, entry: object.TreeEntry{Mode: filemode.Dir, Hash: commit.TreeHash}}
	return c, nil
}

// Err is the first failure to get an object. After one, Root shows too little.
func (c *Commit) Err() error { return c.err }

func (c *Commit) decode(kind plumbing.ObjectType, hash plumbing.Hash, into func(plumbing.EncodedObject) error) error {
	content, err := c.object(kind, hash)
	if err != nil {
		return err
	}
	var encoded plumbing.MemoryObject
	encoded.SetType(kind)
	_, _ = encoded.Write(content) // It only appends.
	return into(&encoded)
}

func (c *Commit) object(kind plumbing.ObjectType, hash plumbing.Hash) ([]byte, error) {
	if c.err != nil {
		return nil, c.err
	}
	sound := func(content []byte) bool { return plumbing.ComputeHash(kind, content) == hash }
	content, ok := c.repository.Cache.Get(hash.String(), maxObjectBytes, sound)
	if ok {
		return content, nil
	}
	if content, c.err = c.unpack(kind, hash); c.err == nil {
		c.err = c.repository.Cache.Put(hash.String(), content)
	}
	return content, c.err
}

// unpack needs no check of its own: the pack's index was made by hashing.
func (c *Commit) unpack(kind plumbing.ObjectType, hash plumbing.Hash) (content []byte, err error) {
	if c.pack == nil {
		if c.pack, err = c.download(); err != nil {
			return nil, err
		}
	}
	encoded, err := c.pack.Get(hash)
	switch {
	case kind == plumbing.CommitObject && (err != nil || encoded.Type() != kind):
		return nil, noCommit(hash)
	case err != nil || encoded.Type() != kind:
		return nil, fmt.Errorf("the server did not send the %s %s", kind, hash)
	}
	reader, err := encoded.Reader()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	return io.ReadAll(reader)
}

type node struct {
	commit   *Commit
	entry    object.TreeEntry
	children map[string]vfs.Node
}

func (n *node) Mode() fs.FileMode {
	switch n.entry.Mode {
	case filemode.Dir, filemode.Submodule:
		return fs.ModeDir | 0o755
	case filemode.Symlink:
		return fs.ModeSymlink | 0o777
	case filemode.Executable:
		return 0o755
	}
	return 0o644
}

func (n *node) Content() ([]byte, error) { return n.commit.object(plumbing.BlobObject, n.entry.Hash) }

func (n *node) Children() (map[string]vfs.Node, error) {
	if n.entry.Mode == filemode.Submodule {
		return nil, errSubmodule
	}
	if n.children != nil || n.entry.Mode != filemode.Dir {
		return n.children, nil
	}
	var tree object.Tree
	if err := n.commit.decode(plumbing.TreeObject, n.entry.Hash, tree.Decode); err != nil {
		return nil, err
	}
	children := map[string]vfs.Node{}
	for _, entry := range tree.Entries {
		if name := entry.Name; children[name] != nil || name == "." || !fs.ValidPath(name) || strings.Contains(name, "/") {
			return nil, fmt.Errorf("the commit holds a repeated or invalid name, %.100q", name)
		}
		children[entry.Name] = &node{commit: n.commit, entry: entry}
	}
	n.children = children
	return children, nil
}
