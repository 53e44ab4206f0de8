package kubetest

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runTied runs a program that dies with this process.
func runTied(cmd *exec.Cmd) error {
	// The signal comes when the thread that started it ends, so keep that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

func mountMemory(folder string, size int64) error {
	options := ""
	if size > 0 {
		options = fmt.Sprint("size=", size)
	}
	return unix.Mount("tmpfs", folder, "tmpfs", 0, options)
}

func unmount(folder string) { _ = unix.Unmount(folder, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) }
