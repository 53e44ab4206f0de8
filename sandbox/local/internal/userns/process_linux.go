package userns

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func attributes(mounts bool) *syscall.SysProcAttr {
	wanted := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, Setsid: true}
	if mounts {
		wanted.Cloneflags |= unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET
	}
	// The stage starts before it has an ID, and only ambient capabilities survive that.
	for capability := range uintptr(unix.CAP_SETFCAP + 1) {
		wanted.AmbientCaps = append(wanted.AmbientCaps, capability)
	}
	return wanted
}

// open returns a descriptor that stays with the process, or -1 if that has gone.
func (p Process) open() (int, error) {
	if p.PID <= 0 || p.Boot != readSetting("kernel/random/boot_id") {
		return -1, nil
	}
	fd, err := unix.PidfdOpen(p.PID, 0)
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) { // the last two: it is now a thread's number
		return -1, nil
	} else if err != nil {
		return -1, os.NewSyscallError("pidfd_open", err)
	}
	found, err := readStatus(p.PID)
	if err == nil && found.started == p.Started && !ended(uintptr(fd)) {
		return fd, nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) {
		err = nil
	}
	return -1, err
}

func ended(fd uintptr) bool {
	for {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// Running reports whether anything of the sandbox is left.
func (p Process) Running() (bool, error) {
	fd, err := p.open()
	if fd < 0 {
		return false, err
	}
	return true, unix.Close(fd)
}

// Wait returns once nothing of the sandbox is left.
func (p Process) Wait(ctx context.Context) error {
	fd, err := p.open()
	if fd < 0 {
		return err
	}
	_ = unix.SetNonblock(fd, true) // or the read below fails
	file := os.NewFile(uintptr(fd), "process")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	raw, err := file.SyscallConn()
	if err == nil {
		err = raw.Read(ended)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (p Process) signal(signal unix.Signal) error {
	fd, err := p.open()
	if fd < 0 {
		return err
	}
	defer unix.Close(fd)
	if err := unix.PidfdSendSignal(fd, signal, nil, 0); !errors.Is(err, unix.ESRCH) {
		return os.NewSyscallError("pidfd_send_signal", err)
	}
	return nil
}

// End gives the guest grace to end the sandbox, and then kills all that is left.
func (p Process) End(ctx context.Context, grace time.Duration) error {
	if running, err := p.Running(); !running {
		return err
	}
	if grace > 0 {
		if guest, found := p.child(); found && guest.signal(unix.SIGTERM) == nil {
			waiting, cancel := context.WithTimeout(ctx, grace)
			defer cancel()
			_ = p.Wait(waiting)
		}
	}
	if err := p.signal(unix.SIGKILL); err != nil {
		return err
	}
	return p.Wait(ctx)
}
