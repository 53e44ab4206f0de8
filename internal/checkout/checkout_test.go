package checkout

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// folder stands in for a sandbox's workspace, with the real git.
type folder struct {
	t    *testing.T
	path string
}

func newFolder(t *testing.T) folder { return folder{t, t.TempDir()} }

func (f folder) shell(words ...string) (string, error) {
	var complaint bytes.Buffer
	command := exec.Command(words[0], words[1:]...)
	command.Dir, command.Stderr = f.path, &complaint
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=T", "GIT_COMMITTER_NAME=T", "EMAIL=t@example.com"}
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &complaint)
	}
	return string(output), err
}

func (f folder) must(words ...string) string {
	f.t.Helper()
	output, err := f.shell(words...)
	if err != nil {
		f.t.Fatal(err)
	}
	return output
}

func (f folder) sh(script string) string {
	f.t.Helper()
	return strings.TrimSpace(f.must("sh", "-ec", script))
}

const firstCommit = "git init -q -b main; echo one > a; echo two > b; echo ignored > .gitignore; git add .; git commit -qm first\n"

func cloned(t *testing.T, script string) (clone folder, head string) {
	t.Helper()
	source, clone := newFolder(t), newFolder(t)
	source.sh(script)
	head, err := Clone(clone.shell, source.path, nil)
	if err != nil {
		t.Fatal(err)
	}
	return clone, head
}

