package checkout

import (
	"fmt"
	"slices"
	"strings"
)

// diffFormats maps the formats of [Diff] to git's options.
var diffFormats = map[string]string{
	"": "--patch", "binary": "--binary", "stat": "--stat", "shortstat": "--shortstat", "numstat": "--numstat",
	"name-only": "--name-only", "name-status": "--name-status", "list": "--name-status --no-renames -z",
}

// diffScript notes untracked files in a copy of the index, with an object
// folder of its own, so that it writes nothing to the repository.
const diffScript = `
options=$1 base=$2; shift 2
fail() { printf 'Error: %s\nHint: %s\n' "$1" "$2" >&2; exit 1; }
command -v git >/dev/null || fail 'the sandbox has no git' 'install it there, with a kit or a template'
git() { command git -c 'safe.directory=*' -c core.quotePath=false -c core.splitIndex=false -c core.fsmonitor= -c core.hooksPath=/dev/null "$@"; }
objects=$(git rev-parse --git-path objects 2>/dev/null) ||
	fail "$PWD is not a git checkout inside the sandbox" "sbx diff needs one; share the repository's top folder"
if [ -z "$base" ]; then
	base=$(git hash-object -t tree /dev/null)
elif ! git rev-parse --quiet --verify "$base^{tree}" >/dev/null; then
	fail "the sandbox's repository has no commit $base" 'name one that it has, as in: --base HEAD'
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$scratch/objects/info"
(cd "$objects" && pwd) > "$scratch/objects/info/alternates"
index=$(git rev-parse --git-path index)
[ ! -f "$index" ] || cp -p "$index" "$scratch/index"
export GIT_INDEX_FILE="$scratch/index" GIT_OBJECT_DIRECTORY="$scratch/objects"
git add --intent-to-add --ignore-errors . || echo 'Warning: some untracked files are left out' >&2
git diff --no-ext-diff --no-textconv --no-color --src-prefix=a/ --dst-prefix=b/ $options "$base" -- "$@"
`

// Diff returns the command that compares the files in a checkout, untracked
// ones too, with the commit base. An empty base makes every file new. The
// masked paths, which only seem to be empty, are left out.
func Diff(format, base string, paths, masked []string) ([]string, error) {
	options, known := diffFormats[format]
	if !known {
		return nil, fmt.Errorf("%q is not a format of diff", format)
	}
	if strings.HasPrefix(base, "-") {
		return nil, fmt.Errorf("%q is not a commit", base)
	}
	command := slices.Concat([]string{"sh", "-ec", diffScript, "diff", options, base}, paths)
	if len(paths) == 0 {
		command = append(command, ".")
	}
	for _, name := range masked {
		command = append(command, ":(exclude,literal)"+name)
	}
	return command, nil
}

// UploadPack returns the command that serves a fetch from the checkout.
func UploadPack() []string {
	return []string{"git", "-c", anyOwner, "upload-pack", "."}
}
