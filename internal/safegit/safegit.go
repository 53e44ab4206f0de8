// Package safegit is the one way in which sbx runs git on the host. An agent may
// have written a repository's configuration, hooks and attributes, so these
// calls run no program that it names, and never prompt or sign. Only [Clone]
// reaches a remote.
package safegit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/hint"
)

// patience ends a call that blocks, as on a pipe in a file's place.
const patience = 30 * time.Second

// allowed holds the commands that read no work tree. No option turns off the
// filters and diff drivers that the others would run, and `git remote` ignores
// core.hooksPath in some versions.
var allowed = []string{"cat-file", "config", "credential", "for-each-ref", "index-pack", "pack-objects", "rev-list", "rev-parse", "symbolic-ref", "update-ref", "upload-pack"}

var overrides = []string{
	"--no-pager", "--no-replace-objects", "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=",
	"-c", "core.alternateRefsCommand=", "-c", "core.askPass=", "-c", "credential.interactive=false",
}

// A partial clone would fetch a missing object with the remote's own command.
var variables = []string{"GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS=", "LC_ALL=C"}

// redirecting variables are set when sbx itself runs in a git hook or alias.
var redirecting = []string{
	"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_CONFIG",
}

// Command prepares a git command outside any repository. The user's own
// configuration applies. Starting it fails unless the command is a safe one.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	command := prepare(ctx, append([]string{name}, args...))
	if !slices.Contains(allowed, name) {
		command.Err = fmt.Errorf("git %s could run programs that a repository names", name)
	}
	return command
}

func prepare(ctx context.Context, args []string) *exec.Cmd {
	command := exec.CommandContext(ctx, "git", slices.Concat(overrides, args)...)
	command.Dir, command.WaitDelay = "/", time.Second
	command.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(redirecting, name)
	}), variables...)
	return command
}

// Repository is the path of a checkout's top folder.
type Repository string

// Git runs a command on the repository, whoever owns it, and returns its output.
func (r Repository) Git(ctx context.Context, input, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	command := Command(ctx, name, args...)
	command.Env = append(command.Env, "GIT_DIR="+filepath.Join(string(r), ".git"))
	var complaint bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(input), &complaint
	output, err := command.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", hint.With(err, "install git on this machine, then run: sbx daemon restart")
	} else if err != nil {
		return "", fmt.Errorf("git %s in %s: %s (%w)", name, r, cmp.Or(strings.TrimSpace(complaint.String()), "failed"), err)
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}

// Committed returns those of the absolute paths that HEAD holds, relative to the repository.
func (r Repository) Committed(ctx context.Context, paths []string) (committed []string) {
	var names []string
	for _, name := range paths {
		if name, inside := strings.CutPrefix(name, string(r)+"/"); inside && !strings.Contains(name, "\n") {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	question := "HEAD:" + strings.Join(names, "\nHEAD:") + "\n"
	// A folder that is no repository has no history to warn of.
	answers, _ := r.Git(ctx, question, "cat-file", "--batch-check=%(objecttype)")
	for i, answer := range strings.Split(answers, "\n") {
		if i < len(names) && (answer == "blob" || answer == "tree") {
			committed = append(committed, names[i])
		}
	}
	return committed
}

// Head returns the commit that is checked out in folder, or "" if there is none.
func Head(ctx context.Context, folder string) string {
	return strings.TrimSpace(ask(ctx, folder, "rev-parse", "--quiet", "--verify", "HEAD"))
}

// Identity returns the name and e-mail address that git would use in folder.
func Identity(ctx context.Context, folder string) (name, email string) {
	found := map[string]string{}
	query := []string{"--null", "--get-regexp", `^user\.(name|email)$`}
	entries := ask(ctx, folder, "config", query...)
	if entries == "" { // the folder's own configuration may be broken
		entries = ask(ctx, "/", "config", query...)
	}
	for entry := range strings.SplitSeq(entries, "\x00") {
		key, value, _ := strings.Cut(entry, "\n")
		found[key] = value
	}
	return found["user.name"], found["user.email"]
}

// ask is for what sbx can do without, so any failure is an empty answer.
func ask(ctx context.Context, folder, name string, args ...string) string {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	command := Command(ctx, name, args...)
	command.Dir = cmp.Or(folder, "/")
	output, err := command.Output()
	if err != nil {
		return ""
	}
	return string(output)
}
