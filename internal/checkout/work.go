package checkout

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sbx/sbx/internal/plaintext"
)

// mostCommits bounds the list, newest first. Fetching a commit fetches all before it.
const mostCommits = 20000

// A commit that a remote has, the host included, is safe. Each line starts with its kind.
var surveyScript = `
git() { command git -c 'safe.directory=*' -c core.quotePath=false -c core.fsmonitor= -c log.showSignature=false --no-optional-locks "$@"; }
[ -e .git ] || { files=$(ls -A); [ -z "$files" ] || printf '%s\n' "$files" | sed 's/^/file ?? /'; echo end; exit; }
git log -n ` + strconv.Itoa(mostCommits) + ` --source --format='commit %H %S' --branches --exclude=refs/stash --all --not --remotes
git stash list --format='stash %gs'
trees=$(git worktree list --porcelain)
printf '%s\n' "$trees" | sed -n 's/^worktree //p' | while IFS= read -r tree; do
	[ -e "$tree/.git" ] || continue
	files=$(git -C "$tree" status --porcelain --untracked-files=normal --ignore-submodules=none)
	[ -z "$files" ] || printf '%s\n' "$files" | sed 's/^/file /'
done
echo end
`

// Survey returns the command whose output [ReadWork] reads.
func Survey() []string { return []string{"sh", "-ec", surveyScript} }

// Work is what a clone holds that none of its remotes had when it last looked.
type Work struct {
	// Commits are full IDs.
	Commits        []string
	refOf          map[string]string
	stashes, files []string
}

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// IsCommit reports whether text is a whole object ID.
func IsCommit(text string) bool { return commitID.MatchString(text) }

// All is what [Work.Describe] takes when every commit is lacking.
func (w Work) All() map[string]bool {
	all := map[string]bool{}
	for _, id := range w.Commits {
		all[id] = true
	}
	return all
}

// ReadWork reads the output of [Survey].
func ReadWork(output string) (Work, error) {
	work := Work{refOf: map[string]string{}}
	output, complete := strings.CutSuffix(output, "end\n")
	if !complete {
		return Work{}, errors.New("git's answer is incomplete")
	}
	for line := range strings.Lines(output) {
		kind, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		id, ref, _ := strings.Cut(rest, " ")
		switch {
		case kind == "commit" && commitID.MatchString(id):
			work.Commits, work.refOf[id] = append(work.Commits, id), strings.TrimPrefix(ref, "refs/heads/")
		case kind == "stash":
			work.stashes = append(work.stashes, rest)
		case kind == "file" && len(rest) > len("XY "):
			work.files = append(work.files, rest[len("XY "):])
		default:
			return Work{}, fmt.Errorf("git's answer has the line %.60q", line)
		}
	}
	return work, nil
}

// Describe names the work in up to three lines, with only the lacking commits.
func (w Work) Describe(lacking map[string]bool) []string {
	var refs []string
	total, counts := 0, map[string]int{}
	for _, id := range w.Commits {
		if ref := w.refOf[id]; lacking[id] {
			if counts[ref] == 0 {
				refs = append(refs, ref)
			}
			counts[ref]++
			total++
		}
	}
	lines := []string{}
	add := func(count int, one, many, joint string, names []string) {
		if count == 1 {
			many = one
		}
		if count > 0 {
			lines = append(lines, fmt.Sprintf("%d %s%s%s", count, many, joint, some(names)))
		}
	}
	add(total, "unfetched commit", "unfetched commits", " on ", refs)
	add(len(w.stashes), "stash", "stashes", ": ", w.stashes)
	add(len(w.files), "uncommitted file", "uncommitted files", ": ", w.files)
	return lines
}

func some(names []string) string {
	var shortened []string
	for _, name := range names {
		shortened = append(shortened, fmt.Sprintf("%.80s", name))
	}
	return plaintext.Some(shortened)
}
