package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sbx/sbx/internal/enginetest"
)

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		enginetest.Missing(t, "this test needs %s: %v", name, err)
	}
}

// Each further platform would take minutes to compile.
func TestInstalledFromPackages(t *testing.T) {
	t.Parallel()
	needProgram(t, "goreleaser")
	clone, commit := freshClone(t, "--no-tags")
	platform := runtime.GOOS + "_" + runtime.GOARCH
	runIn(t, clone, "make", "dist", "DIST_TARGETS="+platform, "DIST_GUEST_ARCHS="+runtime.GOARCH)
	equal(t, "changes in the clone", runIn(t, clone, "git", "status", "--porcelain"), "")
	dist := filepath.Join(t.TempDir(), "dist")
	check(t, os.Rename(filepath.Join(clone, "dist"), dist))
	check(t, os.RemoveAll(clone))

	download := func(t *testing.T, extension string) string {
		name := "sbx_0.0.0-dev_" + platform + extension
		path := filepath.Join(dist, name)
		contains(t, readFile(t, filepath.Join(dist, "checksums.txt")), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(readFile(t, path))), name))
		return path
	}
	use := func(u *user, prefix, licence, zshFolder string) {
		u.binary = filepath.Join(prefix, "bin/sbx")
		equal(u.t, "the version", u.must("version"), "sbx version: v0.0.0-dev "+commit)
		contains(u.t, readFile(u.t, filepath.Join(prefix, "share/doc/sbx", licence)), "Apache License")
		contains(u.t, readFile(u.t, filepath.Join(prefix, "share/doc/sbx/README.md")), "# sbx")
		u.hasManualAndCompletions(filepath.Join(prefix, "share"), zshFolder)
		u.doMainJob()
		equal(u.t, "compiled its guest", u.compiledItsGuest(), false)
	}

	t.Run("tarball", func(t *testing.T) {
		u := newUser(t)
		runIn(t, "", "tar", "-xzf", download(t, ".tar.gz"), "-C", u.home, "--strip-components=1")
		use(u, u.home, "LICENSE", "site-functions")
	})
	t.Run("deb", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("a .deb is for Linux")
		}
		needProgram(t, "dpkg")
		u := newUser(t)
		root := filepath.Join(u.root, "debian")
		writeFile(t, filepath.Join(root, "var/lib/dpkg/status"), "")
		// A slim system's own configuration leaves out man pages.
		dpkg := []string{"dpkg", "--root", root, "--log", os.DevNull, "--force-not-root", "--force-bad-path", "--path-include=*"}
		runIn(t, "", append(dpkg, "--install", download(t, ".deb"))...)
		equal(t, "files that differ from the package's sums", runIn(t, "", append(dpkg, "--verify", "sbx")...), "")
		use(u, filepath.Join(root, "usr"), "copyright", "vendor-completions")

		u.leaveInstalledBinary()
		runIn(t, "", append(dpkg, "--remove", "sbx")...)
		equal(t, "left after removal", runIn(t, root, "find", ".", "-path", "./var", "-prune", "-o", "-print"), ".")
	})
}

// hasManualAndCompletions compares a share folder with what the user's binary prints.
func (u *user) hasManualAndCompletions(share, zshFolder string) {
	t := u.t
	t.Helper()
	for shell, path := range map[string]string{
		"bash": "bash-completion/completions/sbx", "zsh": "zsh/" + zshFolder + "/_sbx", "fish": "fish/vendor_completions.d/sbx.fish",
	} {
		if strings.TrimSpace(readFile(t, filepath.Join(share, path))) != u.must("completion", shell) {
			t.Errorf("%s is not what `sbx completion %s` prints", path, shell)
		}
	}

	needProgram(t, "groff")
	pages := runIn(t, filepath.Join(share, "man/man1"), "sh", "-c", "gzip -dc *.1.gz | groff -mandoc -Tutf8 -ww -P-cbou 2>&1")
	if warnings := regexp.MustCompile(`(?m)^(troff|an\S*tmac|grotty):.*`).FindAllString(pages, 10); warnings != nil {
		t.Errorf("groff warns: %q", warnings)
	}
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)   +[A-Z]`).FindAllStringSubmatch(u.must("--help"), -1)
	if len(commands) == 0 {
		t.Error("found no commands in the help")
	}
	for _, command := range commands {
		if name := "sbx-" + command[1]; command[1] != "help" && !strings.Contains(pages, " "+name+" - ") {
			t.Errorf("%s has no man page", name)
		}
	}
	for _, text := range []string{"sbx-policy-allow-network - ", "--kit KIT", "sbx run claude ./app ./docs:ro -- -p 'Fix the failing test'"} {
		if !strings.Contains(pages, text) {
			t.Errorf("no man page says %q", text)
		}
	}
}
