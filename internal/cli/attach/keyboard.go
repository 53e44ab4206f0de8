package attach

import (
	"bytes"
	"io"
	"syscall"
	"time"

	"github.com/sbx/sbx/internal/cli/interrupt"
	"github.com/sbx/sbx/internal/detachkeys"
)

const (
	// sequencePatience is how long a detach key waits for the next one.
	sequencePatience = time.Second
	// lastKeysPatience lets keys that came with the detach keys reach the program.
	lastKeysPatience = 100 * time.Millisecond
)

// keyboard passes keys untouched, except for the detach keys, and Ctrl-C while
// the daemon is away.
type keyboard struct {
	*attachment
	watcher detachkeys.Watcher
	reads   chan []byte
	ready   []byte
}

func (k *keyboard) listen() {
	for buffer := make([]byte, 32<<10); ; {
		n, err := k.Stdin.Read(buffer)
		if err != nil {
			// A raw terminal's input ends only when its window closes. Passing
			// that on would type Ctrl-D into the program.
			k.onSignal(syscall.SIGHUP)
			return
		}
		select {
		case k.reads <- bytes.Clone(buffer[:n]):
		case <-k.ended:
			return
		}
	}
}

func (k *keyboard) Read(buffer []byte) (int, error) {
	if k.reads == nil {
		k.watcher.Keys, k.reads = k.DetachKeys, make(chan []byte)
		go k.listen()
	}
	for len(k.ready) == 0 {
		var tooSlow <-chan time.Time
		if k.watcher.Holding() {
			tooSlow = time.After(sequencePatience)
		}
		select {
		case <-k.ended:
			return 0, io.EOF
		case <-tooSlow:
			k.ready = k.watcher.Flush()
		case input := <-k.reads:
			k.take(input)
		}
	}
	n := copy(buffer, k.ready)
	k.ready = k.ready[n:]
	return n, nil
}

func (k *keyboard) take(input []byte) {
	// Plain, in the kitty keyboard protocol, and with xterm's modifyOtherKeys.
	for _, ctrlC := range []string{"\x03", "\x1b[99;5u", "\x1b[27;5;99~"} {
		if k.waiting.Load() && bytes.Contains(input, []byte(ctrlC)) {
			k.giveUp(interrupt.Error{Signal: syscall.SIGINT})
		}
	}
	var detach bool
	if k.ready, detach = k.watcher.Feed(input); detach {
		time.AfterFunc(lastKeysPatience, func() { k.giveUp(ErrDetached) })
	}
}
