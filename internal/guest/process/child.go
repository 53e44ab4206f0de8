//go:build linux

package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/internal/stream"
)

const (
	// pipeSize is what a new pipe holds, and widePipeSize one that has carried bulk data.
	pipeSize     = 64 << 10
	widePipeSize = 512 << 10
	// drainLimit is the most that a pipe can hold. It stops a talkative
	// background child from delaying its parent's exit for ever.
	drainLimit = 1 << 20
)

// child is a running program, in a session of its own, and our ends of its streams.
type child struct {
	pid  int
	exit <-chan int
	// tag marks its [family], unless it is 0.
	tag uint64
	// stdin is nil without input, and stderr is nil if stdout carries both.
	stdin, stdout, stderr *os.File
	terminal              *terminal
	continuing            atomic.Int32
}

// spawn starts c. With merged, both outputs share one pipe and keep their order.
func (t *Table) spawn(c *command, merged bool) (*child, error) {
	started := &child{}
	if c.Supervised {
		started.tag = newTag()
	}
	theirs, err := started.connect(c, merged)
	defer func() {
		if started.terminal == nil || started.pid == 0 {
			closeAll(theirs[:]...)
		}
		if started.pid == 0 {
			closeAll(started.stdin, started.stdout, started.stderr)
		}
	}()
	if err != nil {
		return nil, fmt.Errorf("prepare the streams of %s: %w", c.program, err)
	}
	started.pid, started.exit, err = t.reaper.start(started.tag, c.program, c.Command, &syscall.ProcAttr{
		Dir:   c.Dir,
		Env:   c.environment,
		Files: []uintptr{theirs[0].Fd(), theirs[1].Fd(), theirs[2].Fd()},
		Sys:   c.user.Become(&syscall.SysProcAttr{Setsid: true, Setctty: c.TTY}),
	})
	if err != nil {
		return nil, c.explain(err)
	}
	return started, nil
}

// connect makes the three streams, and returns the program's ends.
func (c *child) connect(command *command, merged bool) (theirs [3]*os.File, err error) {
	if command.TTY {
		if c.terminal, err = openTerminal(command.user, command.Size); err != nil {
			return theirs, err
		}
		c.stdout = c.terminal.master
		if command.Stdin {
			c.stdin = c.terminal.master
		}
		return [3]*os.File{c.terminal.slave, c.terminal.slave, c.terminal.slave}, nil
	}
	if command.Stdin {
		c.stdin, theirs[0], err = openPipe(command, writeEnd)
	} else {
		theirs[0], err = os.Open(os.DevNull)
	}
	if err == nil {
		c.stdout, theirs[1], err = openPipe(command, readEnd)
		theirs[2] = theirs[1]
	}
	if err == nil && !merged {
		c.stderr, theirs[2], err = openPipe(command, readEnd)
	}
	return theirs, err
}

const readEnd, writeEnd = 0, 1

// openPipe gives the pipe to the command's user, or /dev/stdout would not open.
func openPipe(command *command, ourEnd int) (ours, theirs *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, err
	}
	_ = unix.Fchown(ends[0], command.user.UID, command.user.GID) // Some kernels refuse, and the pipe still works.
	err = unix.SetNonblock(ends[ourEnd], true)
	return os.NewFile(uintptr(ends[ourEnd]), "pipe"), os.NewFile(uintptr(ends[1-ourEnd]), "pipe"), err
}

// widen saves a busy pipe most of its wake-ups. Others stay small, since the
// kernel limits the pipe memory of each user across all containers.
func widen(pipe *os.File) {
	// It fails for a terminal, and past that limit.
	_ = control(pipe, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, widePipeSize)
		return err
	})
}

// closeAll accepts files that are nil or closed.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// wait passes all that the program writes to emit, which may block, and
// returns the exit code. It calls exited on the way.
func (c *child) wait(emit func(stream.Frame), exited func()) int {
	var pumps sync.WaitGroup
	outputs := map[stream.Kind]*os.File{stream.KindStdout: c.stdout, stream.KindStderr: c.stderr}
	for kind, file := range outputs {
		if file != nil {
			pumps.Go(func() { pump(file, kind, emit) })
		}
	}
	code := <-c.exit
	exited()
	for _, file := range outputs {
		_ = file.SetDeadline(time.Now())
	}
	pumps.Wait()

	if c.terminal != nil {
		closeAll(c.terminal.slave)
	} else {
		closeAll(c.stdin)
	}
	for _, file := range outputs {
		if file != nil {
			// Background children may hold it, and would die of a closed pipe.
			go func() {
				_, _ = io.Copy(io.Discard, file)
				closeAll(file)
			}()
		}
	}
	return code
}

// pump reads file until it ends, or until its deadline passes and it is empty.
func pump(file *os.File, kind stream.Kind, emit func(stream.Frame)) {
	var buffer stream.Buffer
	for widened := false; ; {
		n, err := file.Read(buffer.Room())
		if !widened && n >= pipeSize {
			widen(file)
			widened = true
		}
		if n > 0 {
			emit(buffer.Frame(kind, n))
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			closeAll(file)
			return
		}
	}
	_ = file.SetReadDeadline(time.Time{})
	for drained := 0; drained < drainLimit; {
		var n int
		_ = control(file, func(fd int) (err error) {
			n, err = unix.Read(fd, buffer.Room())
			return err
		})
		if n <= 0 {
			return
		}
		emit(buffer.Frame(kind, n))
		drained += n
	}
}

// control lends file's descriptor to use, safely against a concurrent Close.
func control(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
