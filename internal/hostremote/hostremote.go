// Package hostremote keeps the remote sandbox-NAME in the user's repository,
// and tells which of a sandbox's commits that repository holds.
package hostremote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/plaintext"
	"github.com/sbx/sbx/internal/safegit"
)

// editing makes sandboxes take turns, since git does not wait for its own lock.
var editing sync.Mutex

// Remote is the way from a repository to one sandbox's clone.
type Remote struct {
	Repository safegit.Repository
	// Sandbox is the sandbox's name, and ID its ID.
	Sandbox, ID string
	// Home is the state folder of the sbx that has the sandbox, or the URL of a shared one.
	Home string
}

// Name is what git calls the remote.
func (r Remote) Name() string { return "sandbox-" + r.Sandbox }

func (r Remote) key(name string) string { return "remote." + r.Name() + "." + name }

// Kept is the prefix of the fetched refs that outlive the sandbox.
func (r Remote) Kept() string { return "refs/sandboxes/" + r.Sandbox + "/" }

// Check says why a sandbox of this name cannot clone the repository.
func (r Remote) Check(ctx context.Context) error {
	if strings.HasSuffix(r.Sandbox, ".lock") {
		return hint.With(fmt.Errorf("git allows no remote named %s", r.Name()), "choose another --name")
	}
	if err := checkMain(string(r.Repository)); err != nil {
		return err
	}
	settings, err := r.settings(ctx)
	if err != nil || len(settings) == 0 {
		return err
	}
	// One that sbx made is a leftover, unless another home may still have its sandbox.
	if home := settings["sbxhome"]; home == "" || home != r.Home && (!filepath.IsAbs(home) || exists(home)) {
		return hint.With(fmt.Errorf("%s already has a remote named %s", r.Repository, r.Name()),
			"choose another --name, or run: %s", plaintext.ShellWords("git", "-C", string(r.Repository), "remote", "remove", r.Name()))
	}
	return nil
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}

// checkMain also keeps git from writing through a link that an agent has left.
func checkMain(folder string) error {
	own := filepath.Join(folder, ".git")
	info, err := os.Lstat(own)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		for top := filepath.Dir(folder); top != filepath.Dir(top); top = filepath.Dir(top) {
			if exists(filepath.Join(top, ".git")) {
				return hint.With(fmt.Errorf("cannot clone %s: it is not the top of a git repository", folder), "name %s instead", top)
			}
		}
		return hint.With(fmt.Errorf("cannot clone %s: it is not a git checkout", folder), "run `git init` there and commit, or leave out --clone to share the folder itself")
	case err != nil:
		return err
	case !info.IsDir() || exists(filepath.Join(own, "commondir")):
		return hint.With(fmt.Errorf("cannot clone %s: its repository lies elsewhere, as that of a linked worktree or a submodule does", folder),
			"name the main checkout, which `git worktree list` shows first")
	}
	if info, err := os.Lstat(filepath.Join(own, "config")); err != nil || !info.Mode().IsRegular() {
		return hint.With(fmt.Errorf("cannot clone %s: .git/config is not a plain file", folder), "check the repository with: git status")
	}
	return nil
}

// settings returns the remote's own settings, by lower-case name.
func (r Remote) settings(ctx context.Context) (map[string]string, error) {
	entries, err := r.Repository.Git(ctx, "", "config", "--local", "--null", "--list")
	found := map[string]string{}
	for entry := range strings.SplitSeq(entries, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		if name, ours := strings.CutPrefix(key, r.key("")); ours && !strings.Contains(name, ".") {
			found[name] = value
		}
	}
	return found, err
}

// Has reports whether the repository has this very sandbox's remote.
func (r Remote) Has(ctx context.Context) bool {
	settings, _ := r.settings(ctx) // Add explains a failure
	return settings["sbxsandbox"] == r.ID
}

