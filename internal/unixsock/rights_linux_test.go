package unixsock

import (
	"errors"
	"net"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestDescriptorsAreRefusedExactlyWhenThatIsReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	refused := RefuseDescriptors(listener)
	conn, err := Dial(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, _, err := conn.(*net.UnixConn).WriteMsgUnix([]byte("x"), unix.UnixRights(2), nil); errors.Is(err, unix.EPERM) != refused {
		t.Errorf("refused %t, but sending one gave: %v", refused, err)
	}
	if _, err := conn.Write([]byte("x")); err != nil {
		t.Error(err)
	}
}
