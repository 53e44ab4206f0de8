package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sbx/sbx/internal/session"
)

const (
	uploadsFolder = "/mnt/session/uploads"
	outputsFolder = "/mnt/session/outputs"
	// furnishedMark goes with the container, and the workspace does not.
	furnishedMark = "/mnt/session/.furnished"
	// scriptPatience keeps a sandbox from holding a turn open for ever.
	scriptPatience = 30 * time.Minute
)

// The scripts run in the workspace, and take what a client wrote only as arguments.
const (
	// own makes a folder, and those above it, for the workspace's owner.
	own = `set -e; owner=$(stat -c %u:%g .)
own() { [ -d "$1" ] || { own "$(dirname "$1")" && mkdir "$1" && chown "$owner" "$1"; }; }
`
	foldersScript = own + `own ` + uploadsFolder + `; own ` + outputsFolder + `; [ -e /workspace ] || ln -s "$PWD" /workspace`
	folderScript  = own + `own "$1"`
	fileScript    = own + `own "$(dirname "$1")"; rm -f "$1"; cat >"$1"; chmod 444 "$1"`
	removeScript  = `rm -f "$1"`
	existsScript  = `[ -e "$1" ]`
	markScript    = `touch "$1"`
	// cloneScript takes the URL, the folder, and any checkout with its type. It
	// goes on from a clone that was cut short, or from a folder that has other files.
	cloneScript = `set -e; export GIT_TERMINAL_PROMPT=0 LC_ALL=C; url=$1 wanted=$3; cd "$2"
if [ -z "$(ls -A)" ]; then
	git clone --quiet -- "$url" .
else
	git init --quiet
	git config remote.origin.url "$url"
	git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
	git fetch --quiet origin
	if [ -z "$wanted" ]; then
		head=$(git ls-remote --symref origin HEAD)
		wanted=$(printf '%s\n' "$head" | sed -n 's|^ref: refs/heads/\(.*\)[[:space:]]HEAD$|\1|p')
	fi
fi
[ -n "$wanted" ] || exit 0
# A pull request's commit is on no branch.
[ "$4" != commit ] || git cat-file -e "$wanted" 2>/dev/null || git fetch --quiet origin "$wanted" || true
git checkout --quiet "$wanted" --`
	// outputsScript hands out what is new since it last succeeded.
	outputsScript = `cd ` + outputsFolder + ` 2>/dev/null || exit 0; set -e
[ -n "$(ls -A)" ] || exit 0
[ -e ../.published ] || touch -t 197001020000 ../.published
touch ../.publishing
find "$PWD" -type f -cnewer ../.published -exec sbx-publish {} +
mv ../.publishing ../.published`
)

func (s *Service) runScript(ctx context.Context, id, user, script string, input io.Reader, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, scriptPatience)
	defer cancel()
	return s.host.Sandboxes.Run(ctx, SandboxName(id), user, append([]string{"sh", "-c", script, "sh"}, args...), input)
}

// furnish makes the session's folders in a new container, as after `sbx recreate`,
// and notes the resources that went with the old one.
func (s *Service) furnish(ctx context.Context, record storedSession) error {
	err := s.runScript(ctx, record.ID, "0", foldersScript, nil)
	for _, stored := range record.Resources {
		if err == nil && stored.Placed && s.runScript(ctx, record.ID, "0", existsScript, nil, stored.MountPath) != nil {
			if err = s.markPlaced(ctx, record.ID, stored.ID, false); hasStatus(err, http.StatusNotFound) {
				err = nil
			}
		}
	}
	if err != nil {
		return err
	}
	return s.runScript(ctx, record.ID, "0", markScript, nil, furnishedMark)
}

func (s *Service) markPlaced(ctx context.Context, id, resourceID string, placed bool) error {
	_, err := s.changeResource(ctx, id, resourceID, func(record *storedSession, at int) error { record.Resources[at].Placed = placed; return nil })
	return err
}

// placeResources brings in the files and repositories that are not there yet.
func (s *Service) placeResources(ctx context.Context, id string) error {
	defer s.lock(id)()
	record, err := s.sessions().get(ctx, id)
	for _, stored := range record.Resources {
		if err != nil || stored.Placed || stored.Type == memoryResource {
			continue
		}
		if err = s.place(ctx, id, stored); err == nil {
			if err = s.markPlaced(ctx, id, stored.ID, true); hasStatus(err, http.StatusNotFound) { // it was deleted meanwhile
				err = s.unplace(ctx, id, stored)
			}
		}
	}
	return err
}

// unplace leaves a clone, which may hold the agent's work.
func (s *Service) unplace(ctx context.Context, id string, r storedResource) error {
	if r.Type != fileResource {
		return nil
	}
	if err := s.runScript(ctx, id, "0", removeScript, nil, r.MountPath); !errors.Is(err, session.ErrNoSandbox) {
		return err
	}
	return nil
}

func (s *Service) place(ctx context.Context, id string, r storedResource) error {
	if r.Type == repositoryResource {
		return s.clone(ctx, id, r)
	}
	content, _, err := s.openFile(ctx, r.FileID)
	if err == nil {
		defer content.Close()
		err = s.runScript(ctx, id, "0", fileScript, content, r.MountPath)
	}
	if err != nil {
		return fmt.Errorf("cannot put %s at %s (the turn can start once resource %s is deleted): %w", r.FileID, r.MountPath, r.ID, err)
	}
	return nil
}

// clone runs inside, under the network policy, with a placeholder for the token.
func (s *Service) clone(ctx context.Context, id string, r storedResource) error {
	address, err := url.Parse(r.URL)
	if err != nil {
		return err
	}
	address.User = url.UserPassword("x-access-token", r.Placeholder)
	args := []string{address.String(), r.MountPath}
	if r.Checkout != nil {
		args = append(args, cmp.Or(r.Checkout.Name, r.Checkout.SHA), r.Checkout.Type)
	}
	if err = s.runScript(ctx, id, "0", folderScript, nil, r.MountPath); err == nil {
		err = s.runScript(ctx, id, "", cloneScript, nil, args...)
	}
	if err == nil || errors.Is(err, session.ErrNoSandbox) {
		return err
	}
	kind := "clone"
	for _, sign := range [][2]string{{"Authentication failed", "authentication"}, {"error: 403", "forbidden"}, {"' not found", "not_found"}, {"invalid reference", "checkout"}, {"unable to read tree", "checkout"}, {"is not a tree", "checkout"}} {
		if strings.Contains(err.Error(), sign[0]) {
			kind = sign[1]
		}
	}
	return &session.Failure{Type: "repository_" + kind + "_error", RepositoryURL: r.URL,
		Message: fmt.Sprintf("cannot clone %s: %v; update or delete resource %s, and send the message again", r.URL, err, r.ID)}
}

// withGuide tells the agent where the session's things are.
func (record storedSession) withGuide(system string) string {
	lines := []string{"Files that you leave in " + outputsFolder + " are handed to the user after each turn, under their base names."}
	for _, r := range record.Resources {
		switch r.Type {
		case fileResource:
			lines = append(lines, fmt.Sprintf("The user's file %q is at %s.", r.Filename, r.MountPath))
		case repositoryResource:
			lines = append(lines, fmt.Sprintf("The repository %s is cloned at %s.", r.URL, r.MountPath))
		default:
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("The notes at %s are the memory store %q. %s %s", r.MountPath, r.Name, r.Description, *cmp.Or(r.Instructions, new("")))))
		}
	}
	return strings.Join(slices.DeleteFunc([]string{system, strings.Join(lines, "\n")}, func(part string) bool { return part == "" }), "\n\n")
}
