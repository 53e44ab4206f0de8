//go:build linux

package sudo

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// inForeground reports whether this process has its terminal to itself.
func inForeground() bool {
	group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp() && term.IsTerminal(1)
}

// lendTerminal replaces the streams that are terminals with a new one, and
// relays it until finish. The command is in another session, so it could not
// control this process's own.
func lendTerminal(streams []int) (finish func(), err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	modes, err := unix.IoctlGetTermios(0, unix.TCGETS)
	if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err != nil {
		return nil, err
	}
	opened, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, errno
	}
	slave := int(opened)
	if err := unix.IoctlSetTermios(slave, unix.TCSETS, modes); err != nil {
		return nil, err
	}
	for i := range streams {
		if term.IsTerminal(i) {
			streams[i] = slave
		}
	}
	resize := func() {
		if size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ); err == nil {
			_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size)
		}
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	resize()
	go func() {
		for range resized {
			resize()
		}
	}()
	cooked, err := term.MakeRaw(0)
	if err != nil {
		return nil, err
	}
	master, drained := os.NewFile(uintptr(fd), "terminal"), make(chan struct{})
	go func() { _, _ = io.Copy(master, os.Stdin) }()
	go func() {
		defer close(drained)
		_, _ = io.Copy(os.Stdout, master)
	}()
	return func() {
		// A background child may hold the terminal, so take only what is there.
		_ = master.SetReadDeadline(time.Now())
		<-drained
		rest := make([]byte, 4<<10)
		for range 64 {
			n, _ := unix.Read(fd, rest)
			if n <= 0 {
				break
			}
			_, _ = os.Stdout.Write(rest[:n])
		}
		_ = master.Close()
		_ = term.Restore(0, cooked)
	}, nil
}
