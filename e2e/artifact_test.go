package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

type published struct {
	Name      string
	SandboxID string    `json:"sandbox_id"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (u *user) artifacts(sandbox ...string) []published {
	u.t.Helper()
	return decode[[]published](u.t, u.must(append([]string{"artifact", "ls", "--json"}, sandbox...)...))
}

// backdate makes what a state file lists expire long ago.
func (u *user) backdate(path ...string) {
	file := filepath.Join(u.state, filepath.Join(path...))
	writeFile(u.t, file, regexp.MustCompile(`"expires_at":"\d{4}`).ReplaceAllString(readFile(u.t, file), `"expires_at":"2001`))
}

func TestArtifactOfManyMegabytesArrivesWhole(t *testing.T) {
	eachTransport(t, func(t *testing.T, u *user) {
		u.must("create", u.smallKit(), "--name", "box")
		sum := u.sh("box", "head -c 33554433 /dev/urandom > big; sbx-publish big >&2; sha256sum < big")
		contains(t, sum, fmt.Sprintf("%x", sha256.Sum256([]byte(u.run("artifact", "get", "box", "big", "-o", "-").stdout))))
		u.must("settings", "set", "artifact.maxSizeMB", "40")
		u.refusedInside("box", "mv big second; sbx-publish second", "32MiB", "8MiB is left of the 40MiB")
		equal(t, "artifacts", len(u.artifacts()), 1)
	})
}

func TestArtifactsAreBoundedSeparateAndOutliveTheirSandbox(t *testing.T) {
	u := newUser(t)
	small := u.smallKit()
	u.must("settings", "set", "artifact.maxCount", "3")
	u.must("create", small, ".", "--name", "box")
	u.must("create", small, "--name", "other")
	contains(t, u.sh("box", "cat ../AGENTS.md"), "sbx-publish FILE", "sbx-checkpoint NAME", "the user's real folder")
	const odd = "-é &name=a%2F#?.txt"
	u.sh("box", `mkdir /tmp/deep; cd /tmp/deep; echo old > report; sbx-publish ../deep/report; : > empty; echo odd > './`+odd+`'
sbx-publish empty './`+odd+`'; echo new > report; chmod +x report; sbx-publish report`)
	u.refusedInside("box", "cd /tmp; : > fourth; sbx-publish fourth", "may publish 3")
	u.refusedInside("other", `n=$(printf 'a\033[2J'); : > "$n"; sbx-publish "$n"`, "cannot be an artifact's name")
	u.refusedInside("other", "sbx-publish /tmp", "not a plain file")
	u.sh("other", "echo theirs > report; sbx-publish report")
	for _, route := range []string{"artifacts?name=report", "v1/artifacts"} {
		equal(t, "what a sandbox reads at "+route, u.sh("other", "wget -qO- 'http://gateway.docker.internal/"+route+"' || true"), "")
	}

	// The sandbox leaves links in the folder that the user saves to.
	outside := filepath.Join(u.root, "outside")
	writeFile(t, filepath.Join(outside, "precious"), "precious")
	u.sh("box", "ln -s "+outside+"/precious report; ln -s "+outside+" out")
	get := []string{"artifact", "get", "box", "report"}
	u.refused(get, "already exists")
	u.refused(append(get, "-o", "report"), "is a link")
	u.refused(append(get, "-o", "out/precious"), "link")
	u.refused(append(get, "-o", "out"), "link")
	equal(t, "the folder outside", u.onHost("cd "+outside+"; ls -A; cat precious"), "precious\nprecious")

	u.must("rm", "-f", "box")
	u.must("artifact", "get", "box", "--", odd)
	u.refused([]string{"artifact", "get", "box", "--", odd}, "already exists", "-o")
	equal(t, "the odd name", readFile(t, filepath.Join(u.work, odd)), "odd\n")
	u.must(append(get, "-o", "./"+odd)...)
	equal(t, "the file named with -o", readFile(t, filepath.Join(u.work, odd)), "new\n")
	info, err := os.Stat(filepath.Join(u.work, odd))
	check(t, err)
	equal(t, "executable bits", info.Mode()&0o111, 0)
	equal(t, "the other's", u.must("artifact", "get", "other", "report", "-o", "-"), "theirs")

	u.must("artifact", "rm", "box", "empty")
	kept := u.artifacts("box")
	equal(t, "artifacts left", len(kept), 2)
	equal(t, "days kept", time.Until(kept[0].ExpiresAt).Round(24*time.Hour), 30*24*time.Hour)
	u.backdate("artifacts", kept[0].SandboxID, "index.json")
	u.refused(get, "expired")
	equal(t, "expired files", exists(filepath.Join(u.state, "artifacts", kept[0].SandboxID)), false)

	writeFile(t, filepath.Join(u.state, "artifacts", kept[0].SandboxID, "index.json"), "damaged")
	u.refused([]string{"artifact", "ls"}, "index.json")
	u.must("artifact", "rm", "other", "--all")
}

func TestCheckpointsAreBoundedSeparateAndExpire(t *testing.T) {
	u := newUser(t)
	small := u.smallKit()
	u.must("settings", "set", "checkpoint.maxCount", "2")
	u.must("settings", "set", "checkpoint.maxSizeMB", "8")
	u.must("create", small, "--name", "box")
	contains(t, u.sh("box", "echo 1 > step; sbx-checkpoint one; echo 2 > step; sbx-checkpoint one"), "box.one")
	for _, name := range []string{"../x", "a.b", "''", strings.Repeat("n", 61)} {
		u.refusedInside("box", "sbx-checkpoint "+name, "a checkpoint's name")
	}
	u.must("snapshot", "create", "box", "box.users")
	u.refusedInside("box", "sbx-checkpoint USERS", "not this sandbox's to replace")
	u.refusedInside("box", "head -c 9000000 /dev/urandom > big; sbx-checkpoint one", "8 MiB")
	u.sh("box", "rm big; sbx-checkpoint two")
	u.refusedInside("box", "sbx-checkpoint three", "may have 2 checkpoints")

	u.must("rm", "-f", "box")
	u.must("create", "--from", "box.one", "--name", "box")
	equal(t, "the saved state", u.sh("box", "ls; cat step"), "step\n2")
	u.refusedInside("box", "sbx-checkpoint one", "not this sandbox's to replace")

	u.must("daemon", "stop")
	u.backdate("snapshots", "names", "box.one.json")
	eventually(t, "the checkpoint to expire", func() bool { return strings.Contains(u.pastEvents(), "it expired") })
	listing := u.must("snapshot", "ls")
	contains(t, listing, "box.two", "box.users")
	equal(t, "the expired one is listed", strings.Contains(listing, "box.one"), false)
}
