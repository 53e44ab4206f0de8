//go:build linux

package guest_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/sbx/sbx/internal/guest/client"
	"github.com/sbx/sbx/internal/guest/protocol"
	"github.com/sbx/sbx/internal/unixsock"
)

// countedConn adds up what the guest sends on a lane.
type countedConn struct {
	*net.UnixConn
	read *atomic.Int64
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.UnixConn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

// The name is short, since it is part of a socket's path.
func TestLanes(t *testing.T) {
	const size = 1 << 20
	s, lanes, carried := newSandbox(t), new(client.Lanes), new(atomic.Int64)
	sockets := filepath.Join(s.root, protocol.SocketFolder)
	must(t, os.MkdirAll(sockets, 0o755))
	must(t, os.WriteFile(s.folder+"/large", make([]byte, size), 0o644))
	listener, err := unixsock.Listen(filepath.Join(sockets, protocol.LaneSocket))
	must(t, err)
	go func() {
		for conn, err := listener.AcceptUnix(); err == nil; conn, err = listener.AcceptUnix() {
			lanes.Admit(countedConn{conn, carried})
		}
	}()
	s.UseLanes(lanes)
	moveTwice := func() int64 {
		var archive, output bytes.Buffer
		must(t, s.CopyOut(s.ctx, protocol.CopyOut{Path: s.folder + "/large"}, func(r io.Reader) error {
			_, err := archive.ReadFrom(r)
			return err
		}))
		copied, err := s.CopyIn(s.ctx, protocol.CopyIn{Path: s.folder + "/again", UID: os.Getuid(), GID: os.Getgid()}, &archive)
		must(t, err)
		_, err = s.Run(s.ctx, shell("cat "+s.folder+"/again"), &output)
		if must(t, err); copied.Bytes != size || output.Len() != size {
			t.Fatalf("copied %d bytes and printed %d", copied.Bytes, output.Len())
		}
		return carried.Swap(0)
	}
	if onLanes := moveTwice(); onLanes < 2*size {
		t.Errorf("only %d bytes took a lane", onLanes)
	}
	must(t, listener.Close())
	if onLanes := moveTwice(); onLanes != 0 {
		t.Errorf("%d bytes took a lane that is closed", onLanes)
	}
}
