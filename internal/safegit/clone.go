package safegit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

// Remote says what to clone.
type Remote struct {
	// URL must pass [CheckURL].
	URL string
	// Ref is a branch, a tag, a whole commit ID, or empty for the remote's HEAD.
	Ref string
	// Commit, if set, is checked out in place of what Ref leads to now.
	Commit string
}

// Clone makes a working clone in folder, which must not exist, and returns its
// commit. It is on the branch if Ref is one, and else detached. It can be moved
// to another machine, and says nothing of this one. After a failure the caller
// removes the folder.
//
// The download uses the user's own configuration, for its credentials and proxy.
// The checkout uses none, so no filter is defined for the repository to name.
func Clone(ctx context.Context, from Remote, folder string) (commit string, err error) {
	if err := cmp.Or(CheckURL(from.URL), CheckRef(from.Ref)); err != nil {
		return "", err
	}
	if from.Commit != "" && !IsCommit(from.Commit) {
		return "", fmt.Errorf("%.80q is not a commit's whole ID", from.Commit)
	}
	if folder, err = filepath.Abs(folder); err != nil {
		return "", err
	}
	commit, err = cloner{from, folder}.clone(ctx)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	} else if err != nil {
		return "", fmt.Errorf("clone %s: %w", from.URL, err)
	}
	return commit, nil
}

type cloner struct {
	Remote
	folder string
}

func (c cloner) clone(ctx context.Context) (string, error) {
	// Without --no-local, git would copy a local repository's files, links and alternates as they are.
	if err := c.download(ctx, "/", "clone", "--no-local", "--no-checkout", "--template=", "--origin=origin", "--", c.URL, c.folder); err != nil {
		return "", err
	}
	head, _ := c.offline(ctx, "symbolic-ref", "--quiet", "HEAD") // a detached HEAD has no branch
	head = strings.TrimPrefix(head, "refs/heads/")
	branch, commit, err := c.resolve(ctx, head)
	if err != nil {
		return "", err
	}
	if c.Commit != "" {
		if commit = c.Commit; !c.obtain(ctx, commit) {
			return "", hint.With(fmt.Errorf("the pinned commit %s is no longer in the repository", commit),
				"if its history was rewritten on purpose, remove the repository's pin from the lock file")
		}
	}
	if err := c.checkOut(ctx, head, branch, commit); err != nil {
		return "", err
	}
	return commit, c.forgetHost(ctx)
}

// resolve prefers a branch to a tag of the same name, as git clone does.
func (c cloner) resolve(ctx context.Context, head string) (branch, commit string, err error) {
	if exact := strings.ToLower(c.Ref); IsCommit(exact) {
		if !c.obtain(ctx, exact) {
			return "", "", hint.With(fmt.Errorf("the repository has no commit %s", exact), "check ref, and that the commit has been pushed")
		}
		return "", exact, nil
	}
	if c.Ref == "" || c.Ref == "HEAD" {
		if commit = c.commitOf(ctx, "HEAD"); commit == "" {
			return "", "", hint.With(errors.New("the repository is empty, or its HEAD names no commit"), "push a commit, or name a branch with ref")
		}
		return head, commit, nil
	}
	branch = strings.TrimPrefix(c.Ref, "refs/heads/")
	if commit = c.commitOf(ctx, "refs/remotes/origin/"+branch); commit != "" {
		return branch, commit, nil
	}
	if commit = c.commitOf(ctx, "refs/tags/"+strings.TrimPrefix(c.Ref, "refs/tags/")); commit != "" {
		return "", commit, nil
	}
	return "", "", hint.With(fmt.Errorf("the repository has no branch or tag %q", c.Ref), "correct ref; git ls-remote lists the names, and a commit needs its whole ID")
}

// commitOf returns "" if name leads to no commit.
func (c cloner) commitOf(ctx context.Context, name string) string {
	commit, _ := c.offline(ctx, "rev-parse", "--quiet", "--verify", name+"^{commit}")
	return commit
}

// obtain asks for a commit that no branch or tag leads to, such as a pull request's.
func (c cloner) obtain(ctx context.Context, commit string) bool {
	return c.commitOf(ctx, commit) == commit ||
		c.download(ctx, c.folder, "fetch", "--no-tags", "--", c.URL, commit) == nil && c.commitOf(ctx, commit) == commit
}

func (c cloner) checkOut(ctx context.Context, head, branch, commit string) error {
	steps := [][]string{{"checkout", "--force", "--detach", commit, "--"}}
	if head != "" && head != branch && c.commitOf(ctx, "refs/heads/"+head) != "" {
		steps = append(steps, []string{"branch", "--delete", "--force", "--", head})
	}
	if branch != "" {
		steps = append(steps,
			[]string{"update-ref", "refs/heads/" + branch, commit},
			[]string{"symbolic-ref", "HEAD", "refs/heads/" + branch},
			[]string{"config", "branch." + branch + ".remote", "origin"},
			[]string{"config", "branch." + branch + ".merge", "refs/heads/" + branch})
	}
	// Reading the tree again leaves the index without this machine's owners and inodes.
	for _, step := range append(steps, []string{"config", "remote.origin.url", c.URL}, []string{"read-tree", commit}) {
		if _, err := c.offline(ctx, step...); err != nil {
			return err
		}
	}
	return nil
}

func (c cloner) forgetHost(ctx context.Context) error {
	// These describe the host's file system. Unsetting one that is not set fails.
	for _, key := range []string{"core.ignoreCase", "core.precomposeUnicode"} {
		_, _ = c.offline(ctx, "config", "--unset", key)
	}
	for _, name := range []string{"logs", "FETCH_HEAD", "ORIG_HEAD"} {
		if err := os.RemoveAll(filepath.Join(c.folder, ".git", name)); err != nil {
			return err
		}
	}
	return nil
}
