//go:build linux

package process

import (
	"cmp"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/account"
	"github.com/sbx/sbx/internal/stream"
)

// terminal is a PTY. We hold the slave until the program exits, so that one
// which closes its streams and opens /dev/tty again is still heard.
type terminal struct{ master, slave *os.File }

// openTerminal makes the PTY itself because its master must honour deadlines,
// which the blocking one of github.com/creack/pty does not.
func openTerminal(owner account.User, size stream.Size) (*terminal, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	t := &terminal{master: master}
	err = control(master, func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err != nil {
			return err
		}
		path := "/dev/pts/" + strconv.Itoa(int(number))
		slave, err := unix.Open(path, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		t.slave = os.NewFile(uintptr(slave), path)
		modes, err := unix.IoctlGetTermios(slave, unix.TCGETS)
		if err != nil {
			return err
		}
		modes.Iflag |= unix.IUTF8 // Backspace erases a character, not a byte.
		return errors.Join(unix.IoctlSetTermios(slave, unix.TCSETS, modes), unix.Fchown(slave, owner.UID, -1))
	})
	if err != nil {
		closeAll(t.master, t.slave)
		return nil, err
	}
	t.resize(size)
	return t, nil
}

func (t *terminal) resize(size stream.Size) {
	_ = control(t.master, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: cmp.Or(size.Rows, 24), Col: cmp.Or(size.Columns, 80)})
	})
}

func (t *terminal) signalForeground(signal unix.Signal) {
	_ = control(t.master, func(fd int) error {
		group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		if err != nil || group <= 1 {
			return err
		}
		return unix.Kill(-int(group), signal)
	})
}

// typeEOF types the end-of-file character.
func (t *terminal) typeEOF() {
	_ = control(t.master, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err == nil {
			_, err = unix.Write(fd, []byte{cmp.Or(modes.Cc[unix.VEOF], 4)})
		}
		return err
	})
}

// typeIfRoom never waits for a program that does not read.
func (t *terminal) typeIfRoom(input []byte) {
	_ = control(t.master, func(fd int) error {
		_, err := unix.Write(fd, input)
		return err
	})
}

// hasUnreadInput reports whether a read by the program would return at once.
func (t *terminal) hasUnreadInput() bool {
	var ready int
	err := control(t.slave, func(fd int) (err error) {
		ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return err
	})
	return err != nil || ready > 0
}
