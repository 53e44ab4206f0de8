package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
)

// TestAWorkingDay runs three agents on one repository, with sbx and git alone.
func TestAWorkingDay(t *testing.T) {
	t.Parallel()
	for name, uid := range map[string]int{"this user": os.Getuid(), "a member of the engine's group": 1357} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needTemplate(t, "shell")
			workADay(t, newBareUser(t, uid))
		})
	}
}

func workADay(t *testing.T, u *user) {
	u.commitProject()
	agents := []string{"api", "docs", "web"}
	created := make(chan result)
	for _, name := range agents {
		go func() { created <- u.run("create", "shell", ".", "--clone", "--name", name) }()
	}
	for range agents {
		if done := <-created; done.code != 0 {
			t.Error(done)
		}
	}
	boxes := u.sandboxes()
	for _, name := range agents[:2] {
		u.must("run", "--name", name, "--", "-c", fmt.Sprintf("echo %[1]s > %[1]s.txt; git add .; git commit -qm %[1]s", name))
	}
	u.must("stop", "docs")

	// The third agent serves its page, and goes on while its window is closed.
	window := u.terminal(24, 100, "run", "--name", "web")
	window.send("echo web > web.txt; python3 -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 & task=page; echo serving-$task\r")
	window.expect("serving-page")
	window.hangUp()
	type published struct {
		HostPort int `json:"host_port"`
	}
	port := decode[[]published](t, u.must("ports", "web", "-p", "3000", "--json"))[0].HostPort
	eventually(t, "the published page", func() bool {
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/web.txt", port))
		if err != nil {
			return false
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		return string(page) == "web\n"
	})
	equal(t, "its changes", u.must("diff", "web", "--name-only"), "web.txt")
	window = u.terminal(24, 100, "run", "--name", "web")
	window.expect("serving-page")
	window.send("git add .; git commit -qm web; echo finished-$task; kill %1; exit 0\r")
	window.expect("finished-page")
	equal(t, "the agent's exit code", window.wait(), 0)

	equal(t, "the project before merging", u.onHost("ls"), "README")
	u.refused([]string{"rm", "--all"}, "sandbox api holds", "sandbox docs holds", "sandbox web holds")
	u.onHost("for name in api docs web; do git fetch -q sandbox-$name; git merge -q --no-edit sandbox-$name/main; done")
	equal(t, "the project after merging", u.onHost("cat *.txt; git status -s; git log --format='%an <%ae>' | sort -u"), "api\ndocs\nweb\n"+zoe)
	equal(t, "the stopped one", u.statusOf("docs"), "stopped")
	equal(t, "an agent catches up", u.sh("api", "git pull -q; cat docs.txt"), "docs")

	u.must("prune", "-f")
	removed := u.run("rm", "-f", "api", "web")
	equal(t, "rm's warnings", removed.stderr, "")
	equal(t, "sandboxes", len(u.sandboxes()), 0)
	equal(t, "remotes and kept refs", u.onHost("git remote; git for-each-ref --format='%(refname)' refs/remotes refs/sandboxes; git fsck --no-dangling"),
		"refs/sandboxes/api/main\nrefs/sandboxes/docs/main\nrefs/sandboxes/web/main")
	for _, box := range boxes {
		u.nothingLeft(box.ID)
	}
}
