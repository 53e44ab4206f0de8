package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKitsAreAppliedInStagesAndInOrder(t *testing.T) {
	u := newUser(t)
	downloads := u.internet().https(hello, "downloads.test")
	first := u.mixin("first", `
environment: {variables: {WHO: first, PORT: 8080}}
permissions: {network: {allow: [downloads.test]}}
setup:
  install:
    - command: |
        set -eo pipefail
        install -m 666 /dev/null /var/log/stages
        echo "install first as $(id -un): $WHO $PORT $(cat /home/agent/note) $(curl -sS `+downloads.url("downloads.test")+`)" >> /var/log/stages
        test ! -e /home/agent/made/at-start && grep -q mine "$WORKSPACE_DIR/team.txt"
  files:
    - {path: /home/agent/made/at-start, content: "${WORKDIR} ${OTHER} $HOME", mode: "0600"}
    - {path: /home/agent/once, content: original, onlyIfMissing: true}
  startup:
    - {command: [sleep, "600"], background: true}
    - command: [sh, -c, 'echo "startup first as $(id -un): $(cat "$WORKSPACE_DIR/team.txt")" >> /var/log/stages']
agentInstructions: {content: Be first.}
`, "files/home/note", "from-first", "files/home/bin/tool", "#!/bin/sh\necho tool ran\n", "files/workspace/team.txt", "team")
	second := u.mixin("second", `
environment: {variables: {WHO: second}}
setup:
  install: [{command: 'echo "install second as $(id -un)" >> /var/log/stages', user: "1000"}]
  startup: [{command: [sh, -c, 'echo "startup second as $(id -un)" >> /var/log/stages'], user: root}]
`, "files/home/note", "from-second")
	writeFile(t, filepath.Join(u.work, "team.txt"), "mine")

	created := u.run("create", "shell", ".", "--name", "box", "--kit", first, "--kit", second)
	if created.code != 0 {
		t.Fatal(created)
	}
	stages := func(lines int) (log string) {
		eventually(t, "the startup commands", func() bool {
			log = u.sh("box", "cat /var/log/stages")
			return strings.Count(log, "\n")+1 >= lines
		})
		return log
	}
	const installed = "install first as root: second 8080 from-second hello\ninstall second as agent"
	equal(t, "stages", stages(4), installed+"\nstartup first as agent: team\nstartup second as root")
	equal(t, "a setup file", u.sh("box", "stat -c '%U %a' ~/made/at-start; cat ~/made/at-start"), "agent 600\n"+u.work+" ${OTHER} $HOME")
	equal(t, "an executable", u.sh("box", "~/bin/tool; stat -c %U ~/bin ~/bin/tool"), "tool ran\nagent\nagent")
	contains(t, u.sh("box", "cat ../AGENTS.md"), "# Your sandbox", "<!-- sbx:kits-section start -->\n## Kits", "kits-memory/first.md")
	equal(t, "a mixin's instructions", u.sh("box", "cat ../kits-memory/first.md"), "Be first.")
	entries, err := os.ReadDir(u.work)
	check(t, err)
	if len(entries) != 1 || exists(filepath.Join(u.home, "AGENTS.md")) {
		t.Errorf("sbx left files of its own on the host: %v", entries)
	}

	_, saved, _ := strings.Cut(created.stderr, "saved as ")
	saved, _, _ = strings.Cut(saved, "\n")
	equal(t, "the replaced file's copy", readFile(t, saved), "mine")

	u.sh("box", "echo edited | tee ~/once ~/made/at-start team.txt")
	u.must("stop", "box")
	equal(t, "status", u.sandboxes()[0].Status, "stopped")
	u.must("start", "box")
	equal(t, "stages after a restart", stages(6), installed+
		"\nstartup first as agent: team\nstartup second as root\nstartup first as agent: edited\nstartup second as root")
	equal(t, "files after a restart", u.sh("box", "cat ~/once; grep -c edited ~/made/at-start || true"), "edited\n0")
}

func TestAgentDoesNotWaitForStartupAndFailuresAreShown(t *testing.T) {
	u := newUser(t)
	u.create("box", "--kit", u.mixin("slow", `
setup:
  startup:
    - description: Fetch the index
      command: [sh, -c, 'until [ -e go ]; do sleep 0.05; done; curl -sf https://index.test/ || { echo no index; exit 4; }']
    - command: [touch, skipped]
`))
	u.sh("box", "touch go")
	var notices string
	eventually(t, "the failure to be shown", func() bool {
		notices = u.run("exec", "box", "true").stderr
		return notices != ""
	})
	contains(t, notices, "kit slow", "setup.startup[0]", "Fetch the index", "exit code 4", "no index", "index.test:443")
	equal(t, "the next command's notices", u.run("exec", "box", "true").stderr, "")
	equal(t, "the later step ran", exists(filepath.Join(u.work, "skipped")), false)
}

func TestLocalTemplateMeetsTheImageContract(t *testing.T) {
	u := newUser(t)
	u.must("create", "shell", "--name", "box")
	equal(t, "the contract", u.sh("box", `
		id -un; id -u; stat -c %U /home/agent .; pwd
		sudo -n sh -c 'id -u; echo $HTTPS_PROXY'
		set -o pipefail; false | true || echo pipefail
		for tool in git curl node npm python3; do $tool --version >/dev/null; done
		echo 'export KEPT=yes' >> /etc/sandbox-persistent.sh; bash -c 'echo $KEPT'; bash -lc 'echo $KEPT'
		echo $SANDBOX_NAME $SANDBOX_VM_ID $SBX_AGENT $WORKSPACE_DIR`),
		"agent\n1000\nagent\nagent\n/home/agent/workspace\n0\nhttp://gateway.docker.internal:3128\npipefail\nyes\nyes\nbox box shell /home/agent/workspace")
	again := u.run("create", "shell", "--name", "again")
	if again.code != 0 || strings.Contains(again.stderr, "local-template") {
		t.Errorf("the template was built twice: %s", again)
	}
}

func TestBlockedSetupFileDoesNotLockTheUserOut(t *testing.T) {
	u := newUser(t)
	u.create("box", "--kit", u.mixin("conf", "setup: {files: [{path: /home/agent/conf}]}"))
	u.sh("box", "rm ~/conf; mkdir ~/conf")
	u.must("stop", "box")
	started := u.run("exec", "box", "rmdir", "/home/agent/conf")
	equal(t, "exit code", started.code, 0)
	contains(t, started.stderr, "kit conf", "setup.files[0]", "/home/agent/conf")
}

func TestEditThatASetupFileReplacesIsSaved(t *testing.T) {
	u := newUser(t)
	file := filepath.Join(u.work, "settings")
	u.create("box", "--kit", u.mixin("writer", `setup: {files: [{path: "`+file+`", content: theirs}]}`))
	u.must("stop", "box")
	writeFile(t, file, "my edit")
	_, saved, named := strings.Cut(strings.TrimSpace(u.run("exec", "box", "true").stderr), "is saved as ")
	equal(t, "the copy is named", named, true)
	equal(t, "the copy", readFile(t, saved), "my edit")
	equal(t, "the file", readFile(t, file), "theirs")
}
