//go:build linux

package process

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/guest/protocol"
)

// OwnTag returns what marks this process's family, or 0.
func OwnTag() uint64 {
	var own unix.Rlimit
	if unix.Getrlimit(tagResource, &own) != nil || own.Cur == own.Max {
		return 0
	}
	return own.Cur
}

// Delegate starts a command for another process, in that one's family and on its
// streams. The command leads a session, and is not in the table. With spec.TTY,
// its input is a terminal that no session has yet.
func (t *Table) Delegate(spec protocol.ProcessSpec, streams [3]*os.File, tag uint64) (pid int, exit <-chan int, err error) {
	c, err := t.resolve(spec)
	if err != nil {
		return 0, nil, err
	}
	attributes := &syscall.ProcAttr{Dir: c.Dir, Env: c.environment, Sys: c.user.Become(&syscall.SysProcAttr{Setsid: true, Setctty: c.TTY})}
	for _, file := range streams {
		// Fd would make it blocking for the other process too.
		_ = control(file, func(fd int) error {
			attributes.Files = append(attributes.Files, uintptr(fd))
			return nil
		})
	}
	if pid, exit, err = t.reaper.start(tag, c.program, c.Command, attributes); err != nil {
		return 0, nil, c.explain(err)
	}
	return pid, exit, nil
}
