package stage

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// mostProcesses stops a fork bomb and is far above a parallel build's threads.
const mostProcesses = 16384

// Capabilities returns those that root has in a sandbox: Docker's, less raw
// sockets and devices. None of them undoes a mount.
func Capabilities() map[int]string {
	return map[int]string{
		unix.CAP_CHOWN: "CHOWN", unix.CAP_DAC_OVERRIDE: "DAC_OVERRIDE", unix.CAP_FOWNER: "FOWNER", unix.CAP_FSETID: "FSETID",
		unix.CAP_KILL: "KILL", unix.CAP_SETGID: "SETGID", unix.CAP_SETUID: "SETUID", unix.CAP_SETPCAP: "SETPCAP", unix.CAP_SETFCAP: "SETFCAP",
		unix.CAP_NET_BIND_SERVICE: "NET_BIND_SERVICE", unix.CAP_SYS_CHROOT: "SYS_CHROOT", unix.CAP_AUDIT_WRITE: "AUDIT_WRITE",
	}
}

// run needs new mount, PID and network namespaces. As their PID 1, bubblewrap
// takes the whole sandbox with it when it is killed.
func (l Launch) run(oneID bool) error {
	// The host's folders are opened with the rights of the host's user.
	if err := l.openTrees(); err != nil {
		return err
	}
	if err := becomeRoot(oneID); err != nil {
		return err
	}
	// bubblewrap looks its child up by a number of this namespace.
	if err := mountProc(); err != nil {
		return err
	}
	// As in Docker, any user may listen on any port. Root still can if this fails.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	if err := l.layOut(); err != nil {
		return err
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NPROC, &limit) == nil {
		_ = unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: min(limit.Cur, mostProcesses), Max: min(limit.Max, mostProcesses)})
	}
	rules, err := filter(oneID)
	if err != nil {
		return err
	}
	filterFD, err := inherited(rules)
	if err != nil {
		return err
	}
	optionsFD, err := inherited([]byte(strings.Join(l.options(filterFD), "\x00") + "\x00"))
	if err != nil {
		return err
	}
	err = unix.Exec(l.Bubblewrap, []string{"bwrap", "--args", optionsFD, protocol.BinaryPath, protocol.InitLocal}, nil)
	return fmt.Errorf("run %s: %w", l.Bubblewrap, err)
}

// options are all known to bubblewrap 0.6. It follows links on the host, so it
// gets no path that an image, a kit or the sandbox has a say in.
func (l Launch) options(filterFD string) []string {
	options := []string{
		"--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--hostname", l.Hostname,
		"--as-pid-1", "--new-session", "--seccomp", filterFD, "--chdir", "/",
		"--bind", newRoot, "/", "--proc", "/proc", "--dev", "/dev", "--bind", newRoot + sharedMemory, sharedMemory,
		"--cap-drop", "ALL", "--cap-add", "CAP_NET_ADMIN", // which the guest drops
	}
	for _, name := range Capabilities() {
		options = append(options, "--cap-add", "CAP_"+name)
	}
	// It lists the keys of the host's user.
	if _, err := os.Stat("/proc/keys"); err == nil {
		options = append(options, "--dev-bind", "/dev/null", "/proc/keys")
	}
	for _, variable := range append([]string{"HOSTNAME=" + l.Hostname}, l.Env...) {
		// A NUL would let the image add options.
		if name, value, valid := strings.Cut(variable, "="); valid && name != "" && !strings.Contains(variable, "\x00") {
			options = append(options, "--setenv", name, value)
		}
	}
	return options
}

// inherited returns the number of a descriptor from which the next program can read content.
func inherited(content []byte) (string, error) {
	fd, err := unix.MemfdCreate("sbx", 0)
	if err != nil {
		return "", os.NewSyscallError("memfd_create", err)
	}
	if n, err := unix.Pwrite(fd, content, 0); n != len(content) {
		return "", errors.Join(errors.New("pass bubblewrap its options"), err)
	}
	return strconv.Itoa(fd), nil
}