func TestCloneIsOnTheCheckedOutRef(t *testing.T) {
	for name, c := range map[string]struct{ source, want string }{
		"branch":        {firstCommit + "git switch -qc topic/é; echo dirty > a", "## topic/é...host/topic/é"},
		"detached":      {firstCommit + "git switch -q --detach", "## HEAD (no branch)"},
		"no commit":     {"git init -q -b trunk", "## No commits yet on trunk"},
		"orphan branch": {firstCommit + "git switch -q --orphan new", "## No commits yet on new"},
		"sha256":        {"git init -q --object-format=sha256 -b main; git commit -q --allow-empty -m first", "## main...host/main"},
		"shallow":       {"mkdir up; cd up;" + firstCommit + `git commit -q --allow-empty -m second; cd ..; git clone -q --depth 1 "file://$PWD/up" down; mv down/.git .`, "## main...host/main"},
		"upstream": {firstCommit + "git remote add origin https://example.com/x.git; git update-ref refs/remotes/origin/main HEAD; git branch -qu origin/main",
			"## main...origin/main"},
	} {
		t.Run(name, func(t *testing.T) {
			clone, head := cloned(t, c.source)
			if got := clone.sh("git status -sb"); !strings.HasPrefix(got, c.want) || strings.Contains(got, "\n") {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if got := clone.sh("git rev-parse -q --verify HEAD || :"); got != head {
				t.Errorf("on %q, but reported %q", got, head)
			}
			if work, err := ReadWork(clone.must(Survey()...)); err != nil || len(work.Commits)+len(work.files) > 0 {
				t.Errorf("a new clone holds %v, %v", work, err)
			}
		})
	}
}

func TestOnlyRemotesElsewhereAreCopiedAndWithoutLogins(t *testing.T) {
	clone, _ := cloned(t, firstCommit+`
git remote add origin https://me:token@example.com/x.git; git remote add token https://token@example.com/x.git
git remote add my.fork git@example.com:me/x.git; git remote add ssh ssh://git:token@example.com/x.git
git remote add near ../x; git remote add file file:///x; git remote add helper ext::run; git remote add sandbox-other /sbx/other`)
	want := "origin https://example.com/x.git,token https://example.com/x.git,my.fork git@example.com:me/x.git,ssh ssh://git@example.com/x.git,"
	if got := clone.sh(`git config --get-regexp '^remote\..*\.url' | sed '/^remote.host/d; s/^remote.//; s/\.url//' | tr '\n' ,`); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestCloneWritesNothingToASharedFolder(t *testing.T) {
	source, clone := newFolder(t), newFolder(t)
	source.sh("mkdir docs; echo tracked > docs/guide;" + firstCommit)
	clone.sh("mkdir docs")
	if _, err := Clone(clone.shell, source.path, []string{"docs"}); err == nil || clone.sh("ls docs") != "" {
		t.Errorf("got %v, and docs holds %q", err, clone.sh("ls docs"))
	}
}

func TestDiffShowsEveryKindOfChangeAndWritesNothing(t *testing.T) {
	clone, head := cloned(t, firstCommit)
	clone.sh("echo c > committed; git add .; git commit -qm second; echo s > staged; git add staged; echo more >> a; rm b; echo u > 'un tracké'; echo i > ignored")
	const state = "find .git -type f -exec cksum {} + | sort"
	before := clone.sh(state)
	for _, c := range []struct {
		base          string
		paths, masked []string
		want          string
	}{
		{head, nil, nil, "M\ta\nD\tb\nA\tcommitted\nA\tstaged\nA\tun tracké\n"},
		{"HEAD", nil, []string{"a", "b"}, "A\tstaged\nA\tun tracké\n"},
		{"", []string{"a"}, nil, "A\ta\n"},
	} {
		command, _ := Diff("name-status", c.base, c.paths, c.masked)
		if got := clone.must(command...); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	if clone.sh(state) != before {
		t.Error("the repository changed")
	}
	command, _ := Diff("", "nowhere", nil, nil)
	for f, want := range map[folder]string{clone: "no commit nowhere", newFolder(t): "not a git checkout"} {
		if _, err := f.shell(command...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSurveyNamesEveryKindOfWork(t *testing.T) {
	clone, _ := cloned(t, firstCommit)
	clone.sh(`git commit -q --allow-empty -m one; git switch -qc side HEAD~; git commit -q --allow-empty -m two
echo x > a; git stash -qm later; git config status.showUntrackedFiles no; echo n > new; echo i > ignored
git worktree add -q --detach ` + t.TempDir() + `/tree; cd "$(git worktree list --porcelain | sed -n 's/^worktree //p' | tail -1)"; echo y > b`)
	work, err := ReadWork(clone.must(Survey()...))
	if err != nil || len(work.Commits) != 2 {
		t.Fatal(work, err)
	}
	want := []string{"1 unfetched commit on side", "1 stash: On side: later", "2 uncommitted files: new, b"}
	if got := work.Describe(map[string]bool{clone.sh("git rev-parse side"): true}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	clone.sh("rm -rf .git a b ignored .gitignore")
	if work, err = ReadWork(clone.must(Survey()...)); err != nil || !slices.Equal(work.files, []string{"new"}) {
		t.Errorf("without a repository: %v, %v", work, err)
	}
}

func FuzzReadWorkPassesOnOnlyIDs(f *testing.F) {
	f.Add("commit " + strings.Repeat("a", 40) + " main\nstash x\nfile ?? y\nend\n")
	f.Add("commit --all x\nend\n")
	f.Fuzz(func(t *testing.T, output string) {
		work, _ := ReadWork(output)
		for _, id := range work.Commits {
			if len(id) < 40 || strings.Trim(id, "0123456789abcdef") != "" {
				t.Errorf("%q would reach the host's git", id)
			}
		}
	})
}

func FuzzPacketsKeepThePackAndCleanTheMessages(f *testing.F) {
	f.Add([]byte("\x1b]0;title\a \u009b 50%\r"), uint8(0))
	f.Add([]byte("PACK\x00\x1b"), uint8(6))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		data = data[:min(len(data), 60000)]
		packet := func(band string) []byte { return fmt.Appendf(nil, "%04x%s%s", len(data)+5, band, data) }
		pack := slices.Concat([]byte("0000"), packet("\x01"))
		var out bytes.Buffer
		packets := Packets{To: &out}
		for part := range slices.Chunk(slices.Concat(pack, packet("\x02"), pack), int(step)+1) {
			_, _ = packets.Write(part)
		}
		message, before := bytes.CutPrefix(out.Bytes(), pack)
		message, after := bytes.CutSuffix(message, pack)
		if !before || !after || len(message) != len(data)+5 || bytes.ContainsAny(message, "\x1b\a\u009b") {
			t.Errorf("got %q", out.Bytes())
		}
	})
}
