// Package checkout holds the git commands that sbx runs inside a sandbox, and
// reads their output. Whatever the agent has configured runs only there, and
// all that comes back is untrusted.
package checkout

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/sbx/sbx/internal/hint"
)

// SourceRemote is the clone's name for the host's repository.
const SourceRemote = "host"

// The source may seem to be another user's. A fetch's own -c does not reach upload-pack.
const (
	anyOwner   = "safe.directory=*"
	uploadPack = "git -c '" + anyOwner + "' upload-pack"
)

// Shell runs a command in the workspace and returns its standard output. An
// exit code other than 0 is an error.
type Shell func(command ...string) (string, error)

// git is independent of the hooks that an image or a kit may have set up.
func (sh Shell) git(args ...string) (string, error) {
	output, err := sh(append([]string{"git", "-c", anyOwner, "-c", "core.hooksPath=/dev/null", "-c", "advice.detachedHead=false"}, args...)...)
	return strings.TrimSuffix(output, "\n"), err
}

// Clone fills the workspace with a clone of source, on the ref that is checked
// out there. It returns that commit, or "" in a repository that has none. The
// shared paths, relative to the workspace, are the host's, and are not written to.
func Clone(sh Shell, source string, shared []string) (head string, err error) {
	const staging = ".sbx-clone" // git clones only into an empty folder, and mount points may be here
	if _, err := sh.git("clone", "--quiet", "--no-checkout", "--no-hardlinks", "--origin", SourceRemote, "--upload-pack", uploadPack, "--", source, staging); err != nil {
		return "", err
	}
	// The rest reads the source's state, which has a branch, a commit or both.
	state, err := sh("sh", "-ec", `[ ! -e .git ]; mv "$0/.git" .git; rmdir "$0"
ask() { git --git-dir="$source/.git" "$@" || :; }; source=$1
echo "$(ask symbolic-ref --quiet HEAD)"; echo "$(ask rev-parse --quiet --verify HEAD)"; ask config --local --null --list`, staging, source)
	if err != nil {
		return "", err
	}
	ref, state, _ := strings.Cut(state, "\n")
	head, config, _ := strings.Cut(state, "\n")
	branch := strings.TrimPrefix(ref, "refs/heads/")
	if err := copyRemotes(sh, config, branch); err != nil {
		return "", err
	}
	if head == "" {
		_, err = sh.git("symbolic-ref", "HEAD", ref)
		return "", err
	}
	for _, name := range shared {
		if tracked, err := sh.git("--literal-pathspecs", "ls-tree", "--name-only", head, "--", name); err != nil {
			return "", err
		} else if tracked != "" {
			return "", hint.With(fmt.Errorf("the workspace at %s would cover files that git tracks", name), "share it outside the clone, with PATH:TARGET")
		}
	}
	onto := []string{"--detach"}
	if branch != "" {
		onto = []string{"-B", branch}
	}
	if _, err = sh.git(append(append([]string{"checkout", "--quiet"}, onto...), head, "--")...); err != nil {
		return "", err
	}
	// Some versions of git succeed although they could not write a file.
	missing, err := sh.git("ls-files", "--deleted")
	if first, _, _ := strings.Cut(missing, "\n"); first != "" {
		return "", fmt.Errorf("git could not check out %s", first)
	}
	return head, err
}

// copyRemotes takes over the remotes on other machines, with what the host has
// fetched from them, and the branch's upstream if it is one of those.
func copyRemotes(sh Shell, config, branch string) error {
	values, copied := map[string]string{}, map[string]bool{}
	var edits [][]string
	var refspecs []string
	for entry := range strings.SplitSeq(config, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		values[key] = value
		name, isRemote := strings.CutPrefix(strings.TrimSuffix(key, ".url"), "remote.")
		address, elsewhere := NetworkAddress(value)
		if isRemote && path.Ext(key) == ".url" && elsewhere && name != SourceRemote && !copied[name] {
			copied[name] = true
			edits = append(edits, []string{"remote", "add", "--", name, address})
			refspecs = append(refspecs, fmt.Sprintf("+refs/remotes/%[1]s/*:refs/remotes/%[1]s/*", name))
		}
	}
	for name := range copied {
		if key := "remote." + name; values[key+".promisor"] == "true" { // a partial clone lacks objects on purpose
			edits = append(edits, []string{"config", key + ".promisor", "true"})
		}
	}
	if len(refspecs) > 0 {
		edits = append(edits, append([]string{"fetch", "--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules", SourceRemote}, refspecs...))
	}
	if key := "branch." + branch; copied[values[key+".remote"]] {
		edits = append(edits, []string{"config", "--", key + ".remote", values[key+".remote"]}, []string{"config", "--", key + ".merge", values[key+".merge"]})
	}
	for _, edit := range edits {
		if _, err := sh.git(edit...); err != nil {
			return err
		}
	}
	return nil
}

var scpLike = regexp.MustCompile(`^[^/:]+:[^:]`)

// NetworkAddress returns a remote's address without its login, and whether it
// leads to another machine.
func NetworkAddress(address string) (string, bool) {
	if !strings.Contains(address, "://") {
		return address, scpLike.MatchString(address)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme == "file" {
		return "", false
	}
	login := parsed.User
	if parsed.User = nil; login != nil && strings.Contains(parsed.Scheme, "ssh") {
		parsed.User = url.User(login.Username()) // over HTTP, the name alone may be a token
	}
	parsed.RawQuery = ""
	return parsed.String(), true
}
