package userns

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"github.com/sbx/sbx/internal/hint"
	"github.com/sbx/sbx/internal/stage"
)

const otherwise = "; or use --backend docker"

// Check says why this host cannot run a stage, as far as its settings tell. It
// returns bubblewrap's path.
func Check() (bubblewrap string, err error) {
	bubblewrap = Program("bwrap")
	return bubblewrap, check(runtime.GOOS, bubblewrap, os.Geteuid(), readSetting)
}

func check(system, bubblewrap string, uid int, setting func(string) string) error {
	switch {
	case system != "linux":
		return hint.With(fmt.Errorf("the local back end needs Linux, and this is %s", system), "use --backend docker or kubernetes")
	case bubblewrap == "":
		return hint.With(errors.New("the local back end needs bubblewrap, and bwrap is not installed"), "install the package bubblewrap, as with `sudo apt-get install bubblewrap uidmap`"+otherwise)
	case setting("user/max_user_namespaces") == "0", uid != 0 && setting("kernel/unprivileged_userns_clone") == "0":
		return hint.With(errors.New("the local back end needs user namespaces, and this host has turned them off"), "%s", namespaceAdvice(setting))
	}
	return nil
}

func readSetting(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(value))
}

func namespaceAdvice(setting func(string) string) string {
	switch {
	case setting("user/max_user_namespaces") == "0":
		return "allow them: sudo sysctl user.max_user_namespaces=15000" + otherwise
	case setting("kernel/unprivileged_userns_clone") == "0":
		return "allow them: sudo sysctl kernel.unprivileged_userns_clone=1" + otherwise
	case setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces here: give sbx the profile in the manual's page local.md, or lift the restriction for all with " +
			"`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, and run `sbx daemon stop`" + otherwise
	}
	return "run sbx outside any container or service that forbids user namespaces, and check the limits in /proc/sys/user" + otherwise
}

func explainStart(err error) error {
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EACCES) {
		return hint.With(fmt.Errorf("start a program in a user namespace: %w", err), "%s", namespaceAdvice(readSetting))
	}
	return err
}

func explainResult(result stage.Result, folder string) error {
	if result.Error == "" {
		return nil
	}
	advice := map[string]string{
		stage.CauseNoRights: namespaceAdvice(readSetting),
		stage.CauseKernel:   "the local back end needs Linux 5.12 or later" + otherwise,
		stage.CauseProc:     "the kernel refuses this where part of /proc is hidden, as in most containers; run sbx on the host" + otherwise,
		stage.CauseTarget:   "choose another path or image; if a link was made inside the sandbox, `sbx recreate` takes it away",
		stage.CauseOverlay: "the kernel must have overlayfs (sudo modprobe overlay), and " + folder +
			" must be on ext4, XFS or Btrfs, not on NFS, eCryptfs or another overlay: move it by setting SBX_HOME" + otherwise,
	}[result.Cause]
	if advice == "" {
		return errors.New(result.Error)
	}
	return hint.With(errors.New(result.Error), "%s", advice)
}
