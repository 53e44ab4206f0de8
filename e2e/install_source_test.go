package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	modulePath    = "github.com/sbx/sbx"
	repositoryTag = "v0.0.1-installtest"
)

// steersBuild matches the variables that would change what make, git or goreleaser do.
var steersBuild = regexp.MustCompile(`^(MAKE\w*|MFLAGS|VERSION|REVISION|DESTDIR|GUEST_ARCHS|DIST_\w+|GIT_\w+|\w+_TOKEN)=`)

// runIn runs a program on the host, with the Go caches of whoever runs the tests.
func runIn(t *testing.T, folder string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	var stderr strings.Builder
	command.Dir, command.Stderr = folder, &stderr
	command.Env = append(slices.DeleteFunc(os.Environ(), steersBuild.MatchString), "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1", quickBuilds)
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", args, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

// repositoryOfWorkingTree commits and tags the source as it is now, in a new
// repository. It needs nothing of the checkout's own.
func repositoryOfWorkingTree(t *testing.T) (repository, commit string) {
	t.Helper()
	repository = filepath.Join(t.TempDir(), "sbx.git")
	runIn(t, "..", "git", "init", "--quiet", "--bare", repository)
	git := func(args ...string) string {
		return runIn(t, "..", append([]string{"git", "--git-dir", repository, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@example.test"}, args...)...)
	}
	git("add", "--all")
	git("commit", "--quiet", "--message", "The working tree")
	git("tag", repositoryTag)
	return repository, git("rev-parse", "HEAD")
}

func freshClone(t *testing.T, flags ...string) (clone, commit string) {
	t.Helper()
	repository, commit := repositoryOfWorkingTree(t)
	clone = filepath.Join(t.TempDir(), "my clone")
	runIn(t, "", slices.Concat([]string{"git", "clone", "--quiet"}, flags, []string{repository, clone})...)
	runIn(t, clone, "git", "remote", "remove", "origin")
	check(t, os.RemoveAll(repository))
	return clone, commit
}

func TestInstalledByMake(t *testing.T) {
	u := newUser(t)
	clone, commit := freshClone(t)
	prefix := filepath.Join(u.home, "my programs")
	neighbour := filepath.Join(prefix, "share/man/man1/sbx-other.1.gz")
	runIn(t, clone, "make", "install", "PREFIX="+prefix)
	equal(t, "changes in the clone", runIn(t, clone, "git", "status", "--porcelain"), "")

	check(t, os.Rename(clone, clone+".away"))
	u.binary = filepath.Join(prefix, "bin/sbx")
	equal(t, "the version", u.must("version"), "sbx version: "+repositoryTag+" "+commit)
	u.hasManualAndCompletions(filepath.Join(prefix, "share"), "site-functions")
	u.doMainJob()
	equal(t, "compiled its guest", u.compiledItsGuest(), false)

	u.leaveInstalledBinary()
	writeFile(t, neighbour, "another program's")
	runIn(t, clone+".away", "make", "uninstall", "PREFIX="+prefix)
	equal(t, "files after make uninstall", runIn(t, "", "find", prefix, "-type", "f"), neighbour)
}

func TestInstalledByGo(t *testing.T) {
	u := newUser(t)
	repository, _ := repositoryOfWorkingTree(t)
	caches := strings.Split(runIn(t, "", "go", "env", "GOCACHE", "GOMODCACHE"), "\n")
	modules := filepath.Join(u.root, "modules")
	borrowModules(t, caches[1], modules, "")
	u.env = append(u.env,
		"GOBIN="+filepath.Join(u.home, "go/bin"), "GOCACHE="+caches[0], "GOMODCACHE="+modules,
		"GOPRIVATE="+modulePath, "GOSUMDB=off", "GOPROXY=file://"+filepath.Join(caches[1], "cache/download"),
		// These reuse what `make build` has compiled, and spare indexing the modules at their new path.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw", "GODEBUG=goindex=0",
		"GIT_ALLOW_PROTOCOL=file")
	runIn(t, "", "git", "config", "--file", filepath.Join(u.home, ".gitconfig"), "url.file://"+repository+".insteadOf", "https://"+modulePath)

	// Go refuses a module whose file names or size a proxy would refuse.
	install := exec.CommandContext(t.Context(), "go", "install", modulePath+"/cmd/sbx@"+repositoryTag)
	install.Dir, install.Env = u.home, append(slices.Clone(u.env), quickBuilds)
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("go install: %v\n%s", err, output)
	}
	check(t, os.RemoveAll(repository))
	check(t, os.RemoveAll(filepath.Join(modules, "cache/vcs")))

	u.binary = filepath.Join(u.home, "go/bin/sbx")
	equal(t, "the version", u.must("version"), "sbx version: "+repositoryTag+" unknown")
	u.doMainJob()
	equal(t, "compiled its guest", u.compiledItsGuest(), true)
	equal(t, "the test's version is in the real module cache", exists(filepath.Join(caches[1], modulePath+"@"+repositoryTag)), false)
}

// borrowModules fills a module cache with links into another, except where Go
// would put sbx itself.
func borrowModules(t *testing.T, from, to, folder string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Join(to, folder), 0o755))
	entries, err := os.ReadDir(filepath.Join(from, folder))
	check(t, err)
	for _, entry := range entries {
		switch path := filepath.Join(folder, entry.Name()); path {
		case "cache", "cache/download", "cache/download/github.com", "github.com":
			borrowModules(t, from, to, path)
		case "cache/vcs", "cache/lock", filepath.Dir(modulePath), "cache/download/" + filepath.Dir(modulePath):
		default:
			check(t, os.Symlink(filepath.Join(from, path), filepath.Join(to, path)))
		}
	}
}

// leaveInstalledBinary lets the test remove it, and still clean up.
func (u *user) leaveInstalledBinary() {
	u.must("rm", "--all", "--force")
	u.must("daemon", "stop")
	u.binary, _ = buildSbx()
}
