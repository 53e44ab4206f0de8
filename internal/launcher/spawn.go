package launcher

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
)

const (
	// stderrName holds what the daemon prints outside its log: a failure to start, or a crash.
	stderrName   = "daemon.stderr"
	stderrLimit  = 1 << 20
	excerptLimit = 4 << 10
)

// spawn starts a detached daemon. The channel reports its exit.
func (l Launcher) spawn() (<-chan error, error) {
	command := l.Command
	if command == nil {
		self, err := os.Executable()
		if err != nil {
			return nil, hint.With(fmt.Errorf("find the sbx program: %w", err), "run `sbx daemon start` in another terminal")
		}
		command = []string{self, "daemon", "start"}
	}
	stderr, offset, err := openStderr(filepath.Join(l.Home.Folder, stderrName))
	if err != nil {
		return nil, hint.With(fmt.Errorf("start the daemon: %w", err), "make sure that %s is writable and its disk is not full", l.Home.Folder)
	}
	daemon := exec.Command(command[0], command[1:]...)
	daemon.Dir, daemon.Env, daemon.Stderr = "/", daemonEnviron(l.Environ, l.Home.Folder), stderr
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	withholdDescriptors()
	if err := daemon.Start(); err != nil {
		_ = stderr.Close()
		return nil, hint.With(fmt.Errorf("start the daemon: %w", err), "run `sbx daemon start` in another terminal")
	}
	exited := make(chan error, 1)
	go func() {
		defer stderr.Close()
		err := daemon.Wait()
		if err != nil {
			excerpt := make([]byte, excerptLimit)
			n, _ := stderr.ReadAt(excerpt, offset)
			said := strings.TrimPrefix(strings.TrimSpace(string(excerpt[:n])), "Error: ")
			err = hint.With(fmt.Errorf("the daemon could not start: %s", cmp.Or(said, err.Error())), "its log is %s", l.Home.DaemonLog())
		}
		exited <- err
	}()
	return exited, nil
}

// openStderr appends, so that the trace of a crash survives the next start.
func openStderr(path string) (file *os.File, offset int64, err error) {
	flags := os.O_RDWR | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(path); err == nil {
		if offset = info.Size(); offset > stderrLimit {
			flags, offset = flags|os.O_TRUNC, 0
		}
	}
	file, err = os.OpenFile(path, flags, 0o600)
	return file, offset, err
}

// withholdDescriptors keeps what this process inherited from the daemon, which
// would hold a caller's pipe or lock open for as long as it lives.
func withholdDescriptors() {
	folder, err := os.Open("/dev/fd")
	if err != nil {
		return
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// daemonEnviron keeps only what the daemon needs, so that no key from the
// caller's shell lives on in it.
func daemonEnviron(environ []string, homeFolder string) []string {
	kept := []string{} // nil would make the daemon inherit everything
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "SBX_HOME" && value != "": // it may be relative, and the daemon runs in /
			kept = append(kept, name+"="+homeFolder)
		case daemonNeeds(name):
			kept = append(kept, entry)
		}
	}
	return kept
}

func daemonNeeds(name string) bool {
	switch name {
	case "PATH", "HOME", "DBUS_SESSION_BUS_ADDRESS", "SSL_CERT_FILE", "SSL_CERT_DIR", "TMPDIR", "LANG", "SSH_AUTH_SOCK",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy":
		return true
	}
	// Go's own variables have no underscore, unlike GOOGLE_API_KEY.
	return strings.HasPrefix(name, "XDG_") || strings.HasPrefix(name, "GO") && !strings.Contains(name, "_")
}
