//go:build linux

package process

import (
	"bytes"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// ctrlZ is the key plain, in the kitty keyboard protocol, and with xterm's modifyOtherKeys.
var ctrlZ = []string{"\x1a", "\x1b[122;5u", "\x1b[27;5;122~"}

// maxContinuing bounds the work that a flood of such keys can cause.
const maxContinuing = 16

// undoSuspend continues a program that suspends itself on Ctrl-Z. It leads its
// own session, so no shell is there to do it. A shell's jobs are left to that shell.
func (c *child) undoSuspend(input []byte) {
	if c.terminal == nil || !slices.ContainsFunc(ctrlZ, func(key string) bool { return bytes.Contains(input, []byte(key)) }) {
		return
	}
	if c.continuing.Add(1) > maxContinuing {
		c.continuing.Add(-1)
		return
	}
	go func() {
		defer c.continuing.Add(-1)
		// Nothing shows when the program is ready, and a spare SIGCONT is harmless.
		for _, pause := range []time.Duration{200 * time.Millisecond, time.Second, 3 * time.Second} {
			time.Sleep(pause)
			_ = control(c.terminal.master, func(fd int) error {
				group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
				if err != nil || int(group) != c.pid {
					return err
				}
				return unix.Kill(-c.pid, unix.SIGCONT)
			})
		}
	}()
}
