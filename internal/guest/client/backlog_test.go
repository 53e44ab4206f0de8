package client

import (
	"errors"
	"io"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/sbx/sbx/internal/guest/protocol"
)

func TestBacklogBoundsOnlyWhatIsUnread(t *testing.T) {
	var b backlog
	b.open.Store(1)
	b.waiting.Store(1)
	for range 4 {
		if !b.arrived(maxBacklog / 2) {
			t.Fatal("what a reader waits for counts as a flood")
		}
	}
	b.waiting.Store(0)
	if b.arrived(maxBacklog) {
		t.Error("what nobody reads is not bounded")
	}
}

func TestLongTransferBesideAStalledOneIsNoFlood(t *testing.T) {
	const size = maxBacklog + 16<<20
	c, err := connectToImpostor(t, 1, func(channel ssh.Channel) {
		send(channel, nothing{})
		go func() {
			for piece, sent := make([]byte, 1<<20), 0; sent < size; sent += len(piece) {
				_, _ = channel.Write(piece)
			}
		}()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_, stalledErr := c.Dial(t.Context(), "tcp", 80)
	conn, err := c.Dial(t.Context(), "tcp", 80)
	if err := errors.Join(stalledErr, err); err != nil {
		t.Fatal(err)
	}
	if n, err := io.CopyN(io.Discard, conn, size); err != nil {
		t.Errorf("after %d bytes: %v", n, err)
	}
}

func TestGuestThatWritesWhereNobodyReadsIsCutOff(t *testing.T) {
	c, err := connectToImpostor(t, 1, func(channel ssh.Channel) { _, _ = channel.Stderr().Write([]byte("x")) })
	if err != nil {
		t.Fatal(err)
	}
	if err := c.Setup(t.Context(), protocol.Setup{}); !errors.Is(err, ErrDisconnected) {
		t.Error(err)
	}
}
