package splice

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

func pair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		far, err = listener.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func TestEveryByteArrivesInOrder(t *testing.T) {
	for _, size := range []int{0, 1, bufferSize, bufferSize + 1, 5<<20 + 3} {
		sender, from := pair(t)
		to, receiver := pair(t)
		sent := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() { _, _ = sender.Write(sent); sender.Close() }()
		copied := make(chan error, 1)
		go func() { copied <- Copy(to, from); to.Close() }()
		if got, err := io.ReadAll(receiver); err != nil || <-copied != nil || !bytes.Equal(got, sent) {
			t.Errorf("%d bytes became %d: %v", size, len(got), err)
		}
	}
}

func TestCopyEndsWhenTheReceiverLeaves(t *testing.T) {
	sender, from := pair(t)
	to, receiver := pair(t)
	go func() { _, _ = io.Copy(sender, rand.NewChaCha8([32]byte{})) }()
	go func() { _, _ = io.CopyN(io.Discard, receiver, 2<<20); receiver.Close() }()
	if Copy(to, from) == nil {
		t.Error("the loss went unreported")
	}
}