// Add makes or repairs the remote. Git reaches the sandbox by running sbx, a
// shell command, so the repository needs no permission for a special transport.
func (r Remote) Add(ctx context.Context, sbx string) error {
	editing.Lock()
	defer editing.Unlock()
	if err := r.Check(ctx); err != nil {
		return err
	}
	have, err := r.settings(ctx)
	uploadPack := sbx + " git-upload-pack " + r.ID
	if err != nil || have["uploadpack"] == uploadPack {
		return err
	}
	for _, edit := range [][3]string{
		{"--replace-all", "sbxHome", r.Home},
		{"--replace-all", "sbxSandbox", r.ID},
		{"--replace-all", "url", "/sbx/" + r.Sandbox}, // only a label: the commands below ignore it
		{"--replace-all", "fetch", "+refs/heads/*:refs/remotes/" + r.Name() + "/*"},
		{"--add", "fetch", "+refs/heads/*:" + r.Kept() + "*"},
		{"--replace-all", "tagOpt", "--no-tags"}, // the agent's tags must not pass for the user's
		{"--replace-all", "receivepack", "echo 'A sandbox takes no push. Inside it, run: git fetch host' >&2; false"},
		{"--replace-all", "uploadpack", uploadPack},
	} {
		if err := r.edit(ctx, edit[0], "--", r.key(edit[1]), edit[2]); err != nil {
			return err
		}
	}
	return nil
}

// edit waits a little for another git that is writing the configuration.
func (r Remote) edit(ctx context.Context, args ...string) (err error) {
	for range 20 {
		if _, err = r.Repository.Git(ctx, "", "config", append([]string{"--local"}, args...)...); err == nil || !strings.Contains(err.Error(), "could not lock") {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// Drop removes the remote, if it is still this sandbox's. The kept refs stay.
func (r Remote) Drop(ctx context.Context) error {
	editing.Lock()
	defer editing.Unlock()
	if checkMain(string(r.Repository)) != nil {
		return nil // the remote went with the repository
	}
	settings, err := r.settings(ctx)
	if err != nil || settings["sbxsandbox"] != r.ID {
		return err
	}
	deletions, err := r.Repository.Git(ctx, "", "for-each-ref", "--format=delete %(refname)", "refs/remotes/"+r.Name()+"/")
	if err == nil && deletions != "" {
		_, err = r.Repository.Git(ctx, deletions+"\n", "update-ref", "--no-deref", "--stdin")
	}
	return errors.Join(err, r.untrack(ctx), r.edit(ctx, "--remove-section", "remote."+r.Name()))
}

// untrack frees the branches whose upstream is in the sandbox.
func (r Remote) untrack(ctx context.Context) error {
	entries, err := r.Repository.Git(ctx, "", "config", "--local", "--null", "--list")
	for entry := range strings.SplitSeq(entries, "\x00") {
		if branch, tracks := strings.CutSuffix(entry, ".remote\n"+r.Name()); tracks && strings.HasPrefix(branch, "branch.") {
			err = errors.Join(err, r.edit(ctx, "--unset-all", branch+".remote"), r.edit(ctx, "--unset-all", branch+".merge"))
		}
	}
	return err
}

// SetAside moves the refs kept from an earlier sandbox of this name, which a
// fetch would overwrite. It returns their new prefix, or "" if there are none.
func (r Remote) SetAside(ctx context.Context) (prefix string, err error) {
	refs, err := r.Repository.Git(ctx, "", "for-each-ref", "--format=%(objectname) %(refname)", "refs/sandboxes/")
	if err != nil || !strings.Contains(refs, " "+r.Kept()) {
		return "", err
	}
	for n := 1; prefix == "" || strings.Contains(refs, " "+prefix); n++ {
		prefix = fmt.Sprintf("refs/sandboxes/%s@%d/", r.Sandbox, n)
	}
	var moves strings.Builder
	for line := range strings.SplitSeq(refs, "\n") {
		if id, branch, ours := strings.Cut(line, " "+r.Kept()); ours {
			fmt.Fprintf(&moves, "create %s%s %s\ndelete %s%s %s\n", prefix, branch, id, r.Kept(), branch, id)
		}
	}
	_, err = r.Repository.Git(ctx, moves.String(), "update-ref", "--no-deref", "--stdin")
	return prefix, err
}

// Lacks returns those of the commits, given as full IDs, that no ref would lead
// to once the remote is gone.
func (r Remote) Lacks(ctx context.Context, commits []string) (map[string]bool, error) {
	lacking := map[string]bool{}
	if len(commits) == 0 {
		return lacking, nil
	}
	list := strings.Join(commits, "\n") + "\n"
	present, err := r.Repository.Git(ctx, list, "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	unreachable, err := r.Repository.Git(ctx, list, "rev-list", "--ignore-missing", "--stdin", "--not", "--exclude=refs/remotes/"+r.Name()+"/*", "--all")
	for line := range strings.SplitSeq(present, "\n") {
		if id, missing := strings.CutSuffix(line, " missing"); missing {
			lacking[id] = true
		}
	}
	for _, id := range strings.Fields(unreachable) {
		lacking[id] = true
	}
	return lacking, err
}
